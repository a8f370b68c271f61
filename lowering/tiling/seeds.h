// How a schedule chooses a tile's layout. assign-layouts derives those of what the tile is made of and used for.
#pragma once

#include "dialects/fuse/builder.h"
#include "dialects/tile/ops.h"

namespace warpsmith {

/// The tile, with this layout in its type.
inline Value layOut(fuse::Builder& device, Value tile, const tile::Layout& layout) {
  return tile::RelayoutOp::create(device, tile::withLayout(tile.getType(), layout), tile);
}

/// Lets a tile that has a layout meet those that have none yet, and still keep its own.
inline Value hideLayout(fuse::Builder& device, Value tile) {
  return tile::RelayoutOp::create(device, cast<RankedTensorType>(tile.getType()).dropEncoding(), tile);
}

/// Both: the tile keeps its type, and is made once, in this layout.
inline Value inLayout(fuse::Builder& device, Value tile, const tile::Layout& layout) {
  return hideLayout(device, layOut(device, tile, layout));
}

}  // namespace warpsmith
