// The syntax and the verifier of fuse.repeat.
#include "dialects/fuse/ops.h"

namespace warpsmith::fuse {

ParseResult RepeatOp::parse(OpAsmParser& parser, OperationState& result) {
  int64_t count = 0;
  OpAsmParser::Argument trip{.type = parser.getBuilder().getI32Type()};
  SmallVector<OpAsmParser::Argument> arguments;
  SmallVector<OpAsmParser::UnresolvedOperand> starts;
  if (parser.parseInteger(count) || parser.parseKeyword("as") || parser.parseArgument(trip) ||
      parser.parseAssignmentList(arguments, starts) || parser.parseColonTypeList(result.types) ||
      parser.resolveOperands(starts, result.types, parser.getNameLoc(), result.operands) ||
      parser.parseOptionalAttrDictWithKeyword(result.attributes))
    return failure();
  result.getOrAddProperties<Properties>().count = parser.getBuilder().getI64IntegerAttr(count);
  for (auto [argument, type] : llvm::zip(arguments, result.types)) argument.type = type;
  arguments.insert(arguments.begin(), trip);
  return parser.parseRegion(*result.addRegion(), arguments);
}

void RepeatOp::print(OpAsmPrinter& printer) {
  printer << ' ' << getCount() << " as " << getTrip() << " (";
  llvm::interleaveComma(llvm::zip(getCarried(), getStarts()), printer,
                        [&](auto pair) { printer << std::get<0>(pair) << " = " << std::get<1>(pair); });
  printer << ") : " << getResultTypes();
  printer.printOptionalAttrDictWithKeyword((*this)->getAttrs(), {getCountAttrName()});
  printer << ' ';
  printer.printRegion(getBodyRegion(), /*printEntryBlockArgs=*/false);
}

LogicalResult RepeatOp::verify() {
  if (getBody()->empty() || !isa<YieldOp>(getBody()->back())) return emitOpError() << "must end in fuse.yield";
  if (getBody()->args_empty() || !getTrip().getType().isSignlessInteger(32) || getEnds().empty() ||
      getCarried().getTypes() != getResultTypes() || getStarts().getTypes() != getResultTypes())
    return emitOpError() << "needs a body that takes an i32, and then values like its operands and results";
  if (getYielded().getTypes() != getResultTypes())
    return emitOpError() << "yields (" << getYielded().getTypes() << "), but carries (" << getResultTypes() << ")";
  for (Operation& op : *getBody())
    if (isa<ReduceScatterOp, AllGatherOp>(op)) return op.emitOpError() << "cannot be part of a fuse.repeat";
  return success();
}

}  // namespace warpsmith::fuse
