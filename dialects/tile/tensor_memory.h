// SM100's tensor memory: 128 lanes by 512 columns of words on each multiprocessor.
#pragma once

#include "dialects/tile/pipeline_ops.h"

namespace warpsmith::tile {

inline constexpr int64_t kTensorLanes = 128;
inline constexpr int64_t kTensorColumns = 512;

/// Lays out a block's tensor memory, as `SharedMemory` does its shared memory. All results are columns.
class TensorMemory {
 public:
  TensorMemory() = default;
  /// With the rings and the scales of a kernel.
  explicit TensorMemory(KernelOp kernel);

  int64_t allocate(BufferType buffer, int64_t count = 1) {
    return std::exchange(columns_, columns_ + count * buffer.tensorColumns());
  }

  /// Of a kernel's tile.copy_scales, or of the first stage of buffer `index` of its tile.ring.
  [[nodiscard]] int64_t columnOf(Operation* op, size_t index = 0) const { return starts_.at({op, index}); }
  [[nodiscard]] bool isUsed() const { return columns_ != 0; }
  /// tcgen05.alloc takes a power of two.
  [[nodiscard]] int64_t allocatedColumns() const {
    return std::max<int64_t>(static_cast<int64_t>(llvm::PowerOf2Ceil(columns_)), 32);
  }

 private:
  int64_t columns_ = 0;
  DenseMap<std::pair<Operation*, size_t>, int64_t> starts_;
};

/// 2 in a kernel whose roles are `paired`, and otherwise 1: the `cta_group` of all its tcgen05 instructions.
int64_t blocksPerMma(Operation* inKernel);

/// Whether one thread starts this op, and a tcgen05.commit tells when it has ended.
inline bool isIssued(Operation* op) { return isa<Tcgen05MmaOp, CopyScalesOp>(op); }
/// Whether such ops are what uses the stage.
inline bool isByIssuer(AcquireOp acquire) { return llvm::any_of(acquire->getUsers(), isIssued); }

}  // namespace warpsmith::tile
