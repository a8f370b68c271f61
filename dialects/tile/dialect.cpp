#include "dialects/tile/pipeline_ops.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

#include "dialects/tile/base.dialect-defs.inc"
#include "dialects/tile/base.enum-defs.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/tile/attributes.attrdef-defs.inc"
#define GET_OP_CLASSES
#include "dialects/tile/ops.op-defs.inc"

namespace warpsmith::tile {
namespace {

/// Prints each layout once, at the top of the file.
struct LayoutAliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attribute, raw_ostream& out) const override {
    if (!isa<LayoutAttr>(attribute)) return AliasResult::NoAlias;
    out << "layout";
    return AliasResult::FinalAlias;
  }
};

}  // namespace

void TileDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/tile/attributes.attrdef-defs.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/tile/ops.op-defs.inc"
      >();
  addPipelines();
  addInterfaces<LayoutAliases>();
}

}  // namespace warpsmith::tile
