// The rows fall into segments, and these into tiles of tokens. The dispatcher takes the segments a batch at a time: it
// numbers the batch's token tiles by a running sum, pairs them with the weight tiles, and takes every gridth of these.
// So empty groups cost nothing, and the blocks' loads differ by one tile at most.
#include "lowering/schedule/matmul/work.h"

#include "lowering/schedule/matmul/scales.h"

namespace warpsmith::matmul {
namespace {

using fuse::Combiner;
using tile::Axis;
using tile::kLanes;

constexpr int64_t kMostSegmentsALane = 8;
constexpr std::array kItemFields = {&WorkItem::group, &WorkItem::row, &WorkItem::rows, &WorkItem::column,
                                    &WorkItem::together};

int64_t pairedIf(const Plan& plan, Multicast multicast) { return plan.multicast == multicast ? 2 : 1; }

/// Of the contiguous layout.
int64_t segmentRows(const Plan& plan) { return std::min(plan.tokens(), kGroupAlignment); }

int64_t columnUnits(const Problem& problem, const Plan& plan) {
  return llvm::divideCeilSigned(problem.bandWidth(), plan.weights() * pairedIf(plan, Multicast::Tokens));
}

/// Gives the segment that starts at a token tile, by the tile's number. It is cut to the tile later.
using Locate = function_ref<Segment(Value)>;

class Dispatcher {
 public:
  Dispatcher(const Context& context, Value queue) : c_(&context), b_(&context.b), queue_(queue) {}

  /// Returns the queue's cursor.
  Value run(Value cursor) {
    fuse::Builder& b = *b_;
    const Values start = {cursor, b.divUnsigned(blockIndex(b), c_->plan.cluster())};
    if (c_->problem.layout == GroupLayout::Dense)
      return takeTiles(tilesOf(c_->rowCount()), start,
                       [&](Value tile) { return from({b.i32(0), b.i32(0), c_->rowCount()}, tile); })[0];

    const bool contiguous = c_->problem.layout == GroupLayout::Contiguous;
    const int64_t perLane = contiguous
                                ? (c_->plan.tokens() < 32 ? kMostSegmentsALane / 2 : 1)
                                : std::min(llvm::divideCeilSigned(c_->problem.groups, kLanes), kMostSegmentsALane);
    const Value segments = contiguous ? b.ceilDiv(c_->rowCount(), segmentRows(c_->plan)) : b.i32(c_->problem.groups);
    return loopFor(b, b.ceilDiv(segments, perLane * kLanes), start, [&](Value batch, ValueRange state) {
      return takeBatch(b.mul(batch, perLane * kLanes), perLane, state);
    })[0];
  }

  /// Returns the next cursor.
  Value publish(Value cursor, const WorkItem& item) {
    fuse::Builder& b = *b_;
    const ValueRange buffers =
        tile::AcquireOp::create(b, tile::buffersOf(queue_.getType()), tile::Side::Fill, queue_, cursor).getBuffers();
    for (auto [word, field] : llvm::enumerate(kItemFields))
      tile::WriteOp::create(b, item.*field, buffers.front(), ArrayRef<int64_t>{0, static_cast<int64_t>(word)});

    tile::ReleaseOp::create(b, tile::Side::Fill, queue_, cursor);
    return advance(b, queue_, cursor, 1);
  }

 private:
  Value tilesOf(Value rows) { return b_->divUnsigned(b_->add(rows, c_->plan.tokens() - 1), c_->plan.tokens()); }

  Segment from(const Segment& whole, Value tile) {
    const Value skipped = b_->mul(tile, c_->plan.tokens());
    return {whole.group, b_->add(whole.first, skipped), b_->sub(whole.count, skipped)};
  }

