#include "dialects/host/ops.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/DialectImplementation.h"

namespace warpsmith::host {
namespace {

ParseResult parseElement(OpAsmParser& parser, TypeAttr& element) {
  Type type;
  if (parser.parseType(type)) return failure();
  element = TypeAttr::get(type);
  return success();
}

void printElement(OpAsmPrinter& printer, Operation* /*op*/, TypeAttr element) { printer << element.getValue(); }

/// An op that asks about an argument must name one of the right kind.
LogicalResult verifyQuery(Operation* op, const llvm::StringMap<ArgumentOp>& arguments) {
  if (!isa<SizeOp, StrideOp, AddressOp, ScalarOp>(op)) return success();
  auto name = op->getAttrOfType<StringAttr>("argument");
  ArgumentOp argument = arguments.lookup(name);
  if (!argument || (argument.getRole() == Role::Scalar) != isa<ScalarOp>(op))
    return op->emitOpError() << "names " << name << ", which is no " << (isa<ScalarOp>(op) ? "scalar" : "tensor")
                             << " argument";
  auto axis = op->getAttrOfType<IntegerAttr>("axis");
  if (axis && axis.getValue().uge(argument.getShape().size()))
    return op->emitOpError() << "names axis " << axis.getInt() << ", but " << name << " has "
                             << argument.getShape().size();
  return success();
}

}  // namespace
}  // namespace warpsmith::host

#include "dialects/host/ops.dialect-defs.inc"
#include "dialects/host/ops.enum-defs.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/host/ops.typedef-defs.inc"
#define GET_OP_CLASSES
#include "dialects/host/ops.op-defs.inc"

namespace warpsmith::host {

void HostDialect::initialize() {
  addTypes<TensorMapType>();
  addOperations<
#define GET_OP_LIST
#include "dialects/host/ops.op-defs.inc"
      >();
}

LogicalResult ProgramOp::verifyRegions() {
  llvm::StringMap<ArgumentOp> arguments;
  for (ArgumentOp argument : getOps<ArgumentOp>())
    if (!arguments.try_emplace(argument.getName(), argument).second)
      return argument.emitOpError() << argument.getNameAttr() << " is declared twice";
  return failure(walk([&](Operation* op) { return WalkResult(verifyQuery(op, arguments)); }).wasInterrupted());
}

LogicalResult ArgumentOp::verify() {
  if (getSizeNames().size() == getShape().size()) return success();
  return emitOpError() << "has " << getShape().size() << " sizes but " << getSizeNames().size() << " size names";
}

LogicalResult TensorMapOp::verify() {
  const size_t rank = getSizes().size();
  if (rank < 1 || rank > 5 || getStrides().size() != rank - 1 || getBox().size() != rank)
    return emitOpError() << "has " << rank << " sizes, " << getStrides().size() << " strides and a box of rank "
                         << getBox().size() << "; TMA takes 1 to 5 axes, with a stride for all but the first";
  if (llvm::any_of(getBox(), [](int64_t size) { return size < 1 || size > 256; }))
    return emitOpError() << "has the box [" << getBox() << "]; TMA takes 1 to 256 elements an axis";
  const uint64_t rowBytes = getBox().front() * getElementBytes();
  if (rowBytes % 16 != 0 || (getSwizzleBytes() != 0 && rowBytes > getSwizzleBytes()))
    return emitOpError() << "has box rows of " << rowBytes << " bytes; they must be a multiple of 16 and fit the "
                         << getSwizzleBytes() << "-byte swizzle";
  return success();
}

LogicalResult RequireOp::verify() {
  const size_t holes = getMessage().count("{}");
  if (holes == getValues().size()) return success();
  return emitOpError() << "has " << holes << " {} in its message but " << getValues().size() << " values";
}

LogicalResult ChooseOp::verify() {
  return llvm::all_of(*getBody(), llvm::IsaPred<CaseOp>) ? success() : emitOpError() << "may hold only host.case";
}

LogicalResult CaseOp::verify() {
  return llvm::all_of(*getBody(), llvm::IsaPred<LaunchOp, ChooseOp>)
             ? success()
             : emitOpError() << "may hold only host.launch and host.choose";
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection& symbolTable) {
  Operation* entry = symbolTable.lookupNearestSymbolFrom(*this, getEntryAttr());
  if (!entry || entry->getNumRegions() != 1)
    return emitOpError() << "names " << getEntryAttr() << ", which is no kernel";
  if (entry->getRegion(0).getNumArguments() == getParameters().size()) return success();
  return emitOpError() << "passes " << getParameters().size() << " parameters, but " << getEntryAttr() << " takes "
                       << entry->getRegion(0).getNumArguments();
}

}  // namespace warpsmith::host
