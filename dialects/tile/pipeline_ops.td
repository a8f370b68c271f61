// Pipelines: warps with different roles that pass buffers of shared memory to each other through rings.
include "dialects/fuse/base.td"
include "dialects/tile/mma_atom.td"

class Tile_Type<string name, string keyword> : TypeDef<Tile_Dialect, name> { let mnemonic = keyword; }

def Tile_BufferType : Tile_Type<"Buffer", "buffer"> {
  let summary = "A matrix in shared memory or tensor memory";
  let description = [{
    Row-major, unless it has a swizzle of 32, 64 or 128 bytes. It is then a row of panels that are so wide, each as TMA
    writes it and the tensor cores read it.

    `!tile.buffer<tensor<128x128xf8E4M3FN>, swizzle 128>`, `!tile.buffer<tensor<128x256xf32> in tensor_memory>`
  }];
  let parameters = (ins "::mlir::RankedTensorType":$contents, DefaultValuedParameter<"int64_t", "0">:$swizzle,
                        DefaultValuedParameter<"Arrangement", "Arrangement::Rows">:$arrangement);
  let builders = [TypeBuilder<(ins "::mlir::RankedTensorType":$contents, "int64_t":$swizzle),
                              [{ return $_get($_ctxt, contents, swizzle, Arrangement::Rows); }]>];
  let assemblyFormat = "`<` $contents (`,` `swizzle` $swizzle^)? (`in` $arrangement^)? `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    int64_t rows() const { return getContents().getDimSize(0); }
    int64_t columns() const { return getContents().getDimSize(1); }
    int64_t elementBytes() const { return getContents().getElementTypeBitWidth() / 8; }
    BufferType in(Arrangement other) const { return get(getContext(), getContents(), 0, other); }
    bool isInTensorMemory() const { return getArrangement() >= Arrangement::TensorMemory; }
    /// Scales come in whole blocks.
    int64_t scaleRows() const { return (rows() + kScaleBlockRows - 1) / kScaleBlockRows * kScaleBlockRows; }
    /// What it takes of shared memory, and of tensor memory.
    int64_t bytes() const;
    int64_t tensorColumns() const;
    int64_t panelBytes() const { return getSwizzle() != 0 ? getSwizzle() : columns() * elementBytes(); }
    int64_t panelColumns() const { return panelBytes() / elementBytes(); }
    /// A swizzle repeats every 8 rows.
    int64_t alignment() const { return getSwizzle() != 0 ? 8 * getSwizzle() : 16; }
    int64_t alignedBytes() const { return (bytes() + alignment() - 1) / alignment() * alignment(); }
  }];
}

def Tile_RingType : Tile_Type<"Ring", "ring"> {
  let summary = "So many stages, each with these buffers";
  let parameters = (ins "int64_t":$stages, ArrayRefParameter<"BufferType">:$buffers);
  let assemblyFormat = "`<` $stages `of` $buffers `>`";
  let genVerifyDecl = 1;
}

def Tile_CursorType : Tile_Type<"Cursor", "cursor"> { let summary = "A stage of a ring, and the parity of the lap"; }

def Tile_InFlightType : Tile_Type<"InFlight", "in_flight"> {
  let summary = "A tile that the tensor cores are still writing";
  let parameters = (ins "::mlir::RankedTensorType":$tile);
  let assemblyFormat = "`<` $tile `>`";
}

def Tile_LaidOut : Type<And<[StaticShapeTensorOf<[AnyInteger, AnyFloat]>.predicate,
                             CPred<"!::warpsmith::tile::needsLayout($_self)">]>,
                        "tile with a layout", "::mlir::RankedTensorType">;
def Tile_Element : AnyTypeOf<[AnyInteger, AnyFloat, Tile_LaidOut]>;
def Tile_TensorMap : Type<CPred<"::llvm::isa<::warpsmith::host::TensorMapType>($_self)">, "tensor map">,
                     BuildableType<"$_builder.getType<::warpsmith::host::TensorMapType>()">;
