#include "runtime/simulator/machine/warp.h"

#include <algorithm>

#include "runtime/simulator/fault.h"
#include "runtime/simulator/machine/grid.h"

namespace warpsmith::sim {
namespace {

/// Long enough for one turn of any polling loop, so that such a loop is seen to stall.
constexpr uint64_t kSpinQuantum = 512;
constexpr size_t kMostPendingCopies = 1 << 16;

template <class T>
void blendLanes(Lanes<T>& __restrict to, const Lanes<T>& __restrict from, Mask mask) {
  for (int lane = 0; lane < kLanes; ++lane) {
    const T keep = (mask & kLaneBits[lane]) == 0 ? ~T{0} : 0;
    to[lane] = (to[lane] & keep) | (from[lane] & ~keep);
  }
}

template <class T>
Lanes<T> everyLane(T value) {
  Lanes<T> values;
  values.fill(value);
  return values;
}

size_t trackedRegisters(const Kernel& kernel) {
  return kernel.usesAsyncShared ? 2 * std::max(kernel.narrowRegisters, kernel.wideRegisters) : 0;
}

}  // namespace

void CopyGroups::add(int lane, std::function<void()> readSource, std::function<void()> complete) {
  if (pending.size() == kMostPendingCopies) misuse(kMostPendingCopies, " copies of one warp have not been waited for");
  pending.push_back({lane, committed[lane], added++, std::move(readSource), std::move(complete)});
}

void CopyGroups::commit(Mask lanes) {
  for (const int lane : LanesOf(lanes)) ++committed[lane];
}

void CopyGroups::wait(Mask lanes, uint64_t newest, bool sourceOnly) {
  const auto due = [&](const Copy& copy) {
    return holds(lanes, copy.lane) && committed[copy.lane] - copy.group > newest;
  };
  for (Copy& copy : pending) {
    if (!due(copy)) continue;
    if (copy.readSource) std::exchange(copy.readSource, nullptr)();
    if (!sourceOnly) copy.complete();
  }
  if (!sourceOnly) std::erase_if(pending, due);
}

Warp::Warp(Block& block, uint32_t index, Mask threads)
    : block(block),
      index(index),
      live(threads),
      scoreboard(trackedRegisters(*block.grid.launch->kernel)),
      order(*this),
      kernel_(*block.grid.launch->kernel),
      narrow_(kernel_.narrowRegisters, everyLane(~uint32_t{0})),
      wide_(kernel_.wideRegisters, everyLane(~uint64_t{0})),
      paths_{{0, threads, false}} {
  local.assign(size_t{kernel_.localBytes} * kLanes, kPoison);
  for (const auto& [slot, value] : kernel_.constants) fill(slot, value, kAllLanes);
  for (const Preset& preset : kernel_.presets) {
    for (int lane = 0; lane < kLanes; ++lane) set(preset.to, lane, preset.value(*this, lane));
  }
}

void Warp::blend(Lanes<uint32_t>& to, const Lanes<uint32_t>& from, Mask mask) { blendLanes(to, from, mask); }
void Warp::blend(Lanes<uint64_t>& to, const Lanes<uint64_t>& from, Mask mask) { blendLanes(to, from, mask); }

void Warp::fill(Register slot, uint64_t value, Mask mask) {
  if (slot.wide) return write(slot, everyLane(value), mask);
  write(slot, everyLane(static_cast<uint32_t>(value)), mask);
}

Mask Warp::test(Predicate predicate) const {
  const Lanes<uint32_t>& values = narrow_[predicate.source.index];
  Mask mask = 0;
  for (int lane = 0; lane < kLanes; ++lane) mask |= (0 - (values[lane] & 1)) & kLaneBits[lane];
  return predicate.negated ? ~mask : mask;
}

void Warp::writePredicate(Register slot, Mask value, Mask mask) {
  Lanes<uint32_t> values;
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = (value & kLaneBits[lane]) != 0 ? 1 : 0;
  write(slot, values, mask);
}

bool Warp::converge(Mask lanes) {
  if (lanes != live) stall(lanes);
  return lanes == live;
}

void Warp::noteDependences(const Instruction& instruction) {
  scoreboard.note(instruction, block.shared.endInstruction());
  block.shared.completeLoads(index, scoreboard.loadsDoneAt());
}

void Warp::addPath(uint32_t pc, Mask lanes, bool resting) {
  if (lanes == 0) return;
  const auto place = std::ranges::lower_bound(paths_, pc, {}, &Path::pc);
  if (place != paths_.end() && place->pc == pc) {
    *place = {pc, place->lanes | lanes, place->resting && resting};
  } else {
    paths_.insert(place, {pc, lanes, resting});
  }
}

void Warp::branch(const Instruction& instruction, Mask lanes, Slice& slice) {
  const auto jump = [&](uint32_t target, Mask jumping) {
    const bool loops = target <= pc_;
    slice.computed |= loops;
    spinning_ |= loops && polled_;
    addPath(target, jumping, loops && std::exchange(polled_, false));
  };
  if (!instruction.selector) return jump(instruction.targets[0], lanes);
  for (const int lane : LanesOf(lanes)) {
    const uint32_t choice = (*this)[*instruction.selector][lane];
    if (choice >= instruction.targets.size())
      misuse("lane ", lane, " chooses branch target ", choice, ", past the last");
    jump(instruction.targets[choice], bitOf(lane));
  }
}

// Runs straight-line code up to `stop`, and leaves the lanes in the paths where they go on.
void Warp::runPath(Path path, uint32_t stop, Slice& slice) {
  const Instruction* code = kernel_.code.data();
  for (pc_ = path.pc; pc_ < stop; ++pc_) {
    const Instruction& instruction = code[pc_];
    const Mask lanes = instruction.guard ? path.lanes & test(*instruction.guard) : path.lanes;
    if (lanes == 0) continue;
    Mask leaving = lanes;
    if (instruction.run) {
      instruction.run(*this, lanes);
      if (scoreboard.tracks()) noteDependences(instruction);
      if (stalled_ == 0) continue;
      leaving = std::exchange(stalled_, 0);
      addPath(pc_, leaving, true);
    } else if (instruction.kind == Instruction::Kind::Branch) {
      branch(instruction, lanes, slice);
    } else {
      live &= ~lanes;
      block.noteExit(*this, lanes);
    }
    path.lanes &= ~leaving;
    ++pc_;
    break;
  }
  slice.instructions += pc_ - path.pc;
  addPath(pc_, path.lanes, false);
}

uint64_t Warp::signature() const {
  uint64_t hash = 0;
  for (const Path& path : paths_) hash = hash * 0x9E3779B97F4A7C15 + (uint64_t{path.pc} << 32 | path.lanes);
  return hash;
}

// The path with the lowest pc runs first, and stops at the next one. That brings lanes together where branches join.
Warp::Slice Warp::run(uint64_t quantum) {
  Slice slice;
  const uint64_t before = signature();
  if (std::exchange(spinning_, false)) quantum = std::max(quantum, kSpinQuantum);
  for (Path& path : paths_) path.resting = false;
  try {
    while (slice.instructions < quantum) {
      auto next = std::ranges::find(paths_, false, &Path::resting);
      if (next == paths_.end()) {
        slice.stalled = signature() == before;
        break;
      }
      const Path path = *next;
      next = paths_.erase(next);
      const uint64_t join = next == paths_.end() ? kernel_.code.size() : next->pc;
      runPath(path, std::min(join, path.pc + quantum - slice.instructions), slice);
    }
  } catch (const Fault& fault) {
    fail(fault.result, kernel_.locate(pc_), ", ", describe(), ": ", fault.message);
  }
  slice.computed &= !spinning_;
  return slice;
}

std::vector<uint32_t> Warp::positions() const {
  std::vector<uint32_t> pcs;
  pcs.reserve(paths_.size());
  for (const Path& path : paths_) pcs.push_back(path.pc);
  return pcs;
}

std::string Warp::describe() const { return text(block.describe(), ", warp ", index); }

}  // namespace warpsmith::sim
