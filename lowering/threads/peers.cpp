// Counting calls, meeting other ranks and giving up on them.
#include "lowering/threads/peers.h"

#include "dialects/tile/peer_state.h"
#include "lowering/control_flow.h"
#include "lowering/threads/rules.h"

namespace warpsmith {
namespace {

namespace state = tile::peer_state;

/// The clock and the status word are slow to read, and a wait that succeeds is usually over sooner.
constexpr int64_t kAttemptsPerLook = 64;

Value loadState(ThreadEmitter& emitter, StringRef instruction, Type type, Value address, int64_t offset) {
  return emitter.ptx(instruction + " $0, [$1+" + Twine(offset) + "];", type, address, Effects::Memory).front();
}

/// Whether a report may hold every rank's address in registers, beside all that is being polled. A loop in its place
/// slows the polling of few ranks. A schedule that has rolled its own loops is short of registers.
bool hasRoomForPeers(tile::KernelOp kernel, ArrayRef<Value> peers) {
  constexpr size_t kMostPeers = 8;
  auto findRolled = [](Operation* op) {
    return op->hasAttr(kNoUnroll) ? WalkResult::interrupt() : WalkResult::advance();
  };
  return peers.size() <= kMostPeers && !kernel.walk(findRolled).wasInterrupted();
}

void reportIf(ThreadEmitter& emitter, Value condition, ArrayRef<Value> peers, state::Fault fault, Value rank = {}) {
  emitIf(emitter, condition, [&] {
    Value status = emitter.i32(static_cast<int64_t>(fault));
    if (rank) status = emitter.bitOr(status, emitter.shiftLeft(emitter.add(rank, 1), state::kFaultBits));
    auto reportTo = [&](Value peer) {
      emitter.ptx("st.relaxed.sys.global.b32 [$0+" + Twine(state::kStatus) + "], $1;", {}, {peer, status},
                  Effects::Memory);
    };
    if (hasRoomForPeers(emitter.kernel(), peers)) {
      llvm::for_each(peers, reportTo);
      return;
    }
    rolledLoop(emitter, std::ssize(peers), {}, [&](Value other, ValueRange) {
      reportTo(emitter.pick(other, peers));
      return Values();
    });
  });
}

LogicalResult emitEnterCall(ThreadEmitter& emitter, tile::EnterCallOp op) {
  const Type i64 = emitter.getI64Type();
  const Value local = emitter.scalarOf(op.getLocal());
  const Value counts = emitter.equal(emitter.bitOr(emitter.blockIndex(0), emitter.team().thread), 0);
  Value begun;
  if (op.getFirst())
    begun = emitter
                .ptx("@$2 atom.relaxed.gpu.global.add.u64 $0, [$1+" + Twine(state::kBegun) + "], 1;", i64,
                     {emitter.i64(0), local, counts}, Effects::Memory, /*tied=*/1)
                .front();
  const Value finished = loadState(emitter, "ld.relaxed.gpu.global.b64", i64, local, state::kFinished);
  emitter.bind(op, emitter.shiftRightUnsigned(finished, state::kBlockBits));
  if (!op.getFirst()) return success();
  // The shift drops the bits that only one of the two counts has.
  const Value underWay = emitter.shiftLeft(emitter.sub(begun, emitter.scalarOf(op)), state::kBlockBits);
  reportIf(emitter, emitter.both(counts, emitter.notEqual(underWay, 0)), emitter.registersOf(op.getPeers()),
           state::Fault::Overlap);
  return success();
}

/// The blocks' shares add up to one call, so the count of calls moves only when the last of them has been added.
LogicalResult emitLeaveCall(ThreadEmitter& emitter, tile::LeaveCallOp op) {
  const Value rest = emitter.sub((int64_t{1} << state::kBlockBits) + 1, emitter.blockCount(0));
  const Value share = emitter.select(emitter.equal(emitter.blockIndex(0), 0), rest, 1);
  emitter.synchronize(/*acrossWarps=*/true);
  emitter.ptx("@$2 red.relaxed.gpu.global.add.u64 [$0+" + Twine(state::kFinished) + "], $1;", {},
              {emitter.scalarOf(op.getLocal()), emitter.zeroExtend(share, emitter.getI64Type()),
               emitter.equal(emitter.team().thread, 0)},
              Effects::Memory);
  return success();
}

/// One thread's part of a barrier: it tells rank `other` that this block has come, and waits to hear the same.
Value meet(ThreadEmitter& emitter, tile::PeerBarrierOp op, Value other) {
  const Type i64 = emitter.getI64Type();
  const Registers peers = emitter.registersOf(op.getPeers());
  const Value line = emitter.add(emitter.mul(emitter.blockIndex(0), 2), op.getPhase());
  auto flag = [&](Value base, Value rank) {
    return emitter.add(base,
                       emitter.zeroExtend(emitter.mul(emitter.add(emitter.mul(line, peers.size()), rank), 8), i64));
  };
  // No flag is ever reset: each call writes its own number, and the first is 1.
  const Value token =
      emitter.bitOr(emitter.shiftLeft(emitter.add(emitter.scalarOf(op.getCall()), 1), state::kSignatureBits),
                    emitter.bitAnd(emitter.scalarOf(op.getSignature()), llvm::maxUIntN(state::kSignatureBits)));
  const Value rank = emitter.convert(emitter.scalarOf(op.getRank()), emitter.getI32Type());
  // The multicast accesses lie between the two barriers. The fences are on this side of the flags, since the other rank
  // may run a variant without any. One thread's fence serves the block, and each is as slow as a fence.sc.sys.
  auto fenceAliasesIn = [&](uint64_t phase) {
    if (op.getMulticast() && op.getPhase() == phase) emitter.ptx("fence.proxy.alias;", {}, {}, Effects::Memory);
  };
  fenceAliasesIn(1);
  emitter.ptx("st.release.sys.global.b64 [$0+" + Twine(state::kFlags) + "], $1;", {},
              {flag(emitter.pick(other, peers), rank), token}, Effects::Memory);

  const Value own = flag(emitter.scalarOf(op.getLocal()), other);
  const PeerWait::Attempt last = PeerWait(emitter, op).until(i64, other, [&]() -> PeerWait::Attempt {
    const Value seen = loadState(emitter, "ld.acquire.sys.global.b64", i64, own, state::kFlags);
    return {{seen}, emitter.lessUnsigned(emitter.bitXor(seen, token), int64_t{1} << state::kSignatureBits)};
  });
  fenceAliasesIn(0);
  const Value missed = emitter.notEqual(last.values.front(), token);
  reportIf(emitter, emitter.both(last.arrived, missed), peers, state::Fault::Mismatch);
  return missed;
}

LogicalResult emitPeerBarrier(ThreadEmitter& emitter, tile::PeerBarrierOp op) {
  const int64_t world = std::ssize(op.getPeers());
  const int64_t threads = emitter.team().warps * tile::kLanes;
  if (threads < world) return op.emitOpError() << "needs a thread for each of its " << world << " ranks";
  emitter.synchronize(/*acrossWarps=*/true);
  const Value thread = emitter.team().thread;
  const Value missed = when(emitter, emitter.lessUnsigned(thread, world), emitter.truth(false), [&]() -> Registers {
                         return {meet(emitter, op, thread)};
                       }).front();
  const Value anyMissed = emitter
                              .ptx("barrier.red.or.pred $0, $1, " + Twine(threads) + ", $2;", emitter.getI1Type(),
                                   {emitter.team().barrier, missed}, Effects::Memory)
                              .front();
  emitter.bind(op, emitter.bitXor(anyMissed, 1));
  return success();
}

}  // namespace

Registers PeerWait::consultClock(Value since, Value awaited) {
  ThreadEmitter& emitter = *emitter_;
  const Value now = emitter.ptx("mov.u64 $0, %globaltimer;", emitter.getI64Type(), {}, Effects::Ordered).front();
  since = emitter.select(emitter.equal(since, 0), now, since);
  const Value status = loadState(emitter, "ld.relaxed.sys.global.b32", emitter.getI32Type(), local_, state::kStatus);
  const Value late = emitter.less(timeout_, emitter.sub(now, since));
  reportIf(emitter, emitter.both(late, emitter.equal(status, 0)), peers_, state::Fault::Timeout, awaited);
  return {since, emitter.bitOr(late, emitter.notEqual(status, 0))};
}

PeerWait::Attempt PeerWait::until(TypeRange types, Value awaited, function_ref<Attempt()> attempt) {
  ThreadEmitter& emitter = *emitter_;
  // The attempts so far and the time, then the last attempt.
  Values start = {emitter.i32(0), emitter.i64(0), emitter.truth(false)};
  for (const Type type : types) start.push_back(emitter.as(0, type));
  const Values end = doWhile(emitter, start, [&](ValueRange before) {
    const Attempt made = attempt();
    const Value missing = emitter.bitXor(made.arrived, 1);
    const Value attempts = emitter.add(before[0], 1);
    const Value looks = emitter.both(missing, emitter.equal(emitter.remUnsigned(attempts, kAttemptsPerLook), 0));
    const Values clock =
        when(emitter, looks, {before[1], emitter.truth(false)}, [&] { return consultClock(before[1], awaited); });
    Values after = {emitter.both(missing, emitter.bitXor(clock[1], 1)), attempts, clock[0], made.arrived};
    after.append(made.values);
    return after;
  });
  return {Registers(ArrayRef(end).take_back(types.size())), end[2]};
}

void addPeerRules(ThreadEmitter& emitter) {
  emitter.addRule(emitEnterCall);
  emitter.addRule(emitLeaveCall);
  emitter.addRule(emitPeerBarrier);
}

}  // namespace warpsmith
