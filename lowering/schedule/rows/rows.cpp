// The rows schedule. A block loads a few rows, or strips of them, computes in registers and stores.
#include "lowering/schedule/rows/row_plan.h"
#include "lowering/schedule/schedules.h"
#include "lowering/tiling/tile_body.h"

namespace warpsmith {
namespace {

using fuse::NamedSize;
using fuse::Port;
using enum TensorAccess::Strides;

constexpr int64_t kMostBlocks = (int64_t{1} << 31) - 1;

class RowsSchedule {
 public:
  explicit RowsSchedule(ProgramBuilder& program) : program_(program) {
    for (const Port& port : program.ports())
      if (port.isOutput) outputs_.push_back(&port);
    // Stored in the order in which they are ready, outputs free their registers early.
    llvm::sort(outputs_, [&](const Port* a, const Port* b) {
      return std::pair(position(a->value), a) < std::pair(position(b->value), b);
    });
    values_ = valuesBehind(llvm::map_to_vector(outputs_, [](const Port* port) { return port->value; }));
  }

  LogicalResult run() {
    if (failed(findRows())) return failure();
    const RowWork work(program_, values_);
    const FailureOr<RowPlan> throughput = planFor(work, RowGoal::Throughput);
    if (failed(throughput)) return failure();
    const FailureOr<RowPlan> latency = planFor(work, RowGoal::Latency);
    if (failed(latency)) return failure();

    rowCount_ = program_.i64(1);
    for (const NamedSize size : rowSizes_) rowCount_ = program_.mul(rowCount_, program_.size(size));
    const int64_t mostRows = kMostBlocks / std::max(latency->blocksPerRow(work), throughput->blocksPerRow(work));
    program_.require(program_.lessEqual(rowCount_, mostRows),
                     "there are {} rows, but one launch takes at most " + Twine(mostRows), rowCount_);

    const Value guard = TensorAccess(program_, Aligned).guard();
    if (*latency != *throughput && !(program_.kernel().getBatchInvariant() && sumsFloats())) {
      const Value few =
          program_.less(rowCount_, program_.mul(program_.smCount(), rowsToFillMultiprocessor(work, *latency)));
      program_.addVariant("few_rows", guard, few);
      if (failed(addAlignedLaunches(work, *latency))) return failure();
    }
    program_.addVariant("many_rows", guard, {});
    if (failed(addAlignedLaunches(work, *throughput))) return failure();
    if (!guard) return success();
    program_.addVariant("any_strides", {}, {});
    return addLaunch(work, *throughput, Any);
  }

 private:
  static int64_t position(Value value) {
    Operation* op = value.getDefiningOp();
    return op ? std::distance(op->getBlock()->begin(), op->getIterator()) : -1;
  }

  /// Only then do a row's bits depend on how it is spread.
  [[nodiscard]] bool sumsFloats() const {
    return llvm::any_of(values_, [](Value value) {
      auto reduce = value.getDefiningOp<fuse::ReduceOp>();
      return reduce && reduce.getCombiner() == fuse::Combiner::Add && reduce.getType().getElementType().isF32();
    });
  }

  /// The rows are the dynamic dimensions of the outputs.
  LogicalResult findRows() {
    rowSizes_ = rowSizesOf(program_, outputs_.front()->value);
    for (const Port* port : outputs_)
      if (port->value.getDefiningOp<fuse::ScatterOp>() && port->has("may_alias"))
        return emitError(port->value.getLoc()) << port->name << " is scattered, so it cannot alias an input";
    for (const Port* port : outputs_)
      if (rowSizesOf(program_, port->value) != rowSizes_)
        return emitError(port->value.getLoc()) << "the outputs " << outputs_.front()->name << " and " << port->name
                                               << " have different dynamic dimensions, so they cannot share rows";
    return verifyRowsAreIndependent(program_, values_);
  }

  FailureOr<RowPlan> planFor(const RowWork& work, RowGoal goal) const {
    FailureOr<RowPlan> plan = planRows(program_, work, goal);
    // Static tensors are one row. Further rows would repeat its work, and in place read what it has written.
    if (succeeded(plan) && rowSizes_.empty()) plan->rows = 1;
    return plan;
  }

