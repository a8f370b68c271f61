// What cannot be one launch. The tiler evaluates every op but a product, a sort and an exchange between ranks. A
// schedule makes one of those row by row, so the rest of the kernel may only use each row where it is made.
#pragma once

#include "dialects/fuse/size_analysis.h"
#include "lowering/analysis/loop_axes.h"

namespace warpsmith {

/// Such as "the product at line 6".
std::string describe(Operation* anchor);

/// Reports the second of two ops that each need the launch to themselves.
LogicalResult verifyOneAnchor(ArrayRef<Value> values);

/// Reports the op that takes one of `made` off its block's rows, or that makes the tiler's work explode.
LogicalResult verifyTileable(const LoopAxes& axes, ArrayRef<Value> made = {});

/// Reports an output that has other rows than `made`, so that no block would write it.
LogicalResult verifyHasRowsOf(const fuse::SizeAnalysis& sizes, const fuse::Port& output, Value made);

/// Reports that `user` cannot share a launch with the op that makes `made`. `need` is as in "needs every row of".
LogicalResult refuseBeside(Operation* user, const Twine& need, Value made);

}  // namespace warpsmith
