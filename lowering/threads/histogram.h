#pragma once

#include "lowering/threads/emitter.h"

namespace warpsmith {

void addHistogramRules(ThreadEmitter& emitter);

}  // namespace warpsmith
