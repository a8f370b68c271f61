// Dequantising in the consumers' registers. It takes weights that are elementwise arithmetic on one input of codes and
// on inputs that are repeated over blocks. The producers evaluate any other weights, far more slowly.
#pragma once

#include "lowering/schedule/matmul/problem.h"

namespace warpsmith::matmul {

/// If the weights of the problem's fuse.matmul have that form, makes the codes its operand and lists their factors.
void findDequantiser(const ProgramBuilder& program, Problem& problem);

/// Repeats the ops behind `value` on tiles like `like`, but for the values that `given` has a tile for.
Value evaluateOnTiles(fuse::Builder& b, Value value, RankedTensorType like, function_ref<Value(Value)> given);

}  // namespace warpsmith::matmul
