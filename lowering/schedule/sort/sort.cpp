// The sort schedule. A block scatters one row, or a strip of it, and one more block writes what belongs to no row.
//
// With few rows that is the only launch: each block computes and sorts all keys for itself. With many, a first launch
// counts the keys chunk by chunk, and a second adds up each bucket's counts over the chunks.
#include "lowering/control_flow.h"
#include "lowering/schedule/rows/row_plan.h"
#include "lowering/schedule/schedules.h"
#include "lowering/schedule/sort/sort_tiles.h"
#include "lowering/tiling/grid.h"
#include "lowering/tiling/operand_placement.h"
#include "lowering/tiling/row_tiler.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace warpsmith {
namespace {

using tile::kLanes;

constexpr int64_t kWord = 4;
/// A chunk has at most so many rows, and keys unless one row has more.
constexpr int64_t kChunkRows = 16;
constexpr int64_t kChunkKeys = 160;
constexpr int64_t kSmallChunkRows = 4;
/// A key and its rank in its chunk travel as one word.
constexpr int64_t kRankBits = 8;
/// The warps that add up the counts of some buckets, and the chunks that each takes at a time.
constexpr int64_t kAddingWarps = 16;
constexpr int64_t kChunksPerWarp = 16;
constexpr int64_t kMostElementsPerThread = 64;
/// Up to so many blocks for each multiprocessor make a short launch.
constexpr int64_t kBlocksOfAWave = 4;
/// Places and block numbers are i32, with room to step past the end.
constexpr int64_t kMostPlaces = 2'000'000'000;

/// A tile of words in the workspace.
struct Words {
  Value address;
  std::array<int64_t, 2> shape;
  std::array<int64_t, 2> strides = {0, kWord};
  Value mask;

  Value load(fuse::Builder& b) const {
    return tile::LoadOp::create(b, RankedTensorType::get(shape, b.getI32Type()), address, ValueRange(),
                                ArrayRef(strides), Value(), mask, kWord, tile::Access::Plain);
  }
  void store(fuse::Builder& b, Value tile) const {
    tile::StoreOp::create(b, tile, address, ValueRange(), ArrayRef(strides), Value(), mask, kWord, tile::Access::Plain);
  }
};

/// Row `index` (an i32) of a table of words.
Words rowOf(fuse::Builder& device, Value table, Value index, int64_t count) {
  return {device.add(table, device.mul(device.zeroExtend(index, device.getI64Type()), count * kWord)), {1, count}};
}

/// Where a launch has its PDL wait, and lets the next one start.
enum class Handover : uint8_t {
  AfterWait,
  /// For a launch that is not the first: that one has waited for the caller's kernel already.
  BeforeWait,
  /// The next kernel's blocks go to the multiprocessors that are free when it starts. After a long launch that order is
  /// a poor one for a kernel whose blocks stay.
  AtEnd,
  /// The body has its own.
  InBody,
};

class SortSchedule {
 public:
  SortSchedule(ProgramBuilder& program, SortPlan plan)
      : program_(program),
        plan_(std::move(plan)),
        work_(program, {.results = fuse::valuesOf(plan_.rowOutputs()), .given = {plan_.sort.getPlaces()}}),
        chunkRows_(std::clamp<int64_t>(llvm::bit_floor<uint64_t>(kChunkKeys / plan_.keysPerRow), 1, kChunkRows)),
        rows_(program.size(plan_.rows)),
        chunks_(program.ceilDiv(rows_, chunkRows_)) {}

  LogicalResult run() {
    const FailureOr<RowPlan> latency = planRows(program_, work_, RowGoal::Latency);
    if (failed(latency)) return failure();
    const FailureOr<RowPlan> throughput = planRows(program_, work_, RowGoal::Throughput);
    if (failed(throughput)) return failure();
    const int64_t mostRows =
        (kMostPlaces - plan_.buckets * plan_.align) / std::max(plan_.keysPerRow, throughput->blocksPerRow(work_));
    program_.require(program_.lessEqual(rows_, mostRows),
                     "there are {} rows, but one call sorts at most " + Twine(mostRows), rows_);

    TensorAccess aligned(program_, TensorAccess::Strides::Aligned);
    TensorAccess any(program_, TensorAccess::Strides::Any);
    if (chunkRows_ > kSmallChunkRows) addFewRows(aligned, *latency, kSmallChunkRows);
    addFewRows(aligned, *latency, chunkRows_);
    addManyRows("many_rows", aligned, *throughput);
    addManyRows("any_strides", any, *throughput);
    return failure(isRefused_);
  }