class Tile_Pair<string default> : DefaultValuedAttr<
    ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>, DenseArrayNonNegative<DenseI64ArrayAttr>]>, default>;

class Tile_CheckedOp<string mnemonic, list<Trait> traits = []> : Tile_Op<mnemonic, traits> { let hasVerifier = 1; }

//===--- Roles ---===//

def Tile_RolesOp : Tile_CheckedOp<"roles", [SingleBlock, NoTerminator, NoRegionArguments, HasParent<"KernelOp">]> {
  let summary = "Deals the block's warps out to the roles inside, in order. It ends the kernel";
  let description = [{
    With `registers`, a thread of the first role has the first number, and any other the second. The two blocks of a
    cluster that are `paired` run each tile.tcgen05_mma together.
  }];
  let arguments = (ins OptionalAttr<ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>>:$registers, UnitAttr:$paired);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "(`registers` $registers^)? (`paired` $paired^)? attr-dict-with-keyword $bodyRegion";
}

def Tile_RoleOp : Tile_CheckedOp<"role", [SingleBlock, NoTerminator, HasParent<"RolesOp">]> {
  let summary = "The work of some teams of `threads` each. The body's argument is the team's number";
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$teams, ConfinedAttr<I64Attr, [IntPositive]>:$threads);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$teams `of` $threads attr-dict-with-keyword $bodyRegion";
}

def Tile_RoleBarrierOp : Tile_CheckedOp<"role_barrier"> {
  let summary = "Waits for all teams of the first role";
  let assemblyFormat = "attr-dict";
}

//===--- Rings ---===//

def Tile_RingOp : Tile_CheckedOp<"ring", [HasParent<"KernelOp">]> {
  let summary = "Sets aside a ring's buffers and barriers";
  let description = [{
    One warp of each filling role, or in tensor memory one team, fills its own buffers of a stage, which is free again when all who read it have released
    it. The counts of arrivals and of bytes follow from the ring's uses, and the phases from the cursors.
  }];
  let results = (outs Tile_RingType:$ring);
  let assemblyFormat = "attr-dict `:` type($ring)";
}

def Tile_StartOp : Tile_Op<"start", [Pure]> {
  let summary = "The cursor of one of a ring's stages, on its first lap";
  let arguments = (ins I32:$stage);
  let results = (outs Tile_CursorType:$cursor);
  let assemblyFormat = "$stage attr-dict";
}

def Tile_AdvanceOp : Tile_Op<"advance", [Pure]> {
  let summary = "The cursor that is so many stages further round the ring";
  let arguments = (ins Tile_RingType:$ring, Tile_CursorType:$cursor, ConfinedAttr<I64Attr, [IntPositive]>:$steps);
  let results = (outs Tile_CursorType:$next);
  let assemblyFormat = "$ring `[` $cursor `]` `by` $steps attr-dict `:` type($ring)";
}

def Tile_SeekOp : Tile_Op<"seek", [Pure]> {
  let summary = "The cursor that is `count` stages from the ring's start";
  let arguments = (ins Tile_RingType:$ring, I32:$count);
  let results = (outs Tile_CursorType:$cursor);
  let assemblyFormat = "$ring `to` $count attr-dict `:` type($ring)";
}

def Tile_ProbeOp : Tile_Op<"probe"> {
  let summary = "Whether a stage is ready to drain, without waiting for it";
  let arguments = (ins Tile_RingType:$ring, Tile_CursorType:$cursor);
  let results = (outs I1:$ready);
  let assemblyFormat = "$ring `[` $cursor `]` attr-dict `:` type($ring)";
}

