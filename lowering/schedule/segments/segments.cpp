// The segments schedule. Most blocks give each warp a few short rows to finish on its own, in code that is specialised
// for the shortest lengths. Other blocks, which start first, look for the long rows and share each among their warps.
#include "lowering/control_flow.h"
#include "lowering/schedule/schedules.h"
#include "lowering/schedule/segments/fast_paths.h"
#include "lowering/schedule/segments/following.h"
#include "lowering/schedule/segments/segment_blocks.h"
#include "lowering/tiling/grid.h"

namespace warpsmith {
namespace {

using enum LoopAxis;

constexpr int64_t kMostBlocksPerSm = 16;

/// Up to this many warps a multiprocessor, a launch takes as long as one warp does.
constexpr int64_t kFewWarpsPerSm = 4;
/// Up to this many, it still waits on latency rather than bandwidth, so all but the shortest rows count as long.
constexpr int64_t kIdleWarpsPerSm = 16;
constexpr int64_t kBusyWarpsPerSm = 32;
constexpr int64_t kLongAboveWhenIdle = 8;
/// But above this many, to share every row of a batch costs more than a few rounds of loads do.
constexpr int64_t kSpareWarpsPerSm = 3;
constexpr int64_t kMostMiddling = 24;
/// Otherwise a row is long if it is over twice the mean length, within these bounds.
constexpr int64_t kLeastLongAbove = 16;
constexpr int64_t kMostLongAbove = 128;
/// A warp takes several rows while they have about this many items in all, and the grid stays this many waves.
constexpr int64_t kItemsOfWarp = 8;
constexpr int64_t kLeastWaves = 2;

struct Choices {
  /// With 1, no row counts as long.
  int64_t warps;
  int64_t itemLanes;
  int64_t runs;
  int64_t unroll;
  /// The same, in the blocks of long rows.
  int64_t longUnroll;
  /// A limit, unless the data needs more. 0 leaves the choice to ptxas.
  int64_t registers;
  /// The warps of each multiprocessor that look for long rows.
  int64_t longWarps = kIdleWarpsPerSm;
  /// Whether a warp looks at many rows at once, to find the few that are written.
  bool searches = false;
};

constexpr Choices kFewRows{.warps = 1, .itemLanes = 8, .runs = 1, .unroll = 8, .longUnroll = 1, .registers = 255};
constexpr Choices kSomeRows{.warps = 4, .itemLanes = 1, .runs = 1, .unroll = 8, .longUnroll = 8, .registers = 96};
constexpr Choices kManyRows{.warps = 8, .itemLanes = 1, .runs = 2, .unroll = 2, .longUnroll = 4, .registers = 64};
/// Where most rows are skipped, the time is that of the slowest warp.
constexpr Choices kSparseRows{.warps = 8,
                              .itemLanes = 1,
                              .runs = 1,
                              .unroll = 4,
                              .longUnroll = 4,
                              .registers = 64,
                              .longWarps = 4,
                              .searches = true};

// Rows of a few items are never shared, and small blocks spread best.
constexpr Choices kFewUnrolledRows{.warps = 1, .itemLanes = 1, .runs = 1, .unroll = 1, .longUnroll = 1};
constexpr Choices kManyUnrolledRows{.warps = 1, .itemLanes = 1, .runs = 2, .unroll = 1, .longUnroll = 1};

Choices pinnedChoices(const ProgramBuilder& program, const Choices& usual) {
  return {program.pinned("warps").value_or(usual.warps),
          program.pinned("item_lanes").value_or(usual.itemLanes),
          program.pinned("runs").value_or(usual.runs),
          program.pinned("unroll").value_or(usual.unroll),
          program.pinned("long_unroll").value_or(usual.longUnroll),
          program.pinned("registers").value_or(usual.registers),
          program.pinned("long_warps").value_or(usual.longWarps)};
}

class SegmentVariant {
 public:
  SegmentVariant(ProgramBuilder& host, const SegmentPlan& plan, TensorAccess::Strides strides, const Choices& choices)
      : host_(&host),
        plan_(&plan),
        access_(host, strides),
        choices_(choices),
        short_(fitTiling(plan, {.runs = choices.runs, .itemLanes = choices.itemLanes, .unroll = choices.unroll})),
        long_(fitTiling(plan, {.itemWarps = choices.warps, .unroll = choices.longUnroll})),
        rows_(extentOf(host, plan, Row)),
        chunks_(chunksOf(short_)),
        meanLength_(plan.indptr() ? host.div(extentOf(host, plan, Item), host.max(rows_, 1))
                                  : extentOf(host, plan, Item)) {}

