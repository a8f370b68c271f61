#include "runtime/simulator/machine/machine.h"

#include <algorithm>
#include <cfenv>

#include "runtime/simulator/fault.h"

namespace warpsmith::sim {
namespace {

/// After this many rounds without progress, warps that still move count as waiting.
constexpr uint64_t kRestlessRounds = 64;
/// After this many with nothing left to happen, the clock starts to race, so that bounded waits end.
constexpr uint64_t kPatientRounds = 512;
constexpr uint64_t kRoundsPerDoubling = 8;
/// By then about an hour has passed.
constexpr uint64_t kDeadlockRounds = kPatientRounds + 38 * kRoundsPerDoubling;

/// Keeps a kernel that never waits from using up the host's memory.
constexpr size_t kMostDeferred = 1 << 16;

/// Host libraries may have left subnormals flushed, or another rounding mode.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

std::string describeMBarriers(const Block& block) {
  constexpr int kMostShown = 16;
  std::string report;
  int shown = 0;
  for (const auto& [offset, barrier] : block.mbarriers) {
    if (shown++ == kMostShown) break;
    report +=
        text("\n  the mbarrier at offset ", offset - kSharedBase, " of ", block.describe(), " ", barrier.describe());
  }
  return report;
}

}  // namespace

void Machine::enqueue(uint32_t stream, Work work) { streams_[stream].queued.push_back(std::move(work)); }

void Machine::defer(Warp& warp, std::function<void()> complete) {
  ++warp.block.cluster.operationsInFlight;
  deferred_.push_back({&warp, warp.pc(), std::move(complete)});
  noteProgress();
}

void Machine::run(uint64_t instructionLimit) {
  const DefaultFloatEnvironment environment;
  const auto discard = [this] {
    deferred_.clear();
    streams_.clear();
    weak.clear();
    proxies = {};
  };
  try {
    weak.keepOldValues(streams_.size() > 1);
    runRounds(instructionLimit);
  } catch (...) {
    discard();
    throw;
  }
  discard();
}

void Machine::runRounds(uint64_t instructionLimit) {
  instructions_ = 0;
  uint64_t sinceProgress = 0;
  uint64_t hopeless = 0;
  for (;; ++round_, ++nanoseconds_) {
    progressed_ = false;
    for (auto& [number, stream] : streams_) advanceStream(number, stream);
    std::erase_if(streams_, [](const auto& entry) { return entry.second.running.empty(); });
    if (streams_.empty()) return;

    mayNap_ = sinceProgress < kRestlessRounds && hopeless == 0;
    const bool moved = runWarps();
    letTimePass();
    if (instructions_ > instructionLimit) {
      fail(Result::LaunchTimeout, "still running after ", instructionLimit, " warp instructions", describeWarps());
    }
    sinceProgress = progressed_ ? 0 : sinceProgress + 1;
    if (progressed_) hopeless = 0;
    if (progressed_ || (moved && sinceProgress < kRestlessRounds) || unblock()) continue;
    if (++hopeless > kPatientRounds) nanoseconds_ += uint64_t{1} << (hopeless - kPatientRounds) / kRoundsPerDoubling;
    if (hopeless > kDeadlockRounds) fail(Result::LaunchTimeout, "deadlock", describeWarps());
  }
}

void Machine::advanceStream(uint32_t number, Stream& stream) {
  for (Grid& grid : stream.running) progressed_ |= grid.turnOver();
  while (!stream.running.empty() && stream.running.front().finished()) {
    weak.flush(number);
    proxies.noteEnd(stream.running.front());
    stream.running.pop_front();
  }
  for (; !stream.queued.empty(); stream.queued.pop_front()) {
    const Work& work = stream.queued.front();
    if (!stream.running.empty()) {
      if (!work.launch || !work.launch->dependent) break;
      Grid& previous = stream.running.back();
      if (!previous.triggered()) break;
      // The worst case for a dependent kernel is that the one before it stands still after its trigger.
      if (!random.oneIn(4)) previous.napsUntil = round_ + 256;
    }
    progressed_ = true;
    if (work.launch) {
      stream.running.emplace_back(*this, work.launch, number).turnOver();
    } else {
      work.action();
    }
  }
  if (!stream.running.empty() && !std::exchange(stream.running.front().first, true))
    weak.acquire(number, Scope::System);
}

bool Machine::naps(uint64_t& until, uint64_t oneIn) {
  if (until <= round_ && mayNap_ && random.oneIn(oneIn)) until = round_ + (uint64_t{2} << random.below(7));
  someoneNaps_ |= until > round_;
  return until > round_;
}

bool Machine::runWarps() {
  warps_.clear();
  someoneNaps_ = false;
  for (auto& [number, stream] : streams_) {
    for (Grid& grid : stream.running) {
      if (naps(grid.napsUntil, 64)) continue;
      for (const auto& cluster : grid.resident) {
        for (Block& block : cluster->blocks) {
          for (Warp& warp : block.warps) {
            if (warp.live != 0 && !naps(warp.napsUntil, 32)) warps_.push_back(&warp);
          }
        }
      }
    }
  }
  random.shuffle(warps_);
  bool moved = false;
  for (Warp* warp : warps_) {
    const Warp::Slice slice = warp->run(1 + random.below(uint64_t{4} << 2 * random.below(6)));
    instructions_ += slice.instructions;
    moved |= !slice.stalled;
    progressed_ |= slice.computed;
  }
  return moved;
}

void Machine::completeOne() {
  const Deferred operation = random.takeFrom(deferred_);
  Block& block = operation.issuer->block;
  try {
    operation.complete();
  } catch (const Fault& fault) {
    fail(fault.result, block.grid.launch->kernel->locate(operation.pc), ", ", operation.issuer->describe(),
         ", on completion: ", fault.message);
  }
  --block.cluster.operationsInFlight;
  noteProgress();
}

void Machine::letTimePass() {
  if (!deferred_.empty() && random.oneIn(32)) completeOne();
  while (deferred_.size() > kMostDeferred) completeOne();
  weak.drain(random, true, 16);
  weak.drain(random, false, 1024);
}

bool Machine::wakeAll() {
  for (auto& [number, stream] : streams_) {
    for (Grid& grid : stream.running) {
      grid.napsUntil = 0;
      for (const auto& cluster : grid.resident) {
        for (Block& block : cluster->blocks) {
          for (Warp& warp : block.warps) warp.napsUntil = 0;
        }
      }
    }
  }
  return true;
}

// Flags go before the data that they announce, and a rank that naps may miss several steps of the others.
bool Machine::unblock() {
  if (someoneNaps_ && random.oneIn(4)) return wakeAll();
  if (!deferred_.empty()) {
    completeOne();
    return true;
  }
  if (weak.drain(random, true, 2)) return true;
  if (someoneNaps_) return wakeAll();
  bool widened = false;
  for (auto& [number, stream] : streams_) {
    for (Grid& grid : stream.running) widened |= grid.widen();
  }
  return widened || weak.drain(random, false, 2);
}

std::string Machine::describeWarps() const {
  struct Waiters {
    const Warp* example;
    uint64_t count;
  };
  std::map<std::string, Waiters> places;
  std::string notes;
  for (const auto& [number, stream] : streams_) {
    for (const Grid& grid : stream.running) {
      for (const auto& cluster : grid.resident) {
        for (const Block& block : cluster->blocks) {
          if (notes.empty() && block.liveWarps != 0) notes = describeMBarriers(block);
          for (const Warp& warp : block.warps) {
            for (const uint32_t pc : warp.positions()) {
              ++places.try_emplace(grid.launch->kernel->locate(pc), Waiters{&warp, 0}).first->second.count;
            }
          }
        }
      }
      if (grid.unstartedClusters() != 0) {
        notes += text("\n  ", grid.unstartedClusters() * volume(grid.launch->cluster), " blocks of ",
                      grid.launch->kernel->name, " have not started on the ", grid.launch->smCount, " SMs");
      }
    }
  }
  std::string report;
  for (const auto& [place, waiters] : places) {
    report += text("\n  ", waiters.count, " warps at ", place, ", such as ", waiters.example->describe());
  }
  return report + notes;
}

}  // namespace warpsmith::sim
