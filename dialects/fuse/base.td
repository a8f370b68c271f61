#ifndef WARPSMITH_FUSE_BASE_TD
#define WARPSMITH_FUSE_BASE_TD

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Fuse_Dialect : Dialect {
  let name = "fuse";
  let cppNamespace = "::warpsmith::fuse";
  let summary = "What a kernel computes: whole tensors, no threads";
  let description = [{
    Elementwise work is upstream `arith` and `math`. Scheduling keeps these ops and shrinks their tensors to the static
    tile of one block, so each op has one definition at both levels.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect"];
}

class Fuse_Op<string mnemonic, list<Trait> traits = []> : Op<Fuse_Dialect, mnemonic, traits>;

def Fuse_Element : AnyTypeOf<[F32, F16, BF16, F8E4M3FN, F8E5M2, F6E3M2FN, F6E2M3FN, F4E2M1FN, F8E8M0FNU,
                              I1, I<4>, I8, I16, I32, I64]>;
def Fuse_Tensor : RankedTensorOf<[Fuse_Element]>;
def Fuse_Value : AnyTypeOf<[Fuse_Element, Fuse_Tensor]>;
def Fuse_Mask : RankedTensorOf<[I1]>;

// `derived` has the shape and layout of `source`, and the given integer width.
class Fuse_IntegersLike<string source, string derived, int width> : OptionalTypesMatchWith<
    derived # " has the shape of " # source, source, derived,
    "::warpsmith::fuse::withElement($_self, ::mlir::IntegerType::get($_self.getContext(), " # width # "))">;

def Fuse_Combiner : I32EnumAttr<"Combiner", "how a reduction combines two values", [
    I32EnumAttrCase<"Add", 0, "add">, I32EnumAttrCase<"Max", 1, "max">, I32EnumAttrCase<"Min", 2, "min">]> {
  let cppNamespace = "::warpsmith::fuse";
}

def Fuse_GroupLayout : I32EnumAttr<"GroupLayout", "how the rows of a matmul fall into groups", [
    I32EnumAttrCase<"Dense", 0, "dense">, I32EnumAttrCase<"Contiguous", 1, "contiguous">,
    I32EnumAttrCase<"Masked", 2, "masked">, I32EnumAttrCase<"Offsets", 3, "offsets">]> {
  let cppNamespace = "::warpsmith::fuse";
}

#endif