  /// Whether a warp for each row and chunk makes at most so many a multiprocessor.
  Value hasAtMost(int64_t warpsPerSm) {
    return host_->lessEqual(host_->mul(rows_, chunks_), host_->mul(host_->smCount(), warpsPerSm));
  }

  /// Whether rows tend to be longer than those with code of their own, and yet take few batches of loads.
  Value hasMiddlingRows() {
    const Value most = host_->select(hasAtMost(kSpareWarpsPerSm), host_->i64(kLongAboveWhenIdle), kMostMiddling);
    return host_->both(host_->less(2, meanLength_), host_->lessEqual(meanLength_, most));
  }

  /// Whether at most a quarter of the rows can have a second item, if each has a first.
  Value isSparse() { return host_->lessEqual(host_->mul(extentOf(*host_, *plan_, Item), 4), host_->mul(rows_, 5)); }

  LogicalResult add(const Twine& name, Value preferred, ArrayRef<FastPath> fastPaths = {}) {
    host_->addVariant(name, access_.guard(), preferred);
    SmallVector<LaunchCase> cases = casesOf(*host_, *plan_, fastPaths);
    cases.push_back({"general", {}, [&] { return addLaunch(); }});
    return host_->choose(cases);
  }

  /// The same, where `sparse` takes the calls in which few rows are written.
  LogicalResult addWith(const Twine& name, SegmentVariant& sparse) {
    host_->addVariant(name, access_.guard(), {});
    return host_->choose({{"sparse", sparse.isSparse(), [&] { return sparse.addLaunch(); }},
                          {"general", {}, [&] { return addLaunch(); }}});
  }

 private:
  LogicalResult addLaunch() {
    ProgramBuilder& host = *host_;
    const Split split = splitRows();
    // A line of the grid holds the chunks of some short rows. The first lines hold the blocks of long rows instead.
    const Value lines = host.add(split.longLines, split.shortLines);
    const Value gridZ = host.ceilDiv(lines, LaunchShape::kMostGridY);
    const LaunchShape shape{.grid = {chunks_, host.ceilDiv(lines, host.max(gridZ, 1)), gridZ},
                            .threads = choices_.warps * tile::kLanes};
    FailureOr<tile::KernelOp> entry = host.addLaunch(shape, [&](fuse::Builder& device) {
      emitBlock(device, split);
      return success();
    });
    if (failed(entry)) return failure();
    if (choices_.registers == 0) return success();
    const int64_t registers =
        host.pinned("registers")
            .value_or(std::max({choices_.registers, short_.registers(*plan_), long_.registers(*plan_)}));
    entry->setMinBlocks(std::clamp<int64_t>(tile::kSmRegisters / (registers * shape.threads), 1, kMostBlocksPerSm));
    return success();
  }

  /// How the rows are dealt to blocks. All are host values.
  struct Split {
    Value rowsOfWarp, shortLines;
    /// Null if no row is ever long.
    Value longAbove;
    /// Each group of blocks looks at every `longGroups`th row, so that a run of long rows is spread over the groups.
    Value longGroups, longLines;
  };

  Value narrow(Value value) { return value ? host_->convert(value, host_->getI32Type()) : value; }

  Value chunksOf(const SegmentTiling& tiling) {
    return host_->mul(tilesAlong(*host_, *plan_, tiling, Head), tilesAlong(*host_, *plan_, tiling, Column));
  }

