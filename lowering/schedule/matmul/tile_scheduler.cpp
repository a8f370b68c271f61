// The tile scheduler takes the groups a batch at a time: it numbers the batch's token tiles by a prefix sum, pairs them
// with the weight tiles, and takes every gridth of these. So empty groups cost nothing, and the blocks' loads differ by
// one tile at most.
#include "lowering/schedule/matmul/tile_scheduler.h"

#include "lowering/schedule/matmul/contiguous_runs.h"
#include "lowering/schedule/matmul/loaders/loader.h"

namespace warpsmith::matmul {
namespace {

using fuse::Combiner;
using tile::Axis;
using tile::kLanes;

constexpr int64_t kManyWaves = 16;
/// A tile that starts at a multiple of so many rows can copy MN-major scales in bulk.
constexpr int64_t kAlignedRows = kTmaAlignment / sizeof(float);
constexpr std::array kItemFields = {&WorkItem::group, &WorkItem::row, &WorkItem::rows, &WorkItem::column,
                                    &WorkItem::together};

int64_t pairedIf(const Plan& plan, Multicast multicast) { return plan.multicast == multicast ? 2 : 1; }

int64_t columnUnits(const Problem& problem, const Plan& plan) {
  return llvm::divideCeilSigned(problem.bandWidth(), plan.weights() * pairedIf(plan, Multicast::Tokens));
}

/// A host bound on the tiles, or on the pairs of them that a multicast cluster takes. Contiguous runs that are not
/// aligned as usual can make more.
Value mostWorkItems(ProgramBuilder& host, const Problem& problem, const Plan& plan) {
  const Value rows = rowsOf(host, problem);
  Value tiles = host.ceilDiv(
      rows, problem.layout == GroupLayout::Contiguous ? ContiguousRuns::usualTileRows(plan) : plan.tokens());
  if (problem.layout == GroupLayout::Masked) tiles = host.mul(tiles, problem.groups);
  if (problem.layout == GroupLayout::Offsets) tiles = host.min(host.add(tiles, problem.groups - 1), rows);
  return host.mul(host.ceilDiv(tiles, pairedIf(plan, Multicast::Weights)), columnUnits(problem, plan));
}

/// Gives the rows that start at a token tile, by the tile's number. They are cut to the tile later.
using Locate = function_ref<RowRange(Value)>;

/// Deals out numbered work items in turn. Under stream-K, those of the last wave go to whole clusters instead, if that
/// takes less than a wave.
class Deal {
 public:
  Deal(const Context& context, Value items) : c_(&context), items_(items) {
    if (context.plan.lastWave.empty()) return;
    fuse::Builder& b = context.b;
    const Value left = b.remUnsigned(items, takers(context));
    const Value isSooner = b.lessEqual(left, b.sub(takers(context), clusters()));
    firstShared_ = b.select(isSooner, b.sub(items, left), items);
  }

  /// How many blocks, or clusters of them, take an item each; and which of them this is.
  static Value takers(const Context& c) { return c.b.divUnsigned(blockCount(c.b), c.plan.blocksPerItem()); }
  static Value taker(const Context& c) { return c.b.divUnsigned(blockIndex(c.b), c.plan.blocksPerItem()); }

  /// The item that this block takes when its turn is at `item`.
  [[nodiscard]] Value from(Value item) const {
    if (!firstShared_) return item;
    fuse::Builder& b = c_->b;
    return b.select(isShared(item), b.add(firstShared_, b.divUnsigned(blockIndex(b), c_->plan.cluster())), item);
  }
  [[nodiscard]] Value after(Value item) const {
    const Value next = from(c_->b.add(item, takers(*c_)));
    return firstShared_ ? c_->b.select(isShared(item), c_->b.add(item, clusters()), next) : next;
  }
  [[nodiscard]] Value exists(Value item) const { return c_->b.less(item, items_); }
  /// Null without stream-K.
  [[nodiscard]] Value isShared(Value item) const {
    return firstShared_ ? c_->b.lessEqual(firstShared_, item) : Value();
  }

 private:
  [[nodiscard]] Value clusters() const { return c_->b.divUnsigned(blockCount(c_->b), c_->plan.cluster()); }