 private:
  using Emit = function_ref<void(fuse::Builder&)>;
  using PlacesOf = function_ref<Value(fuse::Builder&, Value row)>;

  [[nodiscard]] int64_t keyRun() const { return llvm::divideCeilSigned(plan_.keyWidth, kLanes); }
  Value narrow(Value hostValue) { return program_.convert(hostValue, program_.getI32Type()); }

  void addLaunch(Value blocks, int64_t threads, int64_t rowThreads, int64_t run, Emit emit,
                 Handover handover = Handover::AfterWait, int64_t minBlocks = 0) {
    FailureOr<tile::KernelOp> entry = program_.addLaunch({{blocks}, threads}, [&](fuse::Builder& device) {
      if (handover == Handover::BeforeWait) tile::StartSuccessorOp::create(device);
      if (handover != Handover::InBody) tile::WaitForPredecessorOp::create(device);
      if (handover == Handover::AfterWait) tile::StartSuccessorOp::create(device);
      emit(device);
      return success();
    });
    isRefused_ |= failed(entry);
    if (isRefused_) return;
    entry->setRowThreads(rowThreads);
    entry->setRun(run);
    entry->setMinBlocks(minBlocks);
  }

  /// In the branches of `op`, a warp takes a row of keys.
  void spreadAsKeys(fuse::Builder& device, scf::IfOp op) const {
    op->setAttr("row_threads", device.getI64IntegerAttr(kLanes));
    op->setAttr("run", device.getI64IntegerAttr(keyRun()));
  }

  /// Returns what `emit` does, held by all threads.
  Value withKeySpread(fuse::Builder& device, int64_t threads, function_ref<Value()> emit) const {
    const auto places = RankedTensorType::get({1, plan_.keysPerRow}, device.getI32Type());
    const Type held = tile::withLayout(places, heldByAll(plan_.keysPerRow, threads));
    auto scope = scf::IfOp::create(device, held, device.truth(true), /*withElseRegion=*/true);
    spreadAsKeys(device, scope);
    device.setInsertionPointToStart(scope.thenBlock());
    scf::YieldOp::create(device, tile::RelayoutOp::create(device, held, emit()).getResult());
    device.setInsertionPointToStart(scope.elseBlock());
    scf::YieldOp::create(device, device.as(0, held));
    device.setInsertionPointAfter(scope);
    return hideLayout(device, scope.getResult(0));
  }

  void storeBuckets(fuse::Builder& device, TensorAccess& access, Value counts, int64_t threads) {
    RowTiler tiles(program_, access, device, {});
    tiles.bind(plan_.sort.getCounts(), device.slice(counts, 0, plan_.buckets));
    if (!plan_.sort.getOffsets().use_empty())
      tiles.bind(plan_.sort.getOffsets(), bucketStarts(device, counts, plan_.align, threads));
    for (const fuse::Port* port : plan_.bucketOutputs) tiles.store(*port);
  }

  /// Of the one row, or the strips of it, that block number `block` takes.
  BlockShare shareOf(fuse::Builder& device, const RowPlan& plan, Value block) const {
    const Type i64 = device.getI64Type();
    const Value row = device.divUnsigned(block, plan.blocksPerRow(work_));
    BlockShare share{.indices = {device.broadcast(device.zeroExtend(row, i64), {1}, {})}};
    if (plan.strips == 0) return share;
    share.split = work_.split;
    share.strips = plan.strips;
    share.firstStrip =
        device.mul(device.zeroExtend(device.remUnsigned(block, plan.blocksPerRow(work_)), i64), plan.strips);
    return share;
  }

  [[nodiscard]] Tiler::Options optionsOf(const RowPlan& plan) const {
    return {plan.streaming ? tile::Access::Streaming : tile::Access::Plain, work_.loopStep};
  }

  void storePlaces(RowTiler& rows) {
    for (const fuse::Port& port : program_.ports())
      if (port.value == plan_.sort.getPlaces()) rows.store(port);
  }

