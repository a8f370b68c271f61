include "dialects/fuse/base.td"
include "dialects/fuse/interfaces.td"
include "dialects/fuse/product.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"

def Fuse_KernelOp : Fuse_Op<"kernel", [IsolatedFromAbove, Symbol, SingleBlock,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmBlockArgumentNames"]>]> {
  let summary = "One fused kernel: the body is the fusion boundary";
  let description = [{
    Inputs and outputs are ports, known to callers by name. `Port` lists the attributes that they take.

    ```mlir
    fuse.kernel @scaled(%x: tensor<?x64xf32>, %by: f32 {default = 2.0}) -> (out: tensor<?x64xf32>) {
      %factor = fuse.broadcast %by : f32 -> tensor<?x64xf32>
      %out = arith.mulf %x, %factor : tensor<?x64xf32>
      fuse.return %out : tensor<?x64xf32>
    }
    ```

    `schedule` pins choices that the schedule otherwise makes. With `batch_invariant`, a row's bits do not depend on the
    other rows of the batch or their number. With `auto_stages`, the compiler adds the `fuse.stage` ops that it needs.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<FunctionType>:$signature, StrArrayAttr:$port_names,
                       DictArrayAttr:$port_attrs, OptionalAttr<DictionaryAttr>:$schedule, UnitAttr:$batch_invariant,
                       UnitAttr:$auto_stages);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

def Fuse_ReturnOp : Fuse_Op<"return", [Pure, Terminator, HasParent<"KernelOp">]> {
  let summary = "Gives the kernel's outputs their values";
  let arguments = (ins Variadic<Fuse_Tensor>:$outputs);
  let assemblyFormat = "attr-dict ($outputs^ `:` type($outputs))?";
  let hasVerifier = 1;
}

def Fuse_IotaOp : Fuse_Op<"iota", [Pure, Fuse_RunsOnTiles]> {
  let summary = "Each element's index along one dimension";
  let description = [{ `%column = fuse.iota 1 : tensor<?x8xi32>` }];
  let arguments = (ins I64Attr:$dim);
  let results = (outs RankedTensorOf<[I32, I64]>:$result);
  let assemblyFormat = "$dim attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Fuse_BroadcastOp : Fuse_Op<"broadcast", [Pure, Fuse_Indexed, Fuse_RunsOnTiles]> {
  let summary = "Repeats a scalar or a tensor along new dimensions";
  let description = [{
    `dims` says, in rising order, where each dimension of the source goes.

    `%rows = fuse.broadcast %weight dims [1] : tensor<64xf32> -> tensor<?x64xf32>`
  }];
  let arguments = (ins Fuse_Value:$source, DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$dims);
  let results = (outs Fuse_Tensor:$result);
  let assemblyFormat = "$source (`dims` $dims^)? attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

class Fuse_UnaryOp<string mnemonic> : Fuse_Op<mnemonic, [Pure, Fuse_Indexed, Fuse_RunsOnTiles,
    AllElementTypesMatch<["source", "result"]>]> {
  let results = (outs Fuse_Tensor:$result);
  let hasVerifier = 1;
}

def Fuse_ReshapeOp : Fuse_UnaryOp<"reshape"> {
  let summary = "Regroups the static dimensions that follow the last dynamic one, in row-major order";
  let description = [{ `%groups = fuse.reshape %x : tensor<?x256xf32> -> tensor<?x8x32xf32>` }];
  let arguments = (ins Fuse_Tensor:$source);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasFolder = 1;
}

def Fuse_SliceOp : Fuse_UnaryOp<"slice"> {
  let summary = "A range of one static dimension";
  let description = [{ `%up = fuse.slice %x dim 1 from 64 : tensor<?x128xf32> -> tensor<?x64xf32>` }];
  let arguments = (ins Fuse_Tensor:$source, I64Attr:$dim, I64Attr:$offset);
  let assemblyFormat = "$source `dim` $dim `from` $offset attr-dict `:` type($source) `->` type($result)";
  let hasFolder = 1;
}

def Fuse_PadOp : Fuse_UnaryOp<"pad"> {
  let summary = "Lengthens one static dimension at its end, with zero bits";
  let description = [{ `%whole = fuse.pad %x dim 1 : tensor<?x100xf32> -> tensor<?x128xf32>` }];
  let arguments = (ins Fuse_Tensor:$source, I64Attr:$dim);
  let assemblyFormat = "$source `dim` $dim attr-dict `:` type($source) `->` type($result)";
  let hasFolder = 1;
}

def Fuse_ConcatOp : Fuse_Op<"concat", [Pure, Fuse_Indexed, Fuse_RunsOnTiles, SameOperandsAndResultElementType]> {
  let summary = "Joins tensors along one static dimension";
  let description = [{
    `%both = fuse.concat %low, %high dim 1 : tensor<?x64xf32>, tensor<?x32xf32> -> tensor<?x96xf32>`
  }];
  let arguments = (ins Variadic<Fuse_Tensor>:$parts, I64Attr:$dim);
  let results = (outs Fuse_Tensor:$result);
  let assemblyFormat = "$parts `dim` $dim attr-dict `:` type($parts) `->` type($result)";
  let hasVerifier = 1;
}

def Fuse_ConvertOp : Fuse_Op<"convert", [Pure, Elementwise, SameOperandsAndResultShape]> {
  let summary = "Converts between floating-point types";
  let description = [{
    Rounds to nearest even. f16 and bf16 overflow to infinity. The 8-, 6- and 4-bit types saturate, infinities too; a
    NaN stays one in the 8-bit types and becomes the largest value in the others. `f8E8M0FNU` takes the magnitude and
    rounds it up to a power of two, at least 2^-127; anything above 2^127 becomes NaN.

    `%q = fuse.convert %x : tensor<?x64xf32> -> tensor<?x64xf8E4M3FN>`
  }];
  let arguments = (ins Fuse_Value:$source);
  let results = (outs Fuse_Value:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Fuse_ReduceOp : Fuse_UnaryOp<"reduce"> {
  let summary = "Combines the elements along one dimension";
  let description = [{
    `max` and `min` return NaN if there is one. Integers are signed. The order of a sum is fixed by the schedule.

    `%sum = fuse.reduce add %x dim 1 : tensor<?x64xf32> -> tensor<?xf32>`
  }];
  let arguments = (ins Fuse_Combiner:$combiner, RankedTensorOf<[F32, I32]>:$source, I64Attr:$dim);
  let assemblyFormat = "$combiner $source `dim` $dim attr-dict `:` type($source) `->` type($result)";
}

def Fuse_Keys : RankedTensorOf<[F32, F16, BF16]>;

def Fuse_TopKMaskOp : Fuse_Op<"topk_mask", [Pure, Fuse_Indexed, Fuse_RunsOnTiles,
    Fuse_IntegersLike<"keys", "result", 1>]> {
  let summary = "True where `fuse.topk` would choose";
  let description = [{ `%chosen = fuse.topk_mask 4 of %keys : tensor<?x8xf32>` }];
  let arguments = (ins I64Attr:$k, Fuse_Keys:$keys);
  let results = (outs Fuse_Mask:$result);
  let assemblyFormat = "$k `of` $keys attr-dict `:` type($keys)";
  let hasVerifier = 1;
}

def Fuse_TakeOp : Fuse_Op<"take", [Pure, Fuse_Indexed, Fuse_RunsOnTiles, AllElementTypesMatch<["source", "result"]>,
    Fuse_IntegersLike<"result", "indices", 32>]> {
  let summary = "Gathers along the last dimension; an index out of range gives zero bits";
  let description = [{ `%chosen = fuse.take %scores[%indices] : tensor<?x128xf32> -> tensor<?x8xf32>` }];
  let arguments = (ins Fuse_Tensor:$source, RankedTensorOf<[I32]>:$indices);
  let results = (outs Fuse_Tensor:$result);
  let assemblyFormat = "$source `[` $indices `]` attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

include "dialects/fuse/line_ops.td"
include "dialects/fuse/rearranging_ops.td"
include "dialects/fuse/repeat_op.td"
include "dialects/fuse/segment_ops.td"
include "dialects/fuse/collective_ops.td"
include "dialects/fuse/sort_ops.td"
include "dialects/fuse/stage_op.td"
include "dialects/fuse/matmul_ops.td"