  const Context* c_;
  Value items_, firstShared_;
};

class TileScheduler {
 public:
  explicit TileScheduler(const Context& context)
      : c_(&context),
        b_(&context.b),
        queue_(context.rings.queue),
        columns_(context.plan.slabTiles != 0 ? context.plan.slabTiles : columnUnits(context.problem, context.plan)) {}

  /// Returns the queue's cursor.
  Value run(Value cursor) {
    fuse::Builder& b = *b_;
    const Values start = {cursor, Deal::taker(*c_)};
    if (c_->problem.layout == GroupLayout::Dense)
      return takeTiles(tilesOf(c_->rowCount()), start, [&](Value tile) { return denseRows(tile); })[0];

    if (c_->problem.layout == GroupLayout::Contiguous) return takeContiguousRows(start);
    if (c_->plan.slabTiles == 0) return takeAllGroups(start)[0];
    return loopFor(b, columnUnits(c_->problem, c_->plan) / columns_, start, [&](Value slab, ValueRange state) {
      firstColumn_ = b.mul(slab, columns_);
      return takeAllGroups(state);
    })[0];
  }

  /// Runs `body` for each of this block's tiles of a dense product, which takes no more than arithmetic to find.
  void walkDenseTiles(ValueRange carried, WorkItemBody body) {
    fuse::Builder& b = *b_;
    const Value tokenTiles = tilesOf(c_->rowCount());
    const Value rowUnits = b.ceilDiv(tokenTiles, pairedIf(c_->plan, Multicast::Weights));
    const Deal deal(*c_, b.mul(rowUnits, columns_));
    const Value tileRing = c_->rings.tileScales ? c_->rings.tileScales : c_->rings.statistics;
    Values start = {cursorAt(b, 0), deal.from(Deal::taker(*c_))};
    llvm::append_range(start, carried);
    loopWhile(
        b, start, [&](ValueRange now) { return deal.exists(now[1]); },
        [&](ValueRange now) {
          const auto [row, column] = raster(now[1], rowUnits);
          WorkItem item = itemOf(rowsOfUnit(row, tokenTiles, [&](Value tile) { return denseRows(tile); }),
                                 ownColumn(column), deal.isShared(now[1]));
          item.cursor = now[0];
          Values next = {tileRing ? advance(b, tileRing, now[0], 1) : now[0], deal.after(now[1])};
          next.append(body(item, now.drop_front(2)));
          return next;
        });
  }

  void fillTileRings(const WorkItem& item, Value cursor) {
    for (const Loader* loader : c_->plan.loaders)
      if (const std::optional<RingDeclaration> declared = loader->tileRing(c_->problem, c_->plan)) {
        const Value ring = c_->rings.*declared->name;
        const ValueRange buffers = acquire(*b_, tile::Side::Fill, ring, cursor);
        c_->withPlanOf(item, [&](const Context& c) {
          loader->fillTileRing(c, item, buffers);
          return Values();
        });
        tile::ReleaseOp::create(*b_, tile::Side::Fill, ring, cursor);
      }
  }

  /// Returns the next cursor.
  Value publish(Value cursor, const WorkItem& item) {
    fuse::Builder& b = *b_;
    const ValueRange buffers = acquire(b, tile::Side::Fill, queue_, cursor);
    for (auto [word, field] : llvm::enumerate(kItemFields))
      tile::WriteOp::create(b, item.*field, buffers.front(), ArrayRef<int64_t>{0, static_cast<int64_t>(word)});

    tile::ReleaseOp::create(b, tile::Side::Fill, queue_, cursor);
    return advance(b, queue_, cursor, 1);
  }

 private:
  Value tilesOf(Value rows) { return b_->divUnsigned(b_->add(rows, c_->plan.tokens() - 1), c_->plan.tokens()); }

  RowRange from(const RowRange& whole, Value tile) {
    const Value skipped = b_->mul(tile, c_->plan.tokens());
    return {whole.group, b_->add(whole.first, skipped), b_->sub(whole.count, skipped)};
  }

