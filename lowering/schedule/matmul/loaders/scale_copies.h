// f32 scales go from memory to a buffer by cp.async, a word at a time. So they may have any strides, and no producer
// waits for them.
#pragma once

#include "lowering/schedule/matmul/loaders/scales.h"

namespace warpsmith::matmul {

class ScaleCopy {
 public:
  /// Whether the operand's scales are f32 in an input, and each column of `grid` is the next of them.
  static bool serves(const Operand& operand, const ScaleGrid& grid);

  /// These write what all stages of a tile share.
  static ScaleCopy ofTokens(const Context& context, const WorkItem& item);
  static ScaleCopy ofWeights(const Context& context, const ScaleGrid& grid, const WorkItem& item, int64_t band);

  /// Starts to fill `buffer` with the scales from `k` on.
  void start(Value k, Value buffer) const;

 private:
  ScaleCopy(const Context& context, const Operand& operand, const ScaleGrid& grid, Value group, Value rows);

  const Context* c_;
  const Operand* operand_;
  const fuse::Port* port_;
  ScaleGrid grid_;
  Value address_, rows_;
};

}  // namespace warpsmith::matmul
