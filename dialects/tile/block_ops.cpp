// The syntax and the verifiers of tile.kernel and of global memory accesses.
#include "dialects/tile/ops.h"

namespace warpsmith::tile {
namespace {

template <class Op>
LogicalResult verifyAccess(Op op) {
  const Type type = op.getValue().getType();
  if (std::ssize(op.getStrides()) != fuse::rankOf(op.getValue()))
    return op.emitOpError() << "has " << op.getStrides().size() << " strides for " << type;
  if (llvm::count(op.getStrides(), ShapedType::kDynamic) != std::ssize(op.getDynamicStrides()))
    return op.emitOpError() << "needs one operand for each dynamic stride";
  if (!llvm::isPowerOf2_64(op.getAlignment()))
    return op.emitOpError() << "has the alignment " << op.getAlignment() << ", which is no power of two";
  const int64_t bits = fuse::elementBits(type);
  if (bits == 1 || (bits < 8 && (op.getStrides().empty() || fuse::shapeOf(type).back() * bits % 8 != 0)))
    return op.emitOpError() << "moves whole bytes, which the lines of " << type << " do not fill";
  const bool crossesRanks = isa<PollOp>(op) || !isLocal(op.getAccess());
  if (crossesRanks &&
      (!isa<Float32Type, Float16Type, BFloat16Type>(getElementTypeOrSelf(type)) || op.getAlignment() < 16))
    return op.emitOpError() << "moves f32, f16 or bf16 between ranks, aligned to 16 bytes";
  if (!isa<StoreOp>(op) && isPosted(op.getAccess())) return op.emitOpError() << "cannot be posted; only a store can";
  return success();
}

}  // namespace

ParseResult KernelOp::parse(OpAsmParser& parser, OperationState& result) {
  SmallVector<OpAsmParser::Argument> arguments;
  StringAttr name;
  Region* body = result.addRegion();
  if (parser.parseSymbolName(name, getSymNameAttrName(result.name), result.attributes) ||
      parser.parseArgumentList(arguments, AsmParser::Delimiter::Paren, /*allowType=*/true) ||
      parser.parseOptionalAttrDictWithKeyword(result.attributes) || parser.parseRegion(*body, arguments))
    return failure();
  if (body->empty()) body->emplaceBlock();
  return success();
}

void KernelOp::print(OpAsmPrinter& printer) {
  printer << ' ';
  printer.printSymbolName(getSymName());
  printer << '(';
  llvm::interleaveComma(getBody()->getArguments(), printer,
                        [&](BlockArgument argument) { printer.printRegionArgument(argument); });
  printer << ')';
  printer.printOptionalAttrDictWithKeyword((*this)->getAttrs(), {getSymNameAttrName()});
  printer << ' ';
  printer.printRegion(getBodyRegion(), /*printEntryBlockArgs=*/false);
}

LogicalResult KernelOp::verify() {
  const uint64_t threads = getThreads();
  const uint64_t rowThreads = getRowThreads();
  if (threads == 0 || threads % kLanes != 0 || threads > kMostThreads)
    return emitOpError() << "has " << threads << " threads; a block is 1 to 32 whole warps";
  if (!(llvm::isPowerOf2_64(rowThreads) || (rowThreads > 0 && rowThreads % kLanes == 0)) || threads % rowThreads != 0)
    return emitOpError() << "has row_threads = " << rowThreads << ", which must divide its " << threads
                         << " threads and be a power of two or whole warps";
  if (getRunAttr().getInt() < 1) return emitOpError() << "needs a run of at least 1";
  if (llvm::any_of(getBody()->getArgumentTypes(), llvm::IsaPred<ShapedType>))
    return emitOpError() << "takes scalars and tensor maps, not tiles";
  return success();
}

LogicalResult EachWarpOp::verify() {
  if (getBody()->getNumArguments() != 1 || !getBody()->getArgument(0).getType().isSignlessInteger(32))
    return emitOpError() << "needs a body that takes the warp's number as one i32";
  return success();
}

LogicalResult RadixSelectOp::verify() {
  // Places are counted in 16 bits.
  constexpr int64_t kLongestRow = 65535;
  const ArrayRef<int64_t> rows = fuse::shapeOf(getCount());
  const auto hasRows = [&](Value tile) { return fuse::rankOf(tile) == 2 && fuse::shapeOf(tile).drop_back() == rows; };
  if (getRanks().empty() || !llvm::all_of(getRanks(), hasRows) || !hasRows(getBestRanks()))
    return emitOpError() << "needs tiles of two dimensions, with a row for each count";
  int64_t length = 0;
  for (const Value part : getRanks()) length += fuse::shapeOf(part).back();
  if (length > kLongestRow) return emitOpError() << "takes rows of at most " << kLongestRow << " ranks, not " << length;
  return success();
}

LogicalResult LoadOp::verify() { return verifyAccess(*this); }

LogicalResult PollOp::verify() { return verifyAccess(*this); }

LogicalResult StoreOp::verify() { return verifyAccess(*this); }

}  // namespace warpsmith::tile
