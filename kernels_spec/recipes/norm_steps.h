// A residual add and an RMSNorm.
#pragma once

#include "dialects/fuse/builder.h"
#include "kernels_spec/keys/entry.h"

namespace warpsmith {

/// The keys of a residual add and an RMSNorm.
std::vector<Key> normKeys();

/// Declares `residual` with these attributes, and adds it to `sum`.
Value addResidual(fuse::KernelBuilder& kernel, Value sum, ArrayRef<NamedAttribute> attrs = {});
/// Along the last dimension of the f32 `x`.
Value rmsNorm(fuse::Builder& b, Value x, Value weight, Value eps, double weightOffset);
/// Declares `weight` with these attributes, and `eps`.
Value normalize(fuse::KernelBuilder& kernel, Value residualOut, const Entry& entry,
                ArrayRef<NamedAttribute> attrs = {});
/// Declares `out`, `residual_out` and what the key `quantize` asks for.
LogicalResult addNormOutputs(fuse::KernelBuilder& kernel, Value out, Value residualOut, const Entry& entry);

}  // namespace warpsmith