def Tile_AcquireOp : Tile_CheckedOp<"acquire", [
    RangedTypesMatchWith<"gives the ring's buffers", "ring", "buffers", "::warpsmith::tile::buffersOf($_self)">]> {
  let summary = "Waits until a stage is free to fill, or ready to drain. A release must follow in the same block";
  let description = [{
    With `shared`, every team of the role drains the stage, or fills a part of it; otherwise one does. `ready` is false, or
    what a tile.probe of this stage gave. Where it holds, there is nothing to wait for.
  }];
  let arguments = (ins Tile_Side:$side, Tile_RingType:$ring, Tile_CursorType:$cursor, Optional<I1>:$ready,
                       UnitAttr:$shared);
  let results = (outs Variadic<Tile_BufferType>:$buffers);
  let assemblyFormat = [{
    $side $ring `[` $cursor `]` (`unless` $ready^)? (`shared` $shared^)? attr-dict `:` type($ring)
  }];
  let builders = [OpBuilder<(ins "::mlir::TypeRange":$buffers, "Side":$side, "::mlir::Value":$ring,
                                 "::mlir::Value":$cursor, CArg<"bool", "false">:$shared),
                            [{ build($_builder, $_state, buffers, side, ring, cursor, ::mlir::Value(), shared); }]>];
}

def Tile_ReleaseOp : Tile_CheckedOp<"release"> {
  let summary = "Hands a stage to the other side. A filled one arrives once its asynchronous copies have";
  let arguments = (ins Tile_Side:$side, Tile_RingType:$ring, Tile_CursorType:$cursor);
  let assemblyFormat = "$side $ring `[` $cursor `]` attr-dict `:` type($ring)";
}

def Tile_InviteOp : Tile_CheckedOp<"invite"> {
  let summary = "Tells the cluster that this block is ready for the next tile.cluster_sum";
  let arguments = (ins Tile_RingType:$ring, Tile_CursorType:$cursor);
  let assemblyFormat = "$ring `[` $cursor `]` attr-dict `:` type($ring)";
}

def Tile_ClusterSumOp : Tile_CheckedOp<"cluster_sum"> {
  let summary = "Adds tiles over the cluster's blocks, in their order. Block r gets the r-th share of the rows";
  let description = [{
    The ring has one stage, with a buffer for each tile. The buffers may have spare columns. Each team of the role counts
    as a block of its own, and the buffers then have the tile's rows for each team.

    With `by_thread`, a sum has the layout of its tile, whose shares differ only in their registers. Each thread then sends
    whole vectors to its counterpart in the other blocks. There is one team, and a buffer has just the shares that arrive.
  }];
  let arguments = (ins Tile_RingType:$ring, Tile_CursorType:$cursor, Variadic<Tile_LaidOut>:$parts, UnitAttr:$by_thread);
  let results = (outs Variadic<Tile_LaidOut>:$sums);
  let assemblyFormat = [{
    $parts `through` $ring `[` $cursor `]` (`by_thread` $by_thread^)? attr-dict `:` type($ring) `,` type($parts) `->` type($sums)
  }];
}

//===--- Buffers ---===//

def Tile_ReadOp : Tile_CheckedOp<"read", [AttrSizedOperandSegments]> {
  let summary = "Reads a tile, a column or a scalar from a buffer";
  let description = [{
    Element (r, c) is the buffer's at (`origin` + (r, c)) / `repeat`, which are powers of two, and then `shift` columns on
    and `down` rows further, which is a multiple of the tile's rows.
  }];
  let arguments = (ins Tile_BufferType:$buffer, Optional<I32>:$shift, Optional<I32>:$down, Tile_Pair<"{0, 0}">:$origin,
                       Tile_Pair<"{1, 1}">:$repeat);
  let results = (outs Tile_Element:$value);
  let assemblyFormat = [{
    $buffer (`at` $origin^)? (`repeat` $repeat^)? (`shift` $shift^)? (`down` $down^)? attr-dict
    `:` type($buffer) `->` type($value)
  }];
  let builders = [OpBuilder<(ins "::mlir::Type":$value, "::mlir::Value":$buffer,
                                 CArg<"::llvm::ArrayRef<int64_t>", "{0, 0}">:$origin,
                                 CArg<"::llvm::ArrayRef<int64_t>", "{1, 1}">:$repeat),
                            [{ build($_builder, $_state, value, buffer, {}, {}, origin, repeat); }]>];
}