  void scatterRow(fuse::Builder& device, TensorAccess& access, const RowPlan& plan, PlacesOf placesOf) {
    const Value block = blockIndex(device);
    const Value row = device.divUnsigned(block, plan.blocksPerRow(work_));
    const Value piece = device.remUnsigned(block, plan.blocksPerRow(work_));
    const Tiler::Options options = optionsOf(plan);
    const BlockShare share = shareOf(device, plan, block);
    const BlockShare firstPiece{.indices = share.indices, .mask = device.broadcast(device.equal(piece, 0), {1}, {})};

    // The row is on its way while its places are worked out.
    RowTiler body(program_, access, device, share, options);
    body.loadInputs(fuse::valuesOf(plan_.rowOutputs()));
    const Value places = placesOf(device, row);
    // Every strip has all of the row's places.
    const Placement placesAt = wholeLines(plan_.sort.getPlaces(), body.placementOf(plan_.sort.getPlaces()));
    body.tiler().bind(plan_.sort.getPlaces(), placesAt, {places, placesAt.allDims()});
    for (const fuse::Port* port : plan_.rowOutputs()) {
      // A reduction leaves its few results far apart. Bringing them together once saves many stores for each copy.
      const Value source = Destination::of(port->value).value;
      const Dims shape = body.placementOf(source).shape;
      if (plan.elementsPerThread(work_) > plan.run && shape.size() == 2 && shape[1] <= plan.rowThreads &&
          fuse::elementBits(source.getType()) >= 8)
        body.bind(source, inLayout(device, body.get(source), sharedOut(shape[1], plan.rowThreads)));
      body.store(*port);
    }

    RowTiler wholeRow(program_, access, device, firstPiece, options);
    wholeRow.bind(plan_.sort.getPlaces(), places);
    storePlaces(wholeRow);
  }

  void addScatterLaunch(TensorAccess& access, const RowPlan& plan, Handover handover, PlacesOf placesOf,
                        Emit storeRest) {
    const Value rowBlocks = program_.mul(rows_, plan.blocksPerRow(work_));
    addLaunch(
        program_.add(rowBlocks, 1), plan.rowThreads, plan.rowThreads, plan.run,
        [&](fuse::Builder& device) {
          const Value block = blockIndex(device);
          auto hasRow = scf::IfOp::create(device, device.less(block, narrow(rowBlocks)), /*withElseRegion=*/true);
          device.setInsertionPointToStart(hasRow.thenBlock());
          scatterRow(device, access, plan, placesOf);
          device.setInsertionPointToStart(hasRow.elseBlock());
          auto scope = scf::IfOp::create(device, device.truth(true), /*withElseRegion=*/false);
          spreadAsKeys(device, scope);
          device.setInsertionPointToStart(scope.thenBlock());
          storeRest(device);
        },
        // With an address for each element, ptxas would rather spill than lose a block of occupancy.
        handover, /*minBlocks=*/access.guard() ? 0 : 1);
  }

  void addFewRows(TensorAccess& access, RowPlan plan, int64_t rows) {
    plan.rows = 1;
    plan.rowThreads = rows * kLanes;
    if (plan.elementsPerThread(work_) > kMostElementsPerThread) return;
    program_.addVariant("up_to_" + Twine(rows) + "_rows",
                        program_.both(access.guard(), program_.lessEqual(rows_, rows)), {});
    const auto placesOf = [&](fuse::Builder& b, Value row) {
      return withKeySpread(b, plan.rowThreads, [&] {
        KeyChunk chunk(b, program_, access, plan_, rows, b.i32(0), /*storesOutputs=*/false);
        const bool hasGaps = plan_.align > 1;
        const auto [keys, ranks] = chunk.rank(b.mul(row, plan_.keysPerRow), plan_.keysPerRow,
                                              hasGaps ? KeyChunk::Among::Equal : KeyChunk::Among::All);
        if (!hasGaps) return b.select(b.less(keys, 0), -1, ranks);
        const Value starts = bucketStarts(b, chunk.counts(), plan_.align, plan.rowThreads);
        return b.select(b.less(keys, 0), -1, b.add(ranks, b.take(starts, keys)));
      });
    };
    addScatterLaunch(access, plan, Handover::AfterWait, placesOf, [&](fuse::Builder& b) {
      KeyChunk chunk(b, program_, access, plan_, rows, b.i32(0), /*storesOutputs=*/true);
      storeBuckets(b, access, chunk.counts(), plan.rowThreads);
    });
  }

