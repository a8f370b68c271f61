#pragma once

#include "dialects/fuse/ops.h"
#include "dialects/tile/layout.h"
#include "mlir/IR/TensorEncoding.h"

#include "dialects/tile/base.dialect-decls.inc"
#include "dialects/tile/base.enum-decls.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/tile/base.attrdef-decls.inc"
#define GET_OP_CLASSES
#include "dialects/tile/ops.op-decls.inc"

namespace warpsmith::tile {

inline bool isLocal(Access access) {
  return access == Access::Plain || access == Access::Streaming || access == Access::Relaxed ||
         access == Access::Piecewise;
}
inline bool isPosted(Access access) { return access == Access::Posted || access == Access::PostedMulticast; }
inline bool isMulticast(Access access) { return access == Access::Multicast || access == Access::PostedMulticast; }

/// A tensor that has not been given a layout yet.
bool needsLayout(Type type);

/// The layout of a tile that has one. That of a scalar has no factors.
Layout layoutOf(Value value);

RankedTensorType withLayout(Type tensor, const Layout& layout);

}  // namespace warpsmith::tile