def Tile_WriteOp : Tile_CheckedOp<"write"> {
  let summary = "Writes a tile, a column or a scalar to a buffer";
  let description = [{
    `down` is as in tile.read. Codes of 8, 6 or 4 bits fill whole rows, packed lowest bits first, of a buffer of their
    own type or of i32. Each thread then holds whole words of them. A row with a byte for each code pads every 16 codes
    to 16 bytes.
  }];
  let arguments = (ins Tile_Element:$value, Tile_BufferType:$buffer, Optional<I32>:$down, Tile_Pair<"{0, 0}">:$origin);
  let assemblyFormat = [{
    $value `,` $buffer (`at` $origin^)? (`down` $down^)? attr-dict `:` type($value) `,` type($buffer)
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$value, "::mlir::Value":$buffer,
                                 CArg<"::llvm::ArrayRef<int64_t>", "{0, 0}">:$origin),
                            [{ build($_builder, $_state, value, buffer, ::mlir::Value(), origin); }]>];
}

def Tile_TmaLoadOp : Tile_CheckedOp<"tma_load", [AttrSizedOperandSegments]> {
  let summary = "Starts to fill a whole buffer from global memory. Coordinates are outermost first";
  let description = [{
    The map's box is one panel. With `multicast`, it has only one block's share of the rows. Where that condition holds,
    all blocks of the cluster want the same tile and each loads its share for all; elsewhere a block loads every share.
    `streaming` data gets L2::evict_first, always or where `streaming_if` holds.

    Only the first `count` rows need be loaded. They then come through the map `parts`, in boxes of `part_rows`.
    Without `parts`, the map's own box has just `count` rows.

    With a `pitch`, the box has half the rows, and the two halves start so many rows apart in the tensor.
  }];
  let arguments = (ins Tile_TensorMap:$map, Variadic<I32>:$coordinates, Tile_BufferType:$buffer, Optional<I1>:$multicast,
                       UnitAttr:$streaming, Optional<I1>:$streaming_if, Optional<I32>:$count,
                       Optional<Tile_TensorMap>:$parts, DefaultValuedOptionalAttr<I64Attr, "0">:$part_rows,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$pitch);
  let assemblyFormat = [{
    $map `[` $coordinates `]` `into` $buffer (`multicast` $multicast^)? (`streaming` $streaming^)?
    (`streaming_if` $streaming_if^)? (`count` $count^)? (`through` $parts^ `by` $part_rows)?
    attr-dict `:` type($buffer)
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$map, "::mlir::ValueRange":$coordinates, "::mlir::Value":$buffer,
                                 "::mlir::Value":$multicast, CArg<"bool", "false">:$streaming),
                            [{ build($_builder, $_state, map, coordinates, buffer, multicast, streaming, {}, {}, {}); }]>];
}

def Tile_TmaPrefetchOp : Tile_CheckedOp<"tma_prefetch"> {
  let summary = "Starts to bring a map's box into L2, to be read once. L2 is coherent, so this needs no PDL wait";
  let arguments = (ins Tile_TensorMap:$map, Variadic<I32>:$coordinates);
  let assemblyFormat = "$map `[` $coordinates `]` attr-dict";
}

def Tile_CopyOp : Tile_CheckedOp<"copy"> {
  let summary = "Starts to fill a whole buffer with the bytes at an address, which is a multiple of 16";
  let description = [{ It adds its own bytes to what the stage waits for, so it may be on some paths only. }];
  let arguments = (ins I64:$address, Tile_BufferType:$buffer);
  let assemblyFormat = "$address `into` $buffer attr-dict `:` type($buffer)";
}

