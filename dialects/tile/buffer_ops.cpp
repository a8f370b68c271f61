// Verifiers of the ops that move tiles to and from buffers, and work on their registers.
#include "dialects/tile/pipeline_ops.h"

namespace warpsmith::tile {
namespace {

using fuse::shapeOf;

/// A column has one element a row, and a scalar one row.
std::array<int64_t, 2> matrixShape(Value value) {
  const ArrayRef<int64_t> shape = shapeOf(value);
  return {shape.empty() ? 1 : shape[0], shape.size() < 2 ? 1 : shape[1]};
}

LogicalResult verifyAccess(Operation* op, Value value, BufferType buffer, ArrayRef<int64_t> origin,
                           ArrayRef<int64_t> repeat) {
  if (getElementTypeOrSelf(value) != buffer.getContents().getElementType() || fuse::rankOf(value) > 2)
    return op->emitOpError() << "cannot hold " << value.getType() << " in " << buffer;
  if (!llvm::all_of(repeat, llvm::isPowerOf2_64)) return op->emitOpError() << "repeats by powers of two";
  return verifyInside(op, buffer.getContents(), origin, matrixShape(value), repeat);
}

LogicalResult verifyCoordinates(Operation* op, ValueRange coordinates) {
  return coordinates.size() >= 2 && coordinates.size() <= 5 ? success()
                                                            : op->emitOpError() << "takes 2 to 5 coordinates";
}

}  // namespace

LogicalResult verifyInside(Operation* op, RankedTensorType whole, ArrayRef<int64_t> origin,
                           std::array<int64_t, 2> shape, ArrayRef<int64_t> repeat) {
  for (const int64_t dim : {0, 1})
    if (origin[dim] + shape.at(dim) > whole.getDimSize(dim) * repeat[dim])
      return op->emitOpError() << "reaches " << origin[dim] + shape.at(dim) << " along dimension " << dim << " of "
                               << whole;
  return success();
}

int64_t warpsOfPiece(const Layout& layout, BufferType piece) {
  int64_t warps = 1;
  for (const Digit& digit : layout.digits())
    if (digit.axis == Axis::Warp && digit.dim != Factor::kCopy)
      warps *= std::clamp<int64_t>(piece.getContents().getDimSize(digit.dim) / digit.dimStride, 1, digit.size);
  return warps;
}

LogicalResult verifyAccumulator(Operation* op, RankedTensorType product) {
  const RankedTensorType wanted =
      withLayout(product, accumulatorLayout(product.getDimSize(0) / kWarpgroupRows, product.getDimSize(1)));
  if (product.getElementType().isF32() && product == wanted) return success();
  return op->emitOpError() << "gives f32 in the layout " << wanted.getEncoding();
}

LogicalResult ReadOp::verify() {
  if (getShift() && (getBuffer().getType().getSwizzle() != 0 || matrixShape(getValue())[1] != 1))
    return emitOpError() << "can shift only one column of a buffer without a swizzle";
  return verifyAccess(*this, getValue(), getBuffer().getType(), getOrigin(), getRepeat());
}

LogicalResult WriteOp::verify() {
  const BufferType buffer = getBuffer().getType();
  const Type type = getValue().getType();
  if (!fuse::isNarrowFloat(type)) return verifyAccess(*this, getValue(), buffer, getOrigin(), {1, 1});
  const int64_t bits = fuse::elementBits(type);
  const Type held = buffer.getContents().getElementType();
  const auto [rows, codes] = matrixShape(getValue());
  if (fuse::rankOf(getValue()) != 2 || (held != getElementTypeOrSelf(type) && !held.isInteger(32)) ||
      !llvm::is_contained({codes * bits, codes * 8}, buffer.columns() * buffer.elementBytes() * 8) ||
      layoutOf(getValue()).run(1) * bits % 32 != 0)
    return emitOpError() << "needs whole rows of " << buffer << ", and whole words in each thread, not " << type;
  return verifyInside(*this, buffer.getContents(), getOrigin(), {rows, buffer.columns()});
}

LogicalResult AsyncCopyOp::verify() {
  const BufferType buffer = getBuffer().getType();
  const Type wanted =
      withLayout(RankedTensorType::get({buffer.rows()}, IntegerType::get(getContext(), 32)), laneLayout(buffer.rows()));
  if (getStep() ? buffer.getSwizzle() != 0 || buffer.elementBytes() != 4 : buffer.getSwizzle() == 0)
    return emitOpError() << "needs a swizzled buffer, or a `step` and a plain one of words, not " << buffer;
  if (!llvm::is_contained({8, 12, 16}, getPiece())) return emitOpError() << "copies pieces of 8, 12 or 16 bytes";
  if (!llvm::is_contained({Arrangement::Rows, Arrangement::ScaleBlocks}, buffer.getArrangement()))
    return emitOpError() << "cannot fill " << buffer;
  return getRows().getType() == wanted ? success() : emitOpError() << "needs its rows to be " << wanted;
}

LogicalResult TmaLoadOp::verify() {
  auto acquire = getBuffer().getDefiningOp<AcquireOp>();
  if (!acquire || acquire->getBlock() != (*this)->getBlock() || !getBuffer().hasOneUse())
    return emitOpError()
           << "must be its buffer's only use, in the block that acquires it: the stage waits for these bytes";
  const BufferType buffer = getBuffer().getType();
  const int64_t shares = getMulticast()    ? (*this)->getParentOfType<KernelOp>().getClusterAttr().getInt()
                         : getPitch() != 0 ? 2
                                           : 1;
  if (getPitch() != 0 && (shares != 2 || getCount()))
    return emitOpError() << "takes a pitch with no count, and multicast only in pairs";
  if (buffer.getSwizzle() == 0 || buffer.rows() % (8 * shares) != 0)
    return emitOpError() << "needs a swizzled buffer with a multiple of " << 8 * shares << " rows, not " << buffer;
  const auto part = static_cast<int64_t>(getPartRows());
  if ((getCount() && getMulticast()) ||
      (getParts() && (!getCount() || part < 8 || part % 8 != 0 || buffer.rows() % part != 0)))
    return emitOpError()
           << "takes a count with parts of a multiple of 8 rows that divides the buffer's, and no multicast";
  return verifyCoordinates(*this, getCoordinates());
}

LogicalResult TmaPrefetchOp::verify() { return verifyCoordinates(*this, getCoordinates()); }

LogicalResult CopyOp::verify() {
  const BufferType buffer = getBuffer().getType();
  if (buffer.getSwizzle() == 0 && buffer.bytes() % 16 == 0) return success();
  return emitOpError() << "needs a buffer of a multiple of 16 bytes without a swizzle, not " << buffer;
}

LogicalResult TmaStoreOp::verify() {
  const BufferType piece = getPiece();
  const ArrayRef<int64_t> shape = shapeOf(getValue());
  if (!(*this)->getParentOfType<RoleOp>()) return emitOpError() << "must be part of a tile.role";
  if (shape.size() != 2 || shape[0] % piece.rows() != 0 || shape[1] % piece.columns() != 0 ||
      getElementTypeOrSelf(getValue()) != piece.getContents().getElementType() || piece.panelBytes() % 16 != 0)
    return emitOpError() << "cannot cut " << getValue().getType() << " into pieces of " << piece;
  const int64_t warps = warpsOfPiece(layoutOf(getValue()), piece);
  if (warps != 1 && warps != kWarpgroupWarps)
    return emitOpError() << "needs each piece in one warp or one warpgroup, not in " << warps << " warps";
  return verifyCoordinates(*this, getCoordinates());
}

LogicalResult ReinterpretOp::verify() {
  int64_t registers = 0;
  for (const Value source : getSources()) {
    if (getElementTypeOrSelf(source) != getType().getElementType())
      return emitOpError() << "cannot change the element type";
    registers += layoutOf(source).count(Axis::Register);
  }
  const int64_t wanted = layoutOf(getResult()).count(Axis::Register);
  if (registers != wanted) return emitOpError() << "has " << registers << " registers for a tile of " << wanted;
  const ArrayRef<int64_t> order = getOrder();
  if (order.empty() || wanted % std::ssize(order) != 0 ||
      !llvm::all_of(llvm::seq<int64_t>(std::ssize(order)), [&](int64_t i) { return llvm::is_contained(order, i); }))
    return emitOpError() << "needs a permutation whose length divides " << wanted << " as its order";
  return success();
}

LogicalResult UnpackOp::verify() {
  const auto bitsOf = [](Value tile) {
    return layoutOf(tile).count(Axis::Register) * fuse::elementBits(tile.getType());
  };
  const Type word = getWords().getType().getElementType();
  if (getAcrossHalves() && (!word.isInteger(32) || fuse::elementBits(getType()) != 4))
    return emitOpError() << "goes across the halves of i32 only, into nibbles";
  if (word.isInteger() && fuse::elementBits(word) % fuse::elementBits(getType()) == 0 &&
      bitsOf(getWords()) == bitsOf(getResult()))
    return success();
  return emitOpError() << "cannot cut the registers of " << getWords().getType() << " into those of " << getType();
}

LogicalResult DealOp::verify() {
  const Layout words = layoutOf(getWords());
  if (getWords().getType().getElementType().isInteger(32) && fuse::elementBits(getType()) == 4 &&
      words.count(Axis::Lane, Factor::kCopy) == 4 &&
      2 * words.count(Axis::Register) == layoutOf(getResult()).count(Axis::Register))
    return success();
  return emitOpError() << "cannot deal the bytes of " << getWords().getType() << " out as " << getType();
}

int64_t EmbedOp::deficit(Type code, Type half) {
  // The code's top two bits of magnitude, or its top bit, reach into the exponent field.
  return -APFloat::semanticsMinExponent(cast<FloatType>(half).getFloatSemantics()) + (code.isInteger() ? 3 : 0);
}

LogicalResult EmbedOp::verify() {
  const Type code = getCodes().getType().getElementType();
  if (fuse::elementBits(code) != 4 || !isa<BFloat16Type, Float16Type>(getType().getElementType()) ||
      layoutOf(getResult()).count(Axis::Register) % 2 != 0 ||
      fuse::withElement(getType(), code) != getCodes().getType())
    return emitOpError() << "turns pairs of nibbles into bf16 or f16 in one layout, not " << getCodes().getType()
                         << " into " << getType();
  return success();
}

LogicalResult RebiasOp::verify() {
  Builder types(getContext());
  if (!isa<Float8E4M3FNType>(getType().getElementType()) || layoutOf(getResult()).count(Axis::Register) % 4 != 0 ||
      fuse::withElement(getType(), types.getType<Float4E2M1FNType>()) != getCodes().getType() ||
      fuse::withElement(getType(), types.getI32Type()) != getTables().getType())
    return emitOpError() << "turns fours of e2m1 and of i32 into e4m3 in one layout, not " << getCodes().getType()
                         << " and " << getTables().getType() << " into " << getType();
  return success();
}

LogicalResult AllBelowOp::verify() {
  if (isa<BFloat16Type, Float16Type>(getElementTypeOrSelf(getSource())) && layoutOf(getSource()).count(Axis::Warp) == 1)
    return success();
  return emitOpError() << "takes bf16 or f16 in one warp, not " << getSource().getType();
}

LogicalResult WidenOp::verify() {
  if (!getType().getElementType().isBF16() || layoutOf(getResult()).count(Axis::Register) % 2 != 0 ||
      fuse::withElement(getType(), Float8E4M3FNType::get(getContext())) != getCodes().getType())
    return emitOpError() << "turns pairs of e4m3 into bf16 in one layout, not " << getCodes().getType() << " into "
                         << getType();
  return success();
}

LogicalResult ExtremeOp::verify() {
  return getCombiner() == fuse::Combiner::Add ? emitOpError() << "takes max or min" : success();
}

}  // namespace warpsmith::tile
