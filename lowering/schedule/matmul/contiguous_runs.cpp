#include "lowering/schedule/matmul/contiguous_runs.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace warpsmith::matmul {
namespace {

using fuse::Combiner;
using tile::kLanes;

/// The finest packing at which a wide tile starts where its run does.
constexpr int64_t kSegmentRows = 64;
constexpr int64_t kRowsPerSearch = 256;

/// A lane holds neighbouring ids, so the first load brings all their sectors into L1, however late ptxas puts the
/// others.
tile::Layout runLayout(int64_t size) {
  if (size % kLanes != 0) return tile::laneLayout(size);
  return tile::Layout({{tile::Axis::Register, size / kLanes, 0}, {tile::Axis::Lane, kLanes, 0}});
}

/// For each of 64 places, how far back the nearest one is at which `holds` does: a ballot, and its leading zeros.
Value distanceBack(fuse::Builder& b, Value holds, Value places) {
  const Value bits = b.select(holds, b.shiftLeft(1, b.remUnsigned(places, kLanes)), 0);
  const auto ballot = [&](int64_t half) {
    const Value word = b.reduce(Combiner::Add, b.select(b.equal(b.divUnsigned(places, kLanes), half), bits, 0));
    return b.shiftLeft(b.zeroExtend(word, b.getI64Type()), half * kLanes);
  };
  const Value upToOwn = b.shiftLeft(b.bitOr(ballot(0), ballot(1)), b.zeroExtend(b.sub(63, places), b.getI64Type()));
  // The exponent counts the zeros. With no two neighbouring ones, rounding cannot carry into it.
  const Value sparse = b.bitAnd(upToOwn, b.bitXor(b.shiftRightUnsigned(upToOwn, 1), -1));
  const Value real = arith::UIToFPOp::create(b, fuse::withElement(sparse.getType(), b.getF32Type()), sparse);
  return b.sub(127 + 63, b.shiftRightUnsigned(b.bitcast(real, b.getI32Type()), 23));
}

}  // namespace

int64_t ContiguousRuns::segmentRows() const {
  return c_->plan.tokens() % kSegmentRows == 0 ? kSegmentRows : c_->plan.tokens();
}

int64_t ContiguousRuns::segmentsPerLane() const { return segmentsPerTile() > 1 ? 2 : segmentRows() < 32 ? 4 : 1; }

int64_t ContiguousRuns::segmentsPerSearch() const { return kRowsPerSearch / segmentRows(); }

Value ContiguousRuns::places() const { return b_->iota({segmentsPerLane() * kLanes}, 0, b_->getI32Type()); }

Value ContiguousRuns::groupsAt(Value rows, Value end) const {
  fuse::Builder& b = *b_;
  const Value ids = loadGrouping(*c_, rows, end);
  return b.select(b.both(b.lessUnsigned(ids, c_->problem.groups), b.lessUnsigned(rows, end)), ids, -1);
}

Value ContiguousRuns::extreme(Combiner combiner, Value vector) const {
  return extremeOf(*b_, combiner, inRunLayout(vector));
}

RowRange ContiguousRuns::rowsOfSegment(Value index) const {
  const Value first = b_->mul(index, segmentRows());
  return {Value(), first, b_->min(b_->sub(c_->rowCount(), first), segmentRows())};
}

Value ContiguousRuns::inRunLayout(Value vector) const {
  return c_->laidOut(vector, runLayout(fuse::shapeOf(vector).front()));
}

Value ContiguousRuns::sample(Value firstSegment, int64_t shift) const {
  fuse::Builder& b = *b_;
  const Value rows = b.mul(b.add(places(), b.add(firstSegment, shift)), segmentRows());
  return inLayout(b, groupsAt(rows, c_->rowCount()), runLayout(segmentsPerLane() * kLanes));
}

Value ContiguousRuns::countEvenTiles(Value firstSegment) const {
  fuse::Builder& b = *b_;
  if (segmentsPerTile() > segmentsOfEvenTile()) return b.i32(-1);
  const int64_t count = segmentsPerLane() * kLanes / segmentsPerTile();
  const Value tiles = b.iota({count}, 0, b.getI32Type());
  const Value rows = b.add(b.mul(tiles, c_->plan.tokens()), b.mul(firstSegment, segmentRows()));
  const Value head = groupsAt(rows, c_->rowCount());
  const Value tail = segmentsPerTile() == 1 ? head : groupsAt(b.add(rows, segmentRows()), c_->rowCount());
  const Value isOneGroup = b.both(b.lessEqual(0, head), b.bitOr(b.equal(tail, head), b.less(tail, 0)));
  const Value even = extreme(Combiner::Min, b.select(isOneGroup, count, tiles));
  const Value used = extreme(Combiner::Max, b.select(b.lessEqual(0, b.max(head, tail)), b.add(tiles, 1), 0));
  return b.select(b.equal(even, used), even, -1);
}

