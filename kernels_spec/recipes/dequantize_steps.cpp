#include "kernels_spec/recipes/dequantize_steps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace warpsmith {
namespace {

using fuse::shapeOf;

constexpr double kUsualZeroPoint = 8;
/// The scales are divided by these, exactly, and the product multiplied. No FP4 weight then overflows bf16, and the
/// usual ones are small enough for the matmul schedule's fastest way to decode them.
constexpr double kMxfp4Headroom = 16, kNvfp4Headroom = 256;

/// Repeats each coordinate along `dim` for a block, up to `size`.
Value repeatAlong(fuse::Builder& b, Value x, int64_t dim, int64_t block, int64_t size) {
  block = std::min(block, size);
  if (block == 1) return x;
  SmallVector<int64_t> shape(shapeOf(x));
  SmallVector<int64_t> blocked = shape;
  blocked.insert(blocked.begin() + dim + 1, block);
  const auto kept = llvm::map_to_vector(llvm::seq(fuse::rankOf(x)), [&](int64_t i) { return i > dim ? i + 1 : i; });
  shape[dim] *= block;
  const Value whole = b.reshape(b.broadcast(x, blocked, kept), shape);
  if (std::exchange(shape[dim], size) == size) return whole;
  return fuse::SliceOp::create(b, RankedTensorType::get(shape, getElementTypeOrSelf(x)), whole, dim, 0);
}

/// A table's entry for each weight.
Value spread(fuse::Builder& b, Value table, const ScaledInput& weights) {
  const int64_t last = fuse::rankOf(table) - 1;
  const ArrayRef<int64_t> shape = shapeOf(weights.codes);
  return repeatAlong(b, repeatAlong(b, table, last, weights.blockK, shape[last]), last - 1, weights.blockRows,
                     shape[last - 1]);
}

Value unsignedTo(fuse::Builder& b, Value x, Type real) {
  return arith::UIToFPOp::create(b, fuse::withElement(x.getType(), real), x);
}

}  // namespace

Dequantized dequantize(fuse::Builder& builder, const ScaledInput& weights, Type half) {
  if (!weights.scales) return {weights.codes};
  const Type code = getElementTypeOrSelf(weights.codes);
  const Type scale = getElementTypeOrSelf(weights.scales);
  const bool isPowerOfTwo = isa<Float8E8M0FNUType>(scale);
  // Where `half` holds every scale, one product of pairs does. It holds every code anyway.
  const bool holdsScales = scale == half || isa<Float8E4M3FNType>(scale) || (isPowerOfTwo && half.isBF16());
  const Type real = holdsScales ? half : builder.getF32Type();
  const bool isFp4 = isa<Float4E2M1FNType>(code) && half.isBF16();
  const double headroom = isFp4 && isPowerOfTwo                   ? kMxfp4Headroom
                          : isFp4 && isa<Float8E4M3FNType>(scale) ? kNvfp4Headroom
                                                                  : 1;

  Value values;
  if (code.isInteger()) {
    const Value codes = unsignedTo(builder, weights.codes, half);
    values = weights.zeros ? builder.sub(codes, spread(builder, unsignedTo(builder, weights.zeros, half), weights))
                           : builder.sub(codes, kUsualZeroPoint);
  } else {
    values = builder.convert(weights.codes, isa<Float4E2M1FNType>(code) ? half : real);
  }
  Value scales = builder.convert(weights.scales, real);
  if (headroom != 1) scales = builder.mul(scales, 1 / headroom);
  return {builder.convert(builder.mul(builder.convert(values, real), spread(builder, scales, weights)), half),
          headroom};
}

}  // namespace warpsmith
