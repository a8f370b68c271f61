#include "lowering/schedule/segments/segment_blocks.h"

#include "dialects/tile/pipeline_ops.h"
#include "lowering/control_flow.h"
#include "lowering/tiling/grid.h"
#include "lowering/tiling/seeds.h"
#include "mlir/IR/Matchers.h"

namespace warpsmith {
namespace {

using enum LoopAxis;

// The lengths that get code of their own.
constexpr std::array<int64_t, 3> kSpecialisedLengths{1, 2, 0};

/// Runs `body` for as long as an index is below `end`. It returns the next index.
void loopBelow(fuse::Builder& device, Value first, Value end, function_ref<Value(Value)> body) {
  loopWhile(
      device, first, [&](ValueRange index) { return device.lessUnsigned(index.front(), end); },
      [&](ValueRange index) { return Values{body(index.front())}; });
}

/// The least element of an i32 tile of which each of the block's warps has a copy.
Value leastOf(fuse::Builder& device, Value tile, const tile::Layout& layout) {
  return tile::ExtremeOp::create(device, device.getI32Type(), fuse::Combiner::Min, layOut(device, tile, layout));
}

tile::Layout elementPerThread(int64_t warps) {
  return tile::Layout({{tile::Axis::Lane, tile::kLanes, 0}, {tile::Axis::Warp, warps, 0}});
}

}  // namespace

Value SegmentBlocks::rowCount() { return narrowExtentOf(*program_, *plan_, Row); }

SegmentRow SegmentBlocks::openRow(const SegmentTiling& tiling, Value chunkIndex, Value rowIndex) {
  const Value columnChunks = program_->convert(tilesAlong(*program_, *plan_, tiling, Column), program_->getI32Type());
  const auto wide = [&](Value value) { return device_->zeroExtend(value, device_->getI64Type()); };
  const Value row = wide(rowIndex);
  const Value head = wide(device_->mul(device_->divUnsigned(chunkIndex, columnChunks), tiling.size(Head)));
  const Value column = wide(device_->mul(device_->remUnsigned(chunkIndex, columnChunks), tiling.size(Column)));
  const SegmentPlace place = SegmentTiles(*device_, *plan_, tiling).placeAt(row, head, column);
  return {*device_, *program_, *access_, *plan_, tiling, place};
}

void SegmentBlocks::emitShortRow(SegmentRow& row, const SegmentTiling& tiling, ArrayRef<int64_t> lengths) {
  if (const std::optional<int64_t> known = plan_->fewItems()) return row.emitExactly(*known);
  if (!lengths.empty())
    return emitIf(
        *device_, device_->equal(row.length(), lengths.front()), [&] { row.emitExactly(lengths.front()); },
        [&] { emitShortRow(row, tiling, lengths.drop_front()); });
  const int64_t least = std::ssize(kSpecialisedLengths);
  if (tiling.size(Item) < least) return row.emitAtLeast(least);
  emitIf(
      *device_, device_->lessEqual(row.length(), tiling.size(Item)), [&] { row.emitBetween(least, tiling.size(Item)); },
      [&] { row.emitAtLeast(tiling.size(Item) + 1); });
}

void SegmentBlocks::emitAnyLength(SegmentRow& row, const SegmentTiling& tiling) {
  emitShortRow(row, tiling, kSpecialisedLengths);
}

void SegmentBlocks::eachWarp(function_ref<void(Value)> body) {
  auto eachWarp = tile::EachWarpOp::create(*device_);
  eachWarp->setAttr("threads", device_->getI64IntegerAttr(tile::kLanes));
  const OpBuilder::InsertionGuard guard(*device_);
  const Value warp =
      device_->createBlock(&eachWarp.getBodyRegion(), {}, device_->getI32Type(), device_->getLoc())->getArgument(0);
  body(warp);
}

void SegmentBlocks::emitChunks(const SegmentTiling& tiling, int64_t warps, function_ref<void(SegmentRow&)> emit) {
  const auto emitChunk = [&](Value chunk) {
    SegmentRow row = openRow(tiling, chunk, blockIndex(*device_, 1));
    emitIf(*device_, row.isWanted(), [&] { emit(row); });
  };
  if (warps == tiling.itemWarps) return emitChunk(blockIndex(*device_));
  eachWarp([&](Value warp) { emitChunk(device_->add(device_->mul(blockIndex(*device_), warps), warp)); });
}

void SegmentBlocks::emitIfShort(const SegmentTiling& tiling, Value chunkIndex, Value rowIndex) {
  SegmentRow row = openRow(tiling, chunkIndex, rowIndex);
  const Value isShort = longAbove_ ? device_->lessEqual(row.length(), longAbove_) : Value();
  emitIf(*device_, device_->both(row.isWanted(), isShort), [&] { emitAnyLength(row, tiling); });
}

void SegmentBlocks::emitShortRows(const SegmentTiling& tiling, Value chunkIndex, Value firstWarpIndex,
                                  Value rowsOfWarp) {
  const auto emitRow = [&](Value rowIndex) { emitIfShort(tiling, chunkIndex, rowIndex); };
  eachWarp([&](Value warp) {
    const Value first = device_->mul(device_->add(firstWarpIndex, warp), rowsOfWarp);
    if (matchPattern(rowsOfWarp, m_One()))
      return emitIf(*device_, device_->lessUnsigned(first, rowCount()), [&] { emitRow(first); });
    // The end of the warp's rows would take a register for the whole loop, which ptxas then spills.
    const auto isOwn = [&](ValueRange taken) {
      return device_->both(device_->lessUnsigned(taken[0], rowsOfWarp),
                           device_->lessUnsigned(device_->add(first, taken[0]), rowCount()));
    };
    loopWhile(*device_, device_->i32(0), isOwn, [&](ValueRange taken) {
      emitRow(device_->add(first, taken[0]));
      return Values{device_->add(taken[0], 1)};
    });
  });
}

/// Whether any output is written, for a tile of rows. The plan must skip rows by their length.
Value SegmentBlocks::areWanted(Tiler& tiler, const Placement& rows, const Tile& lengths) {
  bindLengths(tiler, *plan_, rows, lengths);
  Value wanted = device_->truth(false);
  for (const SegmentPlan::Output& output : plan_->outputs())
    wanted = device_->bitOr(wanted, tiler.get(output.rows, rows).value);
  return wanted;
}

/// Each thread looks at one row. If none passes, the result is the last of those rows, or one past the batch.
Value SegmentBlocks::nextRow(Value rowIndex, Value step, int64_t warps, bool isLong) {
  const int64_t threads = warps * tile::kLanes;
  const Value turns = device_->iota({threads}, 0, device_->getI32Type());
  const Value narrowRows = device_->add(device_->mul(turns, step), rowIndex);
  const Value inside = device_->lessUnsigned(narrowRows, rowCount());
  const DimRange each{.index = {device_->zeroExtend(narrowRows, device_->getI64Type()), {0}}, .mask = {inside, {0}}};
  const Placement rows{{threads}, {each}};
  Tiler tiler(*program_, *access_, *device_, {});
  const Tile length = readSegment(*device_, *program_, tiler, *plan_, rows).length;
  const Value passes = isLong ? device_->less(longAbove_, length.value) : areWanted(tiler, rows, length);
  const Value candidates = device_->select(passes, turns, threads - 1);
  const tile::Layout layout = elementPerThread(warps);
  const Value first = device_->reduce(fuse::Combiner::Min, hideLayout(*device_, layOut(*device_, candidates, layout)));
  return device_->add(device_->mul(leastOf(*device_, first, layout.keep({})), step), rowIndex);
}

void SegmentBlocks::emitWantedRows(const SegmentTiling& tiling, Value chunkIndex, Value firstWarpIndex, Value step) {
  eachWarp([&](Value warp) {
    const Value first = device_->add(firstWarpIndex, warp);
    loopBelow(*device_, device_->select(device_->less(first, step), first, rowCount()), rowCount(), [&](Value from) {
      const Value rowIndex = nextRow(from, step, 1, /*isLong=*/false);
      emitIf(*device_, device_->lessUnsigned(rowIndex, rowCount()), [&] { emitIfShort(tiling, chunkIndex, rowIndex); });
      return device_->add(rowIndex, step);
    });
  });
}

void SegmentBlocks::emitLongRow(const SegmentTiling& tiling, Value chunkIndex, Value rowIndex) {
  emitIf(*device_, device_->lessUnsigned(rowIndex, rowCount()), [&] {
    SegmentRow row = openRow(tiling, chunkIndex, rowIndex);
    emitIf(*device_, device_->both(device_->less(longAbove_, row.length()), row.isWanted()),
           [&] { row.emitAtLeast(1); });
  });
}

void SegmentBlocks::emitLongRows(const SegmentTiling& tiling, Value chunkIndex, Value firstRowIndex, Value step) {
  loopBelow(*device_, firstRowIndex, rowCount(), [&](Value from) {
    const Value rowIndex = nextRow(from, step, tiling.itemWarps, /*isLong=*/true);
    // The optimiser cannot see through this. It would work out every address ahead of the loop, and spill them.
    const Value chunk =
        leastOf(*device_, device_->broadcast(chunkIndex, {}, {}), elementPerThread(tiling.itemWarps).keep({}));
    emitLongRow(tiling, chunk, rowIndex);
    return device_->add(rowIndex, step);
  });
}

}  // namespace warpsmith
