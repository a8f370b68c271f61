def Tile_WgmmaAttr : Tile_MmaAtomAttr<"Wgmma", "wgmma", ["issue", "wait"]> {
  let summary = "Hopper's wgmma.mma_async, which a warpgroup issues on swizzled shared memory. A may be in registers";
  let description = [{ `#tile.wgmma<f8E4M3FN, f8E5M2>` }];
  let parameters = (ins "::mlir::Type":$a, "::mlir::Type":$b);
  let assemblyFormat = "`<` $a `,` $b `>`";
}

def Tile_MmaOp : Tile_CheckedOp<"mma", [OptionalTypesMatchWith<"adds to a tile like its result", "result", "addend",
    "::llvm::cast<InFlightType>($_self).getTile()">]> {
  let summary = "Starts `addend` + a x transposed b, over `depth` columns of each";
  let description = [{
    The operands start at `a_origin` and `b_origin`; `a` may be in registers. The result has the layout
    `accumulatorLayout`, and its one use is a tile.mma_wait, before the buffers are released.
  }];
  let arguments = (ins AnyTypeOf<[Tile_BufferType, Tile_LaidOut]>:$a, Tile_BufferType:$b, Optional<Tile_LaidOut>:$addend,
                       Tile_Pair<"{0, 0}">:$a_origin, Tile_Pair<"{0, 0}">:$b_origin,
                       ConfinedAttr<I64Attr, [IntPositive]>:$depth);
  let results = (outs Tile_InFlightType:$result);
  let assemblyFormat = [{
    $a (`at` $a_origin^)? `,` $b (`at` $b_origin^)? `depth` $depth (`plus` $addend^)? attr-dict
    `:` type($a) `,` type($b) `->` type($result)
  }];
  let extraClassDeclaration = [{ WgmmaAttr getAtom(); }];
}
