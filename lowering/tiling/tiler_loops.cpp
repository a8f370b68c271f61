// The tiler's own loops: over a dimension that no tile holds, and over the items of segments.
//
// Every thread of the block makes the same number of trips, since the body may hold barriers. Rows with fewer items are
// masked.
#include "dialects/tile/pipeline_ops.h"
#include "llvm/Support/SaveAndRestore.h"
#include "lowering/tiling/operand_placement.h"
#include "lowering/tiling/tiler.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace warpsmith {
namespace {

using fuse::shapeOf;

/// Which of a range of segments there are.
Tile existing(const TileBuilder& tiles, const DimRange& segments, Value indptr) {
  const int64_t bounds = shapeOf(indptr).front();
  return tiles.both(segments.mask, ShapedType::isStatic(bounds) ? tiles.inside(segments, bounds - 1) : Tile());
}

}  // namespace

fuse::Combiner combinerOf(Operation* reduction) {
  auto reduce = dyn_cast<fuse::ReduceOp>(reduction);
  return reduce ? reduce.getCombiner() : cast<fuse::SegmentReduceOp>(reduction).getCombiner();
}

Value accumulated(fuse::Builder& device, fuse::Combiner combiner, Value total, Value next) {
  auto product = next.getDefiningOp<arith::MulFOp>();
  if (combiner == fuse::Combiner::Add && product &&
      arith::bitEnumContainsAll(product.getFastmath(), arith::FastMathFlags::contract))
    return device.fma(product.getLhs(), product.getRhs(), total);
  return device.combine(combiner, total, next);
}

/// The largest element of an i32 tile, as a scalar that every thread has.
Value Tiler::largest(const Tile& tile, const Placement& at) {
  if (tile.dims.empty()) return tile.value;
  const Value all = TileBuilder(*device_, at.shape).expand(tile, unite(tile.dims, {0}));
  return tile::ExtremeOp::create(*device_, device_->getI32Type(), fuse::Combiner::Max, all);
}

int64_t Tiler::stepOf(Value value, int64_t dim) const {
  const int64_t size = shapeOf(value)[dim];
  if (!loops_.empty()) return 1;
  return ShapedType::isDynamic(size) ? options_.loopStep
                                     : std::min(options_.loopStep, static_cast<int64_t>(llvm::PowerOf2Ceil(size)));
}

/// With a step above 1, the extent's dimension has a tile dimension in `at` already.
Values Tiler::loop(const Extent& extent, Placement at, int64_t step, ValueRange carried,
                   function_ref<Values(const Placement&, ValueRange)> body) {
  fuse::Builder& b = *device_;
  const TileBuilder tiles(b, at.shape);
  const Tile length =
      extent.segment.length ? extent.segment.length : Tile{program_->tripCount(extent.value, extent.dim)};
  const Value end = extent.limit ? extent.limit : largest(length, at);
  return loopFor(b, b.ceilDiv(end, step), carried, [&](Value trip, ValueRange before) {
    const llvm::SaveAndRestore loops(loops_);
    loops_.push_back(b.getInsertionBlock()->getParentOp());
    DimRange& range = at.ranges[extent.dim];
    range = {.tileDim = range.tileDim, .index = {b.zeroExtend(trip, b.getI64Type())}, .scale = step};
    range.depth = loops_.size();
    const int64_t size = shapeOf(extent.value)[extent.dim];
    if (!extent.segment.length && ShapedType::isStatic(size)) {
      range.reach = llvm::divideCeilSigned(size, step) * step;
    } else if (step > 1 || !length.dims.empty()) {
      range.mask = tiles.map({tiles.coordinates(range, b.getI32Type()), length},
                             [&](ArrayRef<Value> v) { return b.less(v[0], v[1]); });
    }
    if (const Tile& start = extent.segment.start) {
      range.index = {b.zeroExtend(b.add(start.value, b.mul(trip, step)), b.getI64Type()), start.dims};
      range.scale = 1;
      // A segment starts anywhere, so its items are not aligned.
      if (!range.mask) range.mask = {b.truth(true)};
    }
    return body(at, before);
  });
}

void Tiler::loopOver(Value value, int64_t dim, Placement at, bool isInnermost,
                     function_ref<void(const Placement&)> body) {
  const int64_t step = isInnermost ? options_.loopStep : 1;
  at.ranges[dim] = {};
  if (step > 1) at.span(dim, step);
  loop({value, dim}, at, step, {}, [&](const Placement& inner, ValueRange) {
    body(inner);
    return Values();
  });
}

