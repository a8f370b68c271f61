// Lines in chunks, and back. A tile that has whole chunks still loads vectors.
#include "lowering/tiling/operand_placement.h"
#include "lowering/tiling/tiler.h"

namespace warpsmith {

using fuse::Builder;
using fuse::shapeOf;

Tile Tiler::evaluateChunks(fuse::ChunkOp op, Placement from, const Placement& at) {
  Builder& b = *device_;
  const TileBuilder tiles(b, at.shape);
  const auto apply = [&](Value (Builder::*make)(fuse::Operand, fuse::Operand), const Tile& x, const Tile& y) {
    return tiles.map({x, y}, [&](ArrayRef<Value> v) { return (b.*make)(v[0], v[1]); });
  };
  const auto operand = [&](Value value) {
    return get(value, at.withRanges(ArrayRef(at.ranges).take_front(fuse::rankOf(value))));
  };
  const auto wide = [&](const Tile& tile) { return Tile{b.zeroExtend(tile.value, b.getI64Type()), tile.dims}; };
  const int64_t dim = fuse::rankOf(op.getSource()) - 1;
  const int64_t size = shapeOf(op.getSource()).back();
  const int64_t each = shapeOf(op).back();

  const Tile whole{program_->tripCount(op.getSource(), dim)};
  const Tile length =
      op.getLength() ? apply(&Builder::min, apply(&Builder::max, operand(op.getLength()), {b.i32(0)}), whole) : whole;
  const Tile chunk = op.getPicks() ? operand(op.getPicks()) : tiles.coordinates(at.ranges[dim], b.getI32Type());
  const Tile chunks{b.divUnsigned(b.add(length.value, each - 1), each), length.dims};
  const Tile chunkExists = tiles.both(apply(&Builder::lessUnsigned, chunk, chunks), at.ranges[dim].mask);
  const Tile start{b.mul(chunk.value, each), chunk.dims};
  const Tile own = tiles.coordinates(at.ranges.back(), b.getI32Type());
  const auto isBefore = [&](const Tile& end) {
    return apply(&Builder::lessUnsigned, own, tiles.select(chunkExists, apply(&Builder::sub, end, start)));
  };

  DimRange& range = from.ranges[dim];
  if (at.holdsWhole(dim + 1, each)) {
    // Loads go on to the end of the chunk in which a `length` ends.
    range = {.tileDim = at.ranges.back().tileDim, .index = wide(chunk), .scale = each, .mask = chunkExists};
    if (ShapedType::isDynamic(size))
      range.mask = isBefore(whole);
    else
      range.reach = llvm::divideCeilSigned(size, each) * each;
  } else {
    range = {.index = wide(apply(&Builder::add, start, own)), .mask = isBefore(length)};
  }
  range.depth = loops_.size();
  Tile elements = get(op.getSource(), from);
  const bool isEven = ShapedType::isStatic(size) && size % each == 0 && !op.getLength();
  if (isEven && !op.getPicks()) return elements;
  return tiles.select(isEven ? chunkExists : isBefore(length), elements, operand(op.getFill()));
}

Tile Tiler::evaluateUnchunked(fuse::UnchunkOp op, Placement from, const Placement& at) {
  Builder& b = *device_;
  const int64_t dim = fuse::rankOf(op) - 1;
  const int64_t each = shapeOf(op.getSource()).back();
  const DimRange& range = at.ranges.back();
  DimRange& chunks = from.ranges[dim];
  DimRange& inside = from.ranges.back();
  if (!ownsLastDims(at, 1) || at.shape.back() % each != 0 || range.scale % each != 0 || range.origin != 0) {
    const Tile position = TileBuilder(b, at.shape).coordinates(range, b.getI64Type());
    chunks = inside = {.index = position, .mask = range.mask, .depth = loops_.size()};
    chunks.index.value = b.divUnsigned(position.value, each);
    inside.index.value = b.remUnsigned(position.value, each);
    return get(op.getSource(), from);
  }

  from.shape.back() /= each;
  inside = {.tileDim = std::ssize(from.shape)};
  from.shape.push_back(each);
  const TileBuilder tiles(b, from.shape);
  chunks = {.tileDim = range.tileDim, .index = range.index, .scale = range.scale / each, .depth = loops_.size()};
  const Tile chunk = tiles.coordinates(chunks, b.getI64Type());
  chunks.mask = {b.lessUnsigned(chunk.value, program_->size(op.getSource(), dim)), chunk.dims};
  return {b.reshape(tiles.expand(get(op.getSource(), from)), at.shape), at.allDims()};
}

}  // namespace warpsmith
