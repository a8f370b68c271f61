// Row-major token scales have a cache line for each token, and L1 takes a clock for each line that an instruction
// touches, which it steals from the MMA's reads of shared memory. So one producer loads those of several stages as
// vectors, and fills all of these stages.
#pragma once

#include "lowering/schedule/matmul/loaders/scales.h"

namespace warpsmith::matmul {

class RowMajorScales {
 public:
  /// Nothing where cp.async is as good, or the rows are too odd for vectors.
  static std::optional<RowMajorScales> of(const Context& context);

  /// Whether the call's scales are row-major and aligned.
  [[nodiscard]] Value applies() const;

  /// Fills the stage at a cursor, which is that of a tile's step, and has these token scales, or null.
  /// Returns the next cursor.
  using FillStage = function_ref<Value(Value cursor, Value step, Value scales)>;
  /// Fills all stages of a tile, and returns the next cursor.
  Value fillTile(const WorkItem& item, Value cursor, FillStage fill) const;

 private:
  explicit RowMajorScales(const Context& context);

  [[nodiscard]] Value laidOut(Value scales) const;
  [[nodiscard]] Value loadChunk(const WorkItem& item, Value firstStep) const;

  const Context* c_;
  ScaleGrid grid_;
  /// The columns of one load instruction, and the stages whose scales are loaded together.
  int64_t vector_, chunkSteps_;
};

}  // namespace warpsmith::matmul
