def Fuse_StageOp : Fuse_Op<"stage", [Pure, HasParent<"KernelOp">,
    RangedTypesMatchWith<"the results are the operands", "values", "stored", "::llvm::to_vector_of<::mlir::Type>($_self)">]> {
  let summary = "Cuts a kernel into a chain: these values are computed first, as a kernel of their own";
  let description = [{
    The results equal the operands. They lie in the workspace, and later ops read them as they would inputs, so each
    stage has a schedule of its own. A result that the kernel returns is written by this stage. The entry of the
    kernel's `schedule` under the stage's name pins its choices.

    `%kept = fuse.stage "normalize" %x : tensor<?x64xf32>`
  }];
  let arguments = (ins StrAttr:$name, Variadic<Fuse_Tensor>:$values);
  let results = (outs Variadic<Fuse_Tensor>:$stored);
  let assemblyFormat = "$name $values attr-dict `:` type($values)";
  let hasVerifier = 1;
}
