// join-stages: the programs of a chain's stages become one, with one variant.
//
// The stages choose among their variants independently, so listing the combinations would multiply them. The variant
// holds a host.choose for each stage instead.
#include "llvm/ADT/TypeSwitch.h"
#include "lowering/passes.h"
#include "lowering/prepare/long_row_form.h"
#include "lowering/prepare/stage_info.h"
#include "lowering/tiling/program_builder.h"
#include "mlir/IR/IRMapping.h"

namespace warpsmith {

#define GEN_PASS_DEF_JOINSTAGES
#include "lowering/passes.pass-decls.inc"

namespace {

/// Whole cache lines, if the workspace itself starts on one.
constexpr int64_t kBufferAlignment = 256;
/// What TMA needs of the stride of a row.
constexpr int64_t kRowAlignment = 16;

/// A tensor in the workspace, in the terms of a host.argument.
struct Buffer {
  Value address;
  SmallVector<Value> sizes, strides;
};

class Chain {
 public:
  Chain(ProgramBuilder& program, ArrayRef<host::ProgramOp> stages)
      : host_(program), bufferBytes_(program.i64(0)), scratchBytes_(bufferBytes_) {
    for (const Value stored : storedValues(program.kernel()))
      buffers_.push_back(llvm::all_of(stored.getUsers(), llvm::IsaPred<fuse::ReturnOp>) ? Buffer() : allocate(stored));
    for (const host::ProgramOp stage : stages)
      progress_.push_back(StageInfo::of(stage)->reports ? allocate({host_.i64(StageInfo::kProgressWords)}, 32)
                                                        : Buffer());
    host_.addVariant("stages", {}, {});
  }

  /// Whether each of the stage's own ports names a buffer or a size of the chain.
  [[nodiscard]] bool accepts(const StageInfo& stage, host::ProgramOp program) const {
    const auto isKnown = [&](host::ArgumentOp argument) {
      const auto index = cast_if_present<IntegerAttr>(stage.stored.get(argument.getName()));
      return !index || (index.getValue().ult(buffers_.size()) && buffers_[index.getInt()].address &&
                        buffers_[index.getInt()].sizes.size() == argument.getShape().size());
    };
    return llvm::all_of(program.getOps<host::ArgumentOp>(), isKnown) &&
           (!stage.awaits || (appended_ > 0 && progress_[appended_ - 1].address));
  }

  void append(const StageInfo& stage, host::ProgramOp program) {
    IRMapping copies;
    for (Operation& op : *program.getBody()) {
      if (isa<host::ArgumentOp, host::RequireOp, host::VariantOp>(op)) continue;
      if (const Value known = answer(stage, &op))
        copies.map(op.getResult(0), known);
      else
        host_.clone(op, copies);
    }
    const Value idle = isIdle(program, copies);
    for (host::RequireOp check : program.getOps<host::RequireOp>())
      host_.require(host_.bitOr(idle, copies.lookup(check.getCondition())), check.getMessage(),
                    llvm::map_to_vector(check.getValues(), [&](Value value) { return copies.lookup(value); }));

    const auto variants = llvm::to_vector(program.getOps<host::VariantOp>());
    const Value choice = host_.select(idle, std::ssize(variants), choose(stage.name, variants, copies));
    host_.require(host_.lessEqual(0, choice),
                  "no variant of one of its stages takes these shapes, strides and addresses");
    const auto names = llvm::map_to_vector(variants, [](host::VariantOp each) { return each.getName(); });
    const SmallVector<Block*> cases = host_.addChoice(choice, names, stage.name);
    for (int64_t index = 0; host::VariantOp variant : variants) {
      // One stage's scratch is free again when the next one starts.
      const Value bytes = host_.select(host_.equal(choice, index), copies.lookup(variant.getWorkspaceBytes()), 0);
      scratchBytes_ = host_.max(scratchBytes_, bytes);
      for (Operation& op : *variant.getBody()) cases[index]->push_back(op.clone(copies));
      ++index;
    }
    ++appended_;
  }

  /// The stages' own scratch comes after the buffers.
  void finish() {
    (*host_.op().getOps<host::VariantOp>().begin())
        .getWorkspaceBytesMutable()
        .set(host_.add(bufferBytes_, scratchBytes_));
  }

