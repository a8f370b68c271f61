#ifndef WARPSMITH_FUSE_PRODUCT_TD
#define WARPSMITH_FUSE_PRODUCT_TD

include "mlir/IR/OpBase.td"

class Fuse_ProductPart<string name, string doc, string type = "::mlir::Value">
    : InterfaceMethod<doc, type, "get" # name, (ins), "return $_op.get" # name # "();">;

def Fuse_ProductOp : OpInterface<"ProductOp"> {
  let cppNamespace = "::warpsmith::fuse";
  let description = [{ What fuse.matmul and fuse.scaled_matmul share: all but how their operands are scaled. }];
  let methods = [
    Fuse_ProductPart<"Layout", "How rows fall into groups.", "::warpsmith::fuse::GroupLayout">,
    Fuse_ProductPart<"A", "The tokens.">,
    Fuse_ProductPart<"B", "The weights.">,
    Fuse_ProductPart<"Grouping", "`by`, or null.">,
    Fuse_ProductPart<"ExpectedRows", "`expecting`, or null.">,
    Fuse_ProductPart<"Product", "The f32 result.">,
    Fuse_ProductPart<"Groups", "Each row's group.">
  ];
}

#endif
