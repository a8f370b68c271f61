// The syntax and the verifiers of fuse.kernel and fuse.return.
#include "dialects/fuse/collective.h"
#include "dialects/fuse/ops.h"
#include "dialects/fuse/port.h"
#include "dialects/fuse/port_verifier.h"
#include "dialects/fuse/size_analysis.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace warpsmith::fuse {
namespace {

// Keeps every element count and byte offset of a static shape far from overflow.
constexpr double kMostStaticElements = 0x1p48;
constexpr int64_t kMostUnrolledOps = 4096;

LogicalResult verifySizes(Operation* op, Type type) {
  double elements = 1;
  for (const int64_t size : shapeOf(type)) elements *= ShapedType::isDynamic(size) ? 1.0 : static_cast<double>(size);
  if (elements == 0) return op->emitOpError() << "has an empty dimension in " << type;
  if (elements > kMostStaticElements) return op->emitOpError() << "has more than 2^48 elements in " << type;
  return success();
}

bool isKernelType(Type type) {
  const Type element = getElementTypeOrSelf(type);
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (element != type && (!tensor || tensor.getEncoding())) return false;
  if (element.isSignlessInteger()) return llvm::is_contained({1, 4, 8, 16, 32, 64}, elementBits(element));
  return isKernelFloat(element);
}

LogicalResult verifyBodyOp(Operation* op) {
  if (isa<arith::ExtFOp, arith::TruncFOp>(op)) return op->emitOpError() << "is spelt fuse.convert in a kernel";
  if (isa<arith::ConstantOp>(op) && isa<ShapedType>(op->getResult(0).getType()))
    return op->emitOpError() << "must be a scalar; fuse.broadcast makes a tensor of it";
  if (isa<KernelOp>(op) ||
      !(isa_and_present<FuseDialect>(op->getDialect()) || isa<arith::ConstantOp>(op) || isElementwise(op)))
    return op->emitOpError() << "cannot be part of a fuse.kernel; docs/fusions.md lists the ops that can";
  for (const Type type : op->getResultTypes()) {
    if (!isKernelType(type)) return op->emitOpError() << "has the type " << type << ", which kernels do not support";
    if (failed(verifySizes(op, type))) return failure();
  }
  if (!isElementwise(op) || isa<ConvertOp, arith::SelectOp, arith::BitcastOp>(op)) return success();
  for (const Type type : {op->getOperand(0).getType(), op->getResult(0).getType()})
    if (isNarrowFloat(type)) return op->emitOpError() << "cannot compute in " << type << "; fuse.convert it to f32";
  const auto isNibble = [](Type type) { return getElementTypeOrSelf(type).isInteger(4); };
  if (isNibble(op->getResult(0).getType()) ||
      (isNibble(op->getOperand(0).getType()) &&
       !isa<arith::ExtUIOp, arith::ExtSIOp, arith::UIToFPOp, arith::SIToFPOp>(op)))
    return op->emitOpError() << "cannot compute in i4; extend it, or make a float of it";
  return success();
}

/// How many ops `block` has once its loops are unrolled.
double unrolledOps(Block& block) {
  double count = 0;
  for (Operation& op : block) {
    auto loop = dyn_cast<RepeatOp>(op);
    count += loop ? static_cast<double>(loop.getCount()) * unrolledOps(*loop.getBody()) : 1;
  }
  return count;
}

}  // namespace