  Value longAbove() {
    ProgramBuilder& host = *host_;
    if (const std::optional<int64_t> pinned = host.pinned("long_above")) return host.i64(*pinned);
    // Sharing changes the order of a sum, so it must then depend on nothing but the row.
    if (host.kernel().getBatchInvariant()) return host.i64(kLeastLongAbove);
    const Value whenBusy = host.min(host.max(host.mul(meanLength_, 2), kLeastLongAbove), kMostLongAbove);
    const Value whenIdle = host.max(host.select(hasMiddlingRows(), host.mul(meanLength_, 2), 0), kLongAboveWhenIdle);
    return host.select(hasAtMost(kIdleWarpsPerSm), whenIdle, whenBusy);
  }

  Value rowsOfWarp() {
    ProgramBuilder& host = *host_;
    if (const std::optional<int64_t> pinned = host.pinned("warp_rows")) return host.i64(*pinned);
    if (choices_.searches) {
      const Value inOneWave = host.div(host.mul(rows_, chunks_), host.mul(host.smCount(), kBusyWarpsPerSm));
      return host.min(host.max(inOneWave, 1), tile::kLanes - 1);
    }
    // What a further row saves is the wait for its bounds.
    if (!plan_->indptr() || choices_.warps == 1) return host.i64(1);
    const Value spare = host.div(host.mul(rows_, chunks_), host.mul(host.smCount(), kBusyWarpsPerSm * kLeastWaves));
    return host.max(host.min(spare, host.div(kItemsOfWarp, host.max(meanLength_, 1))), 1);
  }

  Split splitRows() {
    ProgramBuilder& host = *host_;
    Split split{.rowsOfWarp = rowsOfWarp(), .longLines = host.i64(0)};
    split.shortLines = host.ceilDiv(rows_, host.mul(split.rowsOfWarp, choices_.warps));
    if (plan_->passes().size() == 1 || choices_.warps == 1 || plan_->fewItems()) return split;

    split.longAbove = longAbove();
    // While they look, these blocks keep others waiting. So they fill the GPU only if most rows are theirs.
    const Value mostlyLong = host.less(split.longAbove, meanLength_);
    const Value warpsPerSm = host.select(mostlyLong, host.i64(kBusyWarpsPerSm), choices_.longWarps);
    const Value groups =
        host.div(host.mul(host.smCount(), warpsPerSm), host.mul(host.max(chunksOf(long_), 1), choices_.warps));
    split.longGroups = plan_->indptr() ? host.min(host.max(groups, 1), rows_) : rows_;
    const Value lines = host.ceilDiv(host.mul(split.longGroups, chunksOf(long_)), host.max(chunks_, 1));
    split.longLines = host.select(host.less(split.longAbove, extentOf(host, *plan_, Item)), lines, 0);
    if (!plan_->indptr()) split.shortLines = host.select(mostlyLong, 0, split.shortLines);
    return split;
  }

  void emitBlock(fuse::Builder& device, const Split& split) {
    tile::WaitForPredecessorOp::create(device);
    tile::StartSuccessorOp::create(device);
    const Value line = device.add(device.mul(blockIndex(device, 2), blockCount(device, 1)), blockIndex(device, 1));
    SegmentBlocks blocks(device, *host_, access_, *plan_, narrow(split.longAbove));
    const auto shortRows = [&] {
      const Value firstWarp = device.mul(device.sub(line, narrow(split.longLines)), choices_.warps);
      if (choices_.searches)
        return blocks.emitWantedRows(short_, blockIndex(device), firstWarp,
                                     narrow(host_->ceilDiv(rows_, split.rowsOfWarp)));
      blocks.emitShortRows(short_, blockIndex(device), firstWarp, narrow(split.rowsOfWarp));
    };
    if (!split.longAbove) return shortRows();
    emitIf(device, device.lessEqual(narrow(split.longLines), line), shortRows, [&] {
      const Value block = device.add(device.mul(line, narrow(chunks_)), blockIndex(device));
      const Value chunks = narrow(chunksOf(long_));
      const Value group = device.divUnsigned(block, chunks);
      const Value chunk = device.remUnsigned(block, chunks);
      if (!plan_->indptr()) return blocks.emitLongRow(long_, chunk, group);
      const Value groups = narrow(split.longGroups);
      emitIf(device, device.less(group, groups), [&] { blocks.emitLongRows(long_, chunk, group, groups); });
    });
  }

