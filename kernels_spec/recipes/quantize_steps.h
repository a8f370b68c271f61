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

/// Blocks that do not line up with the threads are regrouped through shared memory, so best in the narrowest type.
bool blocksLineUp(int64_t width, int64_t block);

/// The most elements of a row that one thread block holds.
inline constexpr int64_t kLongestRow = 65536;

/// A wider row must fall into pieces of whole blocks. `inputs` elements of a row make each that is quantised.
LogicalResult verifyBlocksFitRow(const Entry& description, int64_t width, int64_t inputs = 1);

/// Optional inputs that are younger than their ops come after the outputs, in this order, so that no argument moves.
enum class Trailing : uint8_t { InputScale = 1, DownInputScale, UpAlpha, IsPadding };
NamedAttribute trailing(fuse::KernelBuilder& kernel, Trailing place);

/// Declares the optional input `name`[1], the scale of a whole tensor, and returns it as a tensor of rank 0. Null if
/// the format has no such scale.
Value addGlobalScale(fuse::KernelBuilder& kernel, const Operand& format, StringRef name = "global_scale",
                     Trailing place = Trailing::InputScale);

/// Declares the input `name`[1], a checkpoint's `input_scale`, and returns it as a tensor of rank 0.
Value addStaticScale(fuse::KernelBuilder& kernel, StringRef name);

/// Quantises the last dimension of `x` as the operand description at `key` says. `globalScale` may be null.
struct Quantized {
  Value values, scales;
};
FailureOr<Quantized> quantize(const fuse::Builder& outer, Value x, Value globalScale, const Entry& entry,
                              StringRef key);

/// The same, with the input `global_scale`, into the outputs `q` and `q_scale`. A static scale is the input
/// `input_scale` instead.
LogicalResult addQuantizedOutputs(fuse::KernelBuilder& kernel, Value x, const Entry& entry, StringRef key,
                                  ArrayRef<NamedAttribute> attrs = {});

}  // namespace warpsmith
