// cut-stages: adds fuse.stage ops to a kernel that has `auto_stages`, and reports each in a remark.
//
// The schedules alone know what one launch can hold, so each stage is compiled on trial, and cut where it is refused.
// Outputs that overwrite inputs are dealt with last, since one cut serves them all.
#include "dialects/fuse/collective.h"
#include "lowering/analysis/loop_axes.h"
#include "lowering/passes.h"
#include "lowering/pipeline.h"
#include "lowering/prepare/cut_choices.h"
#include "lowering/prepare/stage_editing.h"

namespace warpsmith {

#define GEN_PASS_DEF_CUTSTAGES
#include "lowering/passes.pass-decls.inc"

namespace {

/// A kernel that needs more is left to the schedule's error.
constexpr size_t kMostCuts = 64;

/// What a stage must have computed for the fuse.return to write `output` without reading any input.
SmallVector<Value> partsOf(Value output) {
  Operation* op = output.getDefiningOp();
  return isa_and_present<fuse::ScatterOp, fuse::WriteIfOp>(op) ? SmallVector<Value>(op->getOperands())
                                                               : SmallVector<Value>{output};
}

class StageCutter {
 public:
  StageCutter(fuse::KernelOp kernel, StringRef arch) : kernel_(kernel), arch_(arch) {}

  void run() {
    if (!cutUntilStagesFit()) return;
    if (const std::optional<Refusal> refusal = firstRefusalInPlace()) {
      deferOverwrites();
      cuts_.push_back({.location = kernel_.getLoc(), .reason = refusal->reason});
      if (!cutUntilStagesFit()) return;
    }
    for (const Cut& cut : cuts_) emitRemark(cut.location) << "cut a stage here: " << cut.reason;
  }

 private:
  bool cutUntilStagesFit() {
    for (size_t index = 0; index < stageEnds(kernel_).size();) {
      Operation* end = stageEnds(kernel_)[index];
      std::optional<Cut> cut = findEvidentCut(end);
      if (!cut) {
        const std::optional<Refusal> refusal = tryStage(end, arch_, Aliases::Ignored);
        if (!refusal) {
          ++index;
          continue;
        }
        cut = findCutFor(*refusal, end);
      }
      if (!cut || cuts_.size() >= kMostCuts) return false;
      storeBefore(end, cut->values, cut->name);
      cuts_.push_back(*cut);
    }
    return true;
  }

  /// The inputs that the kernel both reads and may overwrite.
  [[nodiscard]] SmallVector<Value> overwrittenBy(const fuse::Port& output) const {
    SmallVector<Value> inputs;
    for (const fuse::Port& input : fuse::portsOf(kernel_))
      if (output.mayOverwrite(input) && !input.value.use_empty()) inputs.push_back(input.value);
    return inputs;
  }

  [[nodiscard]] SmallVector<Value> overwrittenInputs() const {
    SmallVector<Value> inputs;
    for (const fuse::Port& port : fuse::portsOf(kernel_)) llvm::append_range(inputs, overwrittenBy(port));
    return inputs;
  }

  [[nodiscard]] std::optional<Refusal> firstRefusalInPlace() const {
    if (overwrittenInputs().empty()) return std::nullopt;
    for (Operation* end : stageEnds(kernel_))
      if (std::optional<Refusal> refusal = tryStage(end, arch_, Aliases::Checked)) return refusal;
    return std::nullopt;
  }

  /// Computes all outputs first. Those that overwrite inputs are then copied from the workspace.
  void deferOverwrites() {
    Operation* end = kernel_.getBody()->getTerminator();
    const SmallVector<Value> overwritten = overwrittenInputs();
    const auto outputs = [&] {
      return llvm::to_vector(llvm::drop_begin(fuse::portsOf(kernel_), kernel_.getBody()->getNumArguments()));
    };
    SetVector<Value> computed;
    for (const fuse::Port& output : outputs())
      for (const Value part : overwrittenBy(output).empty() ? SmallVector<Value>{output.value} : partsOf(output.value))
        if (!isInMemory(part) || llvm::is_contained(overwritten, part) ||
            (part == output.value && isa<BlockArgument>(part)))
          computed.insert(part);
    if (!computed.empty()) storeBefore(end, computed.getArrayRef(), "reads");

    SmallVector<OpOperand*> copied;
    for (auto [output, returned] : llvm::zip(outputs(), end->getOpOperands()))
      if (!overwrittenBy(output).empty() && isWrittenWhole(output.value)) copied.push_back(&returned);
    if (copied.empty()) return;
    const auto values = llvm::map_to_vector(copied, [](OpOperand* returned) { return returned->get(); });
    OpBuilder b(end);
    auto copies = fuse::StageOp::create(b, end->getLoc(), ValueRange(values).getTypes(),
                                        freshStageName(kernel_, "writes"), values);
    for (auto [returned, copy] : llvm::zip(copied, copies.getResults())) returned->set(copy);
  }

  /// By a stage, and in every row.
  static bool isWrittenWhole(Value output) {
    auto stage = output.getDefiningOp<fuse::StageOp>();
    const Value written = stage ? stage.getValues()[cast<OpResult>(output).getResultNumber()] : Value();
    return written && Destination::of(written).value == written;
  }

  fuse::KernelOp kernel_;
  StringRef arch_;
  SmallVector<Cut, 0> cuts_;
};

struct CutStages : impl::CutStagesBase<CutStages> {
  using Base::Base;

  void getDependentDialects(DialectRegistry& registry) const override {
    OpPassManager passes;
    addStageTrialPasses(passes, arch);
    passes.getDependentDialects(registry);
  }

  void runOnOperation() override {
    if (failed(targetNamed(arch, getOperation()))) return signalPassFailure();
    for (fuse::KernelOp kernel : getOperation().getOps<fuse::KernelOp>())
      if (kernel.getAutoStages() && !kernel->hasAttr(fuse::Collective::kAttribute)) StageCutter(kernel, arch).run();
  }
};

}  // namespace
}  // namespace warpsmith
