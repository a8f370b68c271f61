// The mbarrier instructions, and the store that signals one.
#include "runtime/simulator/instructions/mbarrier.h"

#include <cstring>

namespace warpsmith::sim {
namespace {

/// Runs `change(warp, lane, place)` for each lane.
template <class Change>
Operation forEachBarrier(Space space, Address address, Change change) {
  return [=](Warp& warp, Mask mask) {
    for (const int lane : LanesOf(mask)) change(warp, lane, locateMBarrier(warp, space, address, lane));
    warp.block.machine.noteProgress();
  };
}

Operation decodeArrive(Decoder& d, Space space, bool drops) {
  const Ordering ordering = takeOrdering(d, Space::Shared, {.releases = true, .scope = Scope::Block});
  const bool announces = d.take("expect_tx");
  if (announces) d.requireSm(90);
  d.take("noComplete");
  if (space == Space::ClusterShared && d.peek().terms[0].name != "_") refusePtx("a remote arrival returns nothing");
  const Register state = d.destination(64);
  const Address address = d.address(space);
  const Register amount = announces || d.hasOperand() ? d.source(32) : d.constant(1);
  return forEachBarrier(space, address, [=](Warp& warp, int lane, SharedPlace place) {
    MBarrier& barrier = mbarrierAt(place);
    const uint32_t count = announces ? 1 : warp[amount][lane];
    ordering.before(warp);
    if (announces) barrier.addBytes(warp[amount][lane]);
    if (drops) barrier.drop(count);
    warp.set(state, lane, barrier.phase());
    barrier.arrive(count, warp.order.known);
  });
}

Operation decodeWait(Decoder& d, Space space, bool mayHaveTimeLimit) {
  if (mayHaveTimeLimit) d.requireSm(90);
  takeOrdering(d, Space::Shared);
  const bool byParity = d.take("parity");
  const Register to = d.destination(1);
  const Address address = d.address(space);
  const Register phase = d.source(byParity ? 32 : 64);
  if (mayHaveTimeLimit && d.hasOperand()) d.source(32);
  return [=](Warp& warp, Mask mask) {
    Mask done = 0;
    std::optional<uint64_t> lastAddress;
    const MBarrier* barrier = nullptr;
    bool learnt = false;
    for (const int lane : LanesOf(mask)) {
      if (std::exchange(lastAddress, warp.get(address, lane)) != warp.get(address, lane)) {
        const SharedPlace place = locateMBarrier(warp, space, address, lane);
        if (place.block != &warp.block) misuse("it waits on the mbarrier of another block");
        barrier = &mbarrierAt(place);
        learnt = false;
      }
      // The hardware keeps one bit of the phase, so a waiter that is two phases behind sees its phase as still open.
      if (((barrier->phase() ^ warp.get(phase, lane)) & 1) == 0) continue;
      done |= bitOf(lane);
      if (!std::exchange(learnt, true)) warp.order.known.join(barrier->completed());
    }
    warp.writePredicate(to, done, mask);
    if (done != mask) warp.notePoll();
  };
}

Operation decodeMBarrier(Decoder& d) {
  const std::string_view kind =
      d.takeOne({"init", "inval", "arrive", "arrive_drop", "expect_tx", "complete_tx", "test_wait", "try_wait"});
  const Space space = d.takeSpace();
  if (space != Space::Generic && windowOf(space) != windowOf(Space::Shared))
    refusePtx("an mbarrier is in shared memory");
  d.takeType({"b64"});
  if (kind.starts_with("arrive")) return decodeArrive(d, space, kind == "arrive_drop");
  if (kind.ends_with("_wait")) return decodeWait(d, space, kind == "try_wait");
  const Address address = d.address(space);
  if (kind == "inval") {
    return forEachBarrier(space, address,
                          [](Warp&, int, SharedPlace place) { place.block->mbarriers.erase(place.offset); });
  }
  const Register amount = d.source(32);
  if (kind == "init") {
    return forEachBarrier(space, address, [=](Warp& warp, int lane, SharedPlace place) {
      std::optional<uint32_t> sequence;
      if (warp.block.operands.tracks()) sequence = warp.block.cluster.newSequences(1);
      const MBarrier barrier(warp[amount][lane], sequence);
      warp.order.known.add(barrier.initialisation());
      place.block->mbarriers.insert_or_assign(place.offset, barrier);
      place.block->unreleasedMBarriers.insert(place.offset);
    });
  }
  d.requireSm(90);
  takeOrdering(d, Space::Shared);
  return forEachBarrier(space, address,
                        [=, sign = kind == "expect_tx" ? 1 : -1](Warp& warp, int lane, SharedPlace place) {
                          mbarrierAt(place).addBytes(sign * int64_t{warp[amount][lane]});
                        });
}

}  // namespace

SharedPlace locateMBarrier(Warp& warp, Space space, const Address& address, int lane) {
  const SharedPlace place = locateShared(warp, space, warp.get(address, lane), 8);
  place.block->shared.at({place.offset, 8});
  requireReleased(warp, place);
  return place;
}

void requireReleased(const Warp& warp, SharedPlace barrier) {
  const auto found = barrier.block->mbarriers.find(barrier.offset);
  if (found != barrier.block->mbarriers.end() && !warp.order.known.covers(found->second.initialisation())) {
    misuse("it uses an mbarrier of ", barrier.block->describe(), ", but no barrier leads here from its initialisation");
  }
  if (barrier.block == &warp.block || !barrier.block->unreleasedMBarriers.contains(barrier.offset)) return;
  misuse("it uses an mbarrier of ", barrier.block->describe(),
         ", where no fence.mbarrier_init or release has followed its initialisation");
}

std::vector<Block*> multicastTargets(Warp& warp, std::optional<Register> mask, int lane, Block& otherwise) {
  if (!mask) return {&otherwise};
  std::deque<Block>& blocks = warp.block.cluster.blocks;
  std::vector<Block*> targets;
  for (const size_t rank : LanesOf(warp[*mask][lane] & 0xFFFF)) {
    if (rank >= blocks.size()) misuse("the multicast mask names rank ", rank, " in a cluster of ", blocks.size());
    targets.push_back(&blocks[rank]);
  }
  return targets;
}

MBarrier& mbarrierAt(SharedPlace place) {
  requireAlive(*place.block);
  return place.block->mbarrier(place.offset);
}

Operation decodeAsyncStore(Decoder& d) {
  d.requireSm(90);
  d.takeAny({"weak", "cluster"});
  d.takeOne({"mbarrier::complete_tx::bytes"});
  const Space space = d.take("shared::cluster") ? Space::ClusterShared : Space::Generic;
  MemoryValue value(d);
  if (value.type().bits < 32 || value.bytes() > 16) refusePtx("it stores up to 16 bytes of 32-bit or 64-bit elements");
  const Address address = d.address(space);
  value.takeSources(d);
  return [=, signalled = d.address(space)](Warp& warp, Mask mask) {
    Staging staging;
    value.toMemory(warp, staging.pointers, mask);
    const uint32_t bytes = value.bytes();
    for (const int lane : LanesOf(mask)) {
      const SharedPlace to = locateShared(warp, space, warp.get(address, lane), bytes);
      const SharedPlace barrier = locateMBarrier(warp, space, signalled, lane);
      if (to.block != barrier.block) misuse("the data and the mbarrier are in different blocks");
      mbarrierAt(barrier);
      // The old bytes may be gone at once, and the new ones come late.
      std::memset(to.block->shared.access({to.offset, bytes}, true, SharedMemory::kRemote), kPoison, bytes);
      warp.block.machine.defer(warp, [=, data = staging.buffers[lane]] {
        std::memcpy(to.block->shared.at({to.offset, bytes}), data.data(), bytes);
        mbarrierAt(barrier).addBytes(-int64_t{bytes});
      });
    }
  };
}

void addMBarriers(InstructionSet& set) { set.any["mbarrier"] = decodeMBarrier; }

}  // namespace warpsmith::sim