 private:
  Buffer allocate(Value stored) {
    return allocate(
        llvm::map_to_vector<6>(llvm::seq(fuse::rankOf(stored)), [&](int64_t dim) { return host_.size(stored, dim); }),
        fuse::elementBits(stored.getType()));
  }

  Buffer allocate(SmallVector<Value> sizes, int64_t bits) {
    Buffer buffer{.sizes = std::move(sizes)};
    if (bits < 8) buffer.sizes.back() = host_.div(host_.mul(buffer.sizes.back(), bits), 8);
    Value elements = host_.i64(1);
    for (const Value size : llvm::reverse(buffer.sizes)) {
      const bool isPackedRow = bits < 8 && buffer.strides.empty();
      buffer.strides.insert(buffer.strides.begin(), elements);
      elements = host_.mul(elements, isPackedRow ? roundUp(size, kRowAlignment) : size);
    }
    buffer.address = host_.add(host_.workspace(), bufferBytes_);
    const Value bytes = host_.mul(elements, std::max<int64_t>(bits / 8, 1));
    bufferBytes_ = host_.add(bufferBytes_, roundUp(bytes, kBufferAlignment));
    return buffer;
  }

  Value roundUp(Value bytes, int64_t multiple) { return host_.bitAnd(host_.add(bytes, multiple - 1), -multiple); }

  /// Null for a port that the caller gives.
  [[nodiscard]] const Buffer* bufferOf(const StageInfo& stage, StringAttr port) const {
    if (port == stage.reports) return &progress_[appended_];
    if (port == stage.awaits) return &progress_[appended_ - 1];
    const auto index = cast_if_present<IntegerAttr>(stage.stored.get(port));
    return index ? &buffers_[index.getInt()] : nullptr;
  }

  /// What a stage asks about a port that the caller does not give, or about the workspace. Null for any other op.
  Value answer(const StageInfo& stage, Operation* op) {
    if (isa<host::WorkspaceOp>(op)) return host_.add(host_.workspace(), bufferBytes_);
    if (!isa<host::SizeOp, host::StrideOp, host::AddressOp>(op)) return {};
    const auto name = op->getAttrOfType<StringAttr>("argument");
    if (const Attribute symbol = stage.sizes.get(name))
      return isa<host::SizeOp>(op) ? host_.size({cast<StringAttr>(symbol).getValue()}) : host_.i64(0);
    const Buffer* buffer = bufferOf(stage, name);
    if (!buffer) return {};
    return llvm::TypeSwitch<Operation*, Value>(op)
        .Case([&](host::SizeOp size) { return buffer->sizes[size.getAxis()]; })
        .Case([&](host::StrideOp stride) { return buffer->strides[stride.getAxis()]; })
        .Default([&](Operation*) { return buffer->address; });
  }

  /// The runtime does nothing for a kernel whose outputs are all empty, and schedules rely on that.
  Value isIdle(host::ProgramOp program, const IRMapping& copies) {
    Value idle = host_.truth(true);
    for (host::ArgumentOp argument : program.getOps<host::ArgumentOp>()) {
      if (argument.getRole() != host::Role::Output) continue;
      Value isEmpty = host_.truth(false);
      for (const Value size : argument.getShape()) isEmpty = host_.bitOr(isEmpty, host_.equal(copies.lookup(size), 0));
      idle = host_.both(idle, isEmpty);
    }
    return idle;
  }

  /// As the runtime would: the first variant that is right and preferred, or else the first that is right, or -1.
  /// A variant that `verify` forces comes before both.
  Value choose(StringRef stage, ArrayRef<host::VariantOp> variants, const IRMapping& copies) {
    Value choice = host_.i64(-1);
    for (const bool needsPreference : {false, true})
      for (int64_t index = std::ssize(variants) - 1; index >= 0; --index) {
        host::VariantOp variant = variants[index];
        const Value preferred = needsPreference ? copies.lookup(variant.getPreferred()) : Value();
        choice = host_.select(host_.both(copies.lookup(variant.getGuard()), preferred), index, choice);
      }
    const Value forced =
        host_.forcedOption(stage, llvm::map_to_vector(variants, [](host::VariantOp each) { return each.getName(); }));
    for (int64_t index = 0; host::VariantOp variant : variants) {
      choice = host_.select(host_.both(copies.lookup(variant.getGuard()), host_.equal(forced, index)), index, choice);
      ++index;
    }
    return choice;
  }

