#pragma once

#include "lowering/schedule/matmul/mainloops/weight_decoder.h"

namespace warpsmith::matmul {

/// Issues a plan's atom on the buffers of one stage. Fragments that it takes from registers are read once each.
class StageMma {
 public:
  /// With `appliesScales`, the stage's scales are words for the atom.
  StageMma(const Context& context, const Stage& stage, bool appliesScales,
           WeightDecoder::Way way = WeightDecoder::Way::Plain);

  /// The numbers of the passes. Those that share a fragment of the N side come together, so that it need not be kept.
  [[nodiscard]] SmallVector<size_t> passOrder() const;
  /// Starts `addend`, which may be null, plus a pass's product over `depth` from `k` on. The atom's `wait` ends it.
  Value issue(size_t pass, int64_t k, int64_t depth, Value addend);
  WeightDecoder& decoder() { return decoder_; }

 private:
  tile::MmaOperand operand(tile::MmaSide side, const Pass& pass, int64_t k, int64_t depth);
  Value scales(Value buffer, Value fragment, int64_t row, int64_t k);

  const Context* c_;
  const Stage* stage_;
  bool appliesScales_;
  SmallVector<Pass> passes_;
  WeightDecoder decoder_;
  /// By buffer, row and column.
  DenseMap<std::tuple<Value, int64_t, int64_t>, Value> read_;
};

}  // namespace warpsmith::matmul
