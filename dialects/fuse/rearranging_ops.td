// Ops that put a tensor's elements in another order.

def Fuse_TransposeOp : Fuse_UnaryOp<"transpose"> {
  let summary = "Permutes the dimensions";
  let description = [{
    Dimension i of the result is dimension `dims[i]` of the source, as in `torch.permute`.

    `%t = fuse.transpose %x dims [0, 2, 1] : tensor<?x4x8xf32> -> tensor<?x8x4xf32>`
  }];
  let arguments = (ins Fuse_Tensor:$source, DenseI64ArrayAttr:$dims);
  let assemblyFormat = "$source `dims` $dims attr-dict `:` type($source) `->` type($result)";
  let hasFolder = 1;
}

def Fuse_StridedSliceOp : Fuse_Op<"strided_slice", [Pure, Fuse_Indexed, AllElementTypesMatch<["source", "result"]>]> {
  let summary = "Every `step`-th element of one static dimension";
  let description = [{
    `%odd = fuse.strided_slice %x dim 1 from 1 step 2 : tensor<?x128xf32> -> tensor<?x64xf32>`
  }];
  let arguments = (ins Fuse_Tensor:$source, I64Attr:$dim, I64Attr:$offset, ConfinedAttr<I64Attr, [IntPositive]>:$step);
  let results = (outs Fuse_Tensor:$result);
  let assemblyFormat = "$source `dim` $dim `from` $offset `step` $step attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}