def Tile_AsyncCopyOp : Tile_CheckedOp<"async_copy", [AttrSizedOperandSegments]> {
  let summary = "Starts to fill a buffer with gathered rows, by cp.async. The stage arrives once they have";
  let description = [{
    Row r comes from `address` + `rows[r]` x `stride`. It is zeros if `rows[r]` is negative, and after its first `bytes`.
    Lane r % 32 of the one warp holds `rows[r]`. Rows from `count` on may be left as they were.

    A swizzled buffer takes 16 aligned bytes at a time, or a `piece` of 8 or 12 into each 16. Any other holds words, which
    lie `step` bytes apart in memory.
  }];
  let arguments = (ins I64:$address, Tile_LaidOut:$rows, I64:$stride, I32:$bytes, Tile_BufferType:$buffer,
                       Optional<I64>:$step, Optional<I32>:$count, DefaultValuedOptionalAttr<I64Attr, "16">:$piece);
  let assemblyFormat = [{
    $address `[` $rows `*` $stride `]` (`step` $step^)? (`count` $count^)? `bytes` $bytes `into` $buffer attr-dict
    `:` type($rows) `,` type($buffer)
  }];
}

def Tile_TmaStoreOp : Tile_CheckedOp<"tma_store"> {
  let summary = "Writes a tile to global memory in the background, clipped to the tensor";
  let description = [{
    The tile is cut into pieces of the type `piece`, whose panel is the map's box. The warps that hold a piece have
    `slots` such buffers to themselves, and wait only for each other. A role's stores all use the same memory for them.
  }];
  let arguments = (ins Tile_LaidOut:$value, Tile_TensorMap:$map, Variadic<I32>:$coordinates,
                       TypeAttrOf<Tile_BufferType>:$piece, ConfinedAttr<I64Attr, [IntPositive]>:$slots);
  let assemblyFormat = "$value `,` $map `[` $coordinates `]` `through` $slots `of` $piece attr-dict `:` type($value)";
}

//===--- Tensor cores ---===//

def Tile_MmaWaitOp : Tile_Op<"mma_wait", [TypesMatchWith<"gives the finished tile", "pending", "result",
    "::llvm::cast<InFlightType>($_self).getTile()">]> {
  let summary = "Waits for a product and all that started before it; later ones stay in flight";
  let arguments = (ins Tile_InFlightType:$pending);
  let results = (outs Tile_LaidOut:$result);
  let assemblyFormat = "$pending attr-dict `:` type($pending)";
}

//===--- Registers ---===//

