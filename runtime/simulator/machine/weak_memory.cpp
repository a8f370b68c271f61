#include "runtime/simulator/machine/weak_memory.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/simulator/lanes.h"
#include "runtime/simulator/machine/global_memory.h"

namespace warpsmith::sim {
namespace {

/// Keeps a kernel that never fences from using up the host's memory.
constexpr size_t kMostLinesOfBlock = 1 << 20;

uint16_t bytesMask(uint64_t first, uint64_t count) { return lowBits(count) << first; }

/// Copies byte `i` to `to[i - shift]` for each bit `i` of the mask.
void copyMasked(uint8_t* to, const uint8_t* from, uint16_t mask, uint64_t shift = 0) {
  if (mask == 0xFFFF) return static_cast<void>(std::memcpy(to, from, 16));
  for (const int byte : LanesOf(mask)) to[byte - shift] = from[byte];
}

}  // namespace

void WeakMemory::clear() {
  if (!ranks_.empty()) *this = {};
}

void WeakMemory::store(Agent agent, uint64_t address, const uint8_t* data, uint32_t bytes, uint32_t elementBytes,
                       bool strong) {
  if (bytes > kLineBytes) {
    store(agent, address + kLineBytes, data + kLineBytes, bytes - kLineBytes, elementBytes, strong);
    bytes = kLineBytes;
  }
  const uint64_t offset = address % kLineBytes;
  const uint64_t line = address - offset;
  Rank& rank = ranks_[agent.rank];
  const auto older = rank.lines.find(line);
  if (older != rank.lines.end() && (older->second.block != agent.block || older->second.seenByRank)) {
    land(agent.rank, line);
  }
  const auto [entry, fresh] = rank.lines.try_emplace(line, Waiting{{}, 0, 4, agent.block, false});
  entry->second.atomicBytes = std::max(entry->second.atomicBytes, elementBytes);
  std::memcpy(entry->second.bytes.data() + offset, data, bytes);
  entry->second.written |= bytesMask(offset, bytes);
  if (fresh || strong) rank.byStrength[strong ? 1 : 0].push_back(line);
  if (!fresh) return;
  std::vector<uint64_t>& ofBlock = rank.byBlock[agent.block];
  ofBlock.push_back(line);
  ++waiting_;
  if (ofBlock.size() > kMostLinesOfBlock) flush(agent.rank);
}

void WeakMemory::load(Agent agent, uint64_t address, uint8_t* data, uint32_t bytes, bool strong) {
  if (bytes > kLineBytes) {
    load(agent, address + kLineBytes, data + kLineBytes, bytes - kLineBytes, strong);
    bytes = kLineBytes;
  }
  const uint64_t offset = address % kLineBytes;
  const uint16_t wanted = bytesMask(offset, bytes);
  const Rank& rank = ranks_[agent.rank];
  std::memcpy(data, hostPointer(address), bytes);

  const auto landed = landed_.find(address - offset);
  if (landed != landed_.end() && landed->second.rank != agent.rank && landed->second.time > rank.acquiredAt) {
    // After a strong load has seen the new bytes, no later load may return the old ones.
    if (strong) landed->second.written &= ~wanted;
    copyMasked(data, landed->second.old.data(), landed->second.written & wanted, offset);
  }
  const auto waiting = rank.lines.find(address - offset);
  if (waiting != rank.lines.end() && (waiting->second.seenByRank || waiting->second.block == agent.block)) {
    copyMasked(data, waiting->second.bytes.data(), waiting->second.written & wanted, offset);
  }
}

bool WeakMemory::land(uint32_t rank, uint64_t line, uint16_t which) {
  auto& lines = ranks_[rank].lines;
  const auto entry = lines.find(line);
  if (entry == lines.end()) return true;
  Waiting& waiting = entry->second;
  which &= waiting.written;
  if (keepsOld_) {
    Landed& landed = landed_[line] = {{}, which, rank, ++time_};
    copyMasked(landed.old.data(), hostPointer(line), which);
  }
  copyMasked(hostPointer(line), waiting.bytes.data(), which);
  waiting.written &= ~which;
  if (waiting.written != 0) return false;
  lines.erase(entry);
  --waiting_;
  return true;
}

void WeakMemory::settle(uint32_t rank, uint64_t address, uint64_t bytes) {
  if (!active()) return;
  for (uint64_t line = address - address % kLineBytes; line < address + bytes; line += kLineBytes) {
    land(rank, line);
    landed_.erase(line);
  }
}

void WeakMemory::release(Agent agent, Scope scope) {
  if (scope == Scope::Block || waiting_ == 0) return;
  Rank& rank = ranks_[agent.rank];
  for (const uint64_t line : std::exchange(rank.byBlock[agent.block], {})) {
    const auto entry = rank.lines.find(line);
    if (entry == rank.lines.end() || entry->second.block != agent.block) continue;
    entry->second.seenByRank = true;
    rank.seenByRank.push_back(line);
  }
  if (scope != Scope::System) return;
  // A release is cumulative: it also covers what other blocks have shown to the rank.
  for (const uint64_t line : std::exchange(rank.seenByRank, {})) land(agent.rank, line);
}

void WeakMemory::acquire(uint32_t rank, Scope scope) {
  if (scope == Scope::System && !landed_.empty()) ranks_[rank].acquiredAt = time_;
}

void WeakMemory::flush(uint32_t rank) {
  if (waiting_ == 0) return;
  Rank& state = ranks_[rank];
  for (const auto& lines : state.byStrength) {
    for (const uint64_t line : lines) land(rank, line);
  }
  state = {.acquiredAt = state.acquiredAt};
}

bool WeakMemory::drain(Random& random, bool strong, uint64_t oneIn) {
  if (waiting_ == 0) return false;
  bool any = false;
  for (auto& [number, rank] : ranks_) {
    std::vector<uint64_t>& lines = rank.byStrength[strong ? 1 : 0];
    if (rank.lines.empty()) lines.clear();
    any |= !lines.empty();
    for (uint64_t count = (lines.size() + random.below(oneIn)) / oneIn; count > 0 && !lines.empty(); --count) {
      const uint64_t line = random.takeFrom(lines);
      const auto entry = rank.lines.find(line);
      if (entry == rank.lines.end()) continue;
      // A vector is atomic only element by element.
      const uint32_t piece = entry->second.atomicBytes;
      const uint16_t which = random.oneIn(4) ? bytesMask(piece * random.below(kLineBytes / piece), piece) : 0xFFFF;
      if (!land(number, line, which)) lines.push_back(line);
    }
  }
  return any;
}

}  // namespace warpsmith::sim
