// What becomes of a finished tile: the sum over a split, then the kernel's own ops, then the stores.
#pragma once

#include "lowering/schedule/matmul/context.h"

namespace warpsmith::matmul {

/// The DSMEM reduction: adds the bands over the cluster's blocks. Each is left with its share of the tokens, which
/// `item` is cut down to.
Values sumOverSplit(const Context& context, Value cursor, ValueRange bands, WorkItem& item);

/// `bands` are tiles of tokens by weights.
void finishTile(const Context& context, const WorkItem& item, ValueRange bands);

}  // namespace warpsmith::matmul
