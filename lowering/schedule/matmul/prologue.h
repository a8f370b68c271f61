// The prologue: the ops that compute an operand of the product. The producers evaluate them a few rows of a stage at a
// time, so whatever needs a whole row is reduced beforehand, once a tile, by the tile scheduler.
#pragma once

#include "dialects/fuse/ops.h"

namespace warpsmith::matmul {

/// So many elements are evaluated at a time, by one warp.
inline constexpr int64_t kChunkElements = 1024;

/// One number for each row, such as a norm's sum of squares.
struct RowStatistic {
  fuse::ReduceOp op;
  /// Those that lead from the product's rows to the ones that it is of, in that order.
  SmallVector<fuse::GatherOp, 1> gathers;
  /// How many leading dimensions make those rows. 0 if it is the same for all.
  int64_t rowDims = 0;
  /// The elements that one of its terms is made of.
  int64_t termElements = 1;
};

struct Prologue {
  /// `codes` and `scales` are null if they are not computed. Only tokens may be reduced. Reports an op in the way.
  static FailureOr<Prologue> find(fuse::ProductOp product, Value codes, Value scales, bool isTokens);

  /// Whether the producers evaluate anything in chunks of rows.
  [[nodiscard]] bool hasChunks() const { return chunksCodes || chunksScales; }

  bool chunksCodes = false;
  /// The scales take reductions over blocks, which they share with the codes. Others are evaluated for a whole stage.
  bool chunksScales = false;
  /// Each comes after those that it needs.
  SmallVector<RowStatistic, 0> statistics;
  /// The most neighbouring k that an op needs together. It is a power of two.
  int64_t line = 1;
  /// The most elements that a value has for each k.
  int64_t expansion = 1;
  /// The tensors that it reads.
  SmallVector<Value> inputs;
};

/// Whether `op` needs all of one dimension of its first operand.
bool needsWholeLine(Operation* op);

}  // namespace warpsmith::matmul