  ProgramBuilder* host_;
  const SegmentPlan* plan_;
  TensorAccess access_;
  Choices choices_;
  SegmentTiling short_, long_;
  // Host values. A chunk is the heads and columns of one tile.
  Value rows_, chunks_, meanLength_;
};

LogicalResult verifyPins(ProgramBuilder& program) {
  const std::vector<std::pair<StringRef, int64_t>> limits{
      {"warps", 16},       {"item_lanes", tile::kLanes},     {"runs", 4},        {"unroll", 16},     {"warp_rows", 64},
      {"long_unroll", 16}, {"long_above", kMostCoordinates}, {"long_warps", 64}, {"registers", 255}, {"follow", 1}};
  for (const auto& [key, most] : limits)
    if (const int64_t value = program.pinned(key).value_or(1); value < 1 || value > most)
      return program.kernel().emitError() << "schedule." << key << " is " << value << ", but must be 1 to " << most;
  if (!llvm::isPowerOf2_64(program.pinned("item_lanes").value_or(1)))
    return program.kernel().emitError() << "schedule.item_lanes must be a power of two";
  return program.verifyScheduleKeys(llvm::to_vector(llvm::make_first_range(limits)));
}

}  // namespace

LogicalResult scheduleSegments(ProgramBuilder& program) {
  const std::optional<SegmentPlan> plan = SegmentPlan::make(program.kernel(), program.sizes());
  if (!plan) return program.kernel().emitOpError() << "does not fit the segments schedule";
  if (failed(verifyPins(program))) return failure();
  // Each adds the precondition that bounds its coordinates.
  for (const LoopAxis axis : {Row, Head, Item}) narrowExtentOf(program, *plan, axis);

  using enum TensorAccess::Strides;
  const bool isUnrolled = plan->fewItems().has_value();
  // Each way to share a row gives its sum another order.
  const bool mayChoose = !program.kernel().getSchedule() && (isUnrolled || !program.kernel().getBatchInvariant());
  const auto fastPaths = [&](SegmentBatch batch) {
    return mayChoose ? fastPathsFor(*plan, batch) : ArrayRef<FastPath>();
  };
  if (mayChoose) {
    SegmentVariant few(program, *plan, Aligned, isUnrolled ? kFewUnrolledRows : kFewRows);
    const Value preferred = few.hasAtMost(isUnrolled ? kIdleWarpsPerSm : kFewWarpsPerSm);
    if (failed(few.add("few_rows", preferred, fastPaths(SegmentBatch::Few)))) return failure();
  }
  if (mayChoose && !isUnrolled) {
    SegmentVariant some(program, *plan, Aligned, kSomeRows);
    const Value preferred = program.both(some.hasAtMost(kIdleWarpsPerSm), some.hasMiddlingRows());
    if (failed(some.add("some_rows", preferred, fastPaths(SegmentBatch::Some)))) return failure();
  }
  const Choices many = pinnedChoices(program, isUnrolled ? kManyUnrolledRows : kManyRows);
  SegmentVariant usual(program, *plan, Aligned, many);
  if (program.pinned("follow") && canFollow(program, *plan)) {
    if (failed(addFollowingVariant(program, *plan))) return failure();
  } else if (mayChoose && plan->skipsRowsByLength()) {
    SegmentVariant sparse(program, *plan, Aligned, kSparseRows);
    if (failed(usual.addWith("many_rows", sparse))) return failure();
  } else if (failed(usual.add("many_rows", {}, fastPaths(SegmentBatch::Many)))) {
    return failure();
  }
  // Each element is then a load and a register of its own.
  Choices any = many;
  any.runs = 1;
  any.unroll = any.longUnroll = 2;
  any.registers = 128;
  return SegmentVariant(program, *plan, Any, any).add("any_strides", {});
}

}  // namespace warpsmith
