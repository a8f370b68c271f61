#ifndef WARPSMITH_FUSE_INTERFACES_TD
#define WARPSMITH_FUSE_INTERFACES_TD

include "mlir/IR/OpBase.td"

def Fuse_IndexingOpInterface : OpInterface<"IndexingOpInterface"> {
  let cppNamespace = "::warpsmith::fuse";
  let description = [{
    Says which elements of an operand an element of the result needs. The size analysis, the loop axes, the tiler and
    layout assignment all work from this, so they need not know the op.
  }];
  let methods = [
    InterfaceMethod<"How each dimension of an operand reaches the first result.", "::warpsmith::fuse::Indexing",
                    "getIndexing", (ins "unsigned":$operand)>
  ];
}

def Fuse_Indexed : DeclareOpInterfaceMethods<Fuse_IndexingOpInterface>;

// The op means the same on a block's tile as on the whole tensor, and lowering/threads has a rule for it.
def Fuse_RunsOnTiles : NativeOpTrait<"RunsOnTiles"> { let cppNamespace = "::warpsmith::fuse"; }

#endif
