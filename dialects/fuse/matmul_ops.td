def Fuse_Codes : RankedTensorOf<[F8E4M3FN, F8E5M2, F6E3M2FN, F6E2M3FN, F4E2M1FN]>;
def Fuse_Scales : RankedTensorOf<[F32, F8E8M0FNU, F8E4M3FN]>;

defvar Fuse_ProductTraits = [Pure, Fuse_Indexed, Fuse_ProductOp, AttrSizedOperandSegments,
    TypesMatchWith<"groups has one element a row", "product", "groups", "::warpsmith::fuse::groupsType($_self)">];

def Fuse_ScaledMatmulOp : Fuse_Op<"scaled_matmul", Fuse_ProductTraits> {
  let summary = "Multiplies block-scaled rows by the block-scaled rows of their group's matrix";
  let description = [{
    `product[i, j]` is the sum over k of `a[i, k] * b[g, j, k]`, each times its scale, where g is `groups[i]`. A scale of
    `a` covers `a_block` columns of one row, and one of `b` covers `b_block` rows and columns. `by` and `expecting` are inputs
    of the kernel, and the other operands may be computed. `layout` says which group a row is in:

    | layout | a | b | `by` |
    |---|---|---|---|
    | dense | M x K | N x K | |
    | contiguous | M x K | G x N x K | each row's group, in any order. An id out of range marks padding |
    | masked | G x M x K | G x N x K | how many rows each group has |
    | offsets | M x K | G x N x K | G + 1 bounds, clamped as a segment's are |

    A row that is in no group is written in none of the kernel's outputs. `expecting` guesses the rows of a group, or is
    0; it changes only the speed.

    With `stacked 2`, the rows of `b` are two equal matrices, and each starts a scale block of its own. A launch may also
    give the scales of `b` quantised as one matrix, if those have fewer rows and are not swizzled.

    ```mlir
    %product, %groups = fuse.scaled_matmul dense %a * %a_scale block 128, %b * %b_scale block [128, 128]
        : tensor<?x256xf8E4M3FN>, tensor<?x2xf32>, tensor<512x256xf8E4M3FN>, tensor<4x2xf32> -> tensor<?x512xf32>
    ```
  }];
  let arguments = (ins Fuse_GroupLayout:$layout, Fuse_Codes:$a, Fuse_Scales:$a_scale, Fuse_Codes:$b, Fuse_Scales:$b_scale,
                       Optional<TensorRankOf<[I32], [1]>>:$grouping, Optional<I32>:$expected_rows,
                       ConfinedAttr<I64Attr, [IntPositive]>:$a_block,
                       ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>:$b_block,
                       ConfinedAttr<DefaultValuedOptionalAttr<I64Attr, "1">, [IntPositive]>:$b_stacked);
  let results = (outs TensorRankOf<[F32], [2, 3]>:$product, RankedTensorOf<[I32]>:$groups);
  let assemblyFormat = [{
    $layout $a `*` $a_scale `block` $a_block `,` $b `*` $b_scale `block` $b_block (`stacked` $b_stacked^)?
    (`by` $grouping^ `:` type($grouping))? (`expecting` $expected_rows^)? attr-dict
    `:` type($a) `,` type($a_scale) `,` type($b) `,` type($b_scale) `->` type($product)
  }];
  let hasVerifier = 1;
}

def Fuse_MatmulOp : Fuse_Op<"matmul", !listconcat(Fuse_ProductTraits, [AllElementTypesMatch<["a", "b"]>])> {
  let summary = "Multiplies 16-bit rows by the rows of their group's matrix, and adds in f32";
  let description = [{
    Layouts and groups are those of fuse.scaled_matmul. Quantised weights are dequantised by ordinary ops in front of it.

    ```mlir
    %product, %groups = fuse.matmul dense %a, %b : tensor<?x256xbf16>, tensor<512x256xbf16> -> tensor<?x512xf32>
    ```
  }];
  let arguments = (ins Fuse_GroupLayout:$layout, RankedTensorOf<[BF16, F16]>:$a, RankedTensorOf<[BF16, F16]>:$b,
                       Optional<TensorRankOf<[I32], [1]>>:$grouping, Optional<I32>:$expected_rows);
  let results = (outs TensorRankOf<[F32], [2, 3]>:$product, RankedTensorOf<[I32]>:$groups);
  let assemblyFormat = [{
    $layout $a `,` $b (`by` $grouping^ `:` type($grouping))? (`expecting` $expected_rows^)? attr-dict
    `:` type($a) `,` type($b) `->` type($product)
  }];
  let hasVerifier = 1;
}
