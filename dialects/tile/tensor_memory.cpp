#include "dialects/tile/tensor_memory.h"

namespace warpsmith::tile {

TensorMemory::TensorMemory(KernelOp kernel) {
  for (RingOp ring : kernel.getOps<RingOp>())
    for (const auto [index, buffer] : llvm::enumerate(ring.getType().getBuffers()))
      starts_[{ring, index}] = allocate(buffer, ring.getType().getStages());
  kernel.walk([&](CopyScalesOp copy) { starts_[{copy, 0}] = allocate(copy.getType()); });
}

int64_t blocksPerMma(Operation* inKernel) {
  auto roles = dyn_cast<RolesOp>(inKernel->getParentOfType<KernelOp>().getBody()->back());
  return roles && roles.getPaired() ? 2 : 1;
}

}  // namespace warpsmith::tile
