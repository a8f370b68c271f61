// The rows schedule. A block takes a few rows, or strips of them, and the tiler computes their outputs in registers.
#include "lowering/analysis/legality.h"
#include "lowering/prepare/stage_info.h"
#include "lowering/schedule/rows/row_groups.h"
#include "lowering/schedule/rows/row_plan.h"
#include "lowering/schedule/schedules.h"
#include "lowering/tiling/grid.h"
#include "lowering/tiling/row_tiler.h"

namespace warpsmith {
namespace {

using fuse::Port;
using enum TensorAccess::Strides;

constexpr int64_t kMostKeysOfTwoBlocks = 7168;
/// Beside so much arithmetic for each element, vector accesses gain too little to pay for a variant.
constexpr int64_t kLeastInstructionsForAnyStrides = 256;
constexpr int64_t kMostBlocks = (int64_t{1} << 31) - 1;

/// Writes the work of one block on the outputs of one group.
class RowBlock {
 public:
  RowBlock(fuse::Builder& device, RowTiler tiles, const RowWork& work, const RowPlan& plan)
      : device_(device), tiles_(std::move(tiles)), work_(work), plan_(plan) {}

  void emit(const RowGroup& group, bool loadsFirst) {
    const RowGroup::Nest& last = group.nests.back();
    if (last.loopDims.empty()) {
      for (const Port* output : last.outputs)
        if (loadsFirst) tiles_.loadInputs(output->value);
      // What a loop reads cannot be loaded ahead of its use, so it is used before anything is overwritten.
      for (const Port* output : last.outputs)
        if (work_.hasLoops && !work_.overwrites.empty()) tiles_.compute(output->value);
    }
    for (const RowGroup::Nest& nest : group.nests) {
      if (nest.loopDims.empty())
        storeRows(nest.outputs);
      else
        storeInLoops(nest, nest.loopDims, tiles_.placementOf(nest.value()));
    }
  }

 private:
  /// Another thread may hold a copy of what this one overwrites, or read it in another layout.
  void waitForReaders() { tile::BarrierOp::create(device_, /*warp=*/plan_.rowThreads <= tile::kLanes); }

  void storeRows(ArrayRef<const Port*> outputs) {
    const auto isOverwritten = [&](Value input) {
      return llvm::any_of(work_.overwrites, [&](const Overwrite& each) { return each.input->value == input; });
    };
    bool inputsAreSafe = false;
    for (const Port* output : outputs) {
      tiles_.compute(output->value);
      if (!output->mayAlias().empty() && !std::exchange(inputsAreSafe, true)) {
        for (const Port* other : outputs)
          tiles_.tiler().loadInputs(other->value, tiles_.placementOf(other->value), isOverwritten);
        waitForReaders();
      }
      tiles_.store(*output);
    }
  }

  void storeInLoops(const RowGroup::Nest& nest, ArrayRef<int64_t> dims, const Placement& at) {
    Tiler& tiler = tiles_.tiler();
    if (!dims.empty())
      return tiler.loopOver(nest.value(), dims.front(), at, /*isInnermost=*/dims.size() == 1,
                            [&](const Placement& inner) { storeInLoops(nest, dims.drop_front(), inner); });
    for (const Port* output : nest.outputs) tiler.compute(output->value, at);
    if (!work_.overwrites.empty()) waitForReaders();
    for (const Port* output : nest.outputs) tiler.store(*output, at);
  }

  fuse::Builder& device_;
  RowTiler tiles_;
  const RowWork& work_;
  const RowPlan& plan_;
};

class RowsSchedule {
 public:
  explicit RowsSchedule(ProgramBuilder& program)
      : program_(program),
        work_(program, {.results = program.outputValues(), .loopsOverResults = true}),
        groups_(findRowGroups(program, work_)) {}

