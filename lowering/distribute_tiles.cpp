// distribute-tiles: each tile.kernel becomes an llvm.func that holds the scalar code of one thread.
#include "dialects/host/ops.h"
#include "lowering/passes.h"
#include "lowering/threads/rules.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace warpsmith {

#define GEN_PASS_DEF_DISTRIBUTETILES
#include "lowering/passes.pass-decls.inc"

namespace {

constexpr int64_t kTensorMapBytes = 128;
constexpr int64_t kSharedAlignment = 1024;  // What the widest TMA swizzle needs.

LLVM::LLVMFuncOp declareEntry(ImplicitLocOpBuilder& builder, tile::KernelOp kernel) {
  MLIRContext* context = builder.getContext();
  const SmallVector<Type> types = llvm::map_to_vector(kernel.getBody()->getArgumentTypes(), [&](Type type) {
    return isa<host::TensorMapType>(type) ? LLVM::LLVMPointerType::get(context) : type;
  });
  auto entry = LLVM::LLVMFuncOp::create(builder, kernel.getSymName(),
                                        LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(context), types));
  entry->setAttr("nvvm.kernel", builder.getUnitAttr());
  entry->setAttr("nvvm.reqntid", builder.getDenseI32ArrayAttr({static_cast<int32_t>(kernel.getThreads())}));
  if (kernel.getMinBlocks() > 0)
    entry->setAttr("nvvm.minctasm", builder.getI32IntegerAttr(static_cast<int32_t>(kernel.getMinBlocks())));
  if (const std::optional<uint64_t> most = kernel.getMaxRegisters())
    entry->setAttr("nvvm.maxnreg", builder.getI32IntegerAttr(static_cast<int32_t>(*most)));
  for (const BlockArgument argument : kernel.getBody()->getArguments()) {
    if (!isa<host::TensorMapType>(argument.getType())) continue;
    const unsigned i = argument.getArgNumber();
    entry.setArgAttr(i, "llvm.byval", TypeAttr::get(LLVM::LLVMArrayType::get(builder.getI8Type(), kTensorMapBytes)));
    entry.setArgAttr(i, "llvm.align", builder.getI64IntegerAttr(kTensorMapBytes));
    entry.setArgAttr(i, "nvvm.grid_constant", builder.getUnitAttr());
  }
  return entry;
}

/// The spec key that made a tile be regrouped, which takes shared memory, or else the kernel.
Location causeOfSharedMemory(tile::KernelOp kernel) {
  Location cause = kernel.getLoc();
  kernel.walk([&](fuse::ReshapeOp reshape) {
    if (isa<NameLoc>(reshape.getLoc()) && reshape.getLoc() != kernel.getLoc()) cause = reshape.getLoc();
  });
  return cause;
}

/// Returns the shared memory that the kernel needs.
FailureOr<int64_t> distribute(tile::KernelOp kernel, const Target& target) {
  ImplicitLocOpBuilder builder(kernel.getLoc(), kernel);
  LLVM::LLVMFuncOp entry = declareEntry(builder, kernel);
  builder.setInsertionPointToStart(entry.addEntryBlock(builder));

  ThreadEmitter emitter(builder, kernel, target);
  addAsyncCopyRules(emitter);
  addBufferRules(emitter);
  addControlRules(emitter);
  addConversionRules(emitter);
  addGlobalMemoryRules(emitter);
  addHistogramRules(emitter);
  addMovementRules(emitter);
  addPackedRules(emitter);
  addPeerRules(emitter);
  addPrefixSumRules(emitter);
  addRadixSelectRules(emitter);
  addReductionRules(emitter);
  addRegisterRules(emitter);
  addRingRules(emitter);
  addRoleRules(emitter);
  addTmaRules(emitter);
  addTopKRules(emitter);
  addTrigonometryRules(emitter);
  // A rule for an instruction that the target lacks emulates it, or says so.
  for (const MmaInstruction& instruction : MmaInstruction::all()) instruction.addThreadRules(emitter);
  emitter.bindAll(kernel.getBody()->getArguments(), entry.getArguments());
  if (failed(emitter.emit(*kernel.getBody()))) return failure();
  LLVM::ReturnOp::create(emitter, ValueRange());

  const int64_t bytes = emitter.allocator().bytes();
  if (bytes > target.sharedBytes)
    return emitError(causeOfSharedMemory(kernel)) << "the kernel needs " << bytes << " bytes of shared memory, but "
                                                  << target.name << " has " << target.sharedBytes;
  for (const Target& later : Target::all()) {
    if (!target.runsOnLaterFamilies() || later.sm < target.sm || later.sharedBytes >= bytes) continue;
    emitWarning(kernel.getLoc()) << "the kernel needs " << bytes << " bytes of shared memory, so its " << target.name
                                 << " code will not run on later GPUs that have " << later.sharedBytes << ", such as "
                                 << later.name;
    break;
  }
  kernel.erase();
  // LLVM widens a load of three words to four.
  return static_cast<int64_t>(llvm::alignTo(bytes, 16));
}

struct DistributeTiles : impl::DistributeTilesBase<DistributeTiles> {
  using Base::Base;

  void getDependentDialects(DialectRegistry& registry) const override { PtxBuilder::registerDialects(registry); }

  void runOnOperation() override {
    const FailureOr<Target> target = targetNamed(arch, getOperation());
    if (failed(target) || failed(distributeAll(getOperation(), *target))) signalPassFailure();
  }

  static LogicalResult distributeAll(ModuleOp module, const Target& target) {
    DenseMap<StringAttr, int64_t> sharedBytes;
    for (tile::KernelOp kernel : llvm::make_early_inc_range(module.getOps<tile::KernelOp>())) {
      const StringAttr name = kernel.getSymNameAttr();
      const FailureOr<int64_t> bytes = distribute(kernel, target);
      if (failed(bytes)) return failure();
      sharedBytes[name] = *bytes;
    }
    module.walk(
        [&](host::LaunchOp launch) { launch.setSharedBytes(sharedBytes.lookup(launch.getEntryAttr().getAttr())); });

    auto builder = ImplicitLocOpBuilder::atBlockBegin(module.getLoc(), module.getBody());
    LLVM::GlobalOp::create(builder, LLVM::LLVMArrayType::get(builder.getI8Type(), 0), /*isConstant=*/false,
                           LLVM::Linkage::External, PtxBuilder::kSharedSymbol, Attribute(), kSharedAlignment,
                           PtxBuilder::kSharedSpace);
    return success();
  }
};

}  // namespace
}  // namespace warpsmith
