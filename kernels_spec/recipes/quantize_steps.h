// Block quantisation, for the recipes that read or write a GEMM's operands.
#pragma once

#include "dialects/fuse/builder.h"
#include "kernels_spec/recipes/operand.h"

namespace warpsmith {

/// The attributes of a port that holds the scales of `operand`.
SmallVector<NamedAttribute> scaleAttrs(fuse::KernelBuilder& kernel, const Operand& operand, int64_t width);

/// The scales of an operand description must fit their layout.
LogicalResult verifyScaleLayout(const Entry& description);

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

}  // namespace warpsmith
