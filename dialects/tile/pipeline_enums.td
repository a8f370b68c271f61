include "mlir/IR/EnumAttr.td"

def Tile_Side : I32EnumAttr<"Side", "which end of a ring", [
    I32EnumAttrCase<"Fill", 0, "fill">, I32EnumAttrCase<"Drain", 1, "drain">]> {
  let cppNamespace = "::warpsmith::tile";
}
