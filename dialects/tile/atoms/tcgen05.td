def Tile_Tcgen05Attr : Tile_MmaAtomAttr<"Tcgen05", "tcgen05",
    ["getStagedElement", "getStagedBits", "getScaleDepth", "sumsInTensorMemory", "accumulate"]> {
  let summary = "SM100's tcgen05.mma, which one thread issues. It adds to tensor memory, where A and the scales may be too";
  let description = [{ `#tile.tcgen05<bf16, bf16>`, `#tile.tcgen05<f8E4M3FN, f4E2M1FN by f8E8M0FNU>` }];
  let parameters = (ins "::mlir::Type":$a, "::mlir::Type":$b, OptionalParameter<"::mlir::Type">:$scale);
  let assemblyFormat = "`<` $a `,` $b (`by` $scale^)? `>`";
  let extraClassDeclaration = [{
    /// The codes stay packed. Otherwise each 16 codes of 4 or 6 bits are padded to 16 bytes.
    bool takesNibbles() const { return getScale() && ::llvm::isa<::mlir::Float4E2M1FNType>(getA()) && getA() == getB(); }
  }];
}

def Tile_Tcgen05MmaOp : Tile_CheckedOp<"tcgen05_mma", [AttrSizedOperandSegments]> {
  let summary = "Starts to add a x transposed b, over `depth` k, to a buffer in tensor memory";
  let description = [{
    `sums` has 128 rows, or 64 without scales, and is overwritten unless `keep` holds. The origins are a row and a k.
    `a` may be in tensor memory. In a pair of blocks, each has half of the rows of `b`, and the scales of all.

    The release of a stage that it uses waits for it in the background, by tcgen05.commit.

    ```mlir
    tile.tcgen05_mma #tile.tcgen05<bf16, bf16> %a, %b depth 64 into %sums keep %later : !a, !b -> !sums
    ```
  }];
  let arguments = (ins Tile_Tcgen05Attr:$atom, Tile_BufferType:$a, Tile_BufferType:$b, Tile_BufferType:$sums, I1:$keep,
                       Optional<Tile_BufferType>:$a_scales, Optional<Tile_BufferType>:$b_scales,
                       Tile_Pair<"{0, 0}">:$a_origin, Tile_Pair<"{0, 0}">:$b_origin,
                       ConfinedAttr<I64Attr, [IntPositive]>:$depth);
  let assemblyFormat = [{
    qualified($atom) $a (`at` $a_origin^)? (`*` $a_scales^ `:` type($a_scales))? `,`
    $b (`at` $b_origin^)? (`*` $b_scales^ `:` type($b_scales))? `depth` $depth `into` $sums `keep` $keep attr-dict
    `:` type($a) `,` type($b) `->` type($sums)
  }];
}

def Tile_CopyScalesOp : Tile_CheckedOp<"copy_scales"> {
  let summary = "Starts to copy words of scales into tensor memory, by tcgen05.cp, for the MMAs after it in its block";
  let description = [{ The op has its own columns there, and overwrites them each time that it runs. }];
  let arguments = (ins Tile_BufferType:$source);
  let results = (outs Tile_BufferType:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

def Tile_TensorLoadOp : Tile_CheckedOp<"tensor_load"> {
  let summary = "Reads a whole buffer of sums from tensor memory, in the layout `accumulatorLayout`";
  let arguments = (ins Tile_BufferType:$buffer);
  let results = (outs Tile_LaidOut:$result);
  let assemblyFormat = "$buffer attr-dict `:` type($buffer) `->` type($result)";
}

def Tile_TensorStoreOp : Tile_CheckedOp<"tensor_store"> {
  let summary = "Writes fragments of an A operand to a buffer in tensor memory, from `column` on";
  let arguments = (ins Tile_LaidOut:$value, Tile_BufferType:$buffer, ConfinedAttr<I64Attr, [IntNonNegative]>:$column);
  let assemblyFormat = "$value `,` $buffer `at` $column attr-dict `:` type($value) `,` type($buffer)";
}
