// Steps and keys for the recipes that hold a block-scaled product.
#pragma once

#include "dialects/fuse/builder.h"
#include "kernels_spec/recipes/operand.h"

namespace warpsmith {

/// The `schedule` keys of the matmul schedule.
std::vector<Key> matmulScheduleKeys();

/// Checks the operand descriptions `a` and `b`.
LogicalResult verifyFactorKeys(const Entry& entry);

/// Whether an epilogue can quantise `width` columns in blocks of `block`, which needs tiles of whole blocks.
bool tileHoldsBlocks(int64_t width, int64_t block);

/// Declares `stacked_scales`.
Key stackedScalesKey();

/// 2 if that key gives the halves of `n` rows scale blocks of their own, and this makes a difference. Otherwise 1.
int64_t stackedMatrices(const Entry& entry, int64_t n);

struct ScaledInput {
  Value codes, scales;
  int64_t blockRows = 1, blockK = 1;
  /// So many equal matrices lie above one another, and each starts a scale block.
  int64_t stacked = 1;
};

/// Declares the inputs NAME, of the shape `rows` by `k`, and NAME_scale.
ScaledInput addScaledInput(fuse::KernelBuilder& kernel, StringRef name, const Operand& operand, ArrayRef<int64_t> rows,
                           int64_t k, ArrayRef<NamedAttribute> attrs = {}, int64_t stacked = 1);

fuse::ScaledMatmulOp addScaledMatmul(fuse::Builder& builder, fuse::GroupLayout layout, const ScaledInput& a,
                                     const ScaledInput& b, Value grouping = {}, Value expectedRows = {});

/// Each row's entry of a table with one for each of the product's groups.
Value ofGroup(fuse::Builder& builder, fuse::ScaledMatmulOp product, Value table);

/// Declares the optional input `name`, with a factor for each of the product's groups, and returns each row's.
Value addGroupAlpha(fuse::KernelBuilder& kernel, fuse::ScaledMatmulOp product, StringRef name);

/// Declares the optional input `up_alpha`, and returns each row's, or else `gateAlpha`.
Value addUpAlpha(fuse::KernelBuilder& kernel, fuse::ScaledMatmulOp product, Value gateAlpha);

}  // namespace warpsmith
