// The tcgen05 instructions that allocate tensor memory and order its accesses.
#include "runtime/simulator/instructions/tcgen05.h"

#include "runtime/simulator/instructions/mbarrier.h"

namespace warpsmith::sim {
namespace {

void takeSyncAligned(Decoder& d) {
  d.takeOne({"sync"});
  d.takeOne({"aligned"});
}

/// Runs `perform(memory)` on each block's tensor memory, once a warp of each has brought the same `request`. Returns
/// its result, or nothing while the warp has to wait. The ISA does not promise that wait, so it orders nothing.
template <class Perform>
std::optional<uint32_t> collectively(Warp& warp, uint32_t ctaGroup, uint64_t request, Perform perform) {
  if (ctaGroup == 1) return perform(warp.block.tensorMemory);
  PairRequest& own = warp.block.pairRequest;
  if (own.warp == &warp && own.result) return std::exchange(own, {}).result;
  if (own.warp == nullptr) own = {&warp, request};
  Block& peer = *blocksOfGroup(warp, ctaGroup)[~warp.block.rank & 1];
  if (own.warp != &warp || peer.pairRequest.warp == nullptr || peer.pairRequest.result) {
    warp.stall(kAllLanes);
    return std::nullopt;
  }
  if (peer.pairRequest.request != request) misuse("the two blocks of the pair allocate or free different columns");
  own = {};
  peer.pairRequest.result = perform(peer.tensorMemory);
  warp.block.machine.noteProgress();
  return perform(warp.block.tensorMemory);
}

Operation decodeAllocate(Decoder& d) {
  const uint32_t ctaGroup = takeCtaGroup(d);
  takeSyncAligned(d);
  const Space space = d.take("shared::cta") ? Space::Shared : Space::Generic;
  d.takeType({"b32"});
  const Address result = d.address(space);
  return [=, size = d.source(32)](Warp& warp, Mask mask) {
    if (!convergeWholeWarp(warp, mask)) return;
    const uint32_t columns = uniformValue(warp, {size});
    const std::optional<uint32_t> first =
        collectively(warp, ctaGroup, columns, [&](TensorMemory& memory) { return memory.allocate(columns); });
    if (!first) return;
    const SharedPlace place = locateShared(warp, space, warp.get(result, 0), sizeof *first);
    if (place.block != &warp.block) misuse("it writes the address to the shared memory of another block");
    // The ISA orders this store with every later access to its address, so a bulk copy needs no proxy fence.
    std::memcpy(warp.block.shared.access({place.offset, sizeof *first}, true, SharedMemory::kRemote), &*first,
                sizeof *first);
  };
}

Operation decodeFree(Decoder& d) {
  const uint32_t ctaGroup = takeCtaGroup(d);
  takeSyncAligned(d);
  d.takeType({"b32"});
  const Register address = d.source(32);
  return [=, size = d.source(32)](Warp& warp, Mask mask) {
    if (!convergeWholeWarp(warp, mask)) return;
    const uint32_t first = uniformValue(warp, {address}), columns = uniformValue(warp, {size});
    const auto free = [&](TensorMemory& memory) {
      memory.free(first, columns);
      return first;
    };
    if (!collectively(warp, ctaGroup, (uint64_t{first} + 1) << 32 | columns, free)) return;
    // The peer may have exited by now, but what it did is still on record.
    const Effect effect = warp.order.issue(Effect::Kind::Free);
    for (uint32_t i = 0; i < ctaGroup; ++i) {
      warp.block.cluster.blocks[warp.block.rank ^ i].tensorMemory.requireIdle(first, columns, warp.order, effect);
    }
  };
}

Operation decodeRelinquish(Decoder& d) {
  takeCtaGroup(d);
  takeSyncAligned(d);
  return [](Warp& warp, Mask mask) {
    if (convergeWholeWarp(warp, mask)) warp.block.tensorMemory.relinquish();
  };
}

Operation decodeWait(Decoder& d, Effect::Kind kind) {
  takeSyncAligned(d);
  return [=](Warp& warp, Mask mask) {
    if (!convergeWholeWarp(warp, mask)) return;
    warp.order.wait(kind);
    if (kind == Effect::Kind::Load) warp.scoreboard.retireTensorLoads();
  };
}

Operation decodeCommit(Decoder& d) {
  const uint32_t ctaGroup = takeCtaGroup(d);
  d.takeOne({"mbarrier::arrive::one"});
  const Space space = d.take("shared::cluster") ? Space::ClusterShared : Space::Generic;
  d.takeType({"b64"});
  // Generic addressing also takes the 32 bits of a shared address, as ptxas does.
  const Address address = d.address(space);
  const Space addressed = address.base.wide ? space : Space::ClusterShared;
  const std::optional<Register> receivers = d.take("multicast::cluster") ? d.source(16) : std::optional<Register>();
  return [=](Warp& warp, Mask mask) {
    blocksOfGroup(warp, ctaGroup);
    for (const int lane : LanesOf(mask)) {
      const SharedPlace named = locateMBarrier(warp, addressed, address, lane);
      std::vector<SharedPlace> barriers;
      for (Block* block : multicastTargets(warp, receivers, lane, *named.block)) {
        mbarrierAt(barriers.emplace_back(block, named.offset));
        requireReleased(warp, barriers.back());
      }
      warp.order.commit(lane, [barriers](const VectorClock& completed) {
        for (const SharedPlace barrier : barriers) mbarrierAt(barrier).arrive(1, completed);
      });
    }
  };
}

Operation decodeTcgen05(Decoder& d) {
  d.requireSpecificSm(100, 110);
  d.kernel().usesTensorMemory = d.kernel().usesAsyncShared = true;
  const std::string_view name =
      d.takeOne({"alloc", "dealloc", "relinquish_alloc_permit", "mma", "cp", "ld", "st", "wait::ld", "wait::st",
                 "commit", "fence::before_thread_sync", "fence::after_thread_sync"});
  if (name == "alloc") return decodeAllocate(d);
  if (name == "dealloc") return decodeFree(d);
  if (name == "relinquish_alloc_permit") return decodeRelinquish(d);
  if (name == "mma") return decodeTensorMma(d);
  if (name == "cp") return decodeTensorCopy(d);
  if (name == "ld") return decodeTensorLoad(d);
  if (name == "st") return decodeTensorStore(d);
  if (name == "commit") return decodeCommit(d);
  if (name.starts_with("wait")) return decodeWait(d, name == "wait::ld" ? Effect::Kind::Load : Effect::Kind::Store);
  if (name == "fence::before_thread_sync") return [](Warp& warp, Mask) { warp.order.fenceBeforeSync(); };
  return [](Warp& warp, Mask) { warp.order.fenceAfterSync(); };
}

}  // namespace

uint32_t takeCtaGroup(Decoder& d) {
  const uint32_t size = d.takeOne({"cta_group::1", "cta_group::2"}).back() - '0';
  if (const uint32_t earlier = std::exchange(d.kernel().ctaGroup, size); earlier != 0 && earlier != size) {
    refusePtx("an earlier tcgen05 instruction of the kernel has .cta_group::", earlier);
  }
  return size;
}

std::vector<Block*> blocksOfGroup(Warp& warp, uint32_t ctaGroup) {
  if (ctaGroup == 1) return {&warp.block};
  std::deque<Block>& blocks = warp.block.cluster.blocks;
  if (blocks.size() % 2 != 0) misuse(".cta_group::2 needs pairs of blocks, but the cluster has ", blocks.size());
  if (const Block& peer = blocks[warp.block.rank ^ 1]; peer.liveWarps == 0) {
    misuse(".cta_group::2 needs ", peer.describe(), ", which has exited");
  }
  return {&blocks[warp.block.rank & ~1U], &blocks[warp.block.rank | 1]};
}

bool convergeWholeWarp(Warp& warp, Mask mask) {
  if (warp.live != kAllLanes) misuse("it needs all 32 threads of the warp");
  return warp.converge(mask);
}

uint32_t uniformValue(Warp& warp, const Address& operand) {
  const uint64_t value = warp.get(operand, 0);
  for (int lane = 1; lane < kLanes; ++lane) {
    if (warp.get(operand, lane) != value) misuse("lanes 0 and ", lane, " disagree on an operand");
  }
  return value;
}

SharedMatrix matrixOfDescriptor(uint64_t descriptor) {
  const uint64_t swizzle = descriptor >> 61;
  if ((descriptor >> 46 & 7) != 1 || (descriptor >> 53 & 0xFF) != 0) {
    misuse("the shared-memory descriptor ", hex(descriptor), " needs 1 in bits 46 to 48 and 0 in bits 53 to 60");
  }
  if (swizzle == 1 || (descriptor >> 52 & 1) != 0) {
    fail(Result::NotSupported, "the swizzle with 32-byte atoms and absolute leading addresses are not simulated");
  }
  if (swizzle % 2 != 0) misuse("the shared-memory descriptor ", hex(descriptor), " has the invalid swizzle ", swizzle);
  return {descriptor, swizzle == 0 ? SharedMatrix::kChunk : 256U >> swizzle / 2};
}

const uint8_t* readOperand(Warp& warp, const Effect& effect, Block& block, SharedSpan chunk) {
  const uint8_t* bytes = block.shared.at(chunk);
  block.operands.read(chunk.offset, warp.order, effect);
  return bytes;
}

void addTcgen05(InstructionSet& set) { set.any["tcgen05"] = decodeTcgen05; }

}  // namespace warpsmith::sim
