// Constants, loops, branches, barriers and a block's place in the grid.
#include "lowering/threads/pipeline.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace warpsmith {
namespace {

LogicalResult emitConstant(ThreadEmitter& emitter, arith::ConstantOp op) {
  if (isa<ShapedType>(op.getType())) return op.emitOpError() << "must be a scalar; fuse.broadcast makes a tile of it";
  if (fuse::isNarrowFloat(op.getType())) {
    const uint64_t bits = cast<FloatAttr>(op.getValue()).getValue().bitcastToAPInt().getZExtValue();
    emitter.bind(op, emitter.as(bits, emitter.getI8Type()));
  } else {
    emitter.bind(op, emitter.clone(*op)->getResults());
  }
  return success();
}

/// Makes the same op on registers.
LogicalResult emitStructured(ThreadEmitter& emitter, Operation* op) {
  OperationState state(op->getLoc(), op->getName(), emitter.registersOf(op->getOperands()),
                       emitter.registerTypes(op->getResultTypes()), op->getAttrs());
  for (unsigned i = 0; i < op->getNumRegions(); ++i) state.addRegion();
  Operation* result = emitter.create(state);
  for (auto [from, to] : llvm::zip(op->getRegions(), result->getRegions())) {
    if (from.empty()) continue;
    const OpBuilder::InsertionGuard guard(emitter);
    const SmallVector<Type> types = emitter.registerTypes(from.getArgumentTypes());
    Block* block = emitter.createBlock(&to, {}, types, SmallVector<Location>(types.size(), op->getLoc()));
    emitter.bindAll(from.getArguments(), block->getArguments());
    if (failed(emitter.emit(from.front()))) return failure();
    Operation* end = from.front().getTerminator();
    emitter.create(end->getLoc(), end->getName().getIdentifier(), emitter.registersOf(end->getOperands()));
  }
  emitter.bindAll(op->getResults(), result->getResults());
  return success();
}

template <class Op>
LogicalResult emitRegions(ThreadEmitter& emitter, Op op) {
  return emitStructured(emitter, op);
}

LogicalResult emitEachWarp(ThreadEmitter& emitter, tile::EachWarpOp op) {
  const Team team = emitter.team();
  emitter.bind(op.getBody()->getArgument(0), emitter.warp());
  emitter.setTeam({emitter.lane(), 1, team.barrier});
  if (failed(emitter.emit(*op.getBody()))) return failure();
  emitter.setTeam(team);
  return success();
}

LogicalResult emitBlockIndex(ThreadEmitter& emitter, tile::BlockIndexOp op) {
  emitter.bind(op, emitter.blockIndex(op.getAxisAttr().getInt()));
  return success();
}

LogicalResult emitBlockCount(ThreadEmitter& emitter, tile::BlockCountOp op) {
  emitter.bind(op, emitter.blockCount(op.getAxisAttr().getInt()));
  return success();
}

LogicalResult emitBarrier(ThreadEmitter& emitter, tile::BarrierOp op) {
  emitter.synchronize(/*acrossWarps=*/!op.getWarp());
  return success();
}

/// A fence is cumulative, so after the barrier the first warp's serves all.
LogicalResult emitFence(ThreadEmitter& e, tile::FenceOp op) {
  const auto instruction = [&](StringRef text) { e.ptx(text, {}, {}, Effects::Memory); };
  if (e.team().storeSlots)
    emitElected(e, [&] { instruction("cp.async.bulk.wait_group 0; fence.proxy.async.global;"); });
  e.synchronize(/*acrossWarps=*/true);
  emitIf(e, e.team().warps > 1 ? e.equal(e.warp(), 0) : Value(), [&] {
    instruction("fence.acq_rel.gpu;");
    if (op->getParentOfType<tile::RoleOp>() && e.target().has(CopyEngine::Tma))
      instruction("fence.proxy.async.global;");
  });
  return success();
}

LogicalResult emitSleep(ThreadEmitter& emitter, tile::SleepOp op) {
  emitter.ptx("nanosleep.u32 " + Twine(op.getNanoseconds()) + ";", {}, {}, Effects::Ordered);
  return success();
}

// Without dependent launch, kernels never overlap.
LogicalResult emitWait(ThreadEmitter& emitter, tile::WaitForPredecessorOp /*op*/) {
  if (emitter.target().hasDependentLaunch()) emitter.ptx("griddepcontrol.wait;", {}, {}, Effects::Memory);
  return success();
}

LogicalResult emitStart(ThreadEmitter& emitter, tile::StartSuccessorOp /*op*/) {
  if (emitter.target().hasDependentLaunch()) emitter.ptx("griddepcontrol.launch_dependents;", {}, {}, Effects::Ordered);
  return success();
}

}  // namespace

void addControlRules(ThreadEmitter& emitter) {
  emitter.addRule(emitConstant);
  emitter.addRule(emitRegions<scf::ForOp>);
  emitter.addRule(emitRegions<scf::IfOp>);
  emitter.addRule(emitRegions<scf::WhileOp>);
  emitter.addRule(emitEachWarp);
  emitter.addRule(emitBlockIndex);
  emitter.addRule(emitBlockCount);
  emitter.addRule(emitBarrier);
  emitter.addRule(emitFence);
  emitter.addRule(emitSleep);
  emitter.addRule(emitWait);
  emitter.addRule(emitStart);
}

}  // namespace warpsmith
