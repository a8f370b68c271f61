// split-long-rows. One block can loop over a row of any length, but a few such rows leave the card idle. So a stage
// reduces each chunk of the row in a warp of its own, and the next one combines those results in a fixed order.
#include "dialects/fuse/builder.h"
#include "dialects/fuse/collective.h"
#include "dialects/fuse/size_analysis.h"
#include "lowering/analysis/loop_axes.h"
#include "lowering/analysis/tiling_rules.h"
#include "lowering/passes.h"
#include "lowering/prepare/long_row_form.h"
#include "lowering/prepare/partial_results.h"
#include "lowering/prepare/stage_editing.h"

namespace warpsmith {

#define GEN_PASS_DEF_SPLITLONGROWS
#include "lowering/passes.pass-decls.inc"

namespace {

using fuse::shapeOf;
using Ops = SmallVector<Operation*>;

/// From here a loop over a dynamic row takes longer than another launch.
constexpr int64_t kLeastSplitLoop = 8192;
/// Rows with lengths of their own are mostly far shorter than their tensor. A block that loops stops where its row
/// does, but each chunk has a warp all the same.
constexpr int64_t kMostRaggedRows = 32;

bool isWide(Value value) {
  if (fuse::rankOf(value) == 0) return false;
  const int64_t size = shapeOf(value).back();
  return ShapedType::isDynamic(size) ? fuse::rankOf(value) > 1 : size > kMostKeysOfOneBlock;
}

/// It gives a few numbers for a row, at a cost that the row's blocks should not each repeat.
bool summarisesRow(Operation* op) {
  return op->hasAttr(kCombines) || (selectsByRadix(op) && isWide(op->getOperand(0)));
}

/// The short values from which wide ones are made, if a summary of a row is behind them, and those summaries.
SetVector<Value> summariesFeeding(ArrayRef<Value> wide) {
  SetVector<Value> found;
  DenseSet<Value> seen;
  for (SmallVector<Value> pending(wide); !pending.empty();) {
    const Value value = pending.pop_back_val();
    if (isInMemory(value) || !seen.insert(value).second) continue;
    if (isWide(value) || !canBeStored(value)) {
      llvm::append_range(pending, value.getDefiningOp()->getOperands());
      continue;
    }
    for (Operation* op : llvm::filter_to_vector(opsBehind(value), summarisesRow)) {
      found.insert(value);
      found.insert_range(op->getResults());
    }
  }
  return found;
}

/// Splits what one stage of a kernel computes.
class StageSplitter {
 public:
  /// Dynamic rows are split only if there is a `form` in which to note how long they must then be.
  StageSplitter(fuse::KernelOp kernel, size_t stagesAfter, LongRowForm* form)
      : kernel_(kernel), stagesAfter_(stagesAfter), form_(form) {}

  LogicalResult run() {
    if (isPinned() || llvm::any_of(opsBehind(end()->getOperands()), needsOwnSchedule)) return success();
    while (true) {
      const FailureOr<fuse::SizeAnalysis> sizes = fuse::SizeAnalysis::run(kernel_);
      if (failed(sizes)) return failure();
      const Ops batch = nextBatch(*sizes);
      if (batch.empty()) break;
      if (const SetVector<Value> needed = summariesFeeding(wideOperandsOf(batch)); !needed.empty()) {
        storeBefore(end(), needed.getArrayRef(), "combine");
        continue;
      }
      noteLeastSizes(*sizes, batch);
      const SmallVector<Value> partial = replaceByPartialResults(batch);
      storeBefore(end(), partial, "chunks");
    }
    combineBeforeWideResults();
    return success();
  }

 private:
  /// Adding a stage may replace the op.
  Operation* end() { return stageEnds(kernel_).rbegin()[static_cast<int64_t>(stagesAfter_)]; }

