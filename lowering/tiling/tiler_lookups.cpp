// The ops whose operands are wanted at coordinates that are computed on the device.
#include "lowering/analysis/tiling_rules.h"
#include "lowering/tiling/operand_placement.h"
#include "lowering/tiling/tiler.h"

namespace warpsmith {

using fuse::shapeOf;

namespace {

/// Where the source of a reshape is, if that only adds or drops dimensions of one element. Its loads stay vectors.
std::optional<Placement> withoutUnitDims(Operation* op, int64_t first, const Placement& at) {
  const auto longDims = [&](Value value) {
    return llvm::filter_to_vector(llvm::seq(first, fuse::rankOf(value)),
                                  [&](int64_t dim) { return shapeOf(value)[dim] != 1; });
  };
  const Value source = op->getOperand(0);
  const auto ofSource = longDims(source), ofResult = longDims(op->getResult(0));
  if (ofSource.size() != ofResult.size()) return std::nullopt;
  Placement from = operandPlacement(op->getOpOperand(0), at);
  for (const auto [own, theirs] : llvm::zip(ofSource, ofResult)) {
    if (shapeOf(source)[own] != shapeOf(op->getResult(0))[theirs]) return std::nullopt;
    from.ranges[own] = at.ranges[theirs];
  }
  return from;
}

}  // namespace

/// `table` at `from`, with the i32 `indices` along `dim`. Where they do not `exist`, nothing is read.
Tile Tiler::gather(Value table, int64_t dim, Placement from, const Tile& indices, const Tile& exists) {
  const TileBuilder tiles(*device_, from.shape);
  const Tile index{device_->convert(indices.value, device_->getI64Type()), indices.dims};
  const Tile inRange{device_->lessUnsigned(index.value, program_->size(table, dim)), index.dims};
  from.ranges[dim] = {.index = index, .mask = tiles.both(inRange, exists), .depth = loops_.size()};
  const Tile rows = get(table, from);
  // A load that is masked off gives zero bits already.
  const bool isLoaded = isa<BlockArgument>(table) && !program_->inputPort(table).isOptional();
  return isLoaded ? rows : tiles.select(inRange, rows);
}

/// The elements at the i32 `indices` of the lines of `source`, through shared memory.
Tile Tiler::pick(Value source, const Placement& at, const Tile& indices) {
  const Placement from = wholeLines(source, at);
  Dims shape = at.shape;
  shape.resize(from.shape.size(), 1);
  const Value lines = TileBuilder(*device_, from.shape).expand(get(source, from));
  const Value picked = device_->take(lines, TileBuilder(*device_, shape).expand(indices));
  return {device_->reshape(picked, at.shape), at.allDims()};
}

Tile Tiler::evaluateLookup(Operation* op, int64_t dim, const Placement& at) {
  const Value source = op->getOperand(0);
  if (auto length = dyn_cast<fuse::SegmentLengthOp>(op)) return segmentOf(length.getIndptr(), source, at).length;
  Placement from = operandPlacement(op->getOpOperand(0), at);
  if (auto chunk = dyn_cast<fuse::ChunkOp>(op)) return evaluateChunks(chunk, from, at);
  if (auto unchunk = dyn_cast<fuse::UnchunkOp>(op)) return evaluateUnchunked(unchunk, from, at);
  if (auto spread = dyn_cast<fuse::SegmentBroadcastOp>(op)) {
    from.ranges.front() = findSegments(spread.getIndptr(), spread, at.withRanges(at.ranges.front()));
    return get(source, from);
  }

  const Placement indicesAt = operandPlacement(op->getOpOperand(1), at);
  const Tile indices = get(op->getOperand(1), indicesAt);
  if (picksFromTile(op)) return pick(source, at, indices);
  Tile exists;
  for (const DimRange& range : indicesAt.ranges)
    if (std::ranges::includes(indices.dims, range.mask.dims))
      exists = TileBuilder(*device_, at.shape).both(exists, range.mask);
  return gather(source, dim, from, indices, exists);
}

Tile Tiler::evaluateDelinearized(Operation* op, int64_t first, const Placement& at) {
  fuse::Builder& b = *device_;
  if (const std::optional<Placement> from = withoutUnitDims(op, first, at)) return get(op->getOperand(0), *from);
  const TileBuilder tiles(b, at.shape);
  Tile position{b.i64(0)};
  Tile exists;
  for (const auto [range, size] : llvm::drop_begin(llvm::zip(at.ranges, shapeOf(op->getResult(0))), first)) {
    position = tiles.map({position, tiles.coordinates(range, b.getI64Type())},
                         [&](ArrayRef<Value> v) { return b.add(b.mul(v[0], size), v[1]); });
    exists = tiles.both(exists, tiles.both(range.mask, tiles.inside(range, size)));
  }
  const Value source = op->getOperand(0);
  Placement from = operandPlacement(op->getOpOperand(0), at);
  for (const int64_t dim : llvm::reverse(llvm::seq(first, fuse::rankOf(source)))) {
    const int64_t size = shapeOf(source)[dim];
    if (size == 1) continue;
    from.ranges[dim] = {
        .index = {b.remUnsigned(position.value, size), position.dims}, .mask = exists, .depth = loops_.size()};
    position.value = b.divUnsigned(position.value, size);
  }
  return get(source, from);
}

}  // namespace warpsmith
