// The segments schedule. A block takes the same heads and columns of a few rows, one row a warp. A warp finishes a
// short row on its own, by code that is specialised for the shortest lengths. Then the whole block shares each long
// row.
#include "lowering/schedule/schedules.h"
#include "lowering/schedule/segment_row.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

namespace warpsmith {
namespace {

using enum SegmentAxis;

constexpr int64_t kVectorBits = 128;
constexpr int64_t kMostColumnsOfWarp = 1024;
constexpr int64_t kMostGridY = 65535;
// Coordinates are i32, with room to step past the end.
constexpr int64_t kMostCoordinates = 2'000'000'000;
// The lengths that get code of their own, the likeliest first.
constexpr std::array<int64_t, 3> kSpecialisedLengths{1, 2, 0};

constexpr int64_t kWarps = 8;
/// The 16-byte loads that a lane keeps in flight.
constexpr int64_t kLoadsInFlight = 8;
/// Rows are packed into fewer blocks only once each multiprocessor has this many.
constexpr int64_t kBlocksPerSm = 4;
/// Up to this many warps a multiprocessor, a launch waits on latency and not on bandwidth.
constexpr int64_t kIdleWarpsPerSm = 16;
/// Otherwise a row is shared if it is over twice the mean length, within these bounds.
constexpr int64_t kLeastSharedLength = 16;
constexpr int64_t kMostUnsharedLength = 128;

void branch(fuse::Builder& device, Value condition, function_ref<void()> yes, function_ref<void()> no = {}) {
  if (!condition || matchPattern(condition, m_One())) return yes();
  if (matchPattern(condition, m_Zero())) return no ? no() : void();
  auto op = scf::IfOp::create(device, condition, /*withElseRegion=*/static_cast<bool>(no));
  const OpBuilder::InsertionGuard guard(device);
  device.setInsertionPointToStart(op.thenBlock());
  yes();
  if (!no) return;
  device.setInsertionPointToStart(op.elseBlock());
  no();
}

/// `runs` is how many a lane should hold; it gets up to twice that, so that few lanes are idle.
SegmentTiling chooseTiling(ProgramBuilder& program, const SegmentPlan& plan, int64_t runs) {
  SegmentTiling tiling;
  if (const ValueDim columns = plan.extent(Column)) {
    int64_t bits = 16;
    for (const fuse::Port& port : program.ports())
      if (fuse::rankOf(port.value) > 1 && fuse::shapeOf(port.value).back() == columns.size())
        bits = std::max(bits, fuse::elementBits(port.type));
    tiling.run = kVectorBits / bits;
    tiling.columns = columns.size() <= kMostColumnsOfWarp ? columns.size() : tile::kLanes * runs * tiling.run;
    const int64_t allRuns = llvm::divideCeilSigned(tiling.columns, tiling.run);
    const int64_t fullLanes = llvm::bit_floor<uint64_t>(std::clamp<int64_t>(allRuns / runs, 1, tile::kLanes));
    tiling.lanes = plan.extent(Head) ? fullLanes : tile::kLanes;
    tiling.runs = llvm::divideCeilSigned(allRuns, tiling.lanes);
  } else if (!plan.extent(Head)) {
    tiling.lanes = tile::kLanes;
  }
  tiling.heads = tile::kLanes / tiling.lanes;
  return tiling;
}

class SegmentVariant {
 public:
  SegmentVariant(ProgramBuilder& program, const SegmentPlan& plan, TensorAccess::Strides strides, int64_t runs)
      : program_(&program),
        plan_(&plan),
        access_(program, strides),
        tiling_(chooseTiling(program, plan, runs)),
        warps_(program.pinned("warps").value_or(kWarps)),
        rows_(size(Row)),
        columnChunks_(program.ceilDiv(size(Column), tiling_.columns)),
        chunks_(program.mul(program.ceilDiv(size(Head), tiling_.heads), columnChunks_)) {
    // Unaligned runs are read an element at a time, each into a register of its own.
    const int64_t loads = strides == TensorAccess::Strides::Aligned ? kLoadsInFlight : 2;
    unroll_ = program.pinned("unroll").value_or(std::max<int64_t>(loads / tiling_.runs, 1));
  }

  /// Whether one warp for each row and chunk leaves the GPU mostly idle.
  Value isSmall() {
    return program_->lessEqual(program_->mul(rows_, chunks_), program_->mul(program_->smCount(), kIdleWarpsPerSm));
  }

