#include "lowering/tiling/placement.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

namespace warpsmith {
namespace {

int64_t positionOf(int64_t dim, const Dims& dims) { return llvm::find(dims, dim) - dims.begin(); }

void renumber(Placement& placement, function_ref<int64_t(int64_t)> newDim) {
  if (placement.keptDim) placement.keptDim = newDim(*placement.keptDim);
  for (DimRange& range : placement.ranges) {
    if (range.tileDim) range.tileDim = newDim(*range.tileDim);
    for (int64_t& dim : llvm::concat<int64_t>(range.index.dims, range.mask.dims)) dim = newDim(dim);
  }
}

bool haveSameBits(const Tile& a, const Tile& b) {
  auto castA = a.value.getDefiningOp<arith::BitcastOp>();
  auto castB = b.value.getDefiningOp<arith::BitcastOp>();
  return a.dims == b.dims && (a.value == b.value || (castA && castB && castA.getIn() == castB.getIn()));
}

/// The identities by which a reduction of no item becomes a fill, and of one item a copy. Null if none applies.
Tile simplified(fuse::Builder& device, Operation* op, ArrayRef<Tile> operands) {
  const Value first = operands.front().value;
  if (APInt holds; isa<arith::SelectOp>(op) && matchPattern(first, m_ConstantInt(&holds)))
    return operands[holds.isOne() ? 1 : 2];
  if (isa<arith::MulFOp, arith::DivFOp>(op) && matchPattern(operands[1].value, m_OneFloat())) return operands[0];
  if (isa<arith::MulFOp>(op) && matchPattern(first, m_OneFloat())) return operands[1];
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    if (compare.getPredicate() == arith::CmpIPredicate::eq && haveSameBits(operands[0], operands[1]))
      return {device.truth(true)};
  if (isa<fuse::ConvertOp>(op))
    return {fuse::valueBeforeWidening(first, getElementTypeOrSelf(op->getResult(0))), operands.front().dims};
  return {};
}

}  // namespace

Dims unite(const Dims& a, const Dims& b) {
  Dims all;
  std::ranges::set_union(a, b, std::back_inserter(all));
  return all;
}

bool DimRange::variesAlong(int64_t dim) const {
  return tileDim == dim || llvm::is_contained(index.dims, dim) || llvm::is_contained(mask.dims, dim);
}

bool Placement::holdsWhole(int64_t dim, int64_t size) const {
  const DimRange& range = ranges[dim];
  return range.tileDim && !range.index && !range.mask && range.origin == 0 && shape[*range.tileDim] == size;
}

size_t Placement::depth() const {
  size_t deepest = 0;
  for (const DimRange& range : ranges) deepest = std::max(deepest, range.depth);
  return deepest;
}

Dims Placement::usedDims() const {
  return llvm::filter_to_vector<4>(allDims(), [&](int64_t dim) {
    return dim == keptDim || llvm::any_of(ranges, [&](const DimRange& r) { return r.variesAlong(dim); });
  });
}

Placement Placement::keep(const Dims& dims) const {
  Placement kept{llvm::map_to_vector<4>(dims, [&](int64_t dim) { return shape[dim]; }), ranges, keptDim};
  renumber(kept, [&](int64_t dim) { return positionOf(dim, dims); });
  return kept;
}

Placement Placement::withRanges(ArrayRef<DimRange> others) const {
  return {shape, SmallVector<DimRange, 4>(others), keptDim};
}

int64_t Placement::span(int64_t dim, int64_t size) {
  int64_t position = std::ssize(shape);
  for (const DimRange& later : llvm::drop_begin(ranges, dim + 1))
    position = std::min(position, later.tileDim.value_or(position));
  shape.insert(shape.begin() + position, size);
  renumber(*this, [&](int64_t old) { return old < position ? old : old + 1; });
  ranges[dim].tileDim = position;
  return position;
}

Dims TileBuilder::sizesOf(const Dims& dims) const {
  return llvm::map_to_vector<4>(dims, [&](int64_t dim) { return shape_[dim]; });
}

Value TileBuilder::expand(const Tile& tile, const Dims& dims) const {
  if (tile.dims == dims) return tile.value;
  return device_->broadcast(tile.value, sizesOf(dims),
                            llvm::map_to_vector(tile.dims, [&](int64_t dim) { return positionOf(dim, dims); }));
}

Value TileBuilder::expand(const Tile& tile) const {
  return expand(tile, llvm::to_vector<4>(llvm::seq(std::ssize(shape_))));
}

Tile TileBuilder::map(ArrayRef<Tile> operands, function_ref<Value(ArrayRef<Value>)> compute) const {
  Dims dims;
  for (const Tile& operand : operands) dims = unite(dims, operand.dims);
  return {compute(llvm::map_to_vector(operands, [&](const Tile& operand) { return expand(operand, dims); })), dims};
}

Tile TileBuilder::both(const Tile& a, const Tile& b) const {
  if (!a || !b || a == b) return a ? a : b;
  return map({a, b}, [&](ArrayRef<Value> masks) { return device_->both(masks[0], masks[1]); });
}

Tile TileBuilder::select(const Tile& condition, const Tile& yes, const Tile& no) const {
  if (!condition) return yes;
  const Type element = getElementTypeOrSelf(yes.value);
  const Tile other =
      no ? no : Tile{device_->bitcast(device_->as(0, device_->getIntegerType(fuse::elementBits(element))), element)};
  return map({condition, yes, other}, [&](ArrayRef<Value> v) { return device_->select(v[0], v[1], v[2]); });
}

Tile TileBuilder::elementwise(Operation* op, ArrayRef<Tile> operands) const {
  if (Tile known = simplified(*device_, op, operands)) return known;
  return map(operands, [&](ArrayRef<Value> values) -> Value {
    Operation* copy = device_->clone(*op);
    copy->setOperands(values);
    const Value result = copy->getResult(0);
    copy->getResult(0).setType(fuse::withElement(values.front().getType(), getElementTypeOrSelf(result)));
    SmallVector<Value> folded;
    if (isa<ShapedType>(result.getType()) || failed(device_->tryFold(copy, folded)) || folded.empty()) return result;
    copy->erase();
    return folded.front();
  });
}

Tile TileBuilder::coordinates(const DimRange& range, Type element) const {
  fuse::Builder& b = *device_;
  Tile first = range.index ? range.index : Tile{b.i64(0)};
  if (range.scale != 1) first.value = b.mul(first.value, range.scale);
  if (range.origin != 0) first.value = b.add(first.value, range.origin);
  first.value = b.convert(first.value, element);
  if (!range.tileDim) return first;
  const Dims dims = unite(first.dims, {*range.tileDim});
  const Value own = b.iota(sizesOf(dims), positionOf(*range.tileDim, dims), element);
  return {matchPattern(first.value, m_Zero()) ? own : b.add(own, expand(first, dims)), dims};
}

Tile TileBuilder::inside(const DimRange& range, int64_t size) const {
  fuse::Builder& b = *device_;
  const int64_t length = range.tileDim ? shape_[*range.tileDim] : 1;
  const int64_t reach = range.index ? range.reach : length;
  if (reach == 0 || (range.origin >= 0 && range.origin + reach <= size)) return {};
  if (!range.tileDim || !range.index.dims.empty() || range.origin < 0 || range.origin + reach > INT32_MAX) {
    const Tile at = coordinates(range, b.getI64Type());
    return {b.lessUnsigned(at.value, size), at.dims};
  }
  // One 32-bit comparison for each vector.
  const Value first = range.index ? b.mul(range.index.value, range.scale) : b.i64(0);
  const Value room = b.convert(b.min(b.sub(size - range.origin, first), length), b.getI32Type());
  return {b.less(b.iota({length}, 0, b.getI32Type()), room), {*range.tileDim}};
}

}  // namespace warpsmith
