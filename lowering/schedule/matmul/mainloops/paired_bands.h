// Plans whose MMAs take both bands at once (`Plan::pairsBands`). A consumer reads its weights row by row anyway, so the
// first 8 of a warp's 16 rows can be of one band and the others the same columns of the other.
#pragma once

#include "lowering/schedule/matmul/mainloops/mainloop.h"

namespace warpsmith::matmul {

/// A tile.read of a pass's rows of weights, or of what goes with them, from `column` on. `bufferOf` takes a band.
Value readWeightRows(const Context& context, Type type, const Pass& pass, int64_t column,
                     function_ref<Value(int64_t)> bufferOf, ArrayRef<int64_t> repeat = {1, 1});

/// The totals of the passes as a tile of tokens by weights for each band.
Values separateBands(const Context& context, ValueRange totals);

}  // namespace warpsmith::matmul
