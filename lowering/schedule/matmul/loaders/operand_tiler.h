#pragma once

#include "lowering/default_layout.h"
#include "lowering/schedule/matmul/context.h"
#include "lowering/tiling/tiler.h"

namespace warpsmith::matmul {

/// How a producer spreads the tiles of a prologue over its lanes.
Spread prologueSpread(const Problem& problem, const Plan& plan);

/// The tiler, on some rows of an operand, in one warp. Its tiles have a dimension 0 for those rows.
class OperandTiler {
 public:
  /// `rows` is an i32 vector, of which those that `exist` are evaluated.
  OperandTiler(const Context& context, const Operand& operand, Value group, Value rows, Value exist,
               TensorAccess::Strides strides = TensorAccess::Strides::Any);
  /// `count` tokens of a tile, from its row `down` on, with their statistics if the item has them.
  OperandTiler(const Context& context, const WorkItem& item, Value down, int64_t count,
               TensorAccess::Strides strides = TensorAccess::Strides::Any);

  /// Evaluates the indices by which the scales are gathered now, once for all stages.
  void loadIndicesOfScales();

  /// Those of the stage that starts at `k`. Beyond the operand's last k they are zero bits, and so are the scales.
  Value codes(Value k);
  /// The scales at `k`, `k` + `depth` and so on.
  Value scales(Value k, int64_t depth, int64_t columns);
  /// For the rows that `indices` gather from `table`: each one's there, or -1.
  Value tableRows(Value indices, const fuse::Port& table);

  /// Loops over a row, about so many elements at a time, for each of the operand's statistics.
  Values reduceRows(int64_t elements);

 private:
  /// `count` columns from `count` x `step` on.
  [[nodiscard]] Placement columnsAt(Value step, int64_t count) const;
  [[nodiscard]] Value stepOf(Value k) const;
  Value getOrZero(Value value, const Placement& at, const Tile& exists);
  Placement rowsOf(const RowStatistic& statistic);

  const Context* c_;
  const Operand* operand_;
  TensorAccess access_;
  Tiler tiler_;
  /// With a range for each dimension of the operand but its last.
  Placement rows_;
};

}  // namespace warpsmith::matmul
