// The epilogue's loads of a tile's columns, such as its biases, are a trip to memory that nothing hides. With few
// tokens they can start before the mainloop, at the cost of a few registers.
#pragma once

#include "lowering/schedule/matmul/context.h"

namespace warpsmith::matmul {

/// Moves those loads that follow `mainloop` in its block in front of it.
void hoistColumnLoads(const Context& context, Operation* mainloop);

}  // namespace warpsmith::matmul
