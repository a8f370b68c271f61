include "dialects/fuse/base.td"
include "dialects/tile/base.td"
include "mlir/IR/SymbolInterfaces.td"

def Tile_Tile : StaticShapeTensorOf<[AnyInteger, AnyFloat]>;
def Tile_Value : AnyTypeOf<[AnyInteger, AnyFloat, Tile_Tile]>;

def Tile_KernelOp : Tile_Op<"kernel", [IsolatedFromAbove, Symbol, SingleBlock, NoTerminator]> {
  let summary = "An entry point: the work of one block";
  let description = [{
    `row_threads` and `run` lay out a tile that nothing else decides: its first dimension counts rows, each row is
    shared by `row_threads` threads, and a thread takes `run` neighbouring elements at a time. `min_blocks` is how many
    blocks must fit one multiprocessor, which bounds the registers, as `max_registers` does.

    ```mlir
    tile.kernel @copy(%from: i64, %to: i64) attributes {threads = 128, row_threads = 32, run = 4} {
      %x = tile.load %from strides [512, 4] {alignment = 16} : tensor<4x128xf32>
      tile.store %x, %to strides [512, 4] {alignment = 16} : tensor<4x128xf32>
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, I64Attr:$threads, DefaultValuedAttr<I64Attr, "32">:$row_threads,
                       DefaultValuedAttr<I64Attr, "1">:$run, DefaultValuedAttr<I64Attr, "1">:$cluster,
                       DefaultValuedAttr<I64Attr, "0">:$min_blocks,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntMinValue<24>, IntMaxValue<255>]>>:$max_registers);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

class Tile_GridOp<string mnemonic> : Tile_Op<mnemonic, [Pure]> {
  let arguments = (ins ConfinedAttr<I64Attr, [IntMinValue<0>, IntMaxValue<2>]>:$axis);
  let results = (outs I32:$result);
  let assemblyFormat = "$axis attr-dict";
}

def Tile_BlockIndexOp : Tile_GridOp<"block_index"> { let summary = "This block's place along one axis of the grid"; }
def Tile_BlockCountOp : Tile_GridOp<"block_count"> { let summary = "The size of one axis of the grid"; }

defvar Tile_AccessArguments = (ins I64:$address, Variadic<I64>:$dynamic_strides, DenseI64ArrayAttr:$strides,
    Optional<Tile_Value>:$offsets, Optional<Tile_Value>:$mask, DefaultValuedAttr<I64Attr, "1">:$alignment,
    DefaultValuedAttr<Tile_Access, "Access::Plain">:$access);
defvar Tile_AccessFormat = [{
  $address (`+` $offsets^)? `strides` custom<DynamicIndexList>($dynamic_strides, $strides) (`where` $mask^)?
  (`access` $access^)? attr-dict `:` type($value)
}];

def Tile_LoadOp : Tile_Op<"load", [MemoryEffects<[MemRead]>, AttrSizedOperandSegments,
    Fuse_IntegersLike<"value", "offsets", 64>, Fuse_IntegersLike<"value", "mask", 1>]> {
  let summary = "Reads a tile or a scalar from global memory";
  let description = [{
    An element lies at `address` + its offset + its coordinates times `strides`, all in bytes. 4- and 6-bit elements are
    packed lowest bits first, and their last stride is that between bytes. Where `mask` is false nothing is read, and the
    result is zero bits.

    `alignment` is a promise about each line along the last dimension: it starts at a multiple of that many bytes, and
    `offsets` and `mask` do not change within any aligned piece of that size. Contiguous pieces move in one instruction.
  }];
  let arguments = Tile_AccessArguments;
  let results = (outs Tile_Value:$value);
  let assemblyFormat = Tile_AccessFormat;
  let hasVerifier = 1;
}

def Tile_StoreOp : Tile_Op<"store", [MemoryEffects<[MemWrite]>, AttrSizedOperandSegments,
    Fuse_IntegersLike<"value", "offsets", 64>, Fuse_IntegersLike<"value", "mask", 1>]> {
  let summary = "Writes a tile or a scalar, addressed as in tile.load. Of the copies of an element, one is written";
  let arguments = !con((ins Tile_Value:$value), Tile_AccessArguments);
  let assemblyFormat = !strconcat("$value `,` ", Tile_AccessFormat);
  let hasVerifier = 1;
}

def Tile_RelayoutOp : Tile_Op<"relayout", [Pure, AllShapesMatch<["source", "result"]>,
    AllElementTypesMatch<["source", "result"]>]> {
  let summary = "The same elements in another layout";
  let description = [{
    Before layouts are assigned one side may have none, which is how a schedule seeds a layout or asks for one.
  }];
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

def Tile_PrefixSumOp : Tile_Op<"prefix_sum", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "For each element, the sum of those before it along the last dimension, and of itself if `inclusive`";
  let arguments = (ins StaticShapeTensorOf<[I32]>:$source, UnitAttr:$inclusive);
  let results = (outs StaticShapeTensorOf<[I32]>:$result);
  let assemblyFormat = "(`inclusive` $inclusive^)? $source attr-dict `:` type($source)";
}

def Tile_HistogramOp : Tile_Op<"histogram", [Pure, Fuse_IntegersLike<"keys", "weights", 32>]> {
  let summary = "Element i of the result, in row-major order, is how many of the keys are i, or what those weigh";
  let arguments = (ins StaticShapeTensorOf<[I32]>:$keys, Optional<StaticShapeTensorOf<[I32]>>:$weights);
  let results = (outs StaticShapeTensorOf<[I32]>:$counts);
  let assemblyFormat = "$keys (`weights` $weights^)? attr-dict `:` type($keys) `->` type($counts)";
}

def Tile_RadixSelectOp : Tile_Op<"radix_select", [Pure, SameVariadicOperandSize,
    AllTypesMatch<["best_ranks", "best_tags"]>,
    RangedTypesMatchWith<"each rank has a tag", "ranks", "tags", "::llvm::to_vector_of<::mlir::Type>($_self)">]> {
  let summary = "The `count` highest ranks of each row, with their tags. All threads work on one row after another";
  let description = [{
    Ranks are unsigned and have `bits` bits. A row is that of all the operands, one after another. Of equal ranks the
    earlier wins. The winners keep their order, or with `sorted` come highest first. `count` must not exceed a row's
    ranks above 0, nor the places of the result. Those that are left get the rank 0 and the tag -1.

    ```mlir
    %best, %at = tile.radix_select %count of %ranks with %indices {bits = 32}
        : tensor<1xi32>, tensor<1x16384xi32> -> tensor<1x2048xi32>
    ```
  }];
  let arguments = (ins StaticShapeTensorOf<[I32]>:$count, Variadic<StaticShapeTensorOf<[I32]>>:$ranks,
                       Variadic<StaticShapeTensorOf<[I32]>>:$tags,
                       ConfinedAttr<I64Attr, [IntMinValue<1>, IntMaxValue<32>]>:$bits, UnitAttr:$sorted);
  let results = (outs StaticShapeTensorOf<[I32]>:$best_ranks, StaticShapeTensorOf<[I32]>:$best_tags);
  let assemblyFormat = [{
    (`sorted` $sorted^)? $count `of` $ranks `with` $tags attr-dict `:` type($count) `,` type($ranks) `->` type($best_ranks)
  }];
  let hasVerifier = 1;
}

def Tile_BarrierOp : Tile_Op<"barrier"> {
  let summary = "Orders the memory accesses of the threads that run it, or of each warp on its own";
  let arguments = (ins UnitAttr:$warp);
  let assemblyFormat = "(`warp` $warp^)? attr-dict";
}

def Tile_FenceOp : Tile_Op<"fence"> {
  let summary = "Orders the global accesses of the threads that run it, TMA's too, around a `relaxed` store or load";
  let description = [{
    One warp that has read a relaxed word and then fences sees what was stored before the fence ahead of that word.
  }];
  let assemblyFormat = "attr-dict";
}

def Tile_SleepOp : Tile_Op<"sleep"> {
  let summary = "Leaves the multiprocessor and the memory to others for about so many nanoseconds";
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<1000000>]>:$nanoseconds);
  let assemblyFormat = "$nanoseconds attr-dict";
}

def Tile_WaitForPredecessorOp : Tile_Op<"wait_for_predecessor"> {
  let summary = "Waits until the kernel before this one has finished; no global access may come earlier";
  let assemblyFormat = "attr-dict";
}

def Tile_StartSuccessorOp : Tile_Op<"start_successor"> {
  let summary = "Lets the kernel after this one start, up to its own wait";
  let assemblyFormat = "attr-dict";
}

def Tile_EachWarpOp : Tile_Op<"each_warp", [SingleBlock, NoTerminator, RecursiveMemoryEffects]> {
  let summary = "Lets each warp work as if it were a block of its own";
  let description = [{
    The body takes the warp's number. In it, tiles span one warp and scalars may differ between warps.

    ```mlir
    tile.each_warp {
    ^bb0(%warp: i32):
      tile.store %warp, %to strides [] : i32
    }
    ```
  }];
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "attr-dict-with-keyword $bodyRegion";
  let hasVerifier = 1;
}

include "dialects/tile/peer_ops.td"
