// Whether an output can be written over an input, as `may_alias` allows a caller to.
#pragma once

#include "lowering/analysis/loop_axes.h"

namespace warpsmith {

/// Who else reads what a thread would overwrite, from the least to the most.
enum class Hazard : uint8_t {
  /// Nobody reads the input.
  None,
  /// Each element counts only for the same element of the only output, whose store waits for its load.
  SameThread,
  /// A barrier between the block's loads and its stores makes it safe.
  SameBlock,
  /// Blocks that have other columns of the same rows read it, if there are any.
  OtherColumns,
  /// Blocks that have other rows do.
  OtherBlocks,
};

struct Overwrite {
  const fuse::Port* output;
  const fuse::Port* input;
  Hazard hazard;
};

/// One entry for each input that each output may alias. `useOf` tells what an output's `Destination::value` runs
/// along, and `blockAxes` by which axes blocks differ beside their rows.
SmallVector<Overwrite> findOverwrites(ArrayRef<fuse::Port> ports, const LoopAxes& axes, function_ref<Use(Value)> useOf,
                                      ArrayRef<LoopAxis> blockAxes = {});

Hazard worstHazard(ArrayRef<Overwrite> overwrites);

/// Reports the first that is `unsafe` or worse.
LogicalResult verifyOverwrites(fuse::KernelOp kernel, ArrayRef<Overwrite> overwrites,
                               Hazard unsafe = Hazard::OtherColumns);

/// The same across the kernels of a chain: no stage may overwrite what a later one reads.
LogicalResult verifyStageOverwrites(fuse::KernelOp chain, ArrayRef<fuse::KernelOp> stages);

}  // namespace warpsmith
