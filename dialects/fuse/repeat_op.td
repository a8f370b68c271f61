def Fuse_RepeatOp : Fuse_Op<"repeat", [RecursiveMemoryEffects, SingleBlock]> {
  let summary = "A loop with a constant count, which the compiler unrolls";
  let description = [{
    The body gets the trip's number as an i32, and the values that the trip before yielded. The results are what the
    last trip yields. The body may use any earlier value of the kernel.

    ```mlir
    %eighth_power = fuse.repeat 3 as %trip (%power = %x) : tensor<?x64xf32> {
      %squared = arith.mulf %power, %power : tensor<?x64xf32>
      fuse.yield %squared : tensor<?x64xf32>
    }
    ```
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntNonNegative]>:$count, Variadic<Fuse_Value>:$starts);
  let results = (outs Variadic<Fuse_Value>:$ends);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::Value getTrip() { return getBody()->getArgument(0); }
    ::mlir::ValueRange getCarried() { return getBody()->getArguments().drop_front(); }
    ::mlir::ValueRange getYielded() { return getBody()->back().getOperands(); }
  }];
}

def Fuse_YieldOp : Fuse_Op<"yield", [Pure, Terminator, HasParent<"RepeatOp">]> {
  let summary = "Gives a loop's next trip its values";
  let arguments = (ins Variadic<Fuse_Value>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}
