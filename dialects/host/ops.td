include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Host_Dialect : Dialect {
  let name = "host";
  let cppNamespace = "::warpsmith::host";
  let summary = "What the runtime does at a launch: bind, check, select and launch";
  let description = [{
    Every dynamic number is loop-free `arith` on i64 and i1, which the bundle stores as a table. The ops allowed are
    constant, addi, subi, muli, divsi, remsi, minsi, maxsi, signed cmpi, andi, ori, select, extui, extsi and trunci.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let useDefaultTypePrinterParser = 1;
}

def Host_TensorMapType : TypeDef<Host_Dialect, "TensorMap"> {
  let mnemonic = "tensor_map";
  let summary = "The description of a tensor that TMA reads";
}

def Host_Role : I32EnumAttr<"Role", "how a kernel uses an argument", [
    I32EnumAttrCase<"Input", 0, "input">, I32EnumAttrCase<"Output", 1, "output">,
    I32EnumAttrCase<"Scalar", 2, "scalar">]> {
  let cppNamespace = "::warpsmith::host";
}

def Host_GroupField : I32EnumAttr<"GroupField", "a number that describes the caller's group of ranks", [
    I32EnumAttrCase<"Rank", 0, "rank">, I32EnumAttrCase<"Local", 1, "local">,
    I32EnumAttrCase<"Multicast", 2, "multicast">, I32EnumAttrCase<"Bytes", 3, "bytes">,
    I32EnumAttrCase<"MaxRows", 4, "max_rows">, I32EnumAttrCase<"StateBytes", 5, "state_bytes">,
    I32EnumAttrCase<"Patience", 6, "patience">]> {
  let cppNamespace = "::warpsmith::host";
}

class Host_Op<string mnemonic, list<Trait> traits = []> : Op<Host_Dialect, mnemonic, traits>;

def Host_ProgramOp : Host_Op<"program", [IsolatedFromAbove, SingleBlock, NoTerminator, NoRegionArguments]> {
  let summary = "The signature, preconditions and ordered variants of one kernel";
  let arguments = (ins StrAttr:$name);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$name attr-dict-with-keyword $bodyRegion";
  let hasRegionVerifier = 1;
}

def Host_ArgumentOp : Host_Op<"argument", [HasParent<"ProgramOp">]> {
  let summary = "Declares the next argument, as the caller stores it";
  let description = [{
    The last size of a 4- or 6-bit type counts bytes. `size_names` has "" for a constant size.

    `host.argument input "x" bf16 [%tokens, %c64] {size_names = ["T", ""]}`
  }];
  let arguments = (ins Host_Role:$role, StrAttr:$name, TypeAttr:$element, Variadic<I64>:$shape,
                       StrArrayAttr:$size_names, UnitAttr:$is_unsigned, UnitAttr:$optional,
                       OptionalAttr<F64Attr>:$default_value, OptionalAttr<StrAttr>:$note,
                       OptionalAttr<StrArrayAttr>:$may_alias, UnitAttr:$is_signed);
  let assemblyFormat = "$role $name custom<Element>($element) `[` $shape `]` attr-dict";
  let hasVerifier = 1;
}

class Host_AxisOp<string mnemonic> : Host_Op<mnemonic, [Pure]> {
  let arguments = (ins StrAttr:$argument, I64Attr:$axis);
  let results = (outs I64:$result);
  let assemblyFormat = "$argument `[` $axis `]` attr-dict";
}

def Host_SizeOp : Host_AxisOp<"size"> { let summary = "The size of a tensor argument along one axis"; }
def Host_StrideOp : Host_AxisOp<"stride"> { let summary = "The stride of a tensor argument, in stored elements"; }

def Host_AddressOp : Host_Op<"address", [Pure]> {
  let summary = "The address of a tensor argument, or 0 when it is left out";
  let arguments = (ins StrAttr:$argument);
  let results = (outs I64:$result);
  let assemblyFormat = "$argument attr-dict";
}

def Host_ScalarOp : Host_Op<"scalar", [Pure]> {
  let summary = "The value of a scalar argument";
  let arguments = (ins StrAttr:$argument);
  let results = (outs AnyTypeOf<[F32, I32, I64]>:$result);
  let assemblyFormat = "$argument attr-dict `:` type($result)";
}

class Host_QueryOp<string mnemonic> : Host_Op<mnemonic, [Pure]> {
  let results = (outs I64:$result);
  let assemblyFormat = "attr-dict";
}

def Host_SmCountOp : Host_QueryOp<"sm_count"> { let summary = "The multiprocessors that the launch may use"; }
def Host_HasBoxRowsOp : Host_QueryOp<"has_box_rows"> {
  let summary = "1 if the runtime heeds the `box_rows` of a tensor map, and 0 if it is too old";
}
def Host_WorkspaceOp : Host_QueryOp<"workspace"> { let summary = "The address of the caller's workspace"; }

def Host_OverrideOp : Host_Op<"override", [Pure]> {
  let summary = "-1, unless `warpsmith verify` forces one of the options, and then its index";
  let description = [{
    It lets small tensors reach launches that only large ones select. Whichever value it has, the program must give the
    right result or refuse the call.

    `host.override "gate_up" among ["64x16", "128x256"]`
  }];
  let arguments = (ins StrAttr:$name, StrArrayAttr:$options);
  let results = (outs I64:$result);
  let assemblyFormat = "$name `among` $options attr-dict";
}

def Host_GroupOp : Host_Op<"group", [Pure]> {
  let summary = "A number of the caller's group; GroupField in the bundle's schema says what each means";
  let arguments = (ins Host_GroupField:$field);
  let results = (outs I64:$result);
  let assemblyFormat = "$field attr-dict";
}

def Host_PeerOp : Host_Op<"peer", [Pure]> {
  let summary = "Where the symmetric memory of one rank of the group is mapped";
  let arguments = (ins I64Attr:$rank);
  let results = (outs I64:$result);
  let assemblyFormat = "$rank attr-dict";
}

def Host_CollectiveOp : Host_Op<"collective", [HasParent<"ProgramOp">]> {
  let summary = "Declares that the kernel runs on a group, and the workspace that it needs for the group's `max_rows`";
  let arguments = (ins I64Attr:$world, I64:$state_bytes, I64:$staging_bytes);
  let assemblyFormat = "`world` $world `state` $state_bytes `staging` $staging_bytes attr-dict";
}

def Host_TensorMapOp : Host_Op<"tensor_map", [Pure, AttrSizedOperandSegments]> {
  let summary = "Encodes a tensor map. Axes are innermost first; strides are in bytes and leave out the innermost";
  let description = [{ `box_rows` replaces the box's second size, where host.has_box_rows says so. }];
  let arguments = (ins I64:$address, Variadic<I64>:$sizes, Variadic<I64>:$strides, DenseI64ArrayAttr:$box,
                       I64Attr:$element_bytes, I64Attr:$swizzle_bytes, I64Attr:$l2_promotion_bytes,
                       Optional<I64>:$box_rows);
  let results = (outs Host_TensorMapType:$result);
  let assemblyFormat = [{
    $address `sizes` `[` $sizes `]` `strides` `[` $strides `]` `box` $box (`box_rows` $box_rows^)? attr-dict
  }];
  let builders = [OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$address, "::mlir::ValueRange":$sizes,
                                 "::mlir::ValueRange":$strides, "::llvm::ArrayRef<int64_t>":$box, "uint64_t":$bytes,
                                 "uint64_t":$swizzle, "uint64_t":$promotion),
      [{ build($_builder, $_state, type, address, sizes, strides, box, bytes, swizzle, promotion, {}); }]>];
  let hasVerifier = 1;
}

def Host_RequireOp : Host_Op<"require", [HasParent<"ProgramOp">]> {
  let summary = "Refuses a launch unless the condition holds. Each {} in the message is the next value";
  let arguments = (ins I1:$condition, StrAttr:$message, Variadic<I64>:$values);
  let assemblyFormat = "$condition `,` $message (`(` $values^ `)`)? attr-dict";
  let hasVerifier = 1;
}

def Host_VariantOp : Host_Op<"variant", [HasParent<"ProgramOp">, SingleBlock, NoTerminator, NoRegionArguments]> {
  let summary = "One way to run the kernel";
  let description = [{
    It is right whenever `guard` holds. The runtime takes the first variant that is both right and `preferred`.
  }];
  let arguments = (ins StrAttr:$name, I1:$guard, I1:$preferred, I64:$workspace_bytes);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = [{
    $name `guard` $guard `preferred` $preferred `workspace` $workspace_bytes attr-dict-with-keyword $bodyRegion
  }];
}

defvar Host_InLaunchList = ParentOneOf<["VariantOp", "CaseOp"]>;

def Host_ChooseOp : Host_Op<"choose", [Host_InLaunchList, SingleBlock, NoTerminator, NoRegionArguments]> {
  let summary = "Runs the launches of the case with this index, or of none if there is no such case";
  let description = [{
    A stage of a chain chooses among its variants in this way, and a variant between its fast paths and its general
    launch. A bundle has no such thing: `flatten-choices` gives the launches that are not chosen an empty grid.

    ```mlir
    host.choose %index stage "gate_up" {
      host.case "few_rows" { host.launch @entry_0 grid[%rows, %c1, %c1] {threads = 256} }
      host.case "many_rows" { host.launch @entry_1 grid[%blocks, %c1, %c1] {threads = 128} }
    }
    ```
  }];
  let arguments = (ins I64:$index, OptionalAttr<StrAttr>:$stage);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$index (`stage` $stage^)? attr-dict-with-keyword $bodyRegion";
  let hasVerifier = 1;
}

def Host_CaseOp : Host_Op<"case", [HasParent<"ChooseOp">, SingleBlock, NoTerminator, NoRegionArguments]> {
  let summary = "The launches, and further choices, of one way to go";
  let arguments = (ins StrAttr:$name);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$name attr-dict-with-keyword $bodyRegion";
  let hasVerifier = 1;
}

def Host_LaunchOp : Host_Op<"launch", [Host_InLaunchList, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Launches one entry point: a tile.kernel, and later the llvm.func that it becomes";
  let arguments = (ins FlatSymbolRefAttr:$entry, I64:$grid_x, I64:$grid_y, I64:$grid_z,
                       Variadic<AnyTypeOf<[I32, I64, F32, Host_TensorMapType]>>:$parameters, I64Attr:$threads,
                       DefaultValuedAttr<I64Attr, "1">:$cluster, DefaultValuedAttr<I64Attr, "0">:$shared_bytes,
                       UnitAttr:$pdl, DefaultValuedStrAttr<StrAttr, "">:$stage,
                       DefaultValuedStrAttr<StrAttr, "">:$stage_variant);
  let assemblyFormat = [{
    $entry `grid` `[` $grid_x `,` $grid_y `,` $grid_z `]` (`(` $parameters^ `:` type($parameters) `)`)? attr-dict
  }];
}