  void countChunk(fuse::Builder& b, TensorAccess& access) {
    const Value index = blockIndex(b);
    const int64_t count = chunkRows_ * plan_.keysPerRow;
    KeyChunk chunk(b, program_, access, plan_, chunkRows_, b.mul(index, chunkRows_), /*storesOutputs=*/true);
    const auto [keys, ranks] = chunk.rank(b.i32(0), count, KeyChunk::Among::Equal);
    rowOf(b, rankedKeys_, index, count).store(b, b.bitOr(b.shiftLeft(keys, kRankBits), ranks));
    rowOf(b, chunkCounts_, index, plan_.buckets + 1).store(b, chunk.counts());
  }

  /// Each count becomes the sum of its bucket's counts in the earlier chunks. A lane takes a bucket.
  void addUpBuckets(fuse::Builder& b) {
    constexpr std::array kShape = {kLanes, kAddingWarps * kChunksPerWarp};
    const tile::Layout layout({{tile::Axis::Register, kChunksPerWarp, 1},
                               {tile::Axis::Lane, kLanes, 0},
                               {tile::Axis::Warp, kAddingWarps, 1}});
    const Type i32 = b.getI32Type();
    const Type countsType = tile::withLayout(RankedTensorType::get(kShape, i32), layout);
    const Type totalsType = tile::withLayout(RankedTensorType::get(kLanes, i32), layout.keep({0}));
    const int64_t width = plan_.buckets + 1;
    const Value block = blockIndex(b);
    const Value isBucket = b.less(b.add(b.iota({kLanes}, 0, i32), b.mul(block, kLanes)), width);
    const Value columns = rowOf(b, chunkCounts_, block, kLanes).address;

    auto loop = scf::ForOp::create(b, b.i32(0), narrow(chunks_), b.i32(kShape[1]), b.as(0, totalsType));
    b.setInsertionPointToStart(loop.getBody());
    const Value isChunk = b.less(b.add(b.iota(kShape, 1, i32), loop.getInductionVar()), narrow(chunks_));
    const Words words{rowOf(b, columns, loop.getInductionVar(), width).address,
                      kShape,
                      {kWord, width * kWord},
                      b.both(isChunk, isBucket)};
    const Value counts = tile::RelayoutOp::create(b, countsType, words.load(b));
    const Value earlier = loop.getRegionIterArg(0);
    words.store(b, hideLayout(b, b.add(tile::PrefixSumOp::create(b, countsType, counts), earlier)));
    const Value sums = fuse::ReduceOp::create(b, totalsType, fuse::Combiner::Add, counts, 1);
    scf::YieldOp::create(b, b.add(earlier, sums));
    b.setInsertionPointAfter(loop);

    Words totals = rowOf(b, totals_, block, kLanes);
    totals.mask = b.broadcast(isBucket, totals.shape, {1});
    totals.store(b, b.reshape(hideLayout(b, loop.getResult(0)), totals.shape));
  }

  void addManyRows(StringRef name, TensorAccess& access, RowPlan plan) {
    ProgramBuilder& host = program_;
    const int64_t width = plan_.buckets + 1;
    const Value keyBytes = host.mul(chunks_, chunkRows_ * plan_.keysPerRow * kWord);
    const Value countBytes = host.mul(chunks_, width * kWord);
    rankedKeys_ = host.workspace();
    chunkCounts_ = host.add(rankedKeys_, keyBytes);
    totals_ = host.add(chunkCounts_, countBytes);
    host.addVariant(name, access.guard(), {}, host.add(host.add(keyBytes, countBytes), width * kWord));

    addLaunch(chunks_, chunkRows_ * kLanes, kLanes, keyRun(), [&](fuse::Builder& b) { countChunk(b, access); });
    addLaunch(
        host.ceilDiv(host.i64(width), kLanes), kAddingWarps * kLanes, kLanes, 1,
        [&](fuse::Builder& b) { addUpBuckets(b); }, Handover::BeforeWait);

    plan.rows = 1;
    plan.rowThreads = std::max(plan.rowThreads, kLanes);
    const RowWork placed(program_, {.results = fuse::valuesOf(plan_.placedOutputs), .given = {plan_.sort.getPlaces()}});
    if (!plan_.wideOutputs.empty() && placed.width <= kLanes && !placed.hasLoops) return addApartLaunch(access, plan);
    const auto placesOf = [&](fuse::Builder& b, Value row) {
      const Value ranked = inLayout(b, rowOf(b, rankedKeys_, row, plan_.keysPerRow).load(b),
                                    heldByAll(plan_.keysPerRow, plan.rowThreads));
      return placesInChunk(b, ranked, b.divUnsigned(row, chunkRows_), plan.rowThreads);
    };
    addScatterLaunch(access, plan, Handover::AtEnd, placesOf,
                     [&](fuse::Builder& b) { storeBuckets(b, access, totals(b), plan.rowThreads); });
  }

