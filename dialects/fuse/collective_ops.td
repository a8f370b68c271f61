// Ops across the ranks of a group, which all run the kernel. Its attribute `ranks` describes them; see collective.h.
//
// Of T rows, row t is owned by rank t / ceil(T / world). A sharded value keeps its whole shape, but exists on each rank
// only in the rows that it owns. What is computed from one is sharded too, and a sharded output is written only there.

class Fuse_CollectiveOp<string mnemonic> : Fuse_Op<mnemonic, [Pure, AllTypesMatch<["source", "result"]>]> {
  let arguments = (ins TensorRankOf<[F32, F16, BF16], [2]>:$source);
  let results = (outs TensorRankOf<[F32, F16, BF16], [2]>:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
  let hasVerifier = 1;
}

def Fuse_ReduceScatterOp : Fuse_CollectiveOp<"reduce_scatter"> {
  let summary = "Adds the ranks' tensors, and leaves each row of the sum on its owner";
  let description = [{
    The sum is taken in f32, in rank order unless the switch takes it, and rounded once.

    `%sum = fuse.reduce_scatter %x : tensor<?x64xbf16>`
  }];
}

def Fuse_AllGatherOp : Fuse_CollectiveOp<"all_gather"> {
  let summary = "Gives every rank each row as its owner has it";
  let description = [{
    Every bit is kept but for the payload of a NaN.

    `%whole = fuse.all_gather %sum : tensor<?x64xbf16>`
  }];
}
