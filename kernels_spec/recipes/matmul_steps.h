// Steps and keys for the recipes that hold a block-scaled product.
#pragma once

#include "dialects/fuse/builder.h"
#include "kernels_spec/recipes/operand.h"

namespace warpsmith {

/// The `schedule` keys of the matmul schedule.
std::vector<Key> matmulScheduleKeys();

/// Checks the operand descriptions `a` and `b`.
LogicalResult verifyFactorKeys(const Entry& entry);

struct ScaledInput {
  Value codes, scales;
  int64_t blockRows = 1, blockK = 1;
};

/// Declares the inputs NAME, of the shape `rows` by `k`, and NAME_scale.
ScaledInput addScaledInput(fuse::KernelBuilder& kernel, StringRef name, const Operand& operand, ArrayRef<int64_t> rows,
                           int64_t k, ArrayRef<NamedAttribute> attrs = {});

fuse::ScaledMatmulOp addScaledMatmul(fuse::Builder& builder, fuse::GroupLayout layout, const ScaledInput& a,
                                     const ScaledInput& b, Value grouping = {}, Value expectedRows = {});

/// Each row's entry of a table with one for each of the product's groups.
Value ofGroup(fuse::Builder& builder, fuse::ScaledMatmulOp product, Value table);

}  // namespace warpsmith