def Tile_PinOp : Tile_Op<"pin", [AllTypesMatch<["source", "result"]>]> {
  let summary = "Has an f32 tile computed here, where the optimiser might put it off and keep its inputs alive";
  let arguments = (ins Tile_LaidOut:$source);
  let results = (outs Tile_LaidOut:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
}

def Tile_PinThreadOp : Tile_Op<"pin_thread"> {
  let summary = "Has the rest of the block work out its thread's addresses from here on";
  let description = [{ The optimiser would do so ahead of the loops around it, and hold a register for each throughout. }];
  let assemblyFormat = "attr-dict";
}

def Tile_ReinterpretOp : Tile_CheckedOp<"reinterpret", [Pure]> {
  let summary = "The registers of some tiles, one after another, as another tile. Nothing moves";
  let description = [{ `order` permutes each run of that many registers. }];
  let arguments = (ins Variadic<Tile_LaidOut>:$sources, DefaultValuedAttr<DenseI64ArrayAttr, "{0}">:$order);
  let results = (outs Tile_LaidOut:$result);
  let assemblyFormat = "$sources (`order` $order^)? attr-dict `:` type($sources) `->` type($result)";
}

def Tile_UnpackOp : Tile_CheckedOp<"unpack", [Pure]> {
  let summary = "Cuts each integer of a tile into narrower elements, lowest bits first, which follow it in the registers";
  let description = [{
    With `across_halves`, the nibbles of an i32 come in the order 0 4 1 5 2 6 3 7, so that each pair is one mask away.
  }];
  let arguments = (ins Tile_LaidOut:$words, UnitAttr:$across_halves);
  let results = (outs Tile_LaidOut:$result);
  let assemblyFormat = "$words (`across_halves` $across_halves^)? attr-dict `:` type($words) `->` type($result)";
}

def Tile_DealOp : Tile_CheckedOp<"deal", [Pure]> {
  let summary = "Of each i32 that the lanes of a quad all hold, gives lane t the two nibbles of byte t";
  let arguments = (ins Tile_LaidOut:$words);
  let results = (outs Tile_LaidOut:$result);
  let assemblyFormat = "$words attr-dict `:` type($words) `->` type($result)";
}

def Tile_EmbedOp : Tile_CheckedOp<"embed", [Pure]> {
  let summary = "Places the bits of e2m1 or u4 codes in the lowest binades of bf16 or f16, with no arithmetic";
  let description = [{ Each result is its code's value times 2 ^ -`deficit`, exactly. }];
  let arguments = (ins Tile_LaidOut:$codes);
  let results = (outs Tile_LaidOut:$result);
  let assemblyFormat = "$codes attr-dict `:` type($codes) `->` type($result)";
  let extraClassDeclaration = [{ static int64_t deficit(::mlir::Type code, ::mlir::Type half); }];
}

def Tile_RebiasOp : Tile_CheckedOp<"rebias", [Pure]> {
  let summary = "e2m1 codes as e4m3, times a power of two";
  let description = [{
    The four bytes of an i32 in `tables` are the e4m3 that -2, -3, -4 and -6 become: `kTable` plus `kTableStep` times the
    exponent field that 0.5 gets, which is 1 to `kLargestField`. Each four registers have the same table.
  }];
  let arguments = (ins Tile_LaidOut:$codes, Tile_LaidOut:$tables);
  let results = (outs Tile_LaidOut:$result);
  let assemblyFormat = "$codes `,` $tables attr-dict `:` type($codes) `,` type($tables) `->` type($result)";
  let extraClassDeclaration = [{
    static constexpr int64_t kPlainField = 6, kLargestField = 12, kTableStep = 0x08080808;
    static constexpr auto kTable = static_cast<int32_t>(0x9C989490);
  }];
}

def Tile_AllBelowOp : Tile_CheckedOp<"all_below", [Pure]> {
  let summary = "Whether all magnitudes in a warp's registers of a bf16 or f16 tile, but for NaNs, are below 2 ^ `exponent`";
  let arguments = (ins Tile_LaidOut:$source, SI64Attr:$exponent);
  let results = (outs I1:$result);
  let assemblyFormat = "$source `,` $exponent attr-dict `:` type($source)";
}

def Tile_WidenOp : Tile_CheckedOp<"widen", [Pure, AllTypesMatch<["factors", "result"]>]> {
  let summary = "e4m3 codes times bf16 factors, in bf16, two at a time";
  let arguments = (ins Tile_LaidOut:$codes, Tile_LaidOut:$factors);
  let results = (outs Tile_LaidOut:$result);
  let assemblyFormat = "$codes `,` $factors attr-dict `:` type($codes) `->` type($result)";
}

def Tile_ExtremeOp : Tile_CheckedOp<"extreme", [Pure]> {
  let summary = "The largest or the smallest element of an i32 tile, as a scalar that every thread has";
  let arguments = (ins Fuse_Combiner:$combiner, StaticShapeTensorOf<[I32]>:$source);
  let results = (outs I32:$result);
  let assemblyFormat = "$combiner $source attr-dict `:` type($source)";
}

// The build lists the files of atoms/ in this one.
include "dialects/tile/atoms.td"
