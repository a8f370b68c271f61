#include "runtime/simulator/machine/global_proxies.h"

#include <algorithm>

#include "runtime/simulator/fault.h"
#include "runtime/simulator/machine/grid.h"

namespace warpsmith::sim {

void GlobalProxies::fence(const Block& block, Proxy proxy) { fences_[{block.serial, proxy}] = ++time_; }

uint64_t GlobalProxies::fencedAt(uint64_t block, Proxy proxy) const {
  const auto found = fences_.find({block, proxy});
  return found == fences_.end() ? 0 : found->second;
}

void GlobalProxies::noteStore(const Block& block, Proxy proxy, uint64_t address, uint64_t bytes) {
  if (!block.grid.launch->kernel->mixesGlobalProxies) return;
  for (uint64_t line = address / kLineBytes; line * kLineBytes < address + bytes; ++line) {
    stores_[&block.grid][line] = {proxy, block.serial, time_};
  }
}

bool GlobalProxies::isFenced(const Store& store, const Block& block, Proxy proxy) const {
  return std::max(fencedAt(store.block, proxy), fencedAt(block.serial, proxy)) > store.time;
}

bool GlobalProxies::racesWithOtherGrid(const Block& block, uint64_t address) const {
  return std::ranges::any_of(stores_, [&](const auto& ofGrid) {
    const auto found = ofGrid.second.find(address / kLineBytes);
    return ofGrid.first != &block.grid && found != ofGrid.second.end() && !isFenced(found->second, block, Proxy::Async);
  });
}

void GlobalProxies::check(const Block& block, Proxy proxy, uint64_t address, uint64_t bytes) const {
  for (const auto& [grid, lines] : stores_) {
    for (uint64_t line = address / kLineBytes; line * kLineBytes < address + bytes; ++line) {
      const auto found = lines.find(line);
      if (found == lines.end() || found->second.proxy == proxy) continue;
      const Store& store = found->second;
      const Proxy needed = proxy == Proxy::Async ? Proxy::Async : Proxy::Multicast;
      if (isFenced(store, block, needed)) continue;
      misuse("global memory at ", hex(line * kLineBytes), " was written ",
             store.proxy == Proxy::Multicast ? "through a multicast address" : "by an ordinary store", ", and no ",
             needed == Proxy::Async ? "fence.proxy.async" : "fence.proxy.alias", " has followed");
    }
  }
}

}  // namespace warpsmith::sim
