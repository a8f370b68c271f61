// Ops that put rows in another order.

def Fuse_CountingSortOp : Fuse_Op<"counting_sort", [Pure, Fuse_Indexed, AllTypesMatch<["keys", "places"]>]> {
  let summary = "Where each key goes when all are sorted into buckets, equal keys in row-major order";
  let description = [{
    Key b belongs to bucket b, and one that names no bucket gets the place -1. Bucket b holds `counts[b]` places from
    `offsets[b]` on, which is a multiple of `align`. The last offset is where one more bucket would start.

    ```mlir
    %places, %offsets, %counts = fuse.counting_sort %ids align 128 : tensor<?x8xi32> -> tensor<65xi32>, tensor<64xi32>
    ```
  }];
  let arguments = (ins 2DTensorOf<[I32]>:$keys, DefaultValuedAttr<I64Attr, "1">:$align);
  let results = (outs 2DTensorOf<[I32]>:$places, 1DTensorOf<[I32]>:$offsets, 1DTensorOf<[I32]>:$counts);
  let assemblyFormat = "$keys (`align` $align^)? attr-dict `:` type($keys) `->` type($offsets) `,` type($counts)";
  let hasVerifier = 1;
}

def Fuse_ScatterOp : Fuse_Op<"scatter", [Pure, Fuse_Indexed, AllElementTypesMatch<["source", "result"]>]> {
  let summary = "Copies row t to each of the rows `places[t]` of an output; the other rows keep what they held";
  let description = [{
    A place out of range is skipped, and a row that two different rows go to has no defined value. Only `fuse.return`
    and `fuse.stage` may use the result.

    The result has the source's type, unless another follows `->`. Where that has several dimensions in place of the
    source's first, as a paged cache has, a place counts through them in row-major order. `rows` names the result's
    first size, where no output does.

    ```mlir
    %sorted = fuse.scatter %x[%places] rows "T*8" : tensor<?x64xbf16>, tensor<?x8xi32>
    %pages = fuse.scatter %x[%slots] : tensor<?x64xbf16>, tensor<?x1xi32> -> tensor<?x16x64xbf16>
    ```
  }];
  let arguments = (ins Fuse_Tensor:$source, 2DTensorOf<[I32]>:$places, OptionalAttr<StrAttr>:$rows);
  let results = (outs Fuse_Tensor:$result);
  let assemblyFormat = [{
    $source `[` $places `]` (`rows` $rows^)? attr-dict `:` type($source) `,` type($places) ``
    custom<ArrowUnlessSame>(ref(type($source)), type($result))
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// How many of the result's dimensions a place counts through.
    int64_t getPlaceRank() { return getType().getRank() - getSource().getType().getRank() + 1; }
  }];
}