  LogicalResult run() {
    if (failed(verifyTileable(work_.axes)) ||
        failed(verifyOverwrites(program_.kernel(), overwritesAmong(groups_, work_))))
      return failure();
    const FailureOr<RowPlan> throughput = planFor(RowGoal::Throughput);
    if (failed(throughput)) return failure();
    const FailureOr<RowPlan> latency = planFor(RowGoal::Latency);
    if (failed(latency)) return failure();

    Value rows = program_.i64(0);
    for (const RowGroup& group : groups_) rows = program_.add(rows, rowsOf(group));
    const int64_t mostRows = kMostBlocks / std::max(latency->blocksPerRow(work_), throughput->blocksPerRow(work_));
    program_.require(program_.lessEqual(rows, mostRows),
                     "there are {} rows, but one launch takes at most " + Twine(mostRows), rows);

    const Value guard = isArithmeticBound() ? Value() : TensorAccess(program_, Aligned).guard();
    if (*latency != *throughput && !(program_.kernel().getBatchInvariant() && sumsFloats())) {
      const Value few =
          program_.less(rows, program_.mul(program_.smCount(), rowsToFillMultiprocessor(work_, *latency)));
      program_.addVariant("few_rows", guard, few);
      if (failed(addFastestLaunches(*latency))) return failure();
    }
    program_.addVariant("many_rows", guard, {});
    if (failed(addFastestLaunches(*throughput))) return failure();
    if (!guard) return success();
    program_.addVariant("any_strides", {}, {});
    return addLaunch(*throughput, Any);
  }

 private:
  [[nodiscard]] bool isArithmeticBound() const { return work_.instructions >= kLeastInstructionsForAnyStrides; }

  /// Only then do a row's bits depend on how it is spread.
  [[nodiscard]] bool sumsFloats() const {
    return llvm::any_of(work_.axes.values(), [](Value value) {
      Operation* op = value.getDefiningOp();
      const bool reduces = isa_and_present<fuse::ReduceOp, fuse::SegmentReduceOp>(op);
      return (reduces ? combinerOf(op) == fuse::Combiner::Add : isa_and_present<fuse::ScanOp>(op)) &&
             getElementTypeOrSelf(value).isF32();
    });
  }

  /// Without vector loads, long runs leave a warp's keys uncoalesced. But a cutoff scans them, which costs an exchange
  /// for each run.
  [[nodiscard]] bool takesShortRuns() const {
    return work_.radixKeys > 0 && program_.kernel().getOps<fuse::CutoffOp>().empty();
  }

  /// Static tensors are one row. Further rows would repeat its work, and in place read what it has written.
  static int64_t rowsOfBlock(const RowGroup& group, const RowPlan& plan) {
    return group.rowDims.empty() ? 1 : plan.rows;
  }

  FailureOr<RowPlan> planFor(RowGoal goal) const {
    FailureOr<RowPlan> plan = planRows(program_, work_, goal);
    if (succeeded(plan) && groups_.size() == 1) plan->rows = rowsOfBlock(groups_.front(), *plan);
    return plan;
  }

  Value rowsOf(const RowGroup& group) {
    Value rows = program_.i64(1);
    for (const int64_t dim : group.rowDims) rows = program_.mul(rows, program_.size(group.nests.front().value(), dim));
    return rows;
  }

  /// `block` counts from the group's first. Neighbouring blocks take neighbouring memory.
  BlockShare shareOf(fuse::Builder& device, const RowGroup& group, const RowPlan& plan, Value block, bool isFull) {
    const Type i32 = device.getI32Type();
    const Type i64 = device.getI64Type();
    BlockShare share{.rows = rowsOfBlock(group, plan), .staticRowDims = work_.staticRowDims};
    if (plan.strips != 0) {
      share.split = work_.split;
      share.strips = plan.strips;
      share.firstStrip =
          device.mul(device.zeroExtend(device.remUnsigned(block, plan.blocksPerRow(work_)), i64), plan.strips);
    }
    Value row = device.add(device.iota({share.rows}, 0, i32),
                           device.mul(device.divUnsigned(block, plan.blocksPerRow(work_)), share.rows));
    if (share.rows > 1 && !isFull) share.mask = device.lessUnsigned(row, program_.convert(rowsOf(group), i32));
    for (const RowGroup::Nest& nest : group.nests)
      share.indices.resize(std::max<size_t>(share.indices.size(), fuse::rankOf(nest.value())));
    for (const int64_t dim : llvm::reverse(group.rowDims)) {
      const bool outermost = dim == group.rowDims.front();
      Value count = outermost ? Value() : program_.narrowSize(group.nests.front().value(), dim);
      // Every block works out its share of every group, even of an empty one.
      if (count && groups_.size() > 1) count = device.max(count, 1);
      share.indices[dim] = device.zeroExtend(outermost ? row : device.remUnsigned(row, count), i64);
      if (!outermost) row = device.divUnsigned(row, count);
    }
    return share;
  }