  LogicalResult add(const Twine& name, Value preferred) {
    ProgramBuilder& host = *program_;
    const Value spread = host.ceilDiv(host.mul(host.smCount(), host.pinned("blocks_per_sm").value_or(kBlocksPerSm)),
                                      host.max(chunks_, 1));
    const Value groups = host.min(rows_, host.max(spread, host.ceilDiv(rows_, warps_)));
    const Value gridZ = host.ceilDiv(groups, kMostGridY);
    const Value gridY = host.ceilDiv(groups, host.max(gridZ, 1));
    groups_ = narrow(host.mul(gridY, gridZ));
    if (plan_->stages().size() > 1 && warps_ > 1) sharedAbove_ = narrow(longestUnshared());
    host.addVariant(name, access_.guard(), preferred);
    return host.addLaunch({.grid = {chunks_, gridY, gridZ}, .threads = warps_ * tile::kLanes},
                          [&](fuse::Builder& device) {
                            emitBlock(device);
                            return success();
                          });
  }

 private:
  Value size(SegmentAxis axis) {
    const ValueDim extent = plan_->extent(axis);
    return extent ? program_->size(extent.value, extent.dim) : program_->i64(1);
  }

  Value narrow(Value hostValue) { return program_->convert(hostValue, program_->getI32Type()); }

  Value longestUnshared() {
    ProgramBuilder& host = *program_;
    if (const std::optional<int64_t> pinned = host.pinned("share_above")) return host.i64(*pinned);
    // Sharing changes the order of a sum, so it must then depend on nothing but the row.
    if (host.kernel().getBatchInvariant()) return host.i64(kLeastSharedLength);
    const Value mean = plan_->indptr() ? host.div(size(Item), host.max(rows_, 1)) : size(Item);
    const Value busy = host.min(host.max(host.mul(mean, 2), kLeastSharedLength), kMostUnsharedLength);
    return host.select(isSmall(), std::max<int64_t>(unroll_, 2), busy);
  }

  /// A block's rows lie far apart, so that a run of long rows does not fall to one block.
  Value rowOf(fuse::Builder& device, Value index) {
    const Value group = device.add(device.mul(tile::BlockIndexOp::create(device, device.getI32Type(), 2),
                                              tile::BlockCountOp::create(device, device.getI32Type(), 1)),
                                   tile::BlockIndexOp::create(device, device.getI32Type(), 1));
    return device.add(group, device.mul(index, groups_));
  }

  SegmentRow openRow(fuse::Builder& device, Value row, int64_t itemWarps) {
    const Value chunk = tile::BlockIndexOp::create(device, device.getI32Type(), 0);
    const auto wide = [&](Value value) { return device.zeroExtend(value, device.getI64Type()); };
    const SegmentPlace place{
        .row = wide(row),
        .head = wide(device.mul(device.divUnsigned(chunk, narrow(columnChunks_)), tiling_.heads)),
        .column = wide(device.mul(device.remUnsigned(chunk, narrow(columnChunks_)), tiling_.columns))};
    return {device, *program_, access_, *plan_, tiling_, {itemWarps, unroll_}, place};
  }

  void emitShortRow(fuse::Builder& device, SegmentRow& row, ArrayRef<int64_t> lengths) {
    if (!row.length()) return row.emitExactly(0);
    if (APInt known; matchPattern(row.length(), m_ConstantInt(&known)) && known.sle(kLoadsInFlight))
      return row.emitExactly(known.getSExtValue());
    if (lengths.empty()) return row.emitAtLeast(std::ssize(kSpecialisedLengths));
    branch(
        device, device.equal(row.length(), lengths.front()), [&] { row.emitExactly(lengths.front()); },
        [&] { emitShortRow(device, row, lengths.drop_front()); });
  }

  /// Returns whether some warp left its row to the block.
  Value emitShortRows(fuse::Builder& device) {
    auto eachWarp = tile::EachWarpOp::create(device, device.getI1Type());
    eachWarp->setAttr("threads", device.getI64IntegerAttr(tile::kLanes));
    const OpBuilder::InsertionGuard guard(device);
    Block* body = device.createBlock(&eachWarp.getBodyRegion(), {}, {device.getI32Type()}, {device.getLoc()});
    const Value index = rowOf(device, body->getArgument(0));
    const Value rows = narrow(rows_);
    SegmentRow row = openRow(device, device.minUnsigned(index, device.sub(rows, 1)), 1);
    const Value wanted = device.both(device.lessUnsigned(index, rows), row.isWanted());
    const Value isLong =
        sharedAbove_ ? device.both(wanted, device.less(sharedAbove_, row.length())) : device.truth(false);
    branch(device, device.bitXor(wanted, isLong), [&] { emitShortRow(device, row, kSpecialisedLengths); });
    tile::VoteOp::create(device, isLong);
    return eachWarp;
  }