  ProgramBuilder& host_;
  /// For each stored value, and for each stage that reports its progress.
  SmallVector<Buffer, 0> buffers_, progress_;
  size_t appended_ = 0;
  Value bufferBytes_, scratchBytes_;
};

/// Makes the program's one variant the first of the kernel that it is a form of.
LogicalResult addAsVariant(ProgramBuilder& host, const LongRowForm& form) {
  host::ProgramOp program = host.op();
  const auto programs = program->getBlock()->getOps<host::ProgramOp>();
  const auto owner = llvm::find_if(programs, [&](host::ProgramOp each) { return each.getNameAttr() == form.kernel; });
  if (owner == programs.end() || *owner == program || (*owner).getOps<host::VariantOp>().empty())
    return host.kernel().emitOpError() << "is a form of " << form.kernel << ", which has no program before it";
  host::VariantOp variant = *program.getOps<host::VariantOp>().begin();
  const auto within = [&](const NamedAttrList& bounds, bool areLeast) -> FailureOr<Value> {
    Value holds = host.truth(true);
    for (const NamedAttribute bound : bounds) {
      const std::optional<fuse::NamedSize> name = fuse::NamedSize::parse(bound.getName());
      const auto number = dyn_cast<IntegerAttr>(bound.getValue());
      if (!name || !number) return host.kernel().emitOpError() << "needs a size and a number in each of its bounds";
      const Value size = host.size(*name);
      holds =
          host.both(holds, areLeast ? host.lessEqual(number.getInt(), size) : host.lessEqual(size, number.getInt()));
    }
    return holds;
  };
  const FailureOr<Value> isLong = within(form.least, /*areLeast=*/true);
  const FailureOr<Value> preferred = within(form.most, /*areLeast=*/false);
  if (failed(isLong) || failed(preferred)) return failure();
  // A caller that brings no workspace gets the one launch.
  Value guard = host.both(*isLong, host.lessEqual(1, host.workspace()));
  // The other variants may still take a call that this one cannot.
  for (host::RequireOp check : program.getOps<host::RequireOp>()) guard = host.both(guard, check.getCondition());
  variant.getGuardMutable().set(guard);
  variant.getPreferredMutable().set(*preferred);
  variant.setName("long_rows");

  Operation* first = *(*owner).getOps<host::VariantOp>().begin();
  for (Operation& op : llvm::make_early_inc_range(*program.getBody()))
    if (!isa<host::ArgumentOp, host::RequireOp>(op)) op.moveBefore(first);
  program.erase();
  return success();
}

LogicalResult join(fuse::KernelOp kernel, SymbolTable& symbols) {
  const auto stages = llvm::filter_to_vector(kernel->getBlock()->getOps<host::ProgramOp>(), [&](host::ProgramOp each) {
    const std::optional<StageInfo> stage = StageInfo::of(each);
    return stage && stage->chain == kernel.getSymNameAttr();
  });
  if (stages.empty())
    return kernel.emitOpError() << "has stages, but no programs of them; run outline-stages and tile-kernels";
  FailureOr<fuse::SizeAnalysis> sizes = fuse::SizeAnalysis::run(kernel);
  if (failed(sizes)) return failure();
  // A chain launches nothing of its own, so it needs no target.
  ProgramBuilder program(kernel, std::move(*sizes), {}, symbols);
  program.op()->moveBefore(stages.front());
  Chain chain(program, stages);
  for (host::ProgramOp stage : stages) {
    if (!chain.accepts(*StageInfo::of(stage), stage)) return stage.emitOpError() << "stores what its chain does not";
    chain.append(*StageInfo::of(stage), stage);
    stage.erase();
  }
  chain.finish();
  if (const std::optional<LongRowForm> form = LongRowForm::of(kernel); form && failed(addAsVariant(program, *form)))
    return failure();
  symbols.erase(kernel);
  return success();
}

struct JoinStages : impl::JoinStagesBase<JoinStages> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (fuse::KernelOp kernel : llvm::to_vector(getOperation().getOps<fuse::KernelOp>()))
      if (isChain(kernel) && failed(join(kernel, symbols))) return signalPassFailure();
  }
};

}  // namespace
}  // namespace warpsmith
