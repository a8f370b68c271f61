#pragma once

#include "lowering/schedule/matmul/handover.h"

namespace warpsmith::matmul {

/// The role of so many producers, which take turns at running `loaders` on the stages of the block's tiles.
void produce(const Context& context, const Handover& handover, ArrayRef<const Loader*> loaders, Value producer,
             int64_t producers);
/// The same for `Plan::factorShares` producers, which all run them on every stage.
void produceShares(Context context, const Handover& handover, ArrayRef<const Loader*> loaders, Value producer);

}  // namespace warpsmith::matmul