  RowRange denseRows(Value tile) {
    fuse::Builder& b = *b_;
    const Value rows = c_->rowCount();
    Value first = b.mul(tile, c_->plan.tokens());
    if (movesLastTileBack(c_->problem, c_->plan))
      first = b.min(first, b.bitAnd(b.max(b.sub(rows, c_->plan.tokens() - (kAlignedRows - 1)), 0), -kAlignedRows));
    return {b.i32(0), first, b.sub(rows, first)};
  }

  static tile::Layout batchLayout(int64_t perLane) {
    return tile::Layout({{Axis::Register, perLane, 0}, {Axis::Lane, kLanes, 0}});
  }

  /// How many of a batch's places come before the first one that `isPast` does not hold at.
  Value countPast(Value isPast, Value places) {
    return extremeOf(*b_, Combiner::Max,
                     b_->select(isPast, c_->laidOut(b_->add(places, 1), tile::layoutOf(isPast)), 0));
  }

  Values takeAllGroups(ValueRange start) {
    fuse::Builder& b = *b_;
    const int64_t perLane = llvm::divideCeilSigned(std::min(c_->problem.groups, kGroupsInBatch), kLanes);
    return loopFor(
        b, b.ceilDiv(b.i32(c_->problem.groups), perLane * kLanes), start,
        [&](Value batch, ValueRange state) { return takeGroups(b.mul(batch, perLane * kLanes), perLane, state); });
  }

  Values takeGroups(Value firstGroup, int64_t perLane, ValueRange state) {
    fuse::Builder& b = *b_;
    const Value places = b.iota({perLane * kLanes}, 0, b.getI32Type());
    const Value tiles = c_->laidOut(tilesOf(rowsOfGroup(*c_, b.add(places, firstGroup)).count), batchLayout(perLane));
    const Value ends = tile::PrefixSumOp::create(b, tiles.getType(), tiles, /*inclusive=*/true);
    return takeTiles(extremeOf(b, Combiner::Max, ends), state, [&](Value tile) {
      const Value isPast = b.lessEqual(ends, tile);
      const RowRange group = rowsOfGroup(*c_, b.add(firstGroup, countPast(isPast, places)));
      return from(group, b.sub(tile, extremeOf(b, Combiner::Max, b.select(isPast, ends, 0))));
    });
  }

  Value takeContiguousRows(ValueRange start) {
    fuse::Builder& b = *b_;
    const ContiguousRuns runs(*c_);
    const int64_t inBatch = runs.segmentsPerLane() * kLanes;
    const Value segments = b.ceilDiv(c_->rowCount(), runs.segmentRows());
    // One wave has a block to spare for each tile of padding, and saves a trip to memory by not looking for them.
    const Value isOneWave = b.lessEqual(mostWorkItems(c_->host, c_->problem, c_->plan), c_->i64(Deal::takers(*c_)));
    const Value cursor = loopFor(b, b.ceilDiv(segments, inBatch), start, [&](Value number, ValueRange state) {
      const ContiguousRuns::Batch batch = runs.findTiles(b.mul(number, inBatch), isOneWave);
      return takeTiles(batch.tiles, state, [&](Value tile) { return runs.rowsOfTile(batch, tile, isOneWave); });
    })[0];
    return takeStrays(cursor, b.select(isOneWave, 0, segments));
  }

  /// Returns the cursor after `body` has run for each i32 from `first` up to `end`.
  Value queueEach(Value cursor, Value first, fuse::Operand end, fuse::Operand step,
                  function_ref<Value(Value cursor, Value index)> body) {
    return loopWhile(
        *b_, {cursor, first}, [&](ValueRange now) { return b_->less(now[1], end); },
        [&](ValueRange now) { return Values{body(now[0], now[1]), b_->add(now[1], step)}; })[0];
  }

