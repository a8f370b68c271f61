include "dialects/tile/base.td"

def Tile_HistogramOp : Tile_Op<"histogram", [Pure]> {
  let summary = "Element i of the result, in row-major order, is how many of the keys are i";
  let arguments = (ins StaticShapeTensorOf<[I32]>:$keys);
  let results = (outs StaticShapeTensorOf<[I32]>:$counts);
  let assemblyFormat = "$keys attr-dict `:` type($keys) `->` type($counts)";
}
