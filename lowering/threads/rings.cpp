// Rings. Each stage has two mbarriers: "full" completes when it is filled, and "free" when it is drained.
//
// The issuer of tcgen05 ops releases a stage by tcgen05.commit. In a pair of blocks, the leader's issuer works for
// both: the other one only passes on that its own stage is full, and the readers of sums release them in the leader.
//
// A ring's registers are the address of each buffer's first stage, and then that of the barriers.
#include "llvm/Support/FormatVariadic.h"
#include "lowering/threads/cluster_sum.h"
#include "lowering/threads/tensor_memory.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace warpsmith {
namespace {

using tile::kMbarrierBytes;

/// One stage of a ring.
struct Stage {
  Stage(ThreadEmitter& emitter, TypedValue<tile::RingType> ring, Value cursor)
      : index(emitter.registersOf(cursor)[0]),
        parity(emitter.registersOf(cursor)[1]),
        full(emitter.advance(emitter.registersOf(ring).back(), emitter.mul(index, kMbarrierBytes))),
        free(emitter.advance(full, ring.getType().getStages() * kMbarrierBytes)) {}

  Value index, parity, full, free;
};

void wait(ThreadEmitter& e, Value barrier, Value parity) {
  // Only try_wait suspends the warp, so with test_wait it has to leave the issue slots to others by sleeping.
  e.ptx(e.target().hasClusters()
            ? "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1; @!done bra again; }"
            : "{ .reg .pred done; again: mbarrier.test_wait.parity.shared::cta.b64 done, [$0], $1; "
              "@!done nanosleep.u32 20; @!done bra again; }",
        {}, {barrier, parity}, Effects::Memory);
}

void arrive(PtxBuilder& builder, Value condition, Value barrier, Value bytesToCome = {}) {
  if (bytesToCome)
    builder.ptx("@$0 mbarrier.arrive.expect_tx.shared::cta.b64 _, [$1], $2;", {}, {condition, barrier, bytesToCome},
                Effects::Memory);
  else
    builder.ptx("@$0 mbarrier.arrive.shared::cta.b64 _, [$1];", {}, {condition, barrier}, Effects::Memory);
}

/// Lane r arrives in block r, of the cluster's first `blocks`.
void arriveInCluster(ThreadEmitter& e, Value barrier, int64_t blocks) {
  e.ptx(
      "{ .reg .b32 remote; @$0 mapa.shared::cluster.u32 remote, $1, $2; @$0 mbarrier.arrive.shared::cluster.b64 _, "
      "[remote]; }",
      {}, {e.less(e.lane(), blocks), barrier, e.lane()}, Effects::Memory);
}

/// Whether the ring's stages are sums that the leader of a pair writes in both blocks.
bool isFilledByPair(Value ring) {
  return tile::RingTraffic(ring).issuerSide == tile::Side::Fill && tile::blocksPerMma(ring.getDefiningOp()) > 1;
}

bool isFilledByLastRole(tile::RingOp ring) {
  return llvm::any_of(ring->getUsers(), [](Operation* user) {
    auto acquire = dyn_cast<tile::AcquireOp>(user);
    return acquire && acquire.getSide() == tile::Side::Fill && !user->getParentOfType<tile::RoleOp>()->getNextNode();
  });
}

/// A warp runs one mbarrier.init after another, so the warps share out the stages. But the last warp sets up the rings
/// of its role alone, and can then start on them without waiting for anybody.
LogicalResult emitRing(ThreadEmitter& e, tile::RingOp op) {
  const int64_t stages = op.getType().getStages();
  Registers addresses;
  for (const int64_t offset : e.allocator().allocate(op.getType())) addresses.push_back(e.sharedMemory(offset));
  e.bind(op, addresses);

  const tile::RingTraffic traffic(op);
  const int64_t releases = traffic.readers * (traffic.crossesBlocks || isFilledByPair(op) ? clusterOf(e) : 1);
  const Value awaitsPeer = traffic.issuerSide == tile::Side::Drain ? isLeaderOfPair(e, op) : Value();
  const int64_t lastWarp = e.team().warps - 1;
  const bool isOwn = isFilledByLastRole(op);
  const int64_t warps = isOwn ? 1 : std::min(lastWarp + 1, stages);
  const Value own = isOwn ? e.i32(0) : e.shuffleFrom(e.warp(), e.i32(0));
  const Value first = e.advance(addresses.back(), e.mul(own, kMbarrierBytes));
  const auto initialize = [&](int64_t barrier, int64_t count) {
    e.ptx(llvm::formatv("mbarrier.init.shared::cta.b64 [$0+{0}], {1};", barrier * kMbarrierBytes, count), {}, first,
          Effects::Memory);
  };
  const Value takesPart =
      isOwn ? e.equal(e.threadIndex(), lastWarp * tile::kLanes) : e.both(e.equal(e.lane(), 0), e.less(own, warps));
  emitIf(e, takesPart, [&] {
    for (int64_t stage = 0; stage < stages; stage += warps)
      emitIf(e, stage + warps > stages ? e.less(own, stages - stage) : Value(), [&] {
        emitIf(
            e, awaitsPeer, [&] { initialize(stage, traffic.fillers + (awaitsPeer ? 1 : 0)); },
            [&] { initialize(stage, traffic.fillers); });
        initialize(stages + stage, releases);
      });
  });
  return success();
}

LogicalResult emitStart(ThreadEmitter& e, tile::StartOp op) {
  e.bind(op, {e.scalarOf(op.getStage()), e.i32(0)});
  return success();
}

LogicalResult emitAdvance(ThreadEmitter& e, tile::AdvanceOp op) {
  const int64_t stages = op.getRing().getType().getStages();
  const int64_t steps = op.getStepsAttr().getInt();
  const Registers cursor = e.registersOf(op.getCursor());
  const Value ahead = e.add(cursor[0], steps % stages);
  const Value wraps = e.lessEqual(stages, ahead);
  const Value parity = e.bitXor(cursor[1], steps / stages % 2);
  e.bind(op, {e.select(wraps, e.sub(ahead, stages), ahead), e.bitXor(parity, e.convert(wraps, e.getI32Type()))});
  return success();
}

LogicalResult emitSeek(ThreadEmitter& e, tile::SeekOp op) {
  const int64_t stages = op.getRing().getType().getStages();
  const Value count = e.scalarOf(op.getCount());
  e.bind(op, {e.remUnsigned(count, stages), e.bitAnd(e.divUnsigned(count, stages), 1)});
  return success();
}

LogicalResult emitProbe(ThreadEmitter& e, tile::ProbeOp op) {
  const Stage stage(e, op.getRing(), op.getCursor());
  e.bind(op, e.ptx("mbarrier.test_wait.parity.shared::cta.b64 $0, [$1], $2;", e.getI1Type(), {stage.full, stage.parity},
                   Effects::Memory));
  return success();
}

/// Whether any acquire of the ring gives its buffer `index` to an op of these kinds.
template <class... Op>
bool isUsedBy(Value ring, size_t index) {
  return llvm::any_of(ring.getUsers(), [&](Operation* user) {
    return isa<tile::AcquireOp>(user) && llvm::any_of(user->getResult(index).getUsers(), llvm::IsaPred<Op...>);
  });
}

/// cp.async writes through the generic proxy after its producer has moved on, so the fence is the reader's.
bool feedsCopiesToTensorCores(tile::AcquireOp acquire) {
  const auto readsAsync = [](Operation* user) { return tile::startsAsyncMma(user) || tile::isIssued(user); };
  return llvm::any_of(acquire.getBuffers(), [&](OpResult buffer) {
    return llvm::any_of(buffer.getUsers(), readsAsync) &&
           isUsedBy<tile::AsyncCopyOp>(acquire.getRing(), buffer.getResultNumber());
  });
}

bool isInTensorMemory(tile::AcquireOp acquire) {
  return llvm::any_of(acquire.getRing().getType().getBuffers(), std::mem_fn(&tile::BufferType::isInTensorMemory));
}

void waitForStage(ThreadEmitter& e, tile::AcquireOp op, const Stage& stage) {
  const Value isLeader = tile::isByIssuer(op) ? isLeaderOfPair(e, op) : Value();
  // A new barrier counts the phase before its first as complete, so on the first lap every stage is free.
  if (op.getSide() == tile::Side::Fill)
    emitIf(e, isLeader, [&] { wait(e, stage.free, e.bitXor(stage.parity, 1)); });
  else if (op.getReady())
    emitIf(e, e.bitXor(e.scalarOf(op.getReady()), 1), [&] { wait(e, stage.full, stage.parity); });
  else
    wait(e, stage.full, stage.parity);
  if (feedsCopiesToTensorCores(op)) fenceAsyncProxy(e);
  if (isLeader && op.getSide() == tile::Side::Drain)
    emitIf(e, e.bitXor(isLeader, 1), [&] {
      e.warpBarrier();
      arriveInCluster(e, stage.full, 1);
    });
  // The issuer has one fence for all of its waits, ahead of what it issues next.
  if (isInTensorMemory(op) && !tile::isByIssuer(op)) fenceAfterThreadSync(e);
}

LogicalResult emitAcquire(ThreadEmitter& e, tile::AcquireOp op) {
  const Stage stage(e, op.getRing(), op.getCursor());
  waitForStage(e, op, stage);
  for (auto [buffer, first] : llvm::zip(op.getBuffers(), e.registersOf(op.getRing()))) {
    if (const auto type = cast<tile::BufferType>(buffer.getType()); type.isInTensorMemory()) {
      const int64_t column =
          tile::TensorMemory(e.kernel()).columnOf(op.getRing().getDefiningOp(), buffer.getResultNumber());
      e.bind(buffer, e.add(e.add(e.team().tensorMemory, e.mul(stage.index, type.tensorColumns())), column));
      continue;
    }
    const int64_t bytes = cast<tile::BufferType>(buffer.getType()).alignedBytes();
    // The upper bits of an address name the block in its cluster.
    const Value firstChunk = e.divUnsigned(e.bitAnd(LLVM::PtrToIntOp::create(e, e.getI32Type(), first), 0x3FFFF), 16);
    e.bind(buffer, {e.advance(first, e.mul(stage.index, bytes)), stage.full,
                    e.add(firstChunk, e.mul(stage.index, bytes / 16))});
  }
  return success();
}

/// Whether all that is computed from `op` goes into wgmmas that have been waited for at `release`, or into tensor
/// memory before it.
bool endsInTensorCore(Operation* op, tile::ReleaseOp release) {
  return llvm::all_of(op->getUsers(), [&](Operation* user) {
    if (!isa<tile::MmaOp, tile::TensorStoreOp>(user))
      return user->getNumResults() != 0 && isPure(user) && endsInTensorCore(user, release);
    Operation* end = release->getBlock()->findAncestorOpInBlock(isa<tile::MmaOp>(user) ? **user->user_begin() : *user);
    return end && end->isBeforeInBlock(release);
  });
}

tile::AcquireOp acquireOf(tile::ReleaseOp release) {
  for (Operation* user : release.getRing().getUsers())
    if (auto acquire = dyn_cast<tile::AcquireOp>(user); acquire && tile::releaseOf(acquire) == release) return acquire;
  llvm_unreachable("a release is verified to follow its acquire");
}

/// Whether the issuer's fence for the ring's cp.async also covers the producers' stores.
bool isFencedByIssuer(Value ring) {
  return llvm::any_of(ring.getUsers(), [](Operation* user) {
    auto acquire = dyn_cast<tile::AcquireOp>(user);
    return acquire && tile::isByIssuer(acquire) && feedsCopiesToTensorCores(acquire);
  });
}

/// An arrival orders ordinary accesses only before other ordinary ones. TMA may overwrite what an ld.shared or ldmatrix
/// is still reading, since ptxas sinks the arithmetic that uses it, mma.sync included, below the arrival. And a wgmma
/// may miss a store. A tile.copy has its own fence.
bool needsProxyFence(tile::ReleaseOp release) {
  for (auto [index, buffer] : llvm::enumerate(acquireOf(release).getBuffers()))
    for (Operation* access : buffer.getUsers()) {
      if (isa<tile::ReadOp>(access) && isUsedBy<tile::TmaLoadOp>(release.getRing(), index) &&
          !endsInTensorCore(access, release))
        return true;
      if (isa<tile::WriteOp>(access) && !isFencedByIssuer(release.getRing()) &&
          isUsedBy<tile::MmaOp, tile::Tcgen05MmaOp, tile::CopyScalesOp>(release.getRing(), index))
        return true;
    }
  return false;
}

/// Null if there are none.
Value tmaBytesOf(ThreadEmitter& e, tile::AcquireOp fill) {
  Value bytes;
  for (Operation* user : fill->getUsers())
    if (auto load = dyn_cast<tile::TmaLoadOp>(user))
      bytes = bytes ? e.add(bytes, bytesLoadedBy(e, load)) : bytesLoadedBy(e, load);
  return bytes;
}

LogicalResult emitRelease(ThreadEmitter& e, tile::ReleaseOp op) {
  const Stage stage(e, op.getRing(), op.getCursor());
  if (tile::isByIssuer(acquireOf(op))) {
    commitIssued(e, op, op.getSide() == tile::Side::Fill ? stage.full : stage.free);
    return success();
  }
  if (isInTensorMemory(acquireOf(op))) {
    if (op.getSide() == tile::Side::Fill) e.ptx("tcgen05.wait::st.sync.aligned;", {}, {}, Effects::Memory);
    fenceBeforeThreadSync(e);
  }
  if (needsProxyFence(op)) fenceAsyncProxy(e);
  e.warpBarrier();  // One lane speaks for the accesses of all.
  if (op.getSide() == tile::Side::Fill)
    arrive(e, e.equal(e.lane(), 0), stage.full, tmaBytesOf(e, acquireOf(op)));
  else if (tile::RingTraffic(op.getRing()).crossesBlocks)
    arriveInCluster(e, stage.free, clusterOf(e));
  else if (isFilledByPair(op.getRing()))
    arriveInCluster(e, stage.free, 1);
  else
    arrive(e, e.equal(e.lane(), 0), stage.free);
  return success();
}

LogicalResult emitInvite(ThreadEmitter& e, tile::InviteOp op) {
  const Stage stage(e, op.getRing(), op.getCursor());
  const int64_t bytes = tile::RingTraffic(op.getRing()).summedBytes;
  arrive(e, e.equal(e.team().thread, 0), stage.full, e.i32(bytes - bytes / clusterOf(e)));
  e.warpBarrier();
  arriveInCluster(e, stage.free, clusterOf(e));
  return success();
}

LogicalResult emitClusterSum(ThreadEmitter& e, tile::ClusterSumOp op) {
  const Stage stage(e, op.getRing(), op.getCursor());
  wait(e, stage.free, stage.parity);
  sendParts(e, op, stage.full);
  e.warpBarrier();
  arrive(e, e.equal(e.lane(), 0), stage.full);
  wait(e, stage.full, stage.parity);
  addParts(e, op);
  return success();
}

}  // namespace

void addRingRules(ThreadEmitter& emitter) {
  emitter.addTypeRule([](Type type) -> std::optional<SmallVector<Type>> {
    if (!isa<tile::CursorType>(type)) return std::nullopt;
    return SmallVector<Type>(2, IntegerType::get(type.getContext(), 32));
  });
  emitter.addRule(emitRing);
  emitter.addRule(emitStart);
  emitter.addRule(emitAdvance);
  emitter.addRule(emitSeek);
  emitter.addRule(emitProbe);
  emitter.addRule(emitAcquire);
  emitter.addRule(emitRelease);
  emitter.addRule(emitInvite);
  emitter.addRule(emitClusterSum);
}

}  // namespace warpsmith