  /// In the contiguous layout a segment is a few rows, where one tile starts or none. A tile of 256 takes an aligned
  /// pair of them if they are of one group.
  Segment segmentAt(Value index) {
    fuse::Builder& b = *b_;
    if (c_->problem.layout != GroupLayout::Contiguous) return segmentOfGroup(*c_, index);
    const Value first = b.mul(index, segmentRows(c_->plan));
    const Value group = loadGrouping(*c_, first, c_->rowCount());
    Value live = b.both(b.lessUnsigned(group, c_->problem.groups), b.lessUnsigned(first, c_->rowCount()));
    if (c_->plan.tokens() > kGroupAlignment)
      live = b.both(live, b.bitOr(b.equal(b.bitAnd(index, 1), 0),
                                  b.notEqual(group, loadGrouping(*c_, b.sub(first, 1), c_->rowCount()))));
    return {group, first, b.select(live, c_->plan.tokens(), 0)};
  }

  Value extreme(Combiner combiner, Value tile, const tile::Layout& layout) {
    return extremeOf(*b_, combiner, c_->laidOut(tile, layout));
  }

  /// How many rows at the start of a contiguous tile are of one group, and which.
  Segment trimPadding(Value first) {
    fuse::Builder& b = *b_;
    const int64_t tokens = c_->plan.tokens();
    const tile::Layout layout = tile::Layout({{Axis::Lane, kLanes, 0}}).resized(0, tokens);
    const Value place = b.iota({tokens}, 0, b.getI32Type());
    const Value groups = loadGrouping(*c_, b.add(place, first), c_->rowCount());
    const Value group = loadGrouping(*c_, first, c_->rowCount());
    const Value count = extreme(Combiner::Min, b.select(b.equal(groups, group), tokens, place), layout);
    const Value room = b.min(b.sub(tokens, b.remUnsigned(first, tokens)), b.sub(c_->rowCount(), first));
    return {group, first, b.min(count, room)};
  }

  /// The group of each segment whose tile has no padding, and -1 for the others. Padding comes last, so one row tells.
  Value groupsOfWholeTiles(const Segment& segments) {
    fuse::Builder& b = *b_;
    const int64_t tokens = c_->plan.tokens();
    const Value last = b.add(segments.first, tokens - 1);
    const Value fits = b.both(b.lessUnsigned(last, c_->rowCount()), b.equal(b.remUnsigned(segments.first, tokens), 0));
    return b.select(b.both(fits, b.equal(loadGrouping(*c_, last, c_->rowCount()), segments.group)), segments.group, -1);
  }

  /// A whole tile, whose group is given, needs no further trip to memory.
  Segment contiguousTile(Value first, Value group) {
    const Values found = when(*b_, b_->less(group, 0), {group, b_->i32(c_->plan.tokens())}, [&] {
      const Segment trimmed = trimPadding(first);
      return Values{trimmed.group, trimmed.count};
    });
    return {found[0], first, found[1]};
  }

  Values takeBatch(Value firstSegment, int64_t perLane, ValueRange state) {
    fuse::Builder& b = *b_;
    const tile::Layout layout({{Axis::Register, perLane, 0}, {Axis::Lane, kLanes, 0}});
    const Value places = b.iota({perLane * kLanes}, 0, b.getI32Type());
    const Segment segments = segmentAt(b.add(places, firstSegment));
    const bool contiguous = c_->problem.layout == GroupLayout::Contiguous;
    const Value tiles = c_->laidOut(
        contiguous ? b.convert(b.notEqual(segments.count, 0), b.getI32Type()) : tilesOf(segments.count), layout);
    const Value whole = contiguous ? c_->laidOut(groupsOfWholeTiles(segments), layout) : Value();
    const Value ends = tile::PrefixSumOp::create(b, tiles.getType(), tiles, /*inclusive=*/true);
    return takeTiles(extremeOf(b, Combiner::Max, ends), state, [&](Value tile) {
      const Value isPast = b.lessEqual(ends, tile);
      const Value index =
          b.add(firstSegment, extremeOf(b, Combiner::Max, b.select(isPast, c_->laidOut(b.add(places, 1), layout), 0)));
      if (contiguous) {
        const Value isOwn = c_->laidOut(b.equal(b.add(places, firstSegment), index), layout);
        return contiguousTile(b.mul(index, segmentRows(c_->plan)),
                              extremeOf(b, Combiner::Max, b.select(isOwn, whole, -1)));
      }
      return from(segmentAt(index), b.sub(tile, extremeOf(b, Combiner::Max, b.select(isPast, ends, 0))));
    });
  }