Tile Tiler::reduceInLoop(Operation* op, int64_t dim, const Placement& at) {
  fuse::Builder& b = *device_;
  const Value source = op->getOperand(0);
  const fuse::Combiner combiner = combinerOf(op);
  const Type element = getElementTypeOrSelf(source);
  auto ragged = dyn_cast<fuse::SegmentReduceOp>(op);

  // The segments go along as one more range, so that their tile dimensions are renumbered with the rest.
  Placement from = operandPlacement(op->getOpOperand(0), at);
  if (ragged) from.ranges.insert(from.ranges.begin(), at.ranges.front());
  const int64_t step = stepOf(source, dim);
  const std::optional<int64_t> itemDim =
      step > 1 ? std::optional(from.span(dim + (ragged ? 1 : 0), step)) : std::nullopt;
  const TileBuilder tiles(b, from.shape);
  Extent extent{source, dim};
  DimRange segments;
  if (ragged) {
    segments = from.ranges.front();
    from.ranges.erase(from.ranges.begin());
    extent.segment = segmentOf(ragged.getIndptr(), source, from.withRanges(segments));
  }

  const Value none = tiles.expand({b.as(fuse::identityOf(combiner, element), element)});
  Value total =
      loop(extent, from, step, none, [&](const Placement& items, ValueRange before) {
        const DimRange& range = items.ranges[dim];
        if (ragged) noteItems(items, ragged.getIndptr(), segments);
        const Tile after{accumulated(b, combiner, before.front(), tiles.expand(get(source, items))), items.allDims()};
        const Tile exists = range.mask ? range.mask : tiles.inside(range, shapeOf(source)[dim]);
        return Values{tiles.select(exists, after, {before.front(), after.dims}).value};
      }).front();
  if (combiner == fuse::Combiner::Add && element.isF32()) {
    // A sum starts from -0, which changes no number. But that of nothing is +0.
    const Tile length = ragged ? extent.segment.length : Tile{program_->tripCount(source, dim)};
    total = tiles.select({b.less(0, length.value), length.dims}, {total, from.allDims()}).value;
  }
  if (itemDim) total = fuse::ReduceOp::create(b, RankedTensorType::get(at.shape, element), combiner, total, *itemDim);
  return {total, at.allDims()};
}

Segment Tiler::segmentOf(Value indptr, Value source, const Placement& segments) {
  fuse::Builder& b = *device_;
  const TileBuilder tiles(b, segments.shape);
  const Value count = program_->tripCount(source, 0);
  Placement bounds = segments;
  DimRange& range = bounds.ranges.front();
  range.mask = existing(tiles, range, indptr);
  Tile start = load(program_->inputPort(indptr), bounds);
  start.value = b.min(b.max(start.value, 0), count);
  ++range.origin;
  const Tile end = load(program_->inputPort(indptr), bounds);
  return {start, {b.sub(b.min(b.max(end.value, start.value), count), start.value), start.dims}};
}

void Tiler::noteItems(const Placement& items, Value indptr, DimRange segments) {
  const TileBuilder tiles(*device_, items.shape);
  const Tile& index = items.ranges.front().index;
  // They are kept along the dimensions of the index, since those are what later placements still tell.
  if (segments.tileDim)
    segments = {.index = tiles.coordinates(segments, device_->getI64Type()),
                .mask = existing(tiles, segments, indptr),
                .depth = loops_.size()};
  for (Tile* tile : {&segments.index, &segments.mask})
    if (!tile->dims.empty()) *tile = {tiles.expand(*tile, index.dims), index.dims};
  segmentsOfItems_[index.value] = {indptr, segments};
}

/// The segment of each item of `result`.
DimRange Tiler::findSegments(Value indptr, Value result, const Placement& items) {
  fuse::Builder& b = *device_;
  const DimRange& range = items.ranges.front();
  if (const auto known = segmentsOfItems_.find(range.index.value);
      known != segmentsOfItems_.end() && known->second.first == indptr && range.origin == 0) {
    DimRange segments = known->second.second;
    for (Tile* tile : {&segments.index, &segments.mask})
      if (!tile->dims.empty()) tile->dims = range.index.dims;
    return segments;
  }

  const TileBuilder tiles(b, items.shape);
  const Dims dims = items.usedDims();
  const Value item = tiles.expand(tiles.coordinates(range, b.getI32Type()), dims);
  const Value count = b.sub(program_->tripCount(indptr, 0), 1);
  const auto rangeOf = [&](Value segment) {
    return DimRange{.index = {b.zeroExtend(segment, b.getI64Type()), dims},
                    .mask = {b.less(segment, count), dims},
                    .depth = loops_.size()};
  };
  const auto segmentAt = [&](Value segment) { return segmentOf(indptr, result, items.withRanges(rangeOf(segment))); };
  const auto holds = [&](Value segment) {
    const Segment bounds = segmentAt(segment);
    return b.lessUnsigned(b.sub(item, bounds.start.value), bounds.length.value);
  };

  // A binary search finds the segment if the bounds rise. Items that it misses try every segment.
  const Value guess = loopWhile(
      b, {b.as(0, item.getType()), count}, [&](ValueRange state) { return b.less(1, state[1]); },
      [&](ValueRange state) {
        const Value half = b.divUnsigned(state[1], 2);
        const Value middle = b.add(state[0], half);
        const Value isBefore = b.lessEqual(segmentAt(middle).start.value, item);
        return Values{b.select(isBefore, middle, state[0]), b.sub(state[1], half)};
      })[0];
  const Tile misses = tiles.select(range.mask, {b.select(holds(guess), b.i32(0), count), dims});
  return rangeOf(loopFor(b, largest(misses, items), guess, [&](Value segment, ValueRange found) {
                   const Value each = b.as(segment, item.getType());
                   return Values{b.select(holds(each), each, found.front())};
                 }).front());
}

}  // namespace warpsmith