  /// The clusters share out the search. If there are enough, several search the same rows and share out the columns.
  Value takeStrays(Value start, Value segments) {
    fuse::Builder& b = *b_;
    const ContiguousRuns runs(*c_);
    const Value searches = b.ceilDiv(segments, runs.segmentsPerSearch());
    const Value sharers = b.max(b.divUnsigned(Deal::takers(*c_), b.max(searches, 1)), 1);
    const auto search = [&](Value cursor, Value number) {
      const auto takeSegment = [&](Value at, Value segment) {
        const Value columns = b.select(runs.startsWithPadding(segment), b.i32(columns_), 0);
        return queueEach(at, b.remUnsigned(number, sharers), columns, sharers, [&](Value now, Value column) {
          return queueUnit(now, b.i32(0), column, b.i32(1), [&](Value) { return runs.rowsOfSegment(segment); });
        });
      };
      const Value first = b.mul(b.divUnsigned(number, sharers), runs.segmentsPerSearch());
      const Value end = b.select(runs.hasStrays(first), b.min(b.add(first, runs.segmentsPerSearch()), segments), 0);
      return queueEach(cursor, first, end, 1, takeSegment);
    };
    return queueEach(start, Deal::taker(*c_), b.mul(searches, sharers), Deal::takers(*c_), search);
  }

  /// The state is the queue's cursor, and the number of this block's next item.
  Values takeTiles(Value tokenTiles, ValueRange state, Locate locate) {
    fuse::Builder& b = *b_;
    const Value rowUnits = b.ceilDiv(tokenTiles, pairedIf(c_->plan, Multicast::Weights));
    const Value items = b.mul(rowUnits, columns_);
    const Deal deal(*c_, items);
    const Values end = loopWhile(
        b, {state[0], deal.from(state[1])}, [&](ValueRange now) { return deal.exists(now[1]); },
        [&](ValueRange now) {
          auto [row, column] = raster(now[1], rowUnits);
          return Values{queueUnit(now[0], row, column, tokenTiles, locate, deal.isShared(now[1])), deal.after(now[1])};
        });
    return {end[0], b.sub(end[1], b.max(items, 0))};
  }

  /// Bands of a few row units go through the columns together, so that a wave of blocks shares what is in the cache.
  std::pair<Value, Value> raster(Value item, Value rowUnits) {
    fuse::Builder& b = *b_;
    const int64_t band = llvm::divideCeilSigned(c_->plan.raster, pairedIf(c_->plan, Multicast::Weights));
    const int64_t inBand = band * columns_;
    const Value firstRow = b.mul(b.divUnsigned(item, inBand), band);
    const Value inside = b.remUnsigned(item, inBand);
    if (band == 1) return {firstRow, inside};
    const Value height = b.min(b.sub(rowUnits, firstRow), band);
    return {b.add(firstRow, b.remUnsigned(inside, height)), b.divUnsigned(inside, height)};
  }

  Value ownColumn(Value unit) {
    if (firstColumn_) return b_->add(firstColumn_, unit);
    return c_->plan.multicast == Multicast::Tokens ? b_->add(b_->mul(unit, 2), c_->rank()) : unit;
  }

  /// This block's rows, and its partner's if they share weights.
  SmallVector<RowRange, 2> rowsOfUnit(Value unit, Value tokenTiles, Locate locate) {
    fuse::Builder& b = *b_;
    if (c_->plan.multicast != Multicast::Weights) return {locate(unit)};
    // A block without a tile repeats its partner's and stores nothing, since the two fill their stages in step.
    SmallVector<RowRange, 2> tiles;
    const Value own = b.add(b.mul(unit, 2), c_->rank());
    const Value last = b.sub(tokenTiles, 1);
    for (const int64_t other : {0, 1}) {
      const Value tile = b.bitXor(own, other);
      RowRange& rows = tiles.emplace_back(locate(b.min(tile, last)));
      rows.count = b.select(b.lessEqual(tile, last), rows.count, 0);
    }
    return tiles;
  }

  /// Queues this block's part of a cluster's work, and returns the next cursor.
  Value queueUnit(Value cursor, Value row, Value column, Value tokenTiles, Locate locate, Value isShared = {}) {
    column = ownColumn(column);
    const SmallVector<RowRange, 2> tiles = rowsOfUnit(row, tokenTiles, locate);
    return c_->problem.layout == GroupLayout::Contiguous ? queueRuns(cursor, tiles, column)
                                                         : queueTile(cursor, tiles, column, isShared);
  }

