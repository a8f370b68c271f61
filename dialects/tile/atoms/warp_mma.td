def Tile_WarpMmaAttr : Tile_MmaAtomAttr<"WarpMma", "warp_mma",
    ["getStagedElement", "getScaleDepth", "readFragment", "issue"]> {
  let summary = "SM120's block-scaled mma.sync, m16n8k32 or m16n8k64, which each warp feeds from its own registers";
  let description = [{ `#tile.warp_mma<f8E4M3FN, f4E2M1FN by f8E8M0FNU>` }];
  let parameters = (ins "::mlir::Type":$a, "::mlir::Type":$b, "::mlir::Type":$scale);
  let assemblyFormat = "`<` $a `,` $b `by` $scale `>`";
  let extraClassDeclaration = [{
    /// The codes stay packed, two to a byte. Otherwise each has a byte.
    bool takesNibbles() const { return ::llvm::isa<::mlir::Float4E2M1FNType>(getA()) && getA() == getB(); }
    /// Of a row, in one instruction.
    int64_t scaleCount() const { return getDepth() / getScaleDepth(); }
  }];
}

def Tile_Words : Type<And<[Tile_LaidOut.predicate, TensorOf<[I32]>.predicate]>, "i32 tile with a layout",
                      "::mlir::RankedTensorType">;

def Tile_WarpMmaOp : Tile_CheckedOp<"warp_mma", [AllTypesMatch<["addend", "result"]>]> {
  let summary = "`addend` + a x transposed b with their block scales, by each warp from its own registers";
  let description = [{
    A row of `a` or `b` is 8 words of codes: 64 nibbles if both are e2m1, and otherwise 32 bytes, with 6-bit codes in bits
    0 to 5 and e2m1 in bits 2 to 5. A row's scales are the low bytes of one word: one for each 32 codes if they are
    ue8m0, and one for each 16 if they are ue4m3. The atom gives the layouts.

    ```mlir
    %d = tile.warp_mma %a * %a_scales, %b * %b_scales plus %c of f8E4M3FN, f4E2M1FN by f8E8M0FNU
        : tensor<64x8xi32, #a>, tensor<64xi32, #a_rows>, tensor<8x8xi32, #b>, tensor<8xi32, #b_rows> -> tensor<64x8xf32, #d>
    ```
  }];
  let arguments = (ins Tile_Words:$a, Tile_Words:$a_scales, Tile_Words:$b, Tile_Words:$b_scales, Tile_LaidOut:$addend,
                       TypeAttr:$a_type, TypeAttr:$b_type, TypeAttr:$scale_type);
  let results = (outs Tile_LaidOut:$result);
  let assemblyFormat = [{
    $a `*` $a_scales `,` $b `*` $b_scales `plus` $addend `of` $a_type `,` $b_type `by` $scale_type attr-dict
    `:` type($a) `,` type($a_scales) `,` type($b) `,` type($b_scales) `->` type($result)
  }];
  let extraClassDeclaration = [{
    WarpMmaAttr getAtom() { return WarpMmaAttr::get(getContext(), getAType(), getBType(), getScaleType()); }
  }];
}