  void emitLongRows(fuse::Builder& device) {
    auto loop = scf::ForOp::create(device, rowOf(device, device.i32(0)), narrow(rows_), groups_, ValueRange(), nullptr,
                                   /*unsignedCmp=*/true);
    const OpBuilder::InsertionGuard guard(device);
    device.setInsertionPointToStart(loop.getBody());
    SegmentRow row = openRow(device, loop.getInductionVar(), warps_);
    branch(device, device.both(device.less(sharedAbove_, row.length()), row.isWanted()), [&] { row.emitAtLeast(1); });
  }

  void emitBlock(fuse::Builder& device) {
    tile::WaitForPredecessorOp::create(device);
    tile::StartSuccessorOp::create(device);
    const Value anyLong = emitShortRows(device);
    if (sharedAbove_) branch(device, anyLong, [&] { emitLongRows(device); });
  }

  ProgramBuilder* program_;
  const SegmentPlan* plan_;
  TensorAccess access_;
  SegmentTiling tiling_;
  int64_t warps_;
  int64_t unroll_ = 1;
  // Host values. A chunk is the heads and columns that one warp takes, and a group the rows of one block.
  Value rows_, columnChunks_, chunks_, groups_, sharedAbove_;
};

LogicalResult verifyPins(ProgramBuilder& program) {
  constexpr std::array<std::pair<StringLiteral, int64_t>, 5> kLimits{
      {{"warps", 16}, {"runs", 4}, {"unroll", 16}, {"blocks_per_sm", 1024}, {"share_above", kMostCoordinates}}};
  for (const auto& [key, most] : kLimits)
    if (const int64_t value = program.pinned(key).value_or(1); value < 1 || value > most)
      return program.kernel().emitError() << "schedule." << key << " is " << value << ", but must be 1 to " << most;
  return program.verifyScheduleKeys(llvm::to_vector_of<StringRef>(llvm::make_first_range(kLimits)));
}

/// An output may overwrite only what the warp that writes it alone has read.
LogicalResult verifyAliases(ProgramBuilder& program, const SegmentPlan& plan) {
  const bool columnsAreSplit = plan.extent(Column) && plan.extent(Column).size() > kMostColumnsOfWarp;
  for (const SegmentPlan::Output& output : plan.outputs())
    for (const fuse::Port& input : program.ports()) {
      if (!llvm::is_contained(output.port.mayAlias(), input.name.getValue())) continue;
      const bool isGathered = llvm::any_of(input.value.getUsers(), llvm::IsaPred<fuse::GatherOp>);
      if (isGathered || input.value == plan.indptr() || (columnsAreSplit && !plan.has(output.value, Column)) ||
          (plan.uses(input.value) && plan.axesOf(input.value) != plan.axesOf(output.value)))
        return program.kernel().emitOpError()
               << "cannot let " << output.port.name << " overwrite " << input.name << ", which other blocks read";
    }
  return success();
}

}  // namespace

bool hasSegments(fuse::KernelOp kernel) {
  return llvm::any_of(*kernel.getBody(), [](Operation& op) {
    if (isa<fuse::SegmentReduceOp, fuse::SegmentBroadcastOp, fuse::SegmentLengthOp, fuse::GatherOp, fuse::WriteIfOp>(
            op))
      return true;
    auto reduce = dyn_cast<fuse::ReduceOp>(op);
    return reduce && reduce.getDim() > 0 && ShapedType::isDynamic(fuse::shapeOf(reduce.getSource())[reduce.getDim()]);
  });
}

LogicalResult scheduleSegments(ProgramBuilder& program) {
  const FailureOr<SegmentPlan> plan = SegmentPlan::make(program.kernel(), program.sizes());
  if (failed(plan) || failed(verifyPins(program)) || failed(verifyAliases(program, *plan))) return failure();
  for (const SegmentAxis axis : {Row, Head, Item})
    if (const ValueDim extent = plan->extent(axis)) {
      const Value size = program.size(extent.value, extent.dim);
      program.require(program.lessEqual(size, kMostCoordinates), "a size of {} is more than this kernel's limit of {}",
                      {size, program.i64(kMostCoordinates)});
    }

  using enum TensorAccess::Strides;
  const std::optional<int64_t> pinnedRuns = program.pinned("runs");
  const int64_t runs = pinnedRuns.value_or(2);
  if (!pinnedRuns && chooseTiling(program, *plan, 1).runs != chooseTiling(program, *plan, runs).runs) {
    SegmentVariant small(program, *plan, Aligned, 1);
    if (failed(small.add("few_rows", small.isSmall()))) return failure();
  }
  if (failed(SegmentVariant(program, *plan, Aligned, runs).add("many_rows", {}))) return failure();
  return SegmentVariant(program, *plan, Any, 1).add("any_strides", {});
}

}  // namespace warpsmith