  /// A product for each run in the rows that this block owns. A pair goes through its two sets of rows in step.
  Value queueRuns(Value cursor, ArrayRef<RowRange> owned, Value column) {
    fuse::Builder& b = *b_;
    Values start = {cursor};
    for (const RowRange& rows : owned) start.push_back(rows.first);
    return doWhile(b, start, [&](ValueRange now) {
      Values next = {b.truth(false), Value()};
      SmallVector<RowRange, 2> left;
      for (auto [rows, first] : llvm::zip(owned, now.drop_front()))
        left.push_back({Value(), first, b.sub(b.add(rows.first, rows.count), first)});
      SmallVector<RowRange, 2> runs = ContiguousRuns(*c_).firstRuns(left);
      Value anyGroup = b.i32(-1);
      for (auto [rows, run] : llvm::zip(left, runs)) {
        next.push_back(b.add(run.first, run.count));
        next[0] = b.bitOr(next[0], b.less(run.count, rows.count));
        anyGroup = b.max(anyGroup, run.group);
      }
      for (RowRange& run : runs) {
        const Value isPadding = b.less(run.group, 0);
        run = {b.select(isPadding, anyGroup, run.group), run.first, b.select(isPadding, 0, run.count)};
      }
      next[1] = when(b, b.lessEqual(0, anyGroup), now[0], [&] { return Values{queueTile(now[0], runs, column)}; })[0];
      return next;
    })[0];
  }

  WorkItem itemOf(ArrayRef<RowRange> tiles, Value column, Value isShared) {
    fuse::Builder& b = *b_;
    const Plan& plan = c_->plan;
    RowRange own = tiles.front();
    const int64_t columns = llvm::divideCeilSigned(c_->problem.bandWidth(), plan.weights());
    if (plan.multicast == Multicast::Tokens && columns % 2 != 0) {
      // The spare block of a pair has half of its partner's tokens to load. It then stores the same bits.
      if (!plan.isPaired()) own.count = b.select(b.less(column, columns), own.count, 0);
      column = b.min(column, columns - 1);
    }
    if (tiles.size() > 1) isShared = b.equal(own.group, tiles[1].group);
    const Value together = isShared ? b.convert(isShared, b.getI32Type()) : b.i32(1);
    return {own.group, own.first, b.min(b.max(own.count, 0), plan.tokens()), b.mul(column, plan.weights()), together};
  }

  Value queueTile(Value cursor, ArrayRef<RowRange> tiles, Value column, Value isShared = {}) {
    const WorkItem item = itemOf(tiles, column, isShared);
    const Value next = publish(cursor, item);
    fillTileRings(item, cursor);
    return next;
  }

