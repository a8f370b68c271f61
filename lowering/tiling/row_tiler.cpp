#include "lowering/tiling/row_tiler.h"

namespace warpsmith {
namespace {

/// A scalar, or a tile over leading dimensions.
Tile asTile(Value value) { return {value, value ? llvm::to_vector<4>(llvm::seq(fuse::rankOf(value))) : Dims()}; }

}  // namespace

Placement RowTiler::placementOf(Value value) const {
  value = Destination::of(value).value;
  Placement at{.shape = {share_.rows}, .keptDim = 0};
  const int64_t rowDims = std::min(rowRank(value) + share_.staticRowDims, fuse::rankOf(value));
  const ArrayRef<int64_t> sizes = fuse::shapeOf(value).drop_front(rowDims);
  for (const int64_t dim : llvm::seq(rowDims))
    at.ranges.push_back({.index = asTile(share_.indices[dim]), .mask = asTile(share_.mask)});
  for (const int64_t size : sizes) {
    at.ranges.push_back({.tileDim = std::ssize(at.shape)});
    at.shape.push_back(size);
  }
  if (!share_.split || sizes.empty()) return at;
  DimRange& columns = at.ranges[rowDims];
  columns.index = {share_.firstStrip};
  columns.scale = share_.split->columnsPerStrip(sizes.front());
  at.shape[1] = share_.strips * columns.scale;
  columns.reach = llvm::divideCeilSigned(share_.split->strips(), share_.strips) * at.shape[1];
  return at;
}

Value RowTiler::get(Value value) {
  const Placement at = placementOf(value);
  return TileBuilder(*device_, at.shape).expand(tiler_.get(value, at));
}

void RowTiler::bind(Value value, Value tile) { tiler_.bind(value, placementOf(value), asTile(tile)); }

void RowTiler::loadInputs(ValueRange values) {
  for (const Value value : values) tiler_.loadInputs(value, placementOf(value), [](Value) { return true; });
}

}  // namespace warpsmith
