// Runs the work of all streams together, in an order that the seed decides.
#pragma once

#include "runtime/simulator/machine/global_proxies.h"
#include "runtime/simulator/machine/grid.h"
#include "runtime/simulator/machine/random.h"
#include "runtime/simulator/machine/weak_memory.h"

namespace warpsmith::sim {

/// An item of a stream or a graph: a launch, or something that the host does in order with the launches.
struct Work {
  std::shared_ptr<const Launch> launch;
  std::function<void()> action;
};

class Machine {
 public:
  void enqueue(uint32_t stream, Work work);
  /// Runs everything that is queued. A fault discards the rest, and the machine can be used again.
  void run(uint64_t instructionLimit);

  /// Says that something has changed which a waiting thread might see.
  void noteProgress() { progressed_ = true; }
  /// Runs `complete` late, for the instruction that `warp` is at.
  void defer(Warp& warp, std::function<void()> complete);
  uint64_t newSerial() { return serial_++; }
  uint64_t nanoseconds() const { return nanoseconds_; }

  GlobalMemory memory;
  WeakMemory weak;
  GlobalProxies proxies;
  Random random;
  Rules rules;

 private:
  struct Stream {
    std::deque<Work> queued;
    /// More than one only under programmatic dependent launch.
    std::deque<Grid> running;
  };
  struct Deferred {
    const Warp* issuer;
    uint32_t pc;
    std::function<void()> complete;
  };

  void runRounds(uint64_t instructionLimit);
  void advanceStream(uint32_t number, Stream& stream);
  /// Gives each warp a turn. Returns whether any got somewhere.
  bool runWarps();
  bool naps(uint64_t& until, uint64_t oneIn);
  void completeOne();
  void letTimePass();
  /// Does one thing that waiting warps may be waiting for. Returns false if nothing is left to do.
  bool unblock();
  bool wakeAll();
  std::string describeWarps() const;

  std::map<uint32_t, Stream> streams_;
  std::vector<Deferred> deferred_;
  std::vector<Warp*> warps_;
  uint64_t round_ = 0;
  uint64_t instructions_ = 0;
  uint64_t serial_ = 0;
  uint64_t nanoseconds_ = 1'000'000'000;
  bool progressed_ = false;
  bool someoneNaps_ = false;
  bool mayNap_ = true;
};

}  // namespace warpsmith::sim