ParseResult KernelOp::parse(OpAsmParser& parser, OperationState& result) {
  mlir::Builder& builder = parser.getBuilder();
  SmallVector<OpAsmParser::Argument> inputs;
  StringAttr name;
  if (parser.parseSymbolName(name, getSymNameAttrName(result.name), result.attributes) ||
      parser.parseArgumentList(inputs, AsmParser::Delimiter::Paren, /*allowType=*/true, /*allowAttrs=*/true))
    return failure();

  SmallVector<StringRef> names;
  SmallVector<Attribute> attrs;
  SmallVector<Type> inputTypes;
  SmallVector<Type> outputTypes;
  for (const OpAsmParser::Argument& input : inputs) {
    names.push_back(input.ssaName.name.drop_front());
    attrs.push_back(input.attrs ? input.attrs : builder.getDictionaryAttr({}));
    inputTypes.push_back(input.type);
  }
  auto parseOutput = [&]() -> ParseResult {
    NamedAttrList list;
    const SMLoc start = parser.getCurrentLocation();
    if (failed(parser.parseOptionalKeyword(&names.emplace_back())) || failed(parser.parseOptionalColon()))
      return parser.emitError(start) << "expected an output's name, with no %, and its type: `out: tensor<?x8xf32>`";
    if (parser.parseType(outputTypes.emplace_back()) || parser.parseOptionalAttrDict(list)) return failure();
    attrs.push_back(builder.getDictionaryAttr(list));
    return success();
  };
  if (parser.parseArrow() || parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseOutput) ||
      parser.parseOptionalAttrDictWithKeyword(result.attributes))
    return failure();

  result.attributes.set(getSignatureAttrName(result.name),
                        TypeAttr::get(builder.getFunctionType(inputTypes, outputTypes)));
  result.attributes.set(getPortNamesAttrName(result.name), builder.getStrArrayAttr(names));
  result.attributes.set(getPortAttrsAttrName(result.name), builder.getArrayAttr(attrs));
  if (failed(
          verifyInherentAttrs(result.name, result.attributes, [&] { return parser.emitError(parser.getNameLoc()); })))
    return failure();
  return parser.parseRegion(*result.addRegion(), inputs);
}

void KernelOp::print(OpAsmPrinter& printer) {
  const SmallVector<Port> ports = portsOf(*this);
  const size_t inputs = getSignature().getNumInputs();
  printer << ' ';
  printer.printSymbolName(getSymName());
  printer << '(';
  llvm::interleaveComma(ArrayRef(ports).take_front(inputs), printer, [&](const Port& port) {
    printer.printRegionArgument(cast<BlockArgument>(port.value), port.attrs.getValue());
  });
  printer << ") -> (";
  llvm::interleaveComma(ArrayRef(ports).drop_front(inputs), printer, [&](const Port& port) {
    printer << port.name.getValue() << ": " << port.type;
    printer.printOptionalAttrDict(port.attrs.getValue());
  });
  printer << ')';
  printer.printOptionalAttrDictWithKeyword((*this)->getAttrs(), {getSymNameAttrName(), getSignatureAttrName(),
                                                                 getPortNamesAttrName(), getPortAttrsAttrName()});
  printer << ' ';
  printer.printRegion(getBodyRegion(), /*printEntryBlockArgs=*/false);
}

void KernelOp::getAsmBlockArgumentNames(Region& region, OpAsmSetValueNameFn setNameFn) {
  for (auto [argument, name] : llvm::zip(region.getArguments(), getPortNames().getAsValueRange<StringAttr>()))
    setNameFn(argument, name);
}

LogicalResult KernelOp::verify() {
  if (getBody()->getArgumentTypes() != getSignature().getInputs())
    return emitOpError() << "has a body whose arguments differ from its signature " << getSignature();
  if (getBody()->empty() || !isa<ReturnOp>(getBody()->back())) return emitOpError() << "must end in fuse.return";
  for (const Type type : getSignature().getInputs())
    if (failed(verifySizes(*this, type))) return failure();
  return verifyPorts(*this);
}

LogicalResult KernelOp::verifyRegions() {
  const auto verifyOp = [](Operation* op) { return WalkResult(verifyBodyOp(op)); };
  if (getBody()->walk<WalkOrder::PreOrder>(verifyOp).wasInterrupted()) return failure();
  if (auto loops = getOps<RepeatOp>(); !loops.empty() && unrolledOps(*getBody()) > kMostUnrolledOps)
    return (*loops.begin()).emitOpError() << "unrolls the kernel to more than " << kMostUnrolledOps << " ops";
  return failure(failed(SizeAnalysis::run(*this)) || failed(Collective::verify(*this)));
}

LogicalResult ReturnOp::verify() {
  const ArrayRef<Type> declared = getParentOp().getSignature().getResults();
  if (getOutputs().getTypes() == declared) return success();
  return emitOpError() << "returns (" << getOutputs().getTypes() << "), but the kernel declares (" << declared << ")";
}

}  // namespace warpsmith::fuse
