#include "dialects/fuse/ops.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace warpsmith::fuse {
namespace {

ParseResult parseArrowUnlessSame(OpAsmParser& parser, Type source, Type& result) {
  result = source;
  return succeeded(parser.parseOptionalArrow()) ? parser.parseType(result) : success();
}

void printArrowUnlessSame(OpAsmPrinter& printer, Operation* /*op*/, Type source, Type result) {
  if (result != source) printer << " -> " << result;
}

}  // namespace
}  // namespace warpsmith::fuse

#include "dialects/fuse/base.dialect-defs.inc"
#include "dialects/fuse/base.enum-defs.inc"
#define GET_OP_CLASSES
#include "dialects/fuse/ops.op-defs.inc"

namespace warpsmith::fuse {

void FuseDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "dialects/fuse/ops.op-defs.inc"
      >();
}

bool isElementwise(Operation* op) {
  return isa<ConvertOp, arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp, arith::NegFOp, arith::MaximumFOp,
             arith::MinimumFOp, arith::MaxNumFOp, arith::MinNumFOp, arith::CmpFOp, arith::AddIOp, arith::SubIOp,
             arith::MulIOp, arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp, arith::MaxSIOp,
             arith::MinSIOp, arith::MaxUIOp, arith::MinUIOp, arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::ShLIOp,
             arith::ShRSIOp, arith::ShRUIOp, arith::CmpIOp, arith::SelectOp, arith::ExtSIOp, arith::ExtUIOp,
             arith::TruncIOp, arith::SIToFPOp, arith::UIToFPOp, arith::FPToSIOp, arith::BitcastOp, math::AbsFOp,
             math::CopySignOp, math::FmaOp, math::FloorOp, math::CeilOp, math::RoundEvenOp, math::SqrtOp, math::RsqrtOp,
             math::ExpOp, math::Exp2Op, math::LogOp, math::Log2Op, math::Log1pOp, math::TanhOp, math::ErfOp,
             math::SinOp, math::CosOp>(op);
}

bool runsOnTiles(Operation* op) { return isElementwise(op) || op->hasTrait<RunsOnTiles>(); }

}  // namespace warpsmith::fuse
