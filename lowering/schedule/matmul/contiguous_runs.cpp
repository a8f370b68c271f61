#include "lowering/schedule/matmul/contiguous_runs.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace warpsmith::matmul {
namespace {

using fuse::Combiner;
using tile::kLanes;

/// The finest packing at which a wide tile starts where its run does.
constexpr int64_t kSegmentRows = 64;
constexpr int64_t kRowsPerSearch = 256;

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
  return extremeOf(*b_, combiner, c_->laidOut(vector, tile::laneLayout(fuse::shapeOf(vector).front())));
}

RowRange ContiguousRuns::rowsOfSegment(Value index) const {
  const Value first = b_->mul(index, segmentRows());
  return {Value(), first, b_->min(b_->sub(c_->rowCount(), first), segmentRows())};
}

ContiguousRuns::Marks ContiguousRuns::sample(Value firstSegment, const tile::Layout& layout) const {
  fuse::Builder& b = *b_;
  const Value rows = b.mul(b.add(places(), firstSegment), segmentRows());
  const auto sampled = [&](Value at) { return inLayout(b, groupsAt(at, c_->rowCount()), layout); };
  const auto mark = [&](Value holds) { return c_->laidOut(b.convert(holds, b.getI32Type()), layout); };
  const Value groups = sampled(rows);
  const Value isLive = b.lessEqual(0, groups);
  if (segmentsPerTile() == 1) return {mark(isLive), mark(b.as(true, isLive.getType()))};

  const Value opensRun = b.bitOr(b.notEqual(groups, sampled(b.sub(rows, segmentRows()))), b.equal(places(), 0));
  const Value stops = b.equal(b.remUnsigned(distanceBack(b, opensRun, places()), segmentsPerTile()), 0);
  return {mark(b.both(stops, isLive)), mark(stops)};
}

ContiguousRuns::Marks ContiguousRuns::evenly(Value firstSegment, const tile::Layout& layout) const {
  fuse::Builder& b = *b_;
  const auto mark = [&](Value holds) { return c_->laidOut(b.convert(holds, b.getI32Type()), layout); };
  const Value stops = b.equal(b.remUnsigned(places(), std::min<int64_t>(segmentsPerTile(), 2)), 0);
  const Value exists = b.less(b.mul(b.add(places(), firstSegment), segmentRows()), c_->rowCount());
  return {mark(b.both(stops, exists)), mark(stops)};
}

RowRange ContiguousRuns::rowsOfTile(Value firstSegment, Value place, const Marks& marks) const {
  fuse::Builder& b = *b_;
  RowRange rows = rowsOfSegment(b.add(firstSegment, place));
  if (segmentsPerTile() == 1) return rows;
  const Value all = c_->laidOut(places(), tile::layoutOf(marks.stops));
  const Value isLaterStop = b.both(b.notEqual(marks.stops, 0), b.less(place, all));
  const Value end = extremeOf(b, Combiner::Min, b.select(isLaterStop, all, segmentsPerLane() * kLanes));
  rows.count = b.min(b.sub(c_->rowCount(), rows.first), b.mul(b.sub(end, place), segmentRows()));
  return rows;
}

RowRange ContiguousRuns::runAt(Value first, Value end) const {
  fuse::Builder& b = *b_;
  const int64_t tokens = c_->plan.tokens();
  const Value place = b.iota({tokens}, 0, b.getI32Type());
  const Value group = groupsAt(first, end);
  const Value isSame = b.equal(groupsAt(b.add(place, first), end), group);
  return {group, first, b.min(extreme(Combiner::Min, b.select(isSame, tokens, place)), b.sub(end, first))};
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
