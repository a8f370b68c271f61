// What an MMA instruction says about itself. Each has its attribute and its op in a file of atoms/.
include "dialects/tile/dialect.td"

def Tile_MmaAtom : AttrInterface<"MmaAtom"> {
  let cppNamespace = "::warpsmith::tile";
  let description = [{
    One tensor-core instruction on one pair of types. It gives A x transposed B: 64 rows for each warpgroup, by any
    multiple of 8 columns. Mainloops and loaders know an instruction only through this.
  }];
  let methods = [
    InterfaceMethod<"The type of a side's codes.", "::mlir::Type", "getElement", (ins "MmaSide":$side), "",
                    "return side == MmaSide::A ? $_attr.getA() : $_attr.getB();">,
    InterfaceMethod<"The element type of the buffer that holds them in a stage.", "::mlir::Type", "getStagedElement",
                    (ins "MmaSide":$side), "", "return $_attr.getElement(side);">,
    InterfaceMethod<"What one code takes of that buffer.", "int64_t", "getStagedBits", (ins "MmaSide":$side), "",
                    "return ::warpsmith::fuse::elementBits($_attr.getElement(side));">,
    InterfaceMethod<"Where the instruction takes a side from, if the codes need no change.", "::warpsmith::tile::MmaMemory", "getMemory",
                    (ins "MmaSide":$side)>,
    InterfaceMethod<"The k of one instruction.", "int64_t", "getDepth">,
    InterfaceMethod<"The k of one scale byte, or 0 if it applies none.", "int64_t", "getScaleDepth", (ins), "",
                    "return 0;">,
    InterfaceMethod<"Whether it runs in the background, and reads shared memory meanwhile.", "bool", "isAsync">,
    InterfaceMethod<"Whether a role of its own runs it, by `accumulate`, and not the threads that hold the product.",
                    "bool", "sumsInTensorMemory", (ins), "", "return false;">,
    InterfaceMethod<"How the threads hold the product.", "::warpsmith::tile::Layout", "getAccumulatorLayout",
                    (ins "int64_t":$warpgroups, "int64_t":$columns), "",
                    "return accumulatorLayout(warpgroups, columns);">,
    InterfaceMethod<"How they hold `depth` k of a side that is in registers.", "::warpsmith::tile::Layout", "getFragmentLayout",
                    (ins "MmaSide":$side, "int64_t":$warps, "int64_t":$rows, "int64_t":$depth)>,
    InterfaceMethod<"Reads one instruction's fragment of a side that it takes from registers.", "::mlir::Value",
                    "readFragment", (ins "::warpsmith::fuse::Builder&":$builder, "const MmaFragment&":$fragment), "",
                    "return {};">,
    InterfaceMethod<"Starts `addend`, which may be null, plus the product over `depth` k.", "::mlir::Value", "issue",
                    (ins "::warpsmith::fuse::Builder&":$builder, "::mlir::RankedTensorType":$product,
                         "const MmaOperand&":$lhs, "const MmaOperand&":$rhs, "::mlir::Value":$addend, "int64_t":$depth),
                    "", "return {};">,
    InterfaceMethod<"Starts to add the product over `depth` k to a buffer, or unless `keep` holds to overwrite it.",
                    "void", "accumulate",
                    (ins "::warpsmith::fuse::Builder&":$builder, "::mlir::Value":$sums, "::mlir::Value":$keep,
                         "const MmaOperand&":$lhs, "const MmaOperand&":$rhs, "int64_t":$depth), "", "return;">,
    InterfaceMethod<"The tile in registers, from what `issue` gave.", "::mlir::Value", "wait",
                    (ins "::warpsmith::fuse::Builder&":$builder, "::mlir::Value":$issued), "", "return issued;">
  ];
}

class Tile_MmaAtomAttr<string name, string keyword, list<string> overrides>
    : AttrDef<Tile_Dialect, name, [DeclareAttrInterfaceMethods<Tile_MmaAtom, overrides>]> {
  let mnemonic = keyword;
  let genVerifyDecl = 1;
}
