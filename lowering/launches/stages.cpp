// The schedule of a chain. Each stage is scheduled as a kernel of its own, and their programs are joined into one
// variant.
//
// The stages choose among their variants independently, so listing the combinations would multiply them. The chain
// holds the launches of all instead, and gives those that are not chosen an empty grid, which the runtime skips.
#include "llvm/ADT/TypeSwitch.h"
#include "lowering/prepare/stage_kernels.h"
#include "lowering/schedule/schedules.h"
#include "mlir/IR/IRMapping.h"

namespace warpsmith {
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
  explicit Chain(ProgramBuilder& program) : host_(program), bufferBytes_(program.i64(0)), scratchBytes_(bufferBytes_) {}

  void allocate(Value stored) {
    const auto [entry, isNew] = buffers_.try_emplace(stored);
    if (!isNew) return;
    Buffer& buffer = entry->second;
    const int64_t bits = fuse::elementBits(stored.getType());
    for (int64_t dim = 0; dim < fuse::rankOf(stored); ++dim) buffer.sizes.push_back(host_.size(stored, dim));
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
  }

  /// All buffers must have been allocated, since the stages' own scratch comes after them.
  void append(const StageKernel& stage, host::ProgramOp program) {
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
    for (auto [index, variant] : llvm::enumerate(variants))
      appendVariant(stage.name, variant, host_.equal(choice, index), copies);
  }

  void finish() {
    host_.addVariant("stages", {}, {}, host_.add(bufferBytes_, scratchBytes_));
    Block* body = cast<host::VariantOp>(host_.getInsertionBlock()->back()).getBody();
    for (Operation* launch : launches_) body->push_back(launch);
  }

 private:
  Value roundUp(Value bytes, int64_t multiple) { return host_.bitAnd(host_.add(bytes, multiple - 1), -multiple); }

  /// What a stage asks about a port that the caller does not give, or about the workspace. Null for any other op.
  Value answer(const StageKernel& stage, Operation* op) {
    if (isa<host::WorkspaceOp>(op)) return host_.add(host_.workspace(), bufferBytes_);
    if (!isa<host::SizeOp, host::StrideOp, host::AddressOp>(op)) return {};
    const StringRef name = op->getAttrOfType<StringAttr>("argument");
    if (stage.sizes.contains(name)) return isa<host::SizeOp>(op) ? host_.size(stage.sizes.at(name)) : host_.i64(0);
    if (!stage.stored.contains(name)) return {};
    const Buffer& buffer = buffers_.at(stage.stored.at(name));
    return llvm::TypeSwitch<Operation*, Value>(op)
        .Case([&](host::SizeOp size) { return buffer.sizes[size.getAxis()]; })
        .Case([&](host::StrideOp stride) { return buffer.strides[stride.getAxis()]; })
        .Default([&](Operation*) { return buffer.address; });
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

  void appendVariant(StringRef stage, host::VariantOp variant, Value isChosen, IRMapping& copies) {
    // One stage's scratch is free again when the next one starts.
    scratchBytes_ = host_.max(scratchBytes_, host_.select(isChosen, copies.lookup(variant.getWorkspaceBytes()), 0));
    for (host::LaunchOp original : variant.getOps<host::LaunchOp>()) {
      auto launch = cast<host::LaunchOp>(original->clone(copies));
      launch.getGridXMutable().set(host_.select(isChosen, launch.getGridX(), 0));
      for (OpOperand* axis : {&launch.getGridYMutable(), &launch.getGridZMutable()})
        axis->set(host_.select(isChosen, axis->get(), 1));
      launch.setStage(stage);
      launch.setStageVariant(variant.getName());
      launches_.push_back(launch);
    }
  }

  ProgramBuilder& host_;
  DenseMap<Value, Buffer> buffers_;
  Value bufferBytes_, scratchBytes_;
  SmallVector<Operation*> launches_;
};

}  // namespace

LogicalResult scheduleStages(ProgramBuilder& program, function_ref<LogicalResult(fuse::KernelOp)> schedule) {
  const FailureOr<SmallVector<StageKernel>> stages = outlineStages(program);
  if (failed(stages)) return failure();
  Chain chain(program);
  for (fuse::StageOp stage : program.kernel().getOps<fuse::StageOp>())
    for (const Value stored : stage.getResults())
      if (!llvm::all_of(stored.getUsers(), llvm::IsaPred<fuse::ReturnOp>)) chain.allocate(stored);

  LogicalResult scheduled = success();
  for (const StageKernel& stage : *stages) {
    scheduled = schedule(stage.kernel);
    if (failed(scheduled)) break;
    // A kernel's program comes before its entry points, and those before the kernel.
    Operation* own = stage.kernel;
    while (!isa<host::ProgramOp>(own)) own = own->getPrevNode();
    chain.append(stage, cast<host::ProgramOp>(own));
    own->erase();
    stage.kernel->erase();
  }
  chain.finish();
  return scheduled;
}

}  // namespace warpsmith