  /// Where a row has several indices, finding them takes a division, which compact tensors can do without.
  LogicalResult addFastestLaunches(const RowPlan& plan) {
    if (isArithmeticBound()) return addLaunch(plan, Any);
    if (groups_.size() > 1 || groups_.front().rowDims.size() < 2 || !TensorAccess::canBeCompact(program_))
      return addLaunch(plan, Aligned);
    const Value isFull = program_.equal(program_.rem(rowsOf(groups_.front()), plan.rows), 0);
    const Value isCompact = program_.both(TensorAccess(program_, Compact).guard(), isFull);
    return program_.choose({{"compact", isCompact, [&] { return addLaunch(plan, Compact); }},
                            {"strided", {}, [&] { return addLaunch(plan, Aligned); }}});
  }

  LogicalResult addLaunch(const RowPlan& plan, TensorAccess::Strides strides) {
    TensorAccess access(program_, strides);
    // All loads in flight at once is fastest, as long as they leave most registers free.
    const int64_t registers = std::min<int64_t>(tile::kSmRegisters / plan.threads(), 255);
    const bool loadsFirst = strides != Any && plan.elementsPerThread(work_) * work_.inputBits / 32 <= registers / 2;
    const Tiler::Options options{plan.streaming ? tile::Access::Streaming : tile::Access::Plain, work_.loopStep};
    // Each group has a range of the grid.
    Values starts = {program_.i64(0)};
    for (const RowGroup& group : groups_) {
      const Value blocks =
          program_.mul(program_.ceilDiv(rowsOf(group), rowsOfBlock(group, plan)), plan.blocksPerRow(work_));
      starts.push_back(program_.add(starts.back(), blocks));
    }
    FailureOr<tile::KernelOp> entry =
        program_.addLaunch({.grid = {starts.back()}, .threads = plan.threads()}, [&](fuse::Builder& device) {
          const auto narrow = [&](Value count) { return program_.convert(count, device.getI32Type()); };
          const Value index = blockIndex(device);
          // The index arithmetic comes first, where it overlaps the kernel before.
          SmallVector<std::pair<Value, BlockShare>, 1> shares;
          for (const auto [i, group] : llvm::enumerate(groups_)) {
            const Value block = device.sub(index, narrow(starts[i]));
            const Value blocks = narrow(program_.sub(starts[i + 1], starts[i]));
            shares.emplace_back(groups_.size() == 1 ? Value() : device.lessUnsigned(block, blocks),
                                shareOf(device, group, plan, block, /*isFull=*/strides == Compact));
          }
          const bool isEarly = StageInfo::of(program_.kernel()).value_or(StageInfo()).handsOverEarly;
          if (isEarly) tile::StartSuccessorOp::create(device);
          tile::WaitForPredecessorOp::create(device);
          if (!isEarly) tile::StartSuccessorOp::create(device);
          for (const auto& [group, share] : llvm::zip(groups_, shares))
            emitIf(device, share.first, [&] {
              RowBlock(device, {program_, access, device, share.second, options}, work_, plan).emit(group, loadsFirst);
            });
          return success();
        });
    if (failed(entry)) return failure();
    entry->setRowThreads(plan.rowThreads);
    // Left to itself, ptxas would spill to make room for a second block.
    if (work_.radixKeys > kMostKeysOfTwoBlocks) entry->setMinBlocks(1);
    entry->setRun(strides == Any && takesShortRuns() ? std::min<int64_t>(plan.run, 2) : plan.run);
    return success();
  }

  ProgramBuilder& program_;
  RowWork work_;
  SmallVector<RowGroup> groups_;
};

}  // namespace

LogicalResult scheduleRows(ProgramBuilder& program) { return RowsSchedule(program).run(); }

}  // namespace warpsmith
