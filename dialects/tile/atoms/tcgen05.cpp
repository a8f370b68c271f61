// SM100's tcgen05.mma, and the ops that move its operands and sums to and from tensor memory.
#include "dialects/fuse/builder.h"
#include "dialects/tile/tensor_memory.h"

namespace warpsmith::tile {
namespace {

constexpr int64_t kMostColumns = 256;

LogicalResult verifyIssuer(Operation* op) {
  auto role = op->getParentOfType<RoleOp>();
  if (role && role.getTeams() == 1 && role.getThreads() == kLanes) return success();
  return op->emitOpError() << "must be part of a role of one warp";
}

/// A warp reaches only its own quarter of the lanes.
LogicalResult verifyLanes(Operation* op, BufferType buffer) {
  auto role = op->getParentOfType<RoleOp>();
  if (buffer.getArrangement() != Arrangement::TensorMemory)
    return op->emitOpError() << "needs a buffer in tensor_memory, not " << buffer;
  if (!role || role->getPrevNode() || role.getTeams() != 1 ||
      role.getThreadsAttr().getInt() != buffer.rows() / kWarpgroupRows * kWarpgroupThreads)
    return op->emitOpError() << "must be part of the first role, with one team that has a warpgroup for each 64 rows";
  return success();
}

LogicalResult verifyCodes(Tcgen05MmaOp op, MmaSide side, BufferType buffer, ArrayRef<int64_t> origin, int64_t rows) {
  const Tcgen05Attr atom = op.getAtom();
  const bool isTensor = side == MmaSide::A && buffer.getArrangement() == Arrangement::TensorMemory;
  if ((buffer.getSwizzle() == 0 && !isTensor) || buffer.getContents().getElementType() != atom.getStagedElement(side))
    return op.emitOpError() << "needs a swizzled buffer of " << atom.getStagedElement(side) << ", not " << buffer;
  if (origin[0] % 8 != 0 || origin[1] % atom.getDepth() != 0 || op.getDepth() % atom.getDepth() != 0)
    return op.emitOpError() << "takes " << buffer << " in steps of 8 rows and " << atom.getDepth() << " k";
  const auto columns = [&](int64_t k) { return k * atom.getStagedBits(side) / 8 / buffer.elementBytes(); };
  return verifyInside(op, buffer.getContents(), {origin[0], columns(origin[1])},
                      {rows, columns(op.getDepthAttr().getInt())});
}

LogicalResult verifyScales(Tcgen05MmaOp op, Value scales, ArrayRef<int64_t> origin, int64_t rows) {
  if (!op.getAtom().getScale()) return scales ? op.emitOpError() << "has scales, but its atom applies none" : success();
  auto copy = scales ? scales.getDefiningOp<CopyScalesOp>() : nullptr;
  if (!copy || origin[0] % kScaleBlockRows != 0)
    return op.emitOpError() << "needs the scales of both sides from a tile.copy_scales, from a multiple of 128 rows on";
  const int64_t words =
      llvm::divideCeilSigned(origin[1] + op.getDepthAttr().getInt(), kScalesInWord * op.getAtom().getScaleDepth());
  return verifyInside(op, copy.getType().getContents(), {origin[0], 0}, {rows, words});
}

}  // namespace

LogicalResult Tcgen05Attr::verify(function_ref<InFlightDiagnostic()> emitError, Type a, Type b, Type scale) {
  if (scale) return WarpMmaAttr::verify(emitError, a, b, scale);
  if (fuse::elementBits(a) > 8) return verifyPlainOperands(emitError, a, b);
  return WarpMmaAttr::verify(emitError, a, b, Float8E8M0FNUType::get(a.getContext()));
}

Type Tcgen05Attr::getStagedElement(MmaSide side) const {
  const Type code = side == MmaSide::A ? getA() : getB();
  return fuse::elementBits(code) < 8 ? IntegerType::get(getContext(), 32) : code;
}

int64_t Tcgen05Attr::getStagedBits(MmaSide /*side*/) const {
  return takesNibbles() ? 4 : std::max<int64_t>(fuse::elementBits(getA()), 8);
}

MmaMemory Tcgen05Attr::getMemory(MmaSide /*side*/) const { return MmaMemory::Shared; }
int64_t Tcgen05Attr::getDepth() const { return 256 / getStagedBits(MmaSide::A); }
int64_t Tcgen05Attr::getScaleDepth() const { return !getScale() ? 0 : isa<Float8E8M0FNUType>(getScale()) ? 32 : 16; }
bool Tcgen05Attr::isAsync() const { return true; }
bool Tcgen05Attr::sumsInTensorMemory() const { return true; }

Layout Tcgen05Attr::getFragmentLayout(MmaSide /*side*/, int64_t warps, int64_t /*rows*/, int64_t depth) const {
  return rowFragmentLayout(getA(), warps, depth);
}

void Tcgen05Attr::accumulate(fuse::Builder& builder, Value sums, Value keep, const MmaOperand& lhs,
                             const MmaOperand& rhs, int64_t depth) const {
  Tcgen05MmaOp::create(builder, *this, lhs.codes, rhs.codes, sums, keep, lhs.scales, rhs.scales,
                       ArrayRef<int64_t>{lhs.row, lhs.k}, ArrayRef<int64_t>{rhs.row, rhs.k}, depth);
}

LogicalResult Tcgen05MmaOp::verify() {
  if (failed(verifyIssuer(*this))) return failure();
  const BufferType sums = getSums().getType();
  const int64_t blocks = blocksPerMma(*this);
  const bool needsAllLanes = blocks > 1 || getAtom().getScale();
  if (sums.getArrangement() != Arrangement::TensorMemory || !sums.getContents().getElementType().isF32() ||
      sums.columns() % (8 * blocks) != 0 || sums.columns() > kMostColumns ||
      (needsAllLanes && sums.rows() != kTensorLanes))
    return emitOpError() << "adds to f32 in tensor_memory, of " << (needsAllLanes ? "128" : "64 or 128")
                         << " rows by a multiple of " << 8 * blocks << " columns up to 256, not " << sums;
  return success(succeeded(verifyCodes(*this, MmaSide::A, getA().getType(), getAOrigin(), sums.rows())) &&
                 succeeded(verifyCodes(*this, MmaSide::B, getB().getType(), getBOrigin(), sums.columns() / blocks)) &&
                 succeeded(verifyScales(*this, getAScales(), getAOrigin(), sums.rows())) &&
                 succeeded(verifyScales(*this, getBScales(), getBOrigin(), sums.columns())));
}

LogicalResult CopyScalesOp::verify() {
  if (failed(verifyIssuer(*this))) return failure();
  const BufferType source = getSource().getType();
  if (source.getArrangement() != Arrangement::ScaleBlocks || getType() != source.in(Arrangement::TensorScales))
    return emitOpError() << "copies a buffer in scale_blocks to the same in tensor_scales, not " << source << " to "
                         << getType();
  const auto isNear = [&](Operation* user) { return user->getBlock() == (*this)->getBlock(); };
  return llvm::all_of((*this)->getUsers(), isNear) ? success() : emitOpError() << "is used outside its block";
}

LogicalResult TensorLoadOp::verify() {
  const BufferType buffer = getBuffer().getType();
  if (failed(verifyLanes(*this, buffer))) return failure();
  if (getType().dropEncoding() != buffer.getContents())
    return emitOpError() << "cannot read " << getType() << " from " << buffer;
  return verifyAccumulator(*this, getType());
}

LogicalResult TensorStoreOp::verify() {
  const BufferType buffer = getBuffer().getType();
  if (failed(verifyLanes(*this, buffer))) return failure();
  const RankedTensorType type = getValue().getType();
  const Type element = buffer.getContents().getElementType();
  const int64_t step = plainDepth(element);
  if (type.getRank() != 2 || type.getElementType() != element || type.getDimSize(1) % step != 0 ||
      getColumn() % step != 0 ||
      layoutOf(getValue()).threadDigits() !=
          rowFragmentLayout(element, buffer.rows() / kWarpgroupRows * kWarpgroupWarps, step).threadDigits())
    return emitOpError() << "needs whole fragments of " << buffer << ", not " << type;
  return verifyInside(*this, buffer.getContents(), {0, getColumnAttr().getInt()},
                      {type.getDimSize(0), type.getDimSize(1)});
}

}  // namespace warpsmith::tile
