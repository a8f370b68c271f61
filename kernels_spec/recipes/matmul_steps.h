// Steps and keys for the recipes that hold a product.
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

/// Only a fuse.scaled_matmul can start a scale block in the middle of its weights.
LogicalResult verifyStack(const Entry& entry, int64_t n);

struct ScaledInput {
  /// The scales are null if the codes are 16-bit floats.
  Value codes, scales;
  int64_t blockRows = 1, blockK = 1;
  /// So many equal matrices lie above one another, and each starts a scale block.
  int64_t stacked = 1;
  /// Null unless they have zero points.
  Value zeros;
};

/// Declares the inputs NAME, of the shape `rows` by `k`, and NAME_scale and NAME_zero if the format has them.
ScaledInput addScaledInput(fuse::KernelBuilder& kernel, StringRef name, const Operand& operand, ArrayRef<int64_t> rows,
                           int64_t k, ArrayRef<NamedAttribute> attrs = {}, int64_t stacked = 1);

struct Product {
  fuse::ProductOp op;
  /// What its result has still to be multiplied by.
  double factor = 1;
};

/// A fuse.scaled_matmul, or for an unscaled `a` a fuse.matmul with `b` dequantised.
Product addProduct(fuse::Builder& builder, fuse::GroupLayout layout, const ScaledInput& a, const ScaledInput& b,
                   Value grouping = {}, Value expectedRows = {});

/// Each row's entry of a table with one for each of the product's groups.
Value ofGroup(fuse::Builder& builder, fuse::ProductOp product, Value table);

/// Declares the optional input `name`, with a factor for each of the product's groups, and returns each row's.
Value addGroupAlpha(fuse::KernelBuilder& kernel, fuse::ProductOp product, StringRef name);

/// Declares the optional input `up_alpha`, and returns each row's, or else `gateAlpha`.
Value addUpAlpha(fuse::KernelBuilder& kernel, fuse::ProductOp product, Value gateAlpha);

}  // namespace warpsmith
