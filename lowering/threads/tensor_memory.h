// What roles and rings need of tensor memory. A buffer there has one register: its address.
#pragma once

#include "dialects/tile/tensor_memory.h"
#include "lowering/threads/pipeline.h"

namespace warpsmith {

/// A kernel's columns, from the start of its roles to their end.
class TensorAllocation {
 public:
  TensorAllocation(ThreadEmitter& emitter, tile::RolesOp roles);

  [[nodiscard]] bool isUsed() const { return memory_.isUsed(); }
  /// Has the first `warp` allocate them, synchronises the block, and gives their address.
  FailureOr<Value> start(Value warp);
  /// Once all threads that used the columns have met.
  void end(Value warp, Value address);

 private:
  [[nodiscard]] std::string group() const;

  ThreadEmitter* emitter_;
  tile::RolesOp roles_;
  tile::TensorMemory memory_;
};

/// A warp reaches only the lanes of its place in a warpgroup. So that a layout can still give neighbouring rows to
/// neighbouring warps, a role of two warpgroups that uses tensor memory numbers its warps 0 2 4 6 1 3 5 7.
bool numbersWarpsByLanes(tile::RoleOp role);

/// In the block of a pair that issues for both. Null outside a pair.
Value isLeaderOfPair(ThreadEmitter& emitter, Operation* op);

/// These order tcgen05 instructions around a wait for another thread, and an arrival for one.
void fenceAfterThreadSync(PtxBuilder& builder);
void fenceBeforeThreadSync(PtxBuilder& builder);

/// Arrives at `barrier`, in both blocks of a pair, once all that the role has issued has ended.
void commitIssued(ThreadEmitter& emitter, Operation* op, Value barrier);

}  // namespace warpsmith
