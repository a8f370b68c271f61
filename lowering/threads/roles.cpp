// Roles: each warp branches once, to the code of its own role.
#include "lowering/threads/tensor_memory.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace warpsmith {
namespace {

using tile::kLanes;
using tile::RoleOp;

int64_t warpsOf(RoleOp role) { return static_cast<int64_t>(role.getTeams() * role.getThreads()) / kLanes; }

template <class Op>
bool holds(Operation* outer, function_ref<bool(Op)> test = [](Op) { return true; }) {
  return outer->walk([&](Op op) { return test(op) ? WalkResult::interrupt() : WalkResult::advance(); })
      .wasInterrupted();
}

class RoleDispatch {
 public:
  RoleDispatch(ThreadEmitter& emitter, tile::RolesOp op)
      : emitter_(&emitter),
        op_(op),
        inCluster_(emitter.kernel().getCluster() > 1),
        multicasts_(op.getPaired() ||
                    holds<tile::TmaLoadOp>(op, [](tile::TmaLoadOp load) { return load.getMulticast() != nullptr; })),
        warp_(emitter.shuffleFrom(emitter.warp(), emitter.i32(0))),
        tensorMemory_(emitter, op) {}

  LogicalResult run() {
    if (failed(publishBarriers())) return failure();
    const Team block = emitter_->team();
    dispatch(llvm::to_vector(op_.getOps<RoleOp>()), 0);
    emitter_->setTeam(block);
    // Until then, another block may still release a stage of this one.
    if (multicasts_) instruction("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
    if (tensorMemory_.isUsed()) {
      if (!multicasts_) emitter_->synchronize(/*acrossWarps=*/true);
      tensorMemory_.end(warp_, tensorAddress_);
    }
    return status_;
  }

 private:
  void instruction(const Twine& text) { emitter_->ptx(text, {}, {}, Effects::Memory); }

  /// Without multicast only a cluster sum reaches other blocks, so the loads need not wait for them to start.
  LogicalResult publishBarriers() {
    if (inCluster_) instruction("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed.aligned;");
    if (!tensorMemory_.isUsed()) synchronizeBlock();
    if (multicasts_) instruction("barrier.cluster.wait.aligned;");
    if (!tensorMemory_.isUsed()) return success();
    // No role goes ahead: it might let the next kernel start, which would take the columns and wait for this one.
    const FailureOr<Value> address = tensorMemory_.start(warp_);
    tensorAddress_ = address.value_or(Value());
    return address;
  }

  /// A last role of one warp that only fills has set up its own rings, so it announces them and goes ahead.
  void synchronizeBlock() {
    ThreadEmitter& e = *emitter_;
    auto last = cast<RoleOp>(op_.getBody()->back());
    auto drains = [](tile::AcquireOp acquire) { return acquire.getSide() == tile::Side::Drain; };
    if (warpsOf(last) > 1 || !last->getPrevNode() || holds<tile::AcquireOp>(last, drains) ||
        holds<tile::ClusterSumOp>(last))
      return e.synchronize(/*acrossWarps=*/true);
    const int64_t warps = e.team().warps;
    e.warpBarrier();
    emitIf(e, e.equal(warp_, warps - 1), [&] { instruction("bar.arrive 0, " + Twine(warps * kLanes) + ";"); });
    emitIf(e, e.notEqual(warp_, warps - 1), [&] { e.synchronize(/*acrossWarps=*/true); });
  }

  /// `withRegistersMoved` reads the comment.
  void limitRegisters(StringRef direction, int64_t registers, ArrayRef<RoleOp> roles) {
    const int64_t threads = llvm::sum_of(llvm::map_range(roles, warpsOf)) * kLanes;
    instruction("setmaxnreg." + direction + ".sync.aligned.u32 " + Twine(registers) + "; // " + Twine(threads) +
                " threads");
  }

  void dispatch(ArrayRef<RoleOp> roles, int64_t firstWarp) {
    if (roles.size() == 1) return emitRole(roles.front(), firstWarp);
    const int64_t end = firstWarp + warpsOf(roles.front());
    const bool movesRegisters = firstWarp == 0 && op_.getRegistersAttr();
    auto branch = scf::IfOp::create(*emitter_, emitter_->less(warp_, end), /*withElseRegion=*/true);
    const OpBuilder::InsertionGuard guard(*emitter_);
    emitter_->setInsertionPoint(branch.thenYield());
    if (movesRegisters) limitRegisters("inc", op_.getRegistersAttr()[0], roles.take_front());
    emitRole(roles.front(), firstWarp);
    emitter_->setInsertionPoint(branch.elseYield());
    if (movesRegisters) limitRegisters("dec", op_.getRegistersAttr()[1], roles.drop_front());
    dispatch(roles.drop_front(), end);
  }

  void emitRole(RoleOp role, int64_t firstWarp) {
    ThreadEmitter& e = *emitter_;
    const int64_t warps = role.getThreadsAttr().getInt() / kLanes;
    Value warp = e.sub(warp_, firstWarp);
    const Value number = role.getTeams() == 1 ? e.i32(0) : e.divUnsigned(warp, warps);
    Value thread = e.remUnsigned(e.sub(e.threadIndex(), firstWarp * kLanes), warps * kLanes);
    if (numbersWarpsByLanes(role)) {
      const auto renumbered = [&](Value own) {
        return e.add(e.mul(e.remUnsigned(own, tile::kWarpgroupWarps), 2), e.divUnsigned(own, tile::kWarpgroupWarps));
      };
      warp = renumbered(warp);
      thread = e.add(e.mul(renumbered(e.divUnsigned(thread, kLanes)), kLanes), e.remUnsigned(thread, kLanes));
    }
    e.setTeam({thread, warps, e.add(number, nextBarrier_), number, e.remUnsigned(warp, warps),
               allocateStoreSlots(e, role), tensorAddress_});
    if (warps > 1) nextBarrier_ += role.getTeamsAttr().getInt();
    e.bind(role.getBody()->getArgument(0), number);

    const bool waitsLate = inCluster_ && !multicasts_;
    const bool sums = holds<tile::ClusterSumOp>(role);
    if (waitsLate && sums) instruction("barrier.cluster.wait.aligned;");
    if (failed(e.emit(*role.getBody()))) status_ = failure();
    if (waitsLate && !sums) instruction("barrier.cluster.wait.aligned;");
    // Shared memory must outlive the stores that read it.
    if (holds<tile::TmaStoreOp>(role)) emitElected(e, [&] { instruction("cp.async.bulk.wait_group.read 0;"); });
  }

  ThreadEmitter* emitter_;
  tile::RolesOp op_;
  /// A pair counts as multicasting: its commits reach both blocks.
  bool inCluster_, multicasts_;
  /// Broadcast by a shuffle, which tells ptxas that it is the same in all lanes.
  Value warp_;
  TensorAllocation tensorMemory_;
  Value tensorAddress_;
  int64_t nextBarrier_ = 1;
  LogicalResult status_ = success();
};

LogicalResult emitRoles(ThreadEmitter& emitter, tile::RolesOp op) {
  if (op.getRegistersAttr() && !emitter.target().hasClusters())
    return op.emitOpError() << "needs setmaxnreg, which " << emitter.target().name << " lacks";
  emitIf(emitter, emitter.equal(emitter.threadIndex(), 0), [&] {
    for (const Value argument : emitter.kernel().getBody()->getArguments())
      if (isa<host::TensorMapType>(argument.getType()))
        emitter.ptx("prefetch.tensormap [$0];", {}, emitter.scalarOf(argument), Effects::Ordered);
  });
  return RoleDispatch(emitter, op).run();
}

/// Teams may meet at different instructions, which the aligned `bar.sync` does not allow.
LogicalResult emitRoleBarrier(ThreadEmitter& emitter, tile::RoleBarrierOp op) {
  const int64_t threads = warpsOf(op->getParentOfType<RoleOp>()) * kLanes;
  emitter.ptx("barrier.sync " + Twine(kRoleBarrier) + ", " + Twine(threads) + ";", {}, {}, Effects::Memory);
  return success();
}

}  // namespace

void emitElected(PtxBuilder& builder, function_ref<void()> body) {
  emitIf(builder, builder.ptx("elect.sync _|$0, 0xffffffff;", builder.getI1Type(), {}, Effects::Ordered).front(), body);
}

void addRoleRules(ThreadEmitter& emitter) {
  emitter.addRule(emitRoles);
  emitter.addRule(emitRoleBarrier);
}

}  // namespace warpsmith
