// Scale bytes that go to SM100's blocks of 128 x 4 in the background, without passing through registers.
#pragma once

#include "lowering/schedule/matmul/context.h"

namespace warpsmith::matmul {

/// One tile's rows of an operand whose scales are an input: `live` of them exist, from `first` on.
struct ScaledRows {
  const Operand* operand;
  Value first, live, buffer;
};

/// Whether each four of a row's scales are the bytes of one of the atom's words.
bool hasScaleWords(const Plan& plan, const Operand& operand);

bool copiesScaleBlocks(const Plan& plan, const Operand& operand);

/// Starts the copies of one stage. The words must be aligned.
void copyScaleBlocks(const Context& c, Value group, const ScaledRows& rows, Value k);

}  // namespace warpsmith::matmul
