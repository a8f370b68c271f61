// Ops over segments. Segment t is the rows from `indptr[t]` up to `indptr[t + 1]` of a tensor. Its start is clamped to
// the tensor, and its end to lie between the start and the tensor's end, so no `indptr` reaches outside.

def Fuse_Indptr : TensorRankOf<[I32], [1]>;

class Fuse_SegmentOp<string mnemonic, list<Trait> traits = []>
    : Fuse_Op<mnemonic, !listconcat([Pure, Fuse_Indexed], traits)> {
  let arguments = (ins Fuse_Tensor:$source, Fuse_Indptr:$indptr);
  let results = (outs Fuse_Tensor:$result);
  string format = "$source `by` $indptr attr-dict `:` type($source) `,` type($indptr) `->` type($result)";
  let assemblyFormat = format;
  let hasVerifier = 1;
}

def Fuse_SegmentReduceOp : Fuse_SegmentOp<"segment_reduce", [AllElementTypesMatch<["source", "result"]>]> {
  let summary = "Combines the rows of each segment";
  let description = [{
    As `fuse.reduce` does. An empty segment gives 0 for `add`, and the type's lowest or highest value for `max` or `min`.

    `%sums = fuse.segment_reduce add %x by %indptr : tensor<?x64xf32>, tensor<?xi32> -> tensor<?x64xf32>`
  }];
  let arguments = (ins Fuse_Combiner:$combiner, RankedTensorOf<[F32, I32]>:$source, Fuse_Indptr:$indptr);
  let assemblyFormat = "$combiner " # format;
}

def Fuse_SegmentBroadcastOp : Fuse_SegmentOp<"segment_broadcast", [AllElementTypesMatch<["source", "result"]>]> {
  let summary = "Repeats row t of the source for each row of segment t";
  let description = [{
    A row that is in no segment, or in several, has no defined value.

    `%spread = fuse.segment_broadcast %peaks by %indptr : tensor<?xf32>, tensor<?xi32> -> tensor<?xf32>`
  }];
}

def Fuse_SegmentLengthOp : Fuse_SegmentOp<"segment_length"> {
  let summary = "How many rows of the source each segment has";
  let description = [{ `%lengths = fuse.segment_length %x by %indptr : tensor<?x64xf32>, tensor<?xi32> -> tensor<?xi32>` }];
  let results = (outs Fuse_Indptr:$result);
}

def Fuse_GatherOp : Fuse_Op<"gather", [Pure, Fuse_Indexed, AllElementTypesMatch<["table", "result"]>]> {
  let summary = "Picks whole rows of a table; an index out of range gives zero bits";
  let description = [{
    The dimensions of `indices` take the place of the table's first.

    `%rows = fuse.gather %table[%ids] : tensor<?x64xbf16>, tensor<?x8xi32> -> tensor<?x8x64xbf16>`
  }];
  let arguments = (ins Fuse_Tensor:$table, RankedTensorOf<[I32]>:$indices);
  let results = (outs Fuse_Tensor:$result);
  let assemblyFormat = "$table `[` $indices `]` attr-dict `:` type($table) `,` type($indices) `->` type($result)";
  let hasVerifier = 1;
}

def Fuse_WriteIfOp : Fuse_Op<"write_if", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "Marks the rows of an output that are written; the others keep what they held";
  let description = [{
    Only `fuse.return` and `fuse.stage` may use the result.

    `%out = fuse.write_if %live, %x : tensor<?xi1>, tensor<?x64xf32>`
  }];
  let arguments = (ins TensorRankOf<[I1], [1]>:$rows, Fuse_Tensor:$source);
  let results = (outs Fuse_Tensor:$result);
  let assemblyFormat = "$rows `,` $source attr-dict `:` type($rows) `,` type($source)";
  let hasVerifier = 1;
}
