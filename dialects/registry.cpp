#include "dialects/registry.h"

#include "dialects/fuse/ops.h"
#include "dialects/host/ops.h"
#include "dialects/tile/ops.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace warpsmith {

void registerDialects(mlir::DialectRegistry& registry) {
  registry.insert<fuse::FuseDialect, host::HostDialect, tile::TileDialect, mlir::arith::ArithDialect,
                  mlir::math::MathDialect, mlir::scf::SCFDialect>();
}

}  // namespace warpsmith
