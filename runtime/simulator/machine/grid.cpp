#include "runtime/simulator/machine/grid.h"

#include <algorithm>

#include "runtime/simulator/fault.h"
#include "runtime/simulator/machine/machine.h"

namespace warpsmith::sim {
namespace {

cu::Dim3 blockId(const Cluster& cluster, uint32_t rank) {
  const cu::Dim3 size = cluster.grid.launch->cluster;
  const cu::Dim3 within = unflatten(rank, size);
  return {cluster.id.x * size.x + within.x, cluster.id.y * size.y + within.y, cluster.id.z * size.z + within.z};
}

uint64_t residentClusters(const Launch& launch) {
  constexpr uint64_t kBlocksPerSm = 32;
  const Target& target = launch.kernel->target;
  const uint64_t perSm = std::min({kBlocksPerSm, target.threadsPerSm() / roundUp(volume(launch.block), kLanes),
                                   uint64_t{(target.sharedBytesPerBlock() + kSharedBase) / launch.sharedEnd()}});
  return std::max<uint64_t>(perSm * launch.smCount / volume(launch.cluster), 1);
}

}  // namespace

Block::Block(Cluster& cluster, uint32_t rank)
    : grid(cluster.grid),
      machine(grid.machine),
      cluster(cluster),
      rank(rank),
      id(blockId(cluster, rank)),
      serial(machine.newSerial()),
      shared(grid.launch->sharedEnd(), grid.launch->kernel->usesAsyncShared, machine.rules),
      operands(grid.launch->kernel->usesTensorMemory ? grid.launch->sharedEnd() : 0),
      registers(*grid.launch->kernel, roundUp(volume(grid.launch->block), kLanes) / kLanes) {
  const uint64_t threads = volume(grid.launch->block);
  for (uint64_t first = 0; first < threads; first += kLanes) {
    warps.emplace_back(*this, liveWarps++, static_cast<Mask>(lowBits(threads - first)));
  }
  cluster.liveThreads += threads;
}

void Block::noteExit(Warp& warp, Mask lanes) {
  const auto mayStillRead = [&](const CopyGroups::Copy& copy) { return holds(lanes, copy.lane) && copy.readSource; };
  if (machine.rules.enforces(Rule::WaitBeforeExit) && std::ranges::any_of(warp.bulkCopies.pending, mayStillRead)) {
    Rules::broken(Rule::WaitBeforeExit, "it exits while its bulk store may still be reading shared memory");
  }
  warp.bulkCopies.commit(lanes);
  warp.bulkCopies.wait(lanes, 0, false);
  if (warp.live == 0) --liveWarps;
  if (liveWarps == 0) tensorMemory.requireAllFreed();
  exited.join(warp.order.known);
  cluster.barrierClocks.arrived.join(warp.order.known);
  for (const int lane : LanesOf(lanes)) {
    if (warp.clusterArrivals[lane] > cluster.barrierPhase) --cluster.barrierArrivals;
    --cluster.liveThreads;
  }
  cluster.advanceBarrier();
  machine.noteProgress();
}

MBarrier& Block::mbarrier(uint32_t offset) {
  const auto found = mbarriers.find(offset);
  if (found == mbarriers.end()) {
    misuse("the mbarrier at offset ", int64_t{offset} - kSharedBase, " of ", describe(), " is not initialised");
  }
  return found->second;
}

std::string Block::describe() const {
  return text(grid.rank == 0 ? "" : text("stream ", grid.rank, ", "), "block (", id.x, ", ", id.y, ", ", id.z, ")");
}

Cluster::Cluster(Grid& grid, uint64_t index) : grid(grid), id(unflatten(index, grid.launch->clusters())) {
  for (uint32_t rank = 0; rank < volume(grid.launch->cluster); ++rank) blocks.emplace_back(*this, rank);
}

bool Cluster::finished() const { return liveThreads == 0 && operationsInFlight == 0; }

void Cluster::advanceBarrier() {
  if (barrierArrivals == 0 || barrierArrivals < liveThreads) return;
  barrierArrivals = 0;
  barrierClocks.completePhase();
  ++barrierPhase;
}

Grid::Grid(Machine& machine, std::shared_ptr<const Launch> launch, uint32_t rank)
    : machine(machine),
      launch(std::move(launch)),
      rank(rank),
      total_(volume(this->launch->clusters())),
      capacity_(residentClusters(*this->launch)),
      window_(std::min(capacity_, 1 + machine.random.below(3))),
      rotation_(total_ <= capacity_ ? machine.random.below(total_) : 0) {}

bool Grid::turnOver() {
  bool changed = std::erase_if(resident, [](const auto& cluster) { return cluster->finished(); }) != 0;
  for (; started_ < total_ && resident.size() < window_; ++started_, changed = true) {
    resident.push_back(std::make_unique<Cluster>(*this, (started_ + rotation_) % total_));
  }
  return changed;
}

bool Grid::widen() {
  if (started_ == total_ || window_ == capacity_) return false;
  window_ = std::min(capacity_, 2 * window_);
  return true;
}

bool Grid::triggered() const {
  return started_ == total_ && std::ranges::all_of(resident, [](const auto& cluster) {
           return std::ranges::all_of(cluster->blocks,
                                      [](const Block& block) { return block.triggered || block.liveWarps == 0; });
         });
}

}  // namespace warpsmith::sim