  /// The state is the queue's cursor, and the number of this block's next item.
  Values takeTiles(Value tokenTiles, ValueRange state, Locate locate) {
    fuse::Builder& b = *b_;
    const Value rowUnits = b.ceilDiv(tokenTiles, pairedIf(c_->plan, Multicast::Weights));
    const Value items = b.mul(rowUnits, columnUnits(c_->problem, c_->plan));
    const Value stride = b.divUnsigned(tile::BlockCountOp::create(b, b.getI32Type(), 0), c_->plan.cluster());
    const Values end = loopWhile(
        b, state, [&](ValueRange now) { return b.less(now[1], items); },
        [&](ValueRange now) {
          auto [row, column] = raster(now[1], rowUnits);
          const WorkItem item = describe(row, column, tokenTiles, locate);
          const Value next = publish(now[0], item);
          if (c_->tileScales) stageTileScales(*c_, item, now[0]);
          return Values{next, b.add(now[1], stride)};
        });
    return {end[0], b.sub(end[1], b.max(items, 0))};
  }

  /// Bands of a few row units go through the columns together, so that a wave of blocks shares what is in the cache.
  std::pair<Value, Value> raster(Value item, Value rowUnits) {
    fuse::Builder& b = *b_;
    const int64_t band = llvm::divideCeilSigned(c_->plan.raster, pairedIf(c_->plan, Multicast::Weights));
    const int64_t inBand = band * columnUnits(c_->problem, c_->plan);
    const Value firstRow = b.mul(b.divUnsigned(item, inBand), band);
    const Value inside = b.remUnsigned(item, inBand);
    if (band == 1) return {firstRow, inside};
    const Value height = b.min(b.sub(rowUnits, firstRow), band);
    return {b.add(firstRow, b.remUnsigned(inside, height)), b.divUnsigned(inside, height)};
  }

  WorkItem describe(Value row, Value column, Value tokenTiles, Locate locate) {
    fuse::Builder& b = *b_;
    const Plan& plan = c_->plan;
    if (plan.multicast == Multicast::Tokens) column = b.add(b.mul(column, 2), c_->rank());
    auto item = [&](const Segment& segment, Value together) {
      return WorkItem{segment.group, segment.first, b.min(b.max(segment.count, 0), plan.tokens()),
                      b.mul(column, plan.weights()), together};
    };
    // A block without a tile repeats its partner's and stores nothing, since the two fill their stages in step.
    const int64_t columns = llvm::divideCeilSigned(c_->problem.bandWidth(), plan.weights());
    if (plan.multicast == Multicast::Tokens && columns % 2 != 0) {
      Segment own = locate(row);
      own.count = b.select(b.less(column, columns), own.count, 0);
      column = b.min(column, columns - 1);
      return item(own, b.i32(1));
    }
    if (plan.multicast != Multicast::Weights) return item(locate(row), b.i32(1));
    const Value tile = b.add(b.mul(row, 2), c_->rank());
    const Value last = b.sub(tokenTiles, 1);
    Segment own = locate(b.min(tile, last));
    own.count = b.select(b.lessEqual(tile, last), own.count, 0);
    return item(own, b.convert(b.equal(own.group, locate(b.min(b.bitXor(tile, 1), last)).group), b.getI32Type()));
  }

