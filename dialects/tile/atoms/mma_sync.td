def Tile_MmaSyncAttr : Tile_MmaAtomAttr<"MmaSync", "mma_sync", ["readFragment", "issue"]> {
  let summary = "mma.sync without scales: m16n8k16 on 16-bit floats from sm_80 on, and m16n8k32 on FP8 from sm_89 on";
  let description = [{ `#tile.mma_sync<bf16, bf16>` }];
  let parameters = (ins "::mlir::Type":$a, "::mlir::Type":$b);
  let assemblyFormat = "`<` $a `,` $b `>`";
}

def Tile_MmaSyncOp : Tile_CheckedOp<"mma_sync", [AllTypesMatch<["addend", "result"]>]> {
  let summary = "`addend` + a x transposed b over one instruction's k, by each warp from its own registers";
  let arguments = (ins Tile_LaidOut:$a, Tile_LaidOut:$b, Tile_LaidOut:$addend);
  let results = (outs Tile_LaidOut:$result);
  let assemblyFormat = "$a `,` $b `plus` $addend attr-dict `:` type($a) `,` type($b) `->` type($result)";
  let extraClassDeclaration = [{
    MmaSyncAttr getAtom() {
      return MmaSyncAttr::get(getContext(), getA().getType().getElementType(), getB().getType().getElementType());
    }
  }];
}
