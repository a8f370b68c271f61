#include "lowering/schedule/segments/segment_tiles.h"

namespace warpsmith {
namespace {

using enum LoopAxis;

constexpr int64_t dimOf(LoopAxis axis) { return static_cast<int64_t>(axis); }

}  // namespace

SmallVector<DimRange, 4> rangesOf(ArrayRef<LoopAxis> axes, const SegmentPlace& place) {
  return llvm::map_to_vector<4>(axes, [&](LoopAxis axis) {
    switch (axis) {
      case Item: return place.item;
      case Head: return place.head;
      case Column: return place.column;
      case Row: return place.row;
      default: return DimRange();
    }
  });
}

Value extentOf(ProgramBuilder& program, const SegmentPlan& plan, LoopAxis axis) {
  const ValueDim extent = plan.extent(axis);
  return extent ? program.size(extent.value, extent.dim) : program.i64(1);
}

Value narrowExtentOf(ProgramBuilder& program, const SegmentPlan& plan, LoopAxis axis) {
  const ValueDim extent = plan.extent(axis);
  return extent ? program.tripCount(extent.value, extent.dim) : program.i32(1);
}

Value tilesAlong(ProgramBuilder& program, const SegmentPlan& plan, const SegmentTiling& tiling, LoopAxis axis) {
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

Dims SegmentTiles::shape() const { return {items(), tiling_.size(Head), tiling_.size(Column)}; }

Dims SegmentTiles::dimsOf(ArrayRef<LoopAxis> axes) const {
  Dims dims;
  for (const LoopAxis axis : {Item, Head, Column})
    if (llvm::is_contained(axes, axis) && (axis != Item || items() > 1)) dims.push_back(dimOf(axis));
  return dims;
}

tile::Layout SegmentTiles::layout(const Dims& dims) const {
  const tile::Layout whole({{tile::Axis::Register, tiling_.run, dimOf(Column)},
                            {tile::Axis::Lane, tiling_.columnLanes, dimOf(Column)},
                            {tile::Axis::Lane, tiling_.itemLanes, dimOf(Item)},
                            {tile::Axis::Lane, tiling_.size(Head), dimOf(Head)},
                            {tile::Axis::Register, tiling_.runs, dimOf(Column)},
                            {tile::Axis::Warp, tiling_.itemWarps, dimOf(Item)}});
  return whole.keep(dims);
}

DimRange SegmentTiles::rangeFrom(LoopAxis axis, Value first) const {
  return {.tileDim = dimsOf(axis).empty() ? std::nullopt : std::optional(dimOf(axis)), .index = {first}};
}

SegmentPlace SegmentTiles::placeAt(Value row, Value head, Value column) const {
  SegmentPlace place{.row = {.index = {row}}, .head = rangeFrom(Head, head), .column = rangeFrom(Column, column)};
  if (const ValueDim columns = plan_->extent(Column))
    place.column.reach = llvm::divideCeilSigned(columns.size(), tiling_.size(Column)) * tiling_.size(Column);
  return place;
}

SegmentPlace SegmentTiles::withHeadMask(ProgramBuilder& program, SegmentPlace place) const {
  const ValueDim heads = plan_->extent(Head);
  if (heads && tiling_.size(Head) > 1 && !tiling_.dividesHeads &&
      (ShapedType::isDynamic(heads.size()) || heads.size() % tiling_.size(Head) != 0)) {
    const Tile at = builder().coordinates(place.head, device_->getI32Type());
    place.head.mask = {device_->less(at.value, narrowExtentOf(program, *plan_, Head)), at.dims};
  }
  return place;
}

Placement SegmentTiles::placementOf(ArrayRef<LoopAxis> axes, const SegmentPlace& place) const {
  // A reduction's total always has heads, so that it is still a tile once its items are combined.
  return {shape(), rangesOf(axes, place), dimOf(Head)};
}

}  // namespace warpsmith
