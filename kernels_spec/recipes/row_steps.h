// Steps and keys that several row-wise recipes share.
#pragma once

#include "dialects/fuse/builder.h"
#include "kernels_spec/operand.h"

namespace warpsmith {

/// A size that is given at launch.
inline constexpr int64_t kRows = ShapedType::kDynamic;

/// The `schedule` keys of the rows schedule.
std::vector<Key> rowScheduleKeys();

/// The `schedule` keys of the segments schedule.
std::vector<Key> segmentScheduleKeys();

/// Tells `warpsmith verify` to draw an input from this range.
NamedAttribute sampleRange(OpBuilder& builder, int64_t low, int64_t high);

/// The attributes of a port that holds the scales of `operand`.
SmallVector<NamedAttribute> scaleAttrs(fuse::KernelBuilder& kernel, const Operand& operand, int64_t width);

/// The operand description at `key` must suit rows of `width` that are quantised one by one.
LogicalResult verifyRowOperand(const Entry& entry, StringRef key, int64_t width);

/// Quantises the last dimension of `x` as the operand description at `key` says.
struct Quantized {
  Value values, scales;
};
FailureOr<Quantized> quantize(fuse::Builder& builder, Value x, const Entry& entry, StringRef key);

/// The same, into the outputs `q` and `q_scale`.
LogicalResult addQuantizedOutputs(fuse::KernelBuilder& kernel, Value x, const Entry& entry, StringRef key,
                                  ArrayRef<NamedAttribute> attrs = {});

/// The keys of a residual add and an RMSNorm.
std::vector<Key> normKeys();

/// Declares `residual` with these attributes, and adds it to `sum`.
Value addResidual(fuse::KernelBuilder& kernel, Value sum, ArrayRef<NamedAttribute> attrs = {});
/// Declares `weight` with these attributes, and `eps`.
Value normalize(fuse::KernelBuilder& kernel, Value residualOut, const Entry& entry,
                ArrayRef<NamedAttribute> attrs = {});
/// Declares `out`, `residual_out` and what the key `quantize` asks for.
LogicalResult addNormOutputs(fuse::KernelBuilder& kernel, Value out, Value residualOut, const Entry& entry);

}  // namespace warpsmith
