// cp.async, and the bulk copies with and without a tensor map.
//
// A bulk copy moves its data when it is issued, since nothing may touch its shared memory until it has completed.
#include <cstring>

#include "runtime/simulator/instructions/mbarrier.h"
#include "runtime/simulator/machine/tensor_map.h"

namespace warpsmith::sim {
namespace {

using Chunk = TensorMap::Chunk;
constexpr uint32_t kChunk = 16;

/// What one bulk copy moves.
struct Transfer {
  std::vector<Chunk> chunks;
  uint32_t bytes = 0;
  /// Where those land that an earlier kernel is still writing. A tile may load rows that it never uses.
  std::vector<uint32_t> racing;
};

/// The global side of a bulk copy: an address and a size, or a tensor map and coordinates.
class GlobalSide {
 public:
  /// `rank` is 0 without a tensor map.
  GlobalSide(Decoder& d, size_t rank) {
    if (rank == 0) {
      address_ = d.address(Space::Global);
    } else {
      std::tie(address_, coordinates_) = d.tensorAddress(rank);
    }
  }
  void takeSize(Decoder& d) {
    if (coordinates_.empty()) size_ = d.source(32);
  }
  uint32_t sharedAlignment() const { return coordinates_.empty() ? kChunk : 128; }

  /// Also checks the global memory.
  Transfer plan(Warp& warp, int lane, SharedPlace shared, bool write) const {
    Transfer transfer = coordinates_.empty() ? planLinear(warp, lane, shared) : planTiled(warp, lane, shared, write);
    Machine& machine = warp.block.machine;
    const Region* region = nullptr;
    for (const Chunk& chunk : transfer.chunks) {
      if (chunk.bytes == 0) continue;
      if (region == nullptr || !region->contains(chunk.address, chunk.bytes)) {
        region = &machine.memory.require(chunk.address, chunk.bytes, write, warp.block.grid.launch->regions);
      }
      if (!write && machine.proxies.racesWithOtherGrid(warp.block, chunk.address)) {
        transfer.racing.push_back(chunk.sharedOffset);
        continue;
      }
      machine.proxies.check(warp.block, Proxy::Async, chunk.address, chunk.bytes);
      if (machine.weak.active()) machine.weak.settle(warp.block.grid.rank, chunk.address, chunk.bytes);
    }
    return transfer;
  }

 private:
  Transfer planLinear(Warp& warp, int lane, SharedPlace shared) const {
    const uint64_t address = warp.get(address_, lane);
    Transfer transfer{.bytes = warp[size_][lane]};
    requireAligned(address, kChunk);
    if (transfer.bytes % kChunk != 0) misuse("its size of ", transfer.bytes, " bytes is not a multiple of 16");
    shared.block->shared.at({shared.offset, transfer.bytes});
    for (uint32_t at = 0; at < transfer.bytes; at += kChunk)
      transfer.chunks.push_back({shared.offset + at, address + at, kChunk});
    return transfer;
  }

  Transfer planTiled(Warp& warp, int lane, SharedPlace shared, bool write) const {
    const uint64_t address = warp.get(address_, lane);
    requireAligned(address, 64);
    locate(warp, Space::Generic, address + 64, 64, false, lane);
    const TensorMap map = TensorMap::read(locate(warp, Space::Generic, address, 64, false, lane));
    if (map.rank() != coordinates_.size()) misuse("the tensor map has rank ", map.rank());
    if (map.padded() && warp.block.grid.launch->kernel->target.sm < 100) misuse("padded elements need sm_100 or later");
    TensorMap::Coordinates corner{};
    for (size_t i = 0; i < coordinates_.size(); ++i) {
      corner[i] = static_cast<int32_t>(warp[coordinates_[i]][lane]);
      if (write && corner[i] < 0) fail(Result::IllegalInstruction, "a store cannot start at coordinate ", corner[i]);
    }
    Transfer transfer{.bytes = map.transferBytes()};
    map.forEachChunk(corner, shared.offset, [&](Chunk chunk) {
      // The hardware stores whole chunks, so a row that ends inside one is overrun.
      if (write && chunk.bytes != 0 && !map.padded()) chunk.bytes = kChunk;
      transfer.chunks.push_back(chunk);
    });
    return transfer;
  }

