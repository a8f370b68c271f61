#include "lowering/schedule/segments/segment_tiles.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

namespace warpsmith {
namespace {

using enum SegmentAxis;

std::optional<int64_t> positionOf(SegmentAxis axis, const SegmentAxes& axes) {
  const auto* found = llvm::find(axes, axis);
  return found == axes.end() ? std::nullopt : std::optional(found - axes.begin());
}

bool haveSameBits(Value a, Value b) {
  auto castA = a.getDefiningOp<arith::BitcastOp>();
  auto castB = b.getDefiningOp<arith::BitcastOp>();
  return a == b || (castA && castB && castA.getIn() == castB.getIn());
}

/// The identities by which a reduction of no item becomes a fill, and of one item a copy. Null if none applies.
SegmentTile simplified(fuse::Builder& device, Operation* op, ArrayRef<SegmentTile> operands) {
  const Value first = operands.front().value;
  if (APInt holds; isa<arith::SelectOp>(op) && matchPattern(first, m_ConstantInt(&holds)))
    return operands[holds.isOne() ? 1 : 2];
  if (isa<arith::MulFOp, arith::DivFOp>(op) && matchPattern(operands[1].value, m_OneFloat())) return operands[0];
  if (isa<arith::MulFOp>(op) && matchPattern(first, m_OneFloat())) return operands[1];
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    if (compare.getPredicate() == arith::CmpIPredicate::eq && haveSameBits(first, operands[1].value))
      return {device.truth(true)};
  if (auto widened = first.getDefiningOp<fuse::ConvertOp>(); widened && isa<fuse::ConvertOp>(op)) {
    const Type element = getElementTypeOrSelf(op->getResult(0));
    if (getElementTypeOrSelf(widened).isF32() && fuse::elementBits(element) == 16 &&
        element == getElementTypeOrSelf(widened.getSource()))
      return {widened.getSource(), operands.front().axes};
  }
  return {};
}

}  // namespace

Value firstCoordinate(const SegmentPlace& place, SegmentAxis axis) {
  switch (axis) {
    case Item: return place.item;
    case Head: return place.head;
    case Column: return place.column;
    case Row: return place.row;
    case Unit: return {};
  }
}

Value extentOf(ProgramBuilder& program, const SegmentPlan& plan, SegmentAxis axis) {
  const ValueDim extent = plan.extent(axis);
  return extent ? program.size(extent.value, extent.dim) : program.i64(1);
}

Value narrowExtentOf(ProgramBuilder& program, const SegmentPlan& plan, SegmentAxis axis) {
  const ValueDim extent = plan.extent(axis);
  return extent ? program.narrowSize(extent.value, extent.dim) : program.i32(1);
}

Value tilesAlong(ProgramBuilder& program, const SegmentPlan& plan, const SegmentTiling& tiling, SegmentAxis axis) {
  return program.ceilDiv(extentOf(program, plan, axis), tiling.size(axis));
}

SegmentTiles SegmentTiles::withoutColumns() const {
  SegmentTiles tiles = *this;
  tiles.tiling_.itemLanes *= std::exchange(tiles.tiling_.columnLanes, 1);
  return tiles;
}

SegmentTiles SegmentTiles::withoutItems() const {
  SegmentTiles tiles = *this;
  tiles.spansItems_ = false;
  return tiles;
}

SmallVector<int64_t> SegmentTiles::shape(const SegmentAxes& axes) const {
  return llvm::map_to_vector(axes, [&](SegmentAxis axis) { return tiling_.size(axis); });
}

SegmentAxes SegmentTiles::tileAxes(ArrayRef<SegmentAxis> axes, ArrayRef<SegmentAxis> more) const {
  SegmentAxes kept;
  for (const SegmentAxis axis : {Item, Head, Column})
    if ((llvm::is_contained(axes, axis) || llvm::is_contained(more, axis)) && (axis != Item || items() > 1))
      kept.push_back(axis);
  return kept;
}

tile::Layout SegmentTiles::layout(const SegmentAxes& axes) const {
  const auto dim = [](SegmentAxis axis) { return static_cast<int64_t>(axis); };
  const tile::Layout whole({{tile::Axis::Register, tiling_.run, dim(Column)},
                            {tile::Axis::Lane, tiling_.columnLanes, dim(Column)},
                            {tile::Axis::Lane, tiling_.itemLanes, dim(Item)},
                            {tile::Axis::Lane, tiling_.size(Head), dim(Head)},
                            {tile::Axis::Register, tiling_.runs, dim(Column)},
                            {tile::Axis::Warp, tiling_.itemWarps, dim(Item)}});
  return whole.keep(llvm::map_to_vector(axes, dim));
}

Value SegmentTiles::expand(const SegmentTile& tile, const SegmentAxes& axes) {
  if (tile.axes == axes) return tile.value;
  const auto dims = llvm::map_to_vector(tile.axes, [&](SegmentAxis axis) { return *positionOf(axis, axes); });
  return device_->broadcast(tile.value, shape(axes), dims);
}

SegmentTile SegmentTiles::coordinates(SegmentAxis axis, Value first) {
  const SegmentAxes axes = tileAxes(axis);
  if (axes.empty()) return {first};
  return {device_->add(device_->iota(shape(axes), 0, first.getType()), first), axes};
}

SegmentTile SegmentTiles::elementwise(Operation* op, ArrayRef<SegmentTile> operands) {
  if (SegmentTile known = simplified(*device_, op, operands); known.value) return known;
  SegmentAxes axes;
  for (const SegmentTile& operand : operands) axes = tileAxes(axes, operand.axes);
  const auto values = llvm::map_to_vector(operands, [&](const SegmentTile& operand) { return expand(operand, axes); });

  Operation* copy = device_->clone(*op);
  copy->setOperands(values);
  copy->getResult(0).setType(fuse::withElement(values.front().getType(), getElementTypeOrSelf(op->getResult(0))));
  if (SmallVector<Value> folded; axes.empty() && succeeded(device_->tryFold(copy, folded)) && !folded.empty()) {
    copy->erase();
    return {folded.front()};
  }
  return {copy->getResult(0), axes};
}

Window SegmentTiles::window(const SegmentAxes& portAxes, const SegmentAxes& axes, const SegmentPlace& place) {
  Window window{.shape = shape(axes)};
  for (const SegmentAxis axis : portAxes)
    window.subscripts.push_back({positionOf(axis, axes), firstCoordinate(place, axis)});

  const auto restrict = [&](const SegmentTile& mask) { window.mask = device_->both(window.mask, expand(mask, axes)); };
  if (place.itemMask.value && llvm::is_contained(portAxes, Item)) restrict(place.itemMask);
  for (const SegmentAxis axis : {Head, Column}) {
    const ValueDim whole = plan_->extent(axis);
    if (!llvm::is_contained(axes, axis) || tiling_.size(axis) == 1) continue;
    if (axis == Head && tiling_.dividesHeads) continue;
    if (ShapedType::isStatic(whole.size()) && whole.size() % tiling_.size(axis) == 0) continue;
    const Type i32 = device_->getI32Type();
    const SegmentTile at = coordinates(axis, device_->convert(firstCoordinate(place, axis), i32));
    restrict({device_->less(at.value, narrowExtentOf(*program_, *plan_, axis)), at.axes});
  }
  return window;
}

SegmentTile SegmentTiles::load(const fuse::Port& port, const SegmentAxes& axes, const SegmentPlace& place) {
  if (!port.isTensor()) return {program_->scalar(port)};
  const SegmentAxes kept = tileAxes(axes);
  return {access_->load(*device_, port, window(axes, kept, place)), kept};
}

SegmentTile SegmentTiles::gather(fuse::GatherOp op, const SegmentTile& indices, const SegmentPlace& place) {
  SegmentAxes portAxes{Unit};
  llvm::append_range(portAxes, llvm::drop_begin(plan_->axesOf(op), fuse::rankOf(op.getIndices())));
  const SegmentAxes axes = tileAxes(plan_->axesOf(op), indices.axes);
  const Value rows =
      device_->convert(expand(indices, indices.axes.empty() ? indices.axes : axes), device_->getI64Type());

  Window picked = window(portAxes, axes, place);
  picked.subscripts.front().index = rows;
  picked.mask = device_->both(picked.mask, device_->lessUnsigned(rows, program_->size(op.getTable(), 0)));
  if (place.itemMask.value && plan_->has(op, Item))
    picked.mask = device_->both(picked.mask, expand(place.itemMask, axes));
  return {access_->load(*device_, program_->inputPort(op.getTable()), picked), axes};
}

void SegmentTiles::store(const fuse::Port& port, const SegmentAxes& axes, const SegmentPlace& place,
                         const SegmentTile& tile, Value mask) {
  const SegmentAxes kept = tileAxes(axes, tile.axes);
  Window written = window(axes, kept, place);
  written.mask = device_->both(written.mask, mask);
  const Value value = expand(tile, kept);
  access_->store(*device_, port, written,
                 kept.empty() ? value : hideLayout(*device_, layOut(*device_, value, layout(kept))));
}

}  // namespace warpsmith