  const Context* c_;
  fuse::Builder* b_;
  Value queue_;
};

Value anyFlagIsSet(const Context& c) {
  constexpr int64_t kWords = WideningSpace::kFlags / 4;
  const tile::Layout layout = tile::Layout({{Axis::Register, 4, 0}, {Axis::Lane, kLanes, 0}}).resized(0, kWords);
  const Type type = tile::withLayout(RankedTensorType::get({kWords}, c.b.getI32Type()), layout);
  const Value words = tile::LoadOp::create(c.b, type, c.space.flags, ValueRange(), ArrayRef<int64_t>{4}, Value(),
                                           Value(), /*alignment=*/16);
  return c.b.notEqual(extremeOf(c.b, Combiner::Max, words), 0);
}

}  // namespace

Value loadGrouping(const Context& c, Value index, fuse::Operand limit) {
  return TensorAccess(c.host, TensorAccess::Strides::Any)
      .load(c.b, *c.problem.grouping,
            {llvm::to_vector(fuse::shapeOf(index)), {{.index = c.i64(index)}}, c.b.lessUnsigned(index, limit)});
}

Segment segmentOfGroup(const Context& c, Value group) {
  fuse::Builder& b = c.b;
  const int64_t groups = c.problem.groups;
  auto clamped = [&](Value row, fuse::Operand least) { return b.min(b.max(row, least), c.rowCount()); };
  if (c.problem.layout == GroupLayout::Masked) return {group, b.i32(0), clamped(loadGrouping(c, group, groups), 0)};
  const Value first = clamped(loadGrouping(c, group, groups), 0);
  return {group, first, b.sub(clamped(loadGrouping(c, b.add(group, 1), groups + 1), first), first)};
}

Value mostWorkItems(ProgramBuilder& host, const Problem& problem, const Plan& plan) {
  const Value tokens = problem.tokens.codes->value;
  const Value rows = host.size(tokens, fuse::rankOf(tokens) - 2);
  Value tiles = host.ceilDiv(rows, problem.layout == GroupLayout::Contiguous ? segmentRows(plan) : plan.tokens());
  if (problem.layout == GroupLayout::Masked) tiles = host.mul(tiles, problem.groups);
  if (problem.layout == GroupLayout::Offsets) tiles = host.min(host.add(tiles, problem.groups - 1), rows);
  return host.mul(host.ceilDiv(tiles, pairedIf(plan, Multicast::Weights)), columnUnits(problem, plan));
}

void dispatchWork(const Context& c, Value queue, bool isRepair) {
  fuse::Builder& b = c.b;
  Dispatcher dispatcher(c, queue);
  const Value start = cursorAt(b, 0);
  auto run = [&] { return Values{dispatcher.run(start)}; };
  const Value end = (isRepair ? when(b, anyFlagIsSet(c), start, run) : run()).front();
  const Value zero = b.i32(0);
  dispatcher.publish(end, {b.i32(-1), zero, zero, zero, zero});
}

void forEachWorkItem(const Context& c, Value queue, ValueRange carried,
                     function_ref<Values(const WorkItem&, ValueRange)> body) {
  fuse::Builder& b = c.b;
  Values start = {cursorAt(b, 0)};
  llvm::append_range(start, carried);
  doWhile(b, start, [&](ValueRange state) {
    const ValueRange buffers = tile::AcquireOp::create(b, tile::buffersOf(queue.getType()), tile::Side::Drain, queue,
                                                       state[0], /*shared=*/true)
                                   .getBuffers();
    WorkItem item{.cursor = state[0]};
    for (auto [word, field] : llvm::enumerate(kItemFields))
      item.*field =
          tile::ReadOp::create(b, b.getI32Type(), buffers.front(), ArrayRef<int64_t>{0, static_cast<int64_t>(word)});
    const Value isWork = b.lessEqual(0, item.group);
    const Values after = when(b, isWork, state.drop_front(), [&] { return body(item, state.drop_front()); });
    tile::ReleaseOp::create(b, tile::Side::Drain, queue, state[0]);
    Values next = {isWork, advance(b, queue, state[0], 1)};
    next.append(after);
    return next;
  });
}

}  // namespace warpsmith::matmul
