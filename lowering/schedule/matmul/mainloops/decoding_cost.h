#pragma once

#include "lowering/schedule/matmul/mainloops/mainloop.h"

namespace warpsmith::matmul {

/// Of consumers that decode weights, and take so many `instructions` for a word: 8 weights of a thread.
StepClocks decodingClocks(const Problem& problem, const Plan& plan, double instructions);

}  // namespace warpsmith::matmul