  /// Pins are meant for the stage as it was written.
  bool isPinned() {
    NamedAttrList pins(kernel_.getScheduleAttr());
    if (auto stage = dyn_cast<fuse::StageOp>(end())) return static_cast<bool>(pins.get(stage.getName()));
    for (fuse::StageOp stage : kernel_.getOps<fuse::StageOp>()) pins.erase(stage.getName());
    return !pins.empty();
  }

  [[nodiscard]] bool isLong(Operation* op, const fuse::SizeAnalysis& sizes) const {
    auto reduce = dyn_cast<fuse::ReduceOp>(op);
    if (reduce ? reduce.getDimAttr().getInt() != fuse::rankOf(reduce) : !isa<fuse::TopKOp>(op)) return false;
    const Value lines = op->getOperand(0);
    if (op->hasAttr(kCombines) || !isWide(lines)) return false;
    if (ShapedType::isStatic(shapeOf(lines).back())) return !reduce || shapeOf(lines).back() > kWidestRow;
    // A stage learns the length from what it reads.
    const auto lengthOf = [&](Value value) { return sizes.textOf(value, fuse::rankOf(value) - 1); };
    const auto tellsLength = [&](Value value) {
      return isInMemory(value) && isWide(value) && lengthOf(value) == lengthOf(lines);
    };
    return form_ && sizes.nameOf(lines, fuse::rankOf(lines) - 1).per == 1 &&
           llvm::any_of(valuesBehind(lines), tellsLength);
  }

  /// The first long op, and the others that can share its pass over the rows.
  Ops nextBatch(const fuse::SizeAnalysis& sizes) {
    const auto isLongOp = [&](Operation* op) { return isLong(op, sizes); };
    const auto sizesOf = [&](Operation* op) {
      const Value lines = op->getOperand(0);
      return llvm::map_to_vector(llvm::seq(fuse::rankOf(lines)), [&](int64_t dim) { return sizes.textOf(lines, dim); });
    };
    Ops batch;
    for (Operation* op : llvm::filter_to_vector(opsBehind(end()->getOperands()), isLongOp)) {
      const bool isReady = llvm::is_contained(batch, maximumOfSoftmax(op).getOperation()) ||
                           llvm::none_of(opsBehind(op->getOperands()), isLongOp);
      if (isReady && (batch.empty() || sizesOf(op) == sizesOf(batch.front()))) batch.push_back(op);
    }
    return batch;
  }

  static SmallVector<Value> wideOperandsOf(ArrayRef<Operation*> batch) {
    SmallVector<Value> operands;
    for (Operation* op : batch) {
      llvm::copy_if(op->getOperands(), std::back_inserter(operands), isWide);
      // Every chunk's block needs it.
      if (auto topK = dyn_cast<fuse::TopKOp>(op); topK && topK.getLength()) operands.push_back(topK.getLength());
    }
    return operands;
  }

  void noteLeastSizes(const fuse::SizeAnalysis& sizes, ArrayRef<Operation*> batch) {
    const Value lines = batch.front()->getOperand(0);
    if (ShapedType::isStatic(shapeOf(lines).back())) return;
    const std::string size = sizes.textOf(lines, fuse::rankOf(lines) - 1);
    const bool selects = llvm::any_of(batch, llvm::IsaPred<fuse::TopKOp>);
    if (selects || !form_->least.get(size))
      form_->least.set(size, Builder(kernel_).getI64IntegerAttr(selects ? kMostKeysOfOneBlock + 1 : kLeastSplitLoop));
    const auto isRagged = [](Operation* op) { return isa<fuse::TopKOp>(op) && cast<fuse::TopKOp>(op).getLength(); };
    if (llvm::all_of(batch, isRagged) && ShapedType::isDynamic(shapeOf(lines).front()) && !kernel_.getBatchInvariant())
      form_->most.set(sizes.textOf(lines, 0), Builder(kernel_).getI64IntegerAttr(kMostRaggedRows));
  }