  Value totals(fuse::Builder& b) const { return Words{totals_, {1, plan_.buckets + 1}}.load(b); }

  Value placesInChunk(fuse::Builder& b, Value ranked, Value chunk, int64_t threads) const {
    const Value earlier = rowOf(b, chunkCounts_, chunk, plan_.buckets + 1).load(b);
    const Value starts = b.add(bucketStarts(b, totals(b), plan_.align, threads), earlier);
    const Value first = b.take(starts, b.shiftRight(ranked, kRankBits));
    return b.select(b.less(ranked, 0), -1, b.add(first, b.bitAnd(ranked, (1 << kRankBits) - 1)));
  }

  void placeChunk(fuse::Builder& b, TensorAccess& access, Value chunk, int64_t threads) {
    const int64_t count = chunkRows_ * plan_.keysPerRow;
    const Value ranked = inLayout(b, rowOf(b, rankedKeys_, chunk, count).load(b), sharedOut(count, threads));
    const Value places = b.reshape(placesInChunk(b, ranked, chunk, threads), {chunkRows_, plan_.keysPerRow});
    const Value rows = b.add(b.iota({chunkRows_}, 0, b.getI32Type()), b.mul(chunk, chunkRows_));
    RowTiler body(
        program_, access, b,
        {.rows = chunkRows_, .indices = {b.zeroExtend(rows, b.getI64Type())}, .mask = b.less(rows, narrow(rows_))});
    body.bind(plan_.sort.getPlaces(), places);
    for (const fuse::Port* port : plan_.placedOutputs) body.store(*port);
    storePlaces(body);
  }

  /// The blocks of the wide rows wait for nothing, and so run beside the counting. A block for each chunk follows them.
  void addApartLaunch(TensorAccess& access, const RowPlan& plan) {
    const Value rowBlocks = program_.mul(rows_, plan.blocksPerRow(work_));
    const Value isOneWave = program_.lessEqual(rowBlocks, program_.mul(program_.smCount(), kBlocksOfAWave));
    const auto emit = [&](fuse::Builder& b) {
      const Value block = blockIndex(b);
      const Value chunk = b.sub(block, narrow(rowBlocks));
      emitIf(b, b.equal(program_.select(isOneWave, program_.i32(0), 1), 0), [&] { tile::StartSuccessorOp::create(b); });
      const auto wideRow = [&] {
        RowTiler body(program_, access, b, shareOf(b, plan, block), optionsOf(plan));
        body.loadInputs(fuse::valuesOf(plan_.wideOutputs));
        for (const fuse::Port* port : plan_.wideOutputs) body.store(*port);
      };
      emitIf(b, b.less(chunk, 0), wideRow, [&] {
        tile::WaitForPredecessorOp::create(b);
        auto scope = scf::IfOp::create(b, b.less(chunk, narrow(chunks_)), /*withElseRegion=*/true);
        spreadAsKeys(b, scope);
        const OpBuilder::InsertionGuard guard(b);
        b.setInsertionPointToStart(scope.thenBlock());
        placeChunk(b, access, chunk, plan.rowThreads);
        b.setInsertionPointToStart(scope.elseBlock());
        storeBuckets(b, access, totals(b), plan.rowThreads);
      });
    };
    addLaunch(program_.add(program_.add(rowBlocks, chunks_), 1), plan.rowThreads, plan.rowThreads, plan.run, emit,
              Handover::InBody);
  }

  ProgramBuilder& program_;
  SortPlan plan_;
  RowWork work_;
  int64_t chunkRows_;
  bool isRefused_ = false;
  // Host values. The last three are tables in the workspace.
  Value rows_, chunks_, rankedKeys_, chunkCounts_, totals_;
};

}  // namespace

LogicalResult scheduleSort(ProgramBuilder& program) {
  FailureOr<SortPlan> plan = SortPlan::make(program);
  return failed(plan) ? failure() : SortSchedule(program, std::move(*plan)).run();
}

}  // namespace warpsmith