  Address address_;
  std::vector<Register> coordinates_;
  Register size_;
};

/// A copy into a chunk of `block` starts, or lands.
void beginChunk(Warp& warp, Block& block, uint32_t offset, const Effect& copy) {
  block.shared.beginAsyncWrite({offset, kChunk}, indexIn(block, warp));
  if (block.operands.tracks()) block.operands.write(offset, warp.order, copy);
}

void endChunk(Block& block, uint32_t offset, const MBarrier& signalled) {
  block.shared.endAsyncWrite({offset, kChunk});
  if (block.operands.tracks()) block.operands.land(offset, signalled.endOfPhase());
}

void loadInto(Warp& warp, Block& block, SharedPlace barrier, const std::shared_ptr<const Transfer>& transfer) {
  SharedMemory& shared = block.shared;
  const Effect copy = warp.order.issueBulkCopy();
  requireAlive(block);
  mbarrierAt(barrier);
  requireReleased(warp, barrier);
  for (const Chunk& chunk : transfer->chunks) {
    beginChunk(warp, block, chunk.sharedOffset, copy);
    uint8_t* to = shared.at({chunk.sharedOffset, kChunk});
    if (chunk.bytes == kChunk) {
      std::memcpy(to, hostPointer(chunk.address), kChunk);
    } else {
      std::memset(to, 0, kChunk);
      std::copy_n(hostPointer(chunk.address), chunk.bytes, to);
    }
  }
  for (const uint32_t offset : transfer->racing) std::memset(shared.at({offset, kChunk}), 0xFF, kChunk);
  warp.block.machine.defer(warp, [&block, barrier, transfer] {
    requireAlive(block);
    MBarrier& signalled = mbarrierAt(barrier);
    for (const Chunk& chunk : transfer->chunks) endChunk(block, chunk.sharedOffset, signalled);
    signalled.addBytes(-int64_t{transfer->bytes});
  });
}

Operation decodeBulkLoad(Decoder& d, Space space, size_t rank) {
  d.takeOne({"mbarrier::complete_tx::bytes"});
  const std::string_view ctaGroup = rank == 0 ? "" : d.takeAny({"cta_group::1", "cta_group::2"});
  if (!ctaGroup.empty()) d.requireSpecificSm(100, 121);
  // With .cta_group::2 the mbarrier may be that of the other block of the receiver's pair.
  const uint32_t pairBit = ctaGroup == "cta_group::2" ? 1 : 0;
  const Address address = d.address(space);
  GlobalSide source(d, rank);
  source.takeSize(d);
  const Address signalled = d.address(space);
  const std::optional<Register> receivers = d.take("multicast::cluster") ? d.source(16) : std::optional<Register>();
  takeCacheHints(d);
  return [=](Warp& warp, Mask mask) {
    for (const int lane : LanesOf(mask)) {
      const SharedPlace to = locateShared(warp, space, warp.get(address, lane), source.sharedAlignment());
      const SharedPlace barrier = locateMBarrier(warp, pairBit != 0 ? Space::ClusterShared : space, signalled, lane);
      if ((to.block->rank | pairBit) != (barrier.block->rank | pairBit)) {
        misuse("the data and the mbarrier are in different ", pairBit != 0 ? "pairs of blocks" : "blocks");
      }
      const auto transfer = std::make_shared<const Transfer>(source.plan(warp, lane, to, false));
      std::deque<Block>& blocks = warp.block.cluster.blocks;
      for (Block* receiver : multicastTargets(warp, receivers, lane, *to.block)) {
        const uint32_t signalledRank = (receiver->rank & ~pairBit) | (barrier.block->rank & pairBit);
        if (signalledRank >= blocks.size()) misuse("rank ", receiver->rank, " of the cluster has no peer");
        loadInto(warp, *receiver, {&blocks[signalledRank], barrier.offset}, transfer);
      }
    }
  };
}

Operation decodeBulkStore(Decoder& d, size_t rank) {
  d.takeOne({"bulk_group"});
  GlobalSide target(d, rank);
  const Address address = d.address(Space::Shared);
  target.takeSize(d);
  takeCacheHints(d);
  return [=](Warp& warp, Mask mask) {
    SharedMemory& shared = warp.block.shared;
    for (const int lane : LanesOf(mask)) {
      const SharedPlace from = locateShared(warp, Space::Shared, warp.get(address, lane), target.sharedAlignment());
      const auto transfer = std::make_shared<const Transfer>(target.plan(warp, lane, from, true));
      std::vector<uint8_t> data;
      for (const Chunk& chunk : transfer->chunks) {
        shared.beginAsyncRead({chunk.sharedOffset, kChunk}, warp.index);
        std::copy_n(shared.at({chunk.sharedOffset, kChunk}), chunk.bytes, std::back_inserter(data));
      }
      const auto release = [&shared, transfer] {
        for (const Chunk& chunk : transfer->chunks) shared.endAsyncRead({chunk.sharedOffset, kChunk});
      };
      warp.bulkCopies.add(lane, release, [transfer, data = std::move(data)] {
        const uint8_t* next = data.data();
        for (const Chunk& chunk : transfer->chunks) {
          std::copy_n(next, chunk.bytes, hostPointer(chunk.address));
          next += chunk.bytes;
        }
      });
    }
    warp.block.machine.noteProgress();
  };
}

Operation decodeCopyToPeer(Decoder& d) {
  d.takeOne({"mbarrier::complete_tx::bytes"});
  const Address target = d.address(Space::ClusterShared), source = d.address(Space::Shared);
  const Register size = d.source(32);
  return [=, signalled = d.address(Space::ClusterShared)](Warp& warp, Mask mask) {
    for (const int lane : LanesOf(mask)) {
      const uint32_t bytes = warp[size][lane];
      if (bytes % kChunk != 0) misuse("its size of ", bytes, " bytes is not a multiple of 16");
      const SharedPlace to = locateShared(warp, Space::ClusterShared, warp.get(target, lane), kChunk);
      const SharedPlace from = locateShared(warp, Space::Shared, warp.get(source, lane), kChunk);
      const SharedPlace barrier = locateMBarrier(warp, Space::ClusterShared, signalled, lane);
      if (to.block != barrier.block) misuse("the data and the mbarrier are in different blocks");
      mbarrierAt(barrier);
      // Only the receiver learns that the source has been read, so the source is not held.
      from.block->shared.beginAsyncRead({from.offset, bytes}, warp.index);
      from.block->shared.endAsyncRead({from.offset, bytes});
      const Effect copy = warp.order.issueBulkCopy();
      for (uint32_t at = 0; at < bytes; at += kChunk) beginChunk(warp, *to.block, to.offset + at, copy);
      warp.block.machine.defer(warp, [=] {
        requireAlive(*from.block);
        std::memmove(to.block->shared.at({to.offset, bytes}), from.block->shared.at({from.offset, bytes}), bytes);
        for (uint32_t at = 0; at < bytes; at += kChunk) endChunk(*to.block, to.offset + at, mbarrierAt(barrier));
        mbarrierAt(barrier).addBytes(-int64_t{bytes});
      });
    }
  };
}

/// Null unless the instruction commits or waits for a group.
Operation decodeGroupControl(Decoder& d, CopyGroups Warp::* groups) {
  if (d.take("commit_group")) return [=](Warp& warp, Mask mask) { (warp.*groups).commit(mask); };
  if (!d.take("wait_group")) return nullptr;
  const bool sourceOnly = groups == &Warp::bulkCopies && d.take("read");
  return [=, newest = d.immediate()](Warp& warp, Mask mask) { (warp.*groups).wait(mask, newest, sourceOnly); };
}

Operation decodeBulk(Decoder& d) {
  d.requireSm(90);
  if (Operation control = decodeGroupControl(d, &Warp::bulkCopies)) return control;
  const size_t rank = d.take("tensor") ? d.takeOne({"1d", "2d", "3d", "4d", "5d"})[0] - '0' : 0;
  if (rank != 0) d.take("tile");
  const Space to = d.takeSpace();
  if (d.take("prefetch")) {
    d.takeOne({"L2"});
    GlobalSide(d, rank).takeSize(d);
    takeCacheHints(d);
    return noOperation();
  }
  const Space from = d.takeSpace();
  d.kernel().usesAsyncShared = true;
  d.kernel().mixesGlobalProxies |= to == Space::Global || from == Space::Global;
  if ((to == Space::Shared || to == Space::ClusterShared) && from == Space::Global) return decodeBulkLoad(d, to, rank);
  if (to == Space::Global && from == Space::Shared) return decodeBulkStore(d, rank);
  if (to == Space::ClusterShared && from == Space::Shared && rank == 0) return decodeCopyToPeer(d);
  refusePtx("it cannot copy between these state spaces");
}

Operation decodeArriveAfterCopies(Decoder& d) {
  d.takeOne({"arrive"});
  d.takeType({"b64"});
  const bool counted = d.take("noinc");
  const Space space = d.takeSpace();
  return [=, address = d.address(space)](Warp& warp, Mask mask) {
    for (const int lane : LanesOf(mask)) {
      const SharedPlace barrier = locateMBarrier(warp, space, address, lane);
      if (!counted) mbarrierAt(barrier).addPending();
      warp.block.machine.defer(warp, [&warp, barrier, lane, before = warp.asyncCopies.added] {
        std::erase_if(warp.asyncCopies.pending, [&](const CopyGroups::Copy& copy) {
          if (copy.lane == lane && copy.number < before) copy.complete();
          return copy.lane == lane && copy.number < before;
        });
        mbarrierAt(barrier).arrive(1, warp.order.known);
      });
    }
  };
}

Operation decodeSmallCopy(Decoder& d) {
  if (d.takeSpace() != Space::Shared || d.takeSpace() != Space::Global) refusePtx("it copies from .global to .shared");
  const bool anySize = d.takeOne({"ca", "cg"}) == "ca";
  const Address target = d.address(Space::Shared), source = d.address(Space::Global);
  const uint64_t size = d.immediate();
  if (size != 16 && !(anySize && (size == 4 || size == 8))) refusePtx("it cannot copy ", size, " bytes");
  const bool hinted = d.take("L2::cache_hint");
  const std::optional<Predicate> ignoresSource = d.nextIsPredicate() ? d.predicate() : std::optional<Predicate>();
  const Register sourceSize = !ignoresSource && d.operandCount() > (hinted ? 4 : 3) ? d.source(32) : d.constant(size);
  if (hinted) d.source(64);
  takeCacheHints(d);
  return [=](Warp& warp, Mask mask) {
    const Mask ignoring = ignoresSource ? warp.test(*ignoresSource) : 0;
    for (const int lane : LanesOf(mask)) {
      const uint32_t bytes = (ignoring & bitOf(lane)) != 0 ? 0 : warp[sourceSize][lane];
      if (bytes > size) misuse("the source size ", bytes, " is more than the copy's ", size);
      std::array<uint8_t, kChunk> data{};
      if (bytes != 0) {
        requireAligned(warp.get(source, lane), size);
        std::memcpy(data.data(), locateForCopy(warp.block, warp.get(source, lane), bytes, false), bytes);
      }
      const uint64_t to = warp.get(target, lane);
      std::memset(locate(warp, Space::Shared, to, size, true, lane), kPoison, size);
      warp.asyncCopies.add(lane, nullptr, [=, &warp] {
        std::memcpy(locate(warp, Space::Shared, to, size, true, lane), data.data(), size);
      });
    }
  };
}

Operation decodeCopy(Decoder& d) {
  d.takeOne({"async"});
  if (d.take("bulk")) return decodeBulk(d);
  if (d.take("mbarrier")) return decodeArriveAfterCopies(d);
  if (Operation control = decodeGroupControl(d, &Warp::asyncCopies)) return control;
  if (!d.take("wait_all")) return decodeSmallCopy(d);
  return [](Warp& warp, Mask mask) {
    warp.asyncCopies.commit(mask);
    warp.asyncCopies.wait(mask, 0, false);
  };
}

}  // namespace

void addAsyncCopies(InstructionSet& set) { set.any["cp"] = decodeCopy; }

}  // namespace warpsmith::sim
