// How wgmma and tcgen05 take their operands.
#pragma once

#include "lowering/threads/pipeline.h"

namespace warpsmith {

/// Descriptors of the matrices in a swizzled buffer, whose rows run along k.
class MatrixDescriptors {
 public:
  /// `mode` is the instruction's own part of the upper word, such as its code for the swizzle.
  MatrixDescriptors(ThreadEmitter& emitter, Value buffer, Value firstRow, int64_t mode);

  Value at(int64_t row, int64_t byte);

 private:
  ThreadEmitter* emitter_;
  tile::BufferType type_;
  Value low_;
  int64_t mode_;
};

/// A descriptor from its two words.
Value joinDescriptor(PtxBuilder& builder, Value low, int64_t high);

/// The four words of each instruction's k, for `depth` k of an A operand in registers from `origin` on.
Registers fragmentWords(ThreadEmitter& emitter, Value tile, ArrayRef<int64_t> origin, int64_t depth);

}  // namespace warpsmith
