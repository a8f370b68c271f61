// Loops and branches, for a block's code and for a thread's. The bodies write through the same builder.
#pragma once

#include "dialects/fuse/builder.h"

namespace warpsmith {

using Values = SmallVector<Value>;

/// For each i32 from 0 up to `count`.
Values loopFor(fuse::Builder& b, fuse::Operand count, ValueRange carried, function_ref<Values(Value, ValueRange)> body);

/// The same, but neither LLVM nor ptxas unrolls it, so its turns share their registers.
Values rolledLoop(fuse::Builder& b, int64_t count, ValueRange carried, function_ref<Values(Value, ValueRange)> body);
/// The unit attribute of such an scf.for.
inline constexpr StringLiteral kNoUnroll = "nounroll";

Values loopWhile(fuse::Builder& b, ValueRange carried, function_ref<Value(ValueRange)> condition,
                 function_ref<Values(ValueRange)> body);

/// Runs `body` at least once. It returns whether to go on, and then the carried values.
Values doWhile(fuse::Builder& b, ValueRange carried, function_ref<Values(ValueRange)> body);

Values branch(fuse::Builder& b, Value condition, function_ref<Values()> yes, function_ref<Values()> no);

/// Gives `unchanged` where the condition does not hold.
Values when(fuse::Builder& b, Value condition, ValueRange unchanged, function_ref<Values()> body);

/// The same for bodies that carry no values. The loop takes each i32 from `first` up to `end`.
void emitLoop(fuse::Builder& b, fuse::Operand first, fuse::Operand end, fuse::Operand step,
              function_ref<void(Value)> body);
/// A null condition always holds. Of a constant one, only the side that is taken is written.
void emitIf(fuse::Builder& b, Value condition, function_ref<void()> yes, function_ref<void()> no = {});

}  // namespace warpsmith
