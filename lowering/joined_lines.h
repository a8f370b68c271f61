#pragma once

#include "dialects/tile/ops.h"
#include "lowering/default_layout.h"

namespace warpsmith {

/// The lines that a kernel takes apart and joins again, as RoPE does with a head's halves. If the threads of a line
/// span only one piece, each holds the same places of all pieces, and no element crosses threads.
class JoinedLines {
 public:
  explicit JoinedLines(tile::KernelOp kernel);

  /// The default layout, or such a one for a tile of these lines.
  [[nodiscard]] tile::Layout layoutOf(ArrayRef<int64_t> shape, Spread spread) const;

 private:
  void addPieces(Operation* op, int64_t dim, int64_t start);

  DenseSet<int64_t> lengths_;
  /// Divides all of them, and every place where one is cut.
  int64_t piece_ = 0;
};

}  // namespace warpsmith