Values ContiguousRuns::markTiles(Value firstSegment) const {
  fuse::Builder& b = *b_;
  const auto mark = [&](Value holds) { return inRunLayout(b.convert(holds, b.getI32Type())); };
  const Value groups = sample(firstSegment, 0);
  const Value isLive = b.lessEqual(0, groups);
  Value stops = b.as(true, isLive.getType());
  if (segmentsPerTile() > 1) {
    const Value opensRun = b.bitOr(b.notEqual(groups, sample(firstSegment, -1)), b.equal(places(), 0));
    stops = b.equal(b.remUnsigned(distanceBack(b, opensRun, places()), segmentsPerTile()), 0);
  }
  const Value starts = mark(b.both(stops, isLive));
  return {tile::PrefixSumOp::create(b, starts.getType(), starts, /*inclusive=*/true), mark(stops)};
}

ContiguousRuns::Batch ContiguousRuns::findTiles(Value firstSegment, Value ownsPadding) const {
  fuse::Builder& b = *b_;
  const Value segments =
      b.min(b.sub(b.ceilDiv(c_->rowCount(), segmentRows()), firstSegment), segmentsPerLane() * kLanes);
  const Value evenTiles = when(b, b.bitXor(ownsPadding, 1), b.ceilDiv(segments, segmentsOfEvenTile()), [&] {
                            return Values{countEvenTiles(firstSegment)};
                          }).front();
  const Value unused = inRunLayout(places());
  const Values found = when(b, b.less(evenTiles, 0), {unused, unused, evenTiles}, [&] {
    Values marks = markTiles(firstSegment);
    marks.push_back(extremeOf(b, Combiner::Max, marks.front()));
    return marks;
  });
  return {firstSegment, found[2], b.lessEqual(0, evenTiles), found[0], found[1]};
}

RowRange ContiguousRuns::rowsOfTile(const Batch& batch, Value tile, Value ownsPadding) const {
  fuse::Builder& b = *b_;
  const auto evenly = [&] {
    const Value place = b.mul(tile, segmentsOfEvenTile());
    const Values count = when(b, b.bitXor(ownsPadding, 1), b.i32(segmentsOfEvenTile()), [&] {
      // The strays of a segment that starts with padding belong to the search.
      const Value last = b.add(b.add(batch.firstSegment, place), 1);
      return Values{segmentsOfEvenTile() == 1 ? b.i32(1) : b.select(startsWithPadding(last), b.i32(1), 2)};
    });
    return Values{place, count.front()};
  };
  const auto byMarks = [&] {
    const Value all = inRunLayout(places());
    const Value place = extremeOf(b, Combiner::Max, b.select(b.lessEqual(batch.ends, tile), b.add(all, 1), 0));
    if (segmentsPerTile() == 1) return Values{place, b.i32(1)};
    const Value isLaterStop = b.both(b.notEqual(batch.stops, 0), b.less(place, all));
    const Value end = extremeOf(b, Combiner::Min, b.select(isLaterStop, all, segmentsPerLane() * kLanes));
    return Values{place, b.sub(end, place)};
  };
  const Values segments = branch(b, batch.isEven, evenly, byMarks);
  const Value first = b.mul(b.add(batch.firstSegment, segments[0]), segmentRows());
  return {Value(), first, b.min(b.sub(c_->rowCount(), first), b.mul(segments[1], segmentRows()))};
}

SmallVector<RowRange, 2> ContiguousRuns::firstRuns(ArrayRef<RowRange> ranges) const {
  fuse::Builder& b = *b_;
  const auto length = static_cast<int64_t>(llvm::alignTo(c_->plan.tokens(), kLanes));
  const Value all = b.iota({length * std::ssize(ranges)}, 0, b.getI32Type());
  const Value place = b.remUnsigned(all, length);
  const Value range = b.divUnsigned(all, length);
  const auto ofRange = [&](Value RowRange::* field) {
    return ranges.size() == 1 ? ranges.front().*field
                              : b.select(b.equal(range, 0), ranges.front().*field, ranges.back().*field);
  };
  const Value first = ofRange(&RowRange::first);
  const Value ids = inLayout(b, groupsAt(b.add(place, first), b.add(first, ofRange(&RowRange::count))),
                             runLayout(length * std::ssize(ranges)));
  SmallVector<RowRange, 2> runs;
  for (int64_t index = 0; const RowRange& rows : ranges) {
    const Value group = extreme(Combiner::Max, b.select(b.equal(all, index * length), ids, -1));
    const Value endsRun = b.both(b.equal(range, index++), b.notEqual(ids, group));
    runs.push_back({group, rows.first, b.min(extreme(Combiner::Min, b.select(endsRun, place, length)), rows.count)});
  }
  return runs;
}

Value ContiguousRuns::hasStrays(Value firstSegment) const {
  fuse::Builder& b = *b_;
  const Value first = b.mul(firstSegment, segmentRows());
  const Value place = b.iota({segmentsPerSearch() * segmentRows()}, 0, b.getI32Type());
  const Value leaders = groupsAt(b.add(b.sub(place, b.remUnsigned(place, segmentRows())), first), c_->rowCount());
  const Value strays = b.select(b.less(leaders, 0), groupsAt(b.add(place, first), c_->rowCount()), -1);
  return b.lessEqual(0, extreme(Combiner::Max, strays));
}

Value ContiguousRuns::startsWithPadding(Value segment) const {
  return b_->less(groupsAt(b_->mul(segment, segmentRows()), c_->rowCount()), 0);
}

}  // namespace warpsmith::matmul
