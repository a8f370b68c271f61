// A launch while it runs: its resident clusters, their blocks, and the blocks' warps.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "runtime/simulator/machine/launch.h"
#include "runtime/simulator/machine/mbarrier.h"
#include "runtime/simulator/machine/register_pool.h"
#include "runtime/simulator/machine/shared_memory.h"
#include "runtime/simulator/machine/tensor_memory.h"
#include "runtime/simulator/machine/warp.h"

namespace warpsmith::sim {

class Machine;
class Grid;
struct Cluster;

/// One of the sixteen barriers of `bar.sync`.
struct NamedBarrier {
  uint32_t warps = 0;
  /// In threads, with 0 for all that have not exited.
  uint32_t expected = 0;
  uint32_t phase = 0;
  /// For `bar.red`: the threads that voted true and false so far, and in the phase before.
  std::array<uint32_t, 2> votes{};
  std::array<uint32_t, 2> result{};
  BarrierClocks clocks;
};

/// Shared memory that a wgmma group reads until it is waited for.
struct WgmmaRead {
  uint32_t group;
  SharedSpan span;
};

/// A tcgen05.alloc or tcgen05.dealloc that waits for the other block of its pair.
struct PairRequest {
  const Warp* warp = nullptr;
  uint64_t request = 0;
  std::optional<uint32_t> result;
};

struct Block {
  Block(Cluster& cluster, uint32_t rank);

  void noteExit(Warp& warp, Mask lanes);
  /// Faults unless it has been initialised.
  MBarrier& mbarrier(uint32_t offset);
  std::string describe() const;

  Grid& grid;
  Machine& machine;
  Cluster& cluster;
  /// In the cluster.
  const uint32_t rank;
  const cu::Dim3 id;
  /// Unique among all blocks that the machine runs.
  const uint64_t serial;
  SharedMemory shared;
  OperandHistory operands;
  RegisterPool registers;
  TensorMemory tensorMemory;
  PairRequest pairRequest;
  std::array<NamedBarrier, 16> barriers;
  std::map<uint32_t, MBarrier> mbarriers;
  /// Those whose initialisation no fence or release has shown to the cluster.
  std::set<uint32_t> unreleasedMBarriers;
  /// By warpgroup.
  std::array<std::vector<WgmmaRead>, 8> wgmmaReads;
  std::deque<Warp> warps;
  uint32_t liveWarps = 0;
  /// What the threads that have exited knew. They count as arrived at a barrier of all threads.
  VectorClock exited;
  /// Some thread has let dependent launches start, which counts for all.
  bool triggered = false;
};

struct Cluster {
  Cluster(Grid& grid, uint64_t index);

  bool finished() const;
  /// Completes the barrier's phase if every live thread has arrived.
  void advanceBarrier();
  /// Numbers `count` more sequences of events, and returns the first.
  uint32_t newSequences(uint32_t count) { return std::exchange(sequences, sequences + count); }

  Grid& grid;
  const cu::Dim3 id;
  std::deque<Block> blocks;
  uint32_t barrierPhase = 0;
  uint32_t barrierArrivals = 0;
  BarrierClocks barrierClocks;
  uint32_t sequences = 0;
  uint32_t liveThreads = 0;
  /// Asynchronous operations that refer to it.
  uint32_t operationsInFlight = 0;
};

class Grid {
 public:
  Grid(Machine& machine, std::shared_ptr<const Launch> launch, uint32_t rank);

  /// Drops finished clusters and starts new ones. Returns whether anything changed.
  bool turnOver();
  /// Lets more clusters run at once, if the SMs could hold more.
  bool widen();
  bool finished() const { return started_ == total_ && resident.empty(); }
  /// Whether every block has exited or run `griddepcontrol.launch_dependents`.
  bool triggered() const;
  uint64_t unstartedClusters() const { return total_ - started_; }

  Machine& machine;
  const std::shared_ptr<const Launch> launch;
  /// The number of its stream. Each stream stands for a GPU of its own.
  const uint32_t rank;
  std::vector<std::unique_ptr<Cluster>> resident;
  /// Whether the work ahead of it in the stream has ended.
  bool first = false;
  /// The scheduler leaves it alone until this round.
  uint64_t napsUntil = 0;

 private:
  uint64_t total_;
  uint64_t started_ = 0;
  uint64_t capacity_;
  /// Few clusters run at once until they get stuck, which keeps their registers in the host's cache.
  uint64_t window_;
  uint64_t rotation_;
};

}  // namespace warpsmith::sim
