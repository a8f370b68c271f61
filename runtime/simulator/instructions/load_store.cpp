// Loads, stores, fences and cache hints.
#include "runtime/simulator/instructions/mbarrier.h"

namespace warpsmith::sim {
namespace {

void checkProxy(const Warp& warp, const Located& located, uint32_t bytes) {
  for (const int lane : LanesOf(warp.block.grid.launch->kernel->mixesGlobalProxies ? located.global : 0)) {
    warp.block.machine.proxies.check(warp.block, Proxy::Generic, reinterpret_cast<uintptr_t>(located.pointers[lane]),
                                     bytes);
  }
}

Operation decodeLoad(Decoder& d) {
  const Space space = d.takeSpace();
  const Ordering ordering = takeOrdering(d, space);
  d.take("nc");
  MemoryValue value(d);
  value.takeDestinations(d);
  const Access access{space, d.address(space), value.bytes(), false};
  takeCacheHints(d);
  return [=](Warp& warp, Mask mask) {
    Located located = locate(warp, access, mask);
    // A strong load may poll for what a multicast store brings.
    if (!ordering.strong) checkProxy(warp, located, access.bytes);
    WeakMemory& weak = warp.block.machine.weak;
    Lanes<MemoryValue::Buffer> seen;
    for (const int lane : LanesOf(weak.active() ? located.global : 0)) {
      const auto address = reinterpret_cast<uintptr_t>(std::exchange(located.pointers[lane], seen[lane].data()));
      weak.load(agentOf(warp), address, seen[lane].data(), access.bytes, ordering.strong);
    }
    value.toRegisters(warp, located.pointers, mask);
    if (ordering.strong) warp.notePoll();
    ordering.after(warp);
  };
}

Operation decodeStore(Decoder& d) {
  d.instruction().kind = Instruction::Kind::Store;
  if (d.take("async")) return decodeAsyncStore(d);
  const Space space = d.takeSpace();
  if (space == Space::Constant || space == Space::Parameter) refusePtx("that state space is read-only");
  const Ordering ordering = takeOrdering(d, space);
  MemoryValue value(d);
  const Access access{space, d.address(space), value.bytes(), true};
  value.takeSources(d);
  takeCacheHints(d);
  return [=, kernel = &d.kernel()](Warp& warp, Mask mask) {
    const Located located = locate(warp, access, mask);
    Machine& machine = warp.block.machine;
    ordering.before(warp);
    for (const int lane : LanesOf(kernel->mixesGlobalProxies ? located.global : 0)) {
      machine.proxies.noteStore(warp.block, Proxy::Generic, reinterpret_cast<uintptr_t>(located.pointers[lane]),
                                access.bytes);
    }
    const Mask buffered = kernel->synchronises || machine.weak.active() ? located.global : 0;
    value.toMemory(warp, located.pointers, mask & ~buffered);
    machine.noteProgress();
    if (buffered == 0) return;
    Staging staging;
    value.toMemory(warp, staging.pointers, buffered);
    for (const int lane : LanesOf(buffered)) {
      machine.weak.store(agentOf(warp), reinterpret_cast<uintptr_t>(located.pointers[lane]), staging.pointers[lane],
                         access.bytes, value.type().bytes(), ordering.strong);
    }
  };
}

Operation decodeProxyFence(Decoder& d) {
  if (d.take("alias")) return [](Warp& warp, Mask) { warp.block.machine.proxies.fence(warp.block, Proxy::Multicast); };
  d.requireSm(90);
  d.takeOne({"async"});
  return [space = d.takeSpace()](Warp& warp, Mask) {
    if (space != Space::Global) warp.block.shared.fenceProxy(warp.index);
    if (space != Space::Global && warp.block.operands.tracks()) warp.order.fenceProxy();
    if (space == Space::Global || space == Space::Generic) warp.block.machine.proxies.fence(warp.block, Proxy::Async);
  };
}

Operation decodeFence(Decoder& d) {
  if (d.take("proxy")) return decodeProxyFence(d);
  const bool onlyShared = d.take("mbarrier_init");
  if (onlyShared) d.requireSm(90);
  const Ordering ordering = takeOrdering(d, onlyShared ? Space::Shared : Space::Global, {true, true, true});
  if (onlyShared) return [](Warp& warp, Mask) { warp.block.unreleasedMBarriers.clear(); };
  return [=](Warp& warp, Mask) {
    ordering.before(warp);
    ordering.after(warp);
  };
}

Operation decodePrefetch(Decoder& d) {
  const Space space = d.takeSpace();
  if (d.takeOne({"L1", "L2", "L2::evict_last", "L2::evict_normal", "tensormap"}) == "tensormap") d.requireSm(90);
  d.address(space);
  return noOperation();
}

Operation decodeCreatePolicy(Decoder& d) {
  d.takeOne({"fractional"});
  d.takePrefixed("L2::");
  d.takePrefixed("L2::");
  const Register to = d.destination(d.takeType({"b64"}).bits);
  if (d.hasOperand()) d.source(32);
  return [=](Warp& warp, Mask mask) { warp.fill(to, 0, mask); };
}

}  // namespace

void addLoadsAndStores(InstructionSet& set) {
  set.any.insert({{"ld", decodeLoad},
                  {"ldu", decodeLoad},
                  {"st", decodeStore},
                  {"fence", decodeFence},
                  {"membar", decodeFence},
                  {"prefetch", decodePrefetch},
                  {"prefetchu", decodePrefetch},
                  {"createpolicy", decodeCreatePolicy}});
}

}  // namespace warpsmith::sim
