// Verifiers of roles and rings. They refuse the pipelines that would hang, or race on a buffer.
#include "dialects/tile/tensor_memory.h"

namespace warpsmith::tile {
namespace {

// Each team of several warps takes one of the block's named barriers.
constexpr int64_t kMostWideTeams = 6;

int64_t threadsOf(RoleOp role) { return static_cast<int64_t>(role.getThreads() * role.getTeams()); }

LogicalResult verifyInRole(Operation* op) {
  return op->getParentOfType<RoleOp>() ? success() : op->emitOpError() << "must be part of a tile.role";
}

LogicalResult verifyRegisters(RolesOp op, ArrayRef<int64_t> registers, int64_t threads) {
  const int64_t first = threadsOf(cast<RoleOp>(op.getBody()->front()));
  if (first % kWarpgroupThreads != 0 || threads % kWarpgroupThreads != 0)
    return op.emitOpError() << "can move registers only between whole warpgroups";
  if (llvm::any_of(registers, [](int64_t count) { return count < 24 || count > 256 || count % 8 != 0; }))
    return op.emitOpError() << "needs register counts that are multiples of 8 from 24 to 256";
  const int64_t blocks = std::max<int64_t>(op.getParentOp().getMinBlocksAttr().getInt(), 1);
  const int64_t atStart = std::min(kSmRegisters / blocks / threads,
                                   static_cast<int64_t>(op.getParentOp().getMaxRegisters().value_or(kSmRegisters))) /
                          8 * 8;
  const int64_t wanted = registers[0] * first + registers[1] * (threads - first);
  if (wanted > atStart * threads)
    return op.emitOpError() << "would wait for ever for " << wanted << " registers: the block has "
                            << atStart * threads;
  if (registers[0] < atStart || registers[1] > atStart)
    return op.emitOpError() << "can only move registers to the first role, from the " << atStart
                            << " that each starts with";
  return success();
}

template <class Op, class Other>
bool sameStage(Op op, Other other) {
  return other && other.getRing() == op.getRing() && other.getCursor() == op.getCursor();
}

template <class Other, class Op>
Other findNext(Op op, Operation* (Operation::*step)()) {
  for (Operation* next = (op.getOperation()->*step)(); next; next = (next->*step)())
    if (auto other = dyn_cast<Other>(next); sameStage(op, other)) return other;
  return nullptr;
}

SmallVector<AcquireOp> acquiresOf(Value ring, Side side) {
  SmallVector<AcquireOp> acquires;
  for (Operation* user : ring.getUsers())
    if (auto acquire = dyn_cast<AcquireOp>(user); acquire && acquire.getSide() == side) acquires.push_back(acquire);
  return acquires;
}

LogicalResult verifyBufferUse(AcquireOp acquire, ReleaseOp release, OpOperand& use) {
  Operation* user = use.getOwner();
  auto mma = dyn_cast<Tcgen05MmaOp>(user);
  const bool writes =
      isa<WriteOp, TmaLoadOp, CopyOp, AsyncCopyOp, TensorStoreOp>(user) || (mma && &use == &mma.getSumsMutable());
  if (!writes && !isa<ReadOp, TensorLoadOp>(user) && !startsAsyncMma(user) && !isIssued(user))
    return user->emitOpError() << "cannot take a buffer";
  if (cast<BufferType>(use.get().getType()).isInTensorMemory() && !isa<TensorLoadOp, TensorStoreOp, Tcgen05MmaOp>(user))
    return user->emitOpError() << "cannot reach tensor memory";
  if (writes != (acquire.getSide() == Side::Fill))
    return user->emitOpError() << (writes ? "writes a stage that is being drained"
                                          : "reads a stage that is being filled");
  Operation* last = startsAsyncMma(user) && user->hasOneUse() ? *user->user_begin() : user;
  Operation* outer = acquire->getBlock()->findAncestorOpInBlock(*last);
  if (outer && outer->isBeforeInBlock(release)) return success();
  return user->emitOpError() << (last == user ? "uses a buffer after its release"
                                              : "is still in flight when its buffer is released");
}

/// `fill` may not be verified yet, and have too few results.
bool writes(AcquireOp fill, size_t index) {
  return index < fill->getNumResults() && !fill->getResult(index).use_empty();
}

/// Whether a role other than that of `fill` writes buffer `index` of the ring.
bool isWrittenElsewhere(AcquireOp fill, size_t index) {
  return llvm::any_of(acquiresOf(fill.getRing(), Side::Fill), [&](AcquireOp other) {
    return other->getParentOfType<RoleOp>() != fill->getParentOfType<RoleOp>() && writes(other, index);
  });
}

bool isWrittenByAnotherTeam(AcquireOp fill, size_t buffer) {
  return fill.getShared() &&
         llvm::any_of(acquiresOf(fill.getRing(), Side::Fill), [&](AcquireOp other) { return writes(other, buffer); });
}

/// Whether each share of the rows of `part` lies in the threads as `share` does, with no padding and no copies.
bool isSharedByRegisters(Value part, Value share) {
  const Layout whole = layoutOf(part), own = layoutOf(share);
  const auto isExact = [](const Layout& layout, Value tile) {
    return layout.count(Axis::Register) * layout.count(Axis::Lane) * layout.count(Axis::Warp) ==
           ShapedType::getNumElements(fuse::shapeOf(tile));
  };
  return isExact(whole, part) && isExact(own, share) && own == whole.resized(0, fuse::shapeOf(share).front());
}

}  // namespace

RingTraffic::RingTraffic(Value ring) {
  DenseSet<Operation*> roles;
  const auto newWarps = [&](AcquireOp acquire) -> int64_t {
    auto role = acquire->getParentOfType<RoleOp>();
    if (!roles.insert(role).second) return 0;
    return (acquire.getShared() ? threadsOf(role) : role.getThreadsAttr().getInt()) / kLanes;
  };
  for (AcquireOp acquire : acquiresOf(ring, Side::Fill)) {
    fillers += newWarps(acquire);
    for (Operation* user : acquire->getUsers())
      if (auto load = dyn_cast<TmaLoadOp>(user)) crossesBlocks |= static_cast<bool>(load.getMulticast());
  }
  for (AcquireOp acquire : acquiresOf(ring, Side::Drain)) readers += newWarps(acquire);
  for (Operation* user : ring.getUsers())
    if (auto acquire = dyn_cast<AcquireOp>(user); acquire && isByIssuer(acquire)) issuerSide = acquire.getSide();
  for (Operation* user : ring.getUsers())
    if (auto sum = dyn_cast<ClusterSumOp>(user)) {
      for (const Value part : sum.getParts()) summedBytes += ShapedType::getNumElements(fuse::shapeOf(part)) * 4;
      auto role = sum->getParentOfType<RoleOp>();
      readers = threadsOf(role) / kLanes;
      // Each team announces the bytes of other blocks, and each warp its own rows.
      fillers = role.getTeamsAttr().getInt() + readers;
      crossesBlocks = true;
    }
}

ReleaseOp releaseOf(AcquireOp acquire) { return findNext<ReleaseOp>(acquire, &Operation::getNextNode); }

LogicalResult RolesOp::verify() {
  if ((*this)->getNextNode()) return emitOpError() << "must be the last op of its kernel";
  if (getBody()->empty() || !llvm::all_of(*getBody(), [](Operation& op) { return isa<RoleOp>(op); }))
    return emitOpError() << "holds tile.role ops and nothing else";
  int64_t threads = 0;
  int64_t wideTeams = 0;
  for (RoleOp role : getOps<RoleOp>()) {
    if (failed(role.verifyInvariantsImpl())) return failure();
    threads += threadsOf(role);
    if (role.getThreads() > kLanes) wideTeams += role.getTeamsAttr().getInt();
  }
  if (threads != getParentOp().getThreadsAttr().getInt())
    return emitOpError() << "deals out " << threads << " threads, but the block has " << getParentOp().getThreads();
  if (getPaired() && getParentOp().getCluster() != 2) return emitOpError() << "is paired, so it needs a cluster of 2";
  if (wideTeams > kMostWideTeams)
    return emitOpError() << "has more than " << kMostWideTeams << " teams of several warps";
  return getRegistersAttr() ? verifyRegisters(*this, getRegistersAttr().asArrayRef(), threads) : success();
}

LogicalResult RoleOp::verify() {
  if (getThreads() % kLanes != 0) return emitOpError() << "needs whole warps, not " << getThreads() << " threads";
  if (getBody()->getNumArguments() != 1 || !getBody()->getArgument(0).getType().isInteger(32))
    return emitOpError() << "needs one i32 argument, the team's number";
  return success();
}

LogicalResult RoleBarrierOp::verify() {
  auto role = (*this)->getParentOfType<RoleOp>();
  return role && !role->getPrevNode() ? success() : emitOpError() << "must be part of the first role";
}

LogicalResult RingOp::verify() {
  const SmallVector<AcquireOp> fills = acquiresOf(getRing(), Side::Fill);
  const SmallVector<AcquireOp> drains = acquiresOf(getRing(), Side::Drain);
  const auto sums = llvm::count_if((*this)->getUsers(), llvm::IsaPred<ClusterSumOp>);
  if (sums > 0)
    return sums == 1 && fills.empty() && drains.empty() ? success()
                                                        : emitOpError() << "must serve its tile.cluster_sum alone";
  if (fills.empty()) return emitOpError() << "is never filled, so its readers would wait for ever";
  if (drains.empty()) return emitOpError() << "is never drained, so its writer would wait for ever";

  DenseMap<Operation*, bool> fillers;
  for (AcquireOp fill : fills) {
    auto role = fill->getParentOfType<RoleOp>();
    if (fillers.try_emplace(role, fill.getShared()).first->second != fill.getShared())
      return emitOpError() << "is filled both by one team and by all teams of a role";
    // A team that ran more than a lap ahead would take an old phase for its own.
    if (role && !fill.getShared() && role.getTeamsAttr() && role.getTeamsAttr().getInt() > getType().getStages())
      return emitOpError() << "has " << getType().getStages() << " stages for " << role.getTeams()
                           << " teams that fill it";
    for (const OpResult buffer : fill->getResults())
      if (!buffer.use_empty() && isWrittenElsewhere(fill, buffer.getResultNumber()))
        return emitOpError() << "has a buffer that is filled by two roles";
  }
  DenseMap<Operation*, bool> shares;
  for (AcquireOp drain : drains) {
    auto role = drain->getParentOfType<RoleOp>();
    if (fillers.contains(role)) return emitOpError() << "is drained by the role that fills it";
    if (shares.try_emplace(role, drain.getShared()).first->second != drain.getShared())
      return emitOpError() << "is drained both by one team and by all teams of a role";
  }
  return success();
}

LogicalResult AcquireOp::verify() {
  if (failed(verifyInRole(*this))) return failure();
  if (!getRing().getDefiningOp<RingOp>()) return emitOpError() << "needs its ring straight from a tile.ring";
  if (getSide() == Side::Fill && (*this)->getParentOfType<RoleOp>().getThreads() != kLanes &&
      !llvm::all_of(getRing().getType().getBuffers(), std::mem_fn(&BufferType::isInTensorMemory)))
    return emitOpError() << "fills a stage, which is for teams of one warp";
  ReleaseOp release = releaseOf(*this);
  if (!release || release.getSide() != getSide())
    return emitOpError() << "has no release of the same stage and side after it, so the other side would wait for ever";
  for (OpOperand& use : (*this)->getUses())
    if (failed(verifyBufferUse(*this, release, use))) return failure();
  if (isByIssuer(*this) && !llvm::all_of((*this)->getUsers(), isIssued))
    return emitOpError() << "is released by a tcgen05.commit, which waits for no other op";
  for (const OpResult buffer : getBuffers())
    if (getSide() == Side::Fill && buffer.use_empty() && !isWrittenElsewhere(*this, buffer.getResultNumber()) &&
        !isWrittenByAnotherTeam(*this, buffer.getResultNumber()))
      return emitOpError() << "leaves " << buffer.getType() << " unwritten";
  return success();
}

LogicalResult ReleaseOp::verify() {
  auto acquire = findNext<AcquireOp>(*this, &Operation::getPrevNode);
  return acquire && releaseOf(acquire) == *this ? success() : emitOpError() << "releases a stage that is not held";
}

LogicalResult InviteOp::verify() {
  auto sum = findNext<ClusterSumOp>(*this, &Operation::getNextNode);
  if (sum && findNext<InviteOp>(sum, &Operation::getPrevNode) == *this) return success();
  return emitOpError() << "needs a tile.cluster_sum of its own after it";
}

LogicalResult ClusterSumOp::verify() {
  if (failed(verifyInRole(*this))) return failure();
  if (!findNext<InviteOp>(*this, &Operation::getPrevNode))
    return emitOpError() << "has no tile.invite before it, so it would wait for ever";
  const RingType ring = getRing().getType();
  if (ring.getStages() != 1 || ring.getBuffers().size() != getParts().size() || getSums().size() != getParts().size())
    return emitOpError() << "needs a ring of one stage, and a buffer and a result for each part";
  const int64_t teams = (*this)->getParentOfType<RoleOp>().getTeamsAttr().getInt();
  const int64_t blocks = (*this)->getParentOfType<KernelOp>().getClusterAttr().getInt() * teams;
  for (auto [part, sum, buffer] : llvm::zip(getParts(), getSums(), ring.getBuffers())) {
    const ArrayRef<int64_t> shape = fuse::shapeOf(part);
    const bool allF32 = getElementTypeOrSelf(part).isF32() && getElementTypeOrSelf(sum).isF32() &&
                        buffer.getContents().getElementType().isF32();
    const auto rowsOfBuffer = [&] { return getByThread() ? shape[0] - shape[0] / blocks : shape[0] * teams; };
    if (!allF32 || shape.size() != 2 || rowsOfBuffer() != buffer.rows() || shape[1] > buffer.columns() ||
        buffer.getSwizzle() != 0)
      return emitOpError() << "cannot pass " << part.getType() << " through " << buffer;
    if (shape[0] % blocks != 0 || !llvm::equal(fuse::shapeOf(sum), std::array{shape[0] / blocks, shape[1]}))
      return emitOpError() << "does not share " << part.getType() << " evenly among " << blocks << " blocks";
    if (getByThread() && (teams != 1 || !isSharedByRegisters(part, sum)))
      return emitOpError() << "by thread needs one team, and each thread to hold the same elements of every share";
  }
  return success();
}

}  // namespace warpsmith::tile
