#pragma once

#include "dialects/tile/layout.h"

namespace warpsmith {

/// How a kernel spreads the tiles that nothing else lays out. See tile.kernel.
struct Spread {
  int64_t threads = 0;
  int64_t rowThreads = 0;
  int64_t run = 1;
};

/// Row-major, so that neighbouring threads touch neighbouring memory. Shapes that are reshapes of each other get
/// layouts that are too, where their sizes allow.
tile::Layout defaultLayout(ArrayRef<int64_t> shape, Spread spread);

}  // namespace warpsmith
