// The barriers of a warp, a block and a cluster.
#include "runtime/simulator/instructions/memory_operands.h"
#include "runtime/simulator/instructions/warp_exchange.h"

namespace warpsmith::sim {
namespace {

Operation decodeWarpBarrier(Decoder& d) {
  d.takeOne({"sync"});
  return [members = d.source(32)](Warp& warp, Mask mask) {
    Meeting& meeting = warp.warpBarrier;
    meeting.arrive(mask);
    for (const int lane : LanesOf(lanesWithAllMembers(warp, members, mask & meeting.arrived, meeting.arrived))) {
      meeting.release(warp[members][lane]);
    }
    warp.stall(meeting.leave(mask));
  };
}

void completeIfFull(NamedBarrier& barrier, const Block& block) {
  const uint32_t needed = barrier.expected == 0 ? block.liveWarps : barrier.expected / kLanes;
  if (barrier.warps < needed) return;
  if (barrier.expected == 0) barrier.clocks.arrived.join(block.exited);
  barrier.clocks.completePhase();
  barrier = {.phase = barrier.phase + 1, .result = barrier.votes, .clocks = std::move(barrier.clocks)};
}

void arrive(NamedBarrier& barrier, uint32_t threads) {
  if (threads % kLanes != 0) misuse("a barrier cannot count ", threads, " threads, which is not whole warps");
  if (barrier.warps != 0 && barrier.expected != threads) {
    misuse("the warps at this barrier disagree on its thread count: ", barrier.expected, " and ", threads);
  }
  barrier.expected = threads;
  ++barrier.warps;
}

struct BlockBarrier {
  Register id;
  Register threads;
  bool waits;
  /// For bar.red: "popc", "and" or "or".
  std::string_view reduction;
  Register result;
  Predicate vote;

  void operator()(Warp& warp, Mask mask) const {
    const uint32_t index = warp[id][firstLane(mask)];
    if (index >= warp.block.barriers.size()) misuse("there is no barrier ", index);
    NamedBarrier& barrier = warp.block.barriers[index];
    Meeting& meeting = warp.blockBarrier;
    const Mask fresh = mask & ~meeting.arrived & ~meeting.released;
    meeting.arrive(mask);
    if (!reduction.empty()) {
      barrier.votes[0] += std::popcount(fresh & ~warp.test(vote));
      barrier.votes[1] += std::popcount(fresh & warp.test(vote));
    }
    if (meeting.arrived == warp.live) {
      if (!warp.blockBarrierPhase) {
        warp.blockBarrierPhase = barrier.phase;
        arrive(barrier, warp[threads][firstLane(mask)]);
        barrier.clocks.arrived.join(warp.order.known);
      }
      if (barrier.phase == *warp.blockBarrierPhase) completeIfFull(barrier, warp.block);
      if (!waits || barrier.phase != *warp.blockBarrierPhase) {
        if (waits) warp.order.known.join(barrier.clocks.completed);
        warp.blockBarrierPhase.reset();
        meeting.release(kAllLanes);
      }
    }
    const Mask waiting = meeting.leave(mask);
    warp.stall(waiting);
    if (reduction.empty()) return;
    const auto [against, inFavour] = barrier.result;
    const bool carried = reduction == "and" ? against == 0 : inFavour != 0;
    warp.fill(result, reduction == "popc" ? inFavour : static_cast<uint32_t>(carried), mask & ~waiting);
  }
};

Operation decodeBlockBarrier(Decoder& d) {
  d.take("cta");
  d.take("aligned");
  const std::string_view kind = d.takeOne({"sync", "arrive", "red"});
  BlockBarrier barrier{.waits = kind != "arrive"};
  if (kind == "red") {
    barrier.reduction = d.takeOne({"popc", "and", "or"});
    barrier.result = d.destination(d.takeType({"u32", "pred"}).bits);
  }
  barrier.id = d.source(32);
  const bool counted = kind == "arrive" || d.operandCount() == (kind == "red" ? 4 : 2);
  barrier.threads = counted ? d.source(32) : d.constant(0);
  if (kind == "red") barrier.vote = d.predicate();
  return barrier;
}

Operation decodeClusterBarrier(Decoder& d) {
  d.requireSm(90);
  d.take("aligned");
  const bool arrives = d.takeOne({"arrive", "wait"}) == "arrive";
  const Ordering ordering = takeOrdering(d, Space::Shared, {true, !arrives, arrives});
  if (!arrives) {
    return [](Warp& warp, Mask mask) {
      for (const int lane : LanesOf(mask)) {
        if (warp.clusterArrivals[lane] > warp.block.cluster.barrierPhase) warp.stall(bitOf(lane));
      }
      warp.order.known.join(warp.block.cluster.barrierClocks.completed);
    };
  }
  return [=](Warp& warp, Mask mask) {
    Cluster& cluster = warp.block.cluster;
    ordering.before(warp);
    cluster.barrierClocks.arrived.join(warp.order.known);
    for (const int lane : LanesOf(mask)) {
      if (warp.clusterArrivals[lane]++ > cluster.barrierPhase) misuse("it arrives twice in one phase");
      ++cluster.barrierArrivals;
    }
    cluster.advanceBarrier();
  };
}

Operation decodeBarrier(Decoder& d) {
  if (d.take("warp")) return decodeWarpBarrier(d);
  return d.take("cluster") ? decodeClusterBarrier(d) : decodeBlockBarrier(d);
}

}  // namespace

void addBarriers(InstructionSet& set) { set.any.insert({{"bar", decodeBarrier}, {"barrier", decodeBarrier}}); }

}  // namespace warpsmith::sim
