// A block's place in its launch, as i32.
#pragma once

#include "dialects/fuse/builder.h"
#include "dialects/tile/ops.h"

namespace warpsmith {

inline Value blockIndex(fuse::Builder& b, int64_t axis = 0) {
  return tile::BlockIndexOp::create(b, b.getI32Type(), axis);
}

inline Value blockCount(fuse::Builder& b, int64_t axis = 0) {
  return tile::BlockCountOp::create(b, b.getI32Type(), axis);
}

}  // namespace warpsmith