  BlockShare shareOf(fuse::Builder& device, const RowWork& work, const RowPlan& plan, bool isFull) {
    const Type i32 = device.getI32Type();
    const Type i64 = device.getI64Type();
    BlockShare share{.rows = plan.rows, .access = plan.streaming ? tile::Access::Streaming : tile::Access::Plain};
    // Neighbouring blocks take neighbouring memory.
    const Value block = tile::BlockIndexOp::create(device, i32, 0);
    if (plan.strips != 0) {
      share.split = work.split;
      share.strips = plan.strips;
      share.firstStrip =
          device.mul(device.zeroExtend(device.remUnsigned(block, plan.blocksPerRow(work)), i64), plan.strips);
    }
    Value row = device.add(device.iota({plan.rows}, 0, i32),
                           device.mul(device.divUnsigned(block, plan.blocksPerRow(work)), plan.rows));
    if (plan.rows > 1 && !isFull) share.mask = device.lessUnsigned(row, program_.convert(rowCount_, i32));
    for (const NamedSize size : llvm::reverse(rowSizes_)) {
      const bool outermost = size == rowSizes_.front();
      const Value count = outermost ? Value() : program_.narrowSize(size);
      share.indices[size.symbol] = device.zeroExtend(outermost ? row : device.remUnsigned(row, count), i64);
      if (!outermost) row = device.divUnsigned(row, count);
    }
    return share;
  }

  /// Asks for the tiles of those inputs that `wanted` accepts.
  void loadInputs(TileBody& body, function_ref<bool(const Port&)> wanted) {
    for (const Value value : values_)
      if (const Value input = inputOf(value); input && wanted(program_.inputPort(input))) body.tileOf(value);
  }

  void emitBlock(fuse::Builder& device, TileBody& body, const RowPlan& plan, bool loadsFirst) {
    tile::WaitForPredecessorOp::create(device);
    tile::StartSuccessorOp::create(device);
    if (loadsFirst) loadInputs(body, [](const Port&) { return true; });
    bool inputsAreSafe = false;
    for (const Port* output : outputs_) {
      body.tileOf(output->value);
      // Another thread may hold a copy of what this one overwrites, or read it in another layout.
      if (!output->mayAlias().empty() && !std::exchange(inputsAreSafe, true)) {
        loadInputs(body, [&](const Port& input) { return isOverwritten(input); });
        tile::BarrierOp::create(device, /*warp=*/plan.rowThreads <= tile::kLanes);
      }
      body.store(*output);
    }
  }

  [[nodiscard]] bool isOverwritten(const Port& input) const {
    return llvm::any_of(outputs_, [&](const Port* output) { return output->mayOverwrite(input); });
  }

  /// Where a row has several indices, finding them takes a division, which compact tensors can do without.
  LogicalResult addAlignedLaunches(const RowWork& work, const RowPlan& plan) {
    if (rowSizes_.size() < 2 || !TensorAccess::canBeCompact(program_)) return addLaunch(work, plan, Aligned);
    const Value isCompact =
        program_.both(TensorAccess(program_, Compact).guard(), program_.equal(program_.rem(rowCount_, plan.rows), 0));
    if (failed(addLaunch(work, plan, Compact, isCompact))) return failure();
    return addLaunch(work, plan, Aligned, program_.equal(isCompact, 0));
  }

  LogicalResult addLaunch(const RowWork& work, const RowPlan& plan, TensorAccess::Strides strides, Value when = {}) {
    TensorAccess access(program_, strides);
    // All loads in flight at once is fastest, as long as they leave most registers free.
    const int64_t registers = std::min<int64_t>(tile::kSmRegisters / plan.threads(), 255);
    const bool loadsFirst = strides != Any && plan.elementsPerThread(work) * work.inputBits / 32 <= registers / 2;
    const Value blocks = program_.mul(program_.ceilDiv(rowCount_, plan.rows), plan.blocksPerRow(work));
    FailureOr<tile::KernelOp> entry =
        program_.addLaunch({.grid = {blocks}, .threads = plan.threads(), .when = when}, [&](fuse::Builder& device) {
          TileBody body(program_, access, device, shareOf(device, work, plan, /*isFull=*/strides == Compact));
          emitBlock(device, body, plan, loadsFirst);
          return success();
        });
    if (failed(entry)) return failure();
    entry->setRowThreads(plan.rowThreads);
    entry->setRun(plan.run);
    return success();
  }

  ProgramBuilder& program_;
  SmallVector<const Port*> outputs_;
  SmallVector<Value> values_;
  SmallVector<NamedSize> rowSizes_;
  Value rowCount_;
};

}  // namespace

LogicalResult scheduleRows(ProgramBuilder& program) { return RowsSchedule(program).run(); }

}  // namespace warpsmith