  const Context* c_;
  fuse::Builder* b_;
  Value queue_;
  /// The units of columns that the groups go through together, and the first of them if these are a slab.
  int64_t columns_;
  Value firstColumn_;
};

void walkWorkItems(const Context& c, ValueRange carried, WorkItemBody body) {
  if (!c.rings.queue) return TileScheduler(c).walkDenseTiles(carried, body);
  fuse::Builder& b = c.b;
  const Value queue = c.rings.queue;
  Values start = {cursorAt(b, 0)};
  llvm::append_range(start, carried);
  doWhile(b, start, [&](ValueRange state) {
    const ValueRange buffers = acquire(b, tile::Side::Drain, queue, state[0], /*shared=*/true);
    const WorkItem item = readFields(b, {.cursor = state[0], .record = buffers.front()});
    const Value isWork = b.lessEqual(0, item.group);
    const Values after = when(b, isWork, state.drop_front(), [&] { return body(item, state.drop_front()); });
    tile::ReleaseOp::create(b, tile::Side::Drain, queue, state[0]);
    Values next = {isWork, advance(b, queue, state[0], 1)};
    next.append(after);
    return next;
  });
}

}  // namespace

WorkItem readFields(fuse::Builder& b, WorkItem item) {
  for (auto [word, field] : llvm::enumerate(kItemFields))
    item.*field =
        tile::ReadOp::create(b, b.getI32Type(), item.record, ArrayRef<int64_t>{0, static_cast<int64_t>(word)});
  return item;
}

Value loadGrouping(const Context& c, Value index, fuse::Operand limit) {
  return TensorAccess(c.host, TensorAccess::Strides::Any)
      .load(c.b, *c.problem.grouping,
            {llvm::to_vector(fuse::shapeOf(index)), {{.index = c.i64(index)}}, c.b.lessUnsigned(index, limit)});
}

RowRange rowsOfGroup(const Context& c, Value group) {
  fuse::Builder& b = c.b;
  const int64_t groups = c.problem.groups;
  auto clamped = [&](Value row, fuse::Operand least) { return b.min(b.max(row, least), c.rowCount()); };
  if (c.problem.layout == GroupLayout::Masked) return {group, b.i32(0), clamped(loadGrouping(c, group, groups), 0)};
  const Value first = clamped(loadGrouping(c, group, groups), 0);
  return {group, first, b.sub(clamped(loadGrouping(c, b.add(group, 1), groups + 1), first), first)};
}

bool movesLastTileBack(const Problem& problem, const Plan& plan) {
  return problem.target.has(CopyEngine::Tma) && !problem.grouping && problem.tokens.isPlain() &&
         !problem.updatesInPlace && plan.narrower.empty() && plan.lastWave.empty() && !plan.isLastWave;
}

Value mayTakeSeveralWaves(ProgramBuilder& host, const Problem& problem, const Plan& plan) {
  return host.less(countClusters(host, problem, plan), mostWorkItems(host, problem, plan));
}

Value countClusters(ProgramBuilder& host, const Problem& problem, const Plan& plan) {
  const Value items = mostWorkItems(host, problem, plan);
  const Value resident = host.max(host.div(host.mul(host.smCount(), plan.blocksPerSm), plan.cluster()), 1);
  const Value most = host.min(items, resident);
  if (plan.blocksPerSm > 1 || !plan.lastWave.empty() || (problem.grouping && problem.layout != GroupLayout::Contiguous))
    return most;
  // The fewest that need no more waves: full waves share more of the cache, and idle multiprocessors spare power.
  // Padding makes the contiguous layout's count a bound, which matters little only over many waves.
  const Value waves = host.ceilDiv(items, resident);
  const Value fewest = host.ceilDiv(items, host.max(waves, 1));
  return problem.grouping ? host.select(host.less(waves, kManyWaves), most, fewest) : fewest;
}

void prefetchLikelyTile(const Context& c) {
  fuse::Builder& b = c.b;
  const int64_t columns = llvm::divideCeilSigned(c.problem.bandWidth(), c.plan.weights());
  const Value tile = b.divUnsigned(blockIndex(b), c.plan.splitK);
  const Value group = b.divUnsigned(tile, columns);
  const Value isLikely = b.both(b.less(group, c.problem.groups), b.lessEqual(c.problem.groups / 2, c.rowCount()));
  emitIf(b, isLikely, [&] { prefetchWeights(c, group, b.mul(b.remUnsigned(tile, columns), c.plan.weights())); });
}

void scheduleTiles(const Context& c, function_ref<Value(const Context&)> onlyIf, function_ref<void()> afterLastTile) {
  fuse::Builder& b = c.b;
  TileScheduler scheduler(c);
  if (!c.rings.queue)
    return scheduler.walkDenseTiles({}, [&](const WorkItem& item, ValueRange /*carried*/) {
      scheduler.fillTileRings(item, item.cursor);
      return Values();
    });
  const Value start = cursorAt(b, 0);
  auto run = [&] { return Values{scheduler.run(start)}; };
  const Value end = (onlyIf ? when(b, onlyIf(c), start, run) : run()).front();
  afterLastTile();
  const Value zero = b.i32(0);
  scheduler.publish(end, {b.i32(-1), zero, zero, zero, zero});
}

void forEachWorkItem(const Context& c, ValueRange carried, WorkItemBody body) {
  if (!c.plan.hasIssuer()) return walkWorkItems(c, carried, body);
  Values counted(carried);
  counted.push_back(c.b.i32(0));
  walkWorkItems(c, counted, [&](WorkItem item, ValueRange state) {
    item.number = state.back();
    Values next = body(item, state.drop_back());
    next.push_back(c.b.add(item.number, 1));
    return next;
  });
}

}  // namespace warpsmith::matmul
