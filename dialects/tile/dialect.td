#ifndef WARPSMITH_TILE_DIALECT_TD
#define WARPSMITH_TILE_DIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::warpsmith::tile";
  let summary = "What one block of threads does";
  let description = [{
    A tile is a static tensor spread over the block's registers; its encoding is a `#tile.layout`. Tiles are computed
    with `fuse`, `arith` and `math` ops, under `scf`. This dialect adds what only a block has: memory, synchronisation
    and its place in the grid. A scalar has the same value in every thread. An address is an i64.
  }];
  let dependentDialects = ["::warpsmith::fuse::FuseDialect", "::mlir::scf::SCFDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let extraClassDeclaration = [{ void addPipelines(); }];
}

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Tile_Dialect, mnemonic, traits>;

def Tile_Access : I32EnumAttr<"Access", "how a load or store reaches memory", [
    I32EnumAttrCase<"Plain", 0, "plain">,
    // Touched once, so not worth a place in the first-level cache.
    I32EnumAttrCase<"Streaming", 1, "streaming">,
    // Through a multicast address: a load adds what all ranks hold, and a store writes to all of them.
    I32EnumAttrCase<"Multicast", 2, "multicast">,
    // A store for a tile.poll, on one rank or on all. It needs no barrier, and may change the payload of a NaN.
    I32EnumAttrCase<"Posted", 3, "posted">,
    I32EnumAttrCase<"PostedMulticast", 4, "posted_multicast">,
    // A word that one block of this GPU writes while another reads it. A tile.fence orders other accesses around it.
    I32EnumAttrCase<"Relaxed", 5, "relaxed">,
    // A load from rows that are read a little at a time. It brings what follows into the second-level cache.
    I32EnumAttrCase<"Piecewise", 6, "piecewise">]> {
  let cppNamespace = "::warpsmith::tile";
}

def Tile_Side : I32EnumAttr<"Side", "which end of a ring", [
    I32EnumAttrCase<"Fill", 0, "fill">, I32EnumAttrCase<"Drain", 1, "drain">]> {
  let cppNamespace = "::warpsmith::tile";
}

def Tile_Arrangement : I32EnumAttr<"Arrangement", "where and how a buffer lies", [
    I32EnumAttrCase<"Rows", 0, "rows">,
    // Words of scales as tcgen05.cp reads them, and the `swizzled_128x4` storage has them: 512 bytes for each 128 rows
    // of a column, with row r at byte 16 (r % 32) + 4 (r / 32).
    I32EnumAttrCase<"ScaleBlocks", 1, "scale_blocks">,
    // A lane for each of 64 or 128 rows.
    I32EnumAttrCase<"TensorMemory", 2, "tensor_memory">,
    // Words of scales in tensor memory: row r is in lane r % 32 of each quarter.
    I32EnumAttrCase<"TensorScales", 3, "tensor_scales">]> {
  let cppNamespace = "::warpsmith::tile";
}

#endif