  /// A stage that writes wide results alone can give their columns to many blocks.
  void combineBeforeWideResults() {
    auto wide = llvm::filter_to_vector(end()->getOperands(), isWide);
    if (!form_) llvm::erase_if(wide, [](Value value) { return ShapedType::isDynamic(shapeOf(value).back()); });
    if (wide.empty() || llvm::none_of(opsBehind(end()->getOperands()), summarisesRow)) return;
    SetVector<Value> early = summariesFeeding(wide);
    for (const Value result : end()->getOperands())
      if (const Value value = Destination::of(result).value; !isWide(value) && !isInMemory(value)) early.insert(value);
    if (early.empty()) return;
    storeBefore(end(), early.getArrayRef(), "combine");
  }

  fuse::KernelOp kernel_;
  size_t stagesAfter_;
  LongRowForm* form_;
};

/// An output that may overwrite an input stays with the last stage, since a new stage before that may still read it.
void keepOverwritesLast(fuse::KernelOp kernel, ArrayRef<bool> wasLast) {
  Operation* end = kernel.getBody()->getTerminator();
  const SmallVector<fuse::Port> ports = fuse::portsOf(kernel);
  fuse::Builder b(end->getLoc(), end);
  for (auto [output, port, isLast] :
       llvm::zip(end->getOpOperands(), ArrayRef(ports).take_back(wasLast.size()), wasLast))
    if (isLast && !port.mayAlias().empty() && isInMemory(output.get()))
      output.set(b.select(b.truth(true), output.get(), output.get()));
}

LogicalResult split(fuse::KernelOp kernel, LongRowForm* form) {
  const auto wasLast = llvm::map_to_vector(kernel.getBody()->getTerminator()->getOperands(), std::not_fn(isInMemory));
  for (const size_t stagesAfter : llvm::reverse(llvm::seq(stageEnds(kernel).size())))
    if (failed(StageSplitter(kernel, stagesAfter, form).run())) return failure();
  keepOverwritesLast(kernel, wasLast);
  for (Operation& op : *kernel.getBody()) op.removeDiscardableAttr(kCombines);
  return success();
}

/// Such a kernel keeps that form too, since its callers need not have a workspace.
bool canBeOneLaunch(fuse::KernelOp kernel) {
  return !kernel.getAutoStages() && llvm::none_of(*kernel.getBody(), [](Operation& op) {
    return isa<fuse::StageOp>(op) || (isa<fuse::TopKOp, fuse::CutoffOp>(op) && isWide(op.getOperand(0)));
  });
}

struct SplitLongRows : impl::SplitLongRowsBase<SplitLongRows> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (fuse::KernelOp kernel : llvm::to_vector(getOperation().getOps<fuse::KernelOp>())) {
      const auto isAlongWideLines = [](Operation& op) {
        return isa<fuse::ReduceOp, fuse::TopKOp, fuse::CutoffOp>(op) && isWide(op.getOperand(0));
      };
      if (kernel->hasAttr(fuse::Collective::kAttribute) || kernel->hasAttr("schedule_kind") ||
          llvm::none_of(*kernel.getBody(), isAlongWideLines))
        continue;
      // That form goes beside the kernel's own: whether a dynamic row is long shows only at launch.
      OwningOpRef<fuse::KernelOp> copy = kernel.clone();
      LongRowForm form{kernel.getSymNameAttr()};
      const bool staysWhole = canBeOneLaunch(kernel);
      if ((!staysWhole && failed(split(kernel, nullptr))) || failed(split(*copy, &form))) return signalPassFailure();
      if (form.least.empty() && (!staysWhole || copy->getOps<fuse::StageOp>().empty())) continue;
      copy->setSymName((kernel.getSymName() + ".long_rows").str());
      form.attachTo(*copy);
      symbols.insert(copy.release(), std::next(kernel->getIterator()));
    }
  }
};

}  // namespace
}  // namespace warpsmith
