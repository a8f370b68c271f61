#ifndef WARPSMITH_TILE_BASE_TD
#define WARPSMITH_TILE_BASE_TD

include "dialects/tile/dialect.td"
include "mlir/IR/TensorEncoding.td"

def Tile_LayoutAttr : AttrDef<Tile_Dialect, "Layout", [DeclareAttrInterfaceMethods<VerifiableTensorEncoding>]> {
  let mnemonic = "layout";
  let summary = "Which thread holds which element; see layout.h";
  let description = [{ `#tile.layout<reg 8 d1, lane 16 d1, lane 2 copy, warp 4 d0>` }];
  let parameters = (ins ArrayRefParameter<"Factor">:$factors);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

#endif
