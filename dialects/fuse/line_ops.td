// Ops along the last dimension, which may have any length.

// `derived` has one element for each line along the last dimension of `source`.
class Fuse_IntegerPerLine<string source, string derived> : OptionalTypesMatchWith<
    derived # " has an i32 for each line of " # source, source, derived,
    "::warpsmith::fuse::perLine($_self, ::mlir::IntegerType::get($_self.getContext(), 32))">;

def Fuse_Integers : RankedTensorOf<[I32]>;

def Fuse_TopKOp : Fuse_Op<"topk", [Pure, Fuse_Indexed, Fuse_RunsOnTiles, AttrSizedOperandSegments,
    AllElementTypesMatch<["keys", "values"]>, Fuse_IntegersLike<"keys", "eligible", 1>,
    Fuse_IntegersLike<"values", "indices", 32>, Fuse_IntegerPerLine<"keys", "length">,
    Fuse_IntegerPerLine<"keys", "count">]> {
  let summary = "The largest keys along the last dimension, best first, and where they were";
  let description = [{
    NaN counts as -inf and -0 as +0, in `values` too. Ties go to the lowest index. A key that is not `eligible` ranks
    below every one that is, and its value is -inf. With `unordered`, the same keys come in the order of their indices.

    A line has only its first `length` keys, and gives at most `count`. The places that are left hold -inf and -1.

    ```mlir
    %values, %indices = fuse.topk %keys where %eligible : tensor<?x128xf32> -> tensor<?x8xf32>
    %values, %indices = fuse.topk unordered %keys length %n count %k : tensor<?x?xf32> -> tensor<?x2048xf32>
    ```
  }];
  let arguments = (ins Fuse_Keys:$keys, Optional<Fuse_Mask>:$eligible, Optional<Fuse_Integers>:$length,
                       Optional<Fuse_Integers>:$count, UnitAttr:$unordered);
  let results = (outs Fuse_Keys:$values, Fuse_Integers:$indices);
  let assemblyFormat = [{
    (`unordered` $unordered^)? $keys (`where` $eligible^)? (`length` $length^)? (`count` $count^)? attr-dict
    `:` type($keys) `->` type($values)
  }];
  let hasVerifier = 1;
}

def Fuse_CutoffOp : Fuse_Op<"cutoff", [Pure, Fuse_Indexed, AttrSizedOperandSegments,
    Fuse_IntegersLike<"keys", "weights", 32>, Fuse_IntegerPerLine<"keys", "budget">,
    Fuse_IntegerPerLine<"keys", "length">, Fuse_IntegerPerLine<"keys", "index">,
    TypesMatchWith<"gives one key for each line", "keys", "key",
                   "::warpsmith::fuse::perLine($_self, ::mlir::getElementTypeOrSelf($_self))">]> {
  let summary = "The key at which the weights, added up in the order of `fuse.topk`, reach a budget; and its index";
  let description = [{
    Without weights each key counts 1, so this is the k-th largest for any k. A budget below 1 counts as 1 and a
    negative weight as 0. A line's weights must add up to less than 2^31. If those of its first `length` keys fall
    short of the budget, the key is -inf and the index 2^31 - 1, so that every key ranks before it.

    `%key, %index = fuse.cutoff %keys weights %mass within %budget : tensor<?x151936xf32>`
  }];
  let arguments = (ins Fuse_Keys:$keys, Optional<Fuse_Integers>:$weights, Fuse_Integers:$budget,
                       Optional<Fuse_Integers>:$length);
  let results = (outs Fuse_Keys:$key, Fuse_Integers:$index);
  let assemblyFormat = "$keys (`weights` $weights^)? `within` $budget (`length` $length^)? attr-dict `:` type($keys)";
  let hasVerifier = 1;
}

def Fuse_ScanOp : Fuse_Op<"scan", [Pure, Fuse_Indexed, Fuse_RunsOnTiles, AllTypesMatch<["source", "result"]>]> {
  let summary = "The cumulative sum along the last dimension, each element included";
  let description = [{ `%sums = fuse.scan add %x : tensor<?x200xf32>` }];
  let arguments = (ins Fuse_Combiner:$combiner, RankedTensorOf<[F32, I32]>:$source);
  let results = (outs Fuse_Tensor:$result);
  let assemblyFormat = "$combiner $source attr-dict `:` type($source)";
  let hasVerifier = 1;
}

def Fuse_ChunkOp : Fuse_Op<"chunk", [Pure, Fuse_Indexed, AttrSizedOperandSegments,
    AllElementTypesMatch<["source", "fill", "result"]>, Fuse_IntegerPerLine<"result", "picks">,
    Fuse_IntegerPerLine<"source", "length">,
    TypesMatchWith<"fills with one element", "source", "fill", "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "Cuts the last dimension into chunks of a static size: all of them, or those that `picks` names";
  let description = [{
    Whatever lies outside the line, or past its `length`, is `fill`. Chunks of 512 of a size "N" number "N/512", which
    is rounded up.

    ```mlir
    %all = fuse.chunk %x fill %zero : tensor<?x?xf32> -> tensor<?x?x512xf32>
    %some = fuse.chunk %x[%picks] fill %zero length %n : tensor<?x?xf32> -> tensor<?x200x32xf32>
    ```
  }];
  let arguments = (ins Fuse_Tensor:$source, Optional<Fuse_Integers>:$picks, Fuse_Element:$fill,
                       Optional<Fuse_Integers>:$length);
  let results = (outs Fuse_Tensor:$result);
  let assemblyFormat = [{
    $source (`` `[` $picks^ `]`)? `fill` $fill (`length` $length^)? attr-dict `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Fuse_UnchunkOp : Fuse_Op<"unchunk", [Pure, Fuse_Indexed, AllElementTypesMatch<["source", "result"]>]> {
  let summary = "Joins all the chunks of a dynamic dimension again, without their fill";
  let description = [{ `%x = fuse.unchunk %all : tensor<?x?x512xf32> -> tensor<?x?xf32>` }];
  let arguments = (ins Fuse_Tensor:$source);
  let results = (outs Fuse_Tensor:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}
