// The verifier of fuse.stage, and of the ops that need a value to be in memory.
#include "dialects/fuse/port.h"
#include "dialects/fuse/verifiers.h"

namespace warpsmith::fuse {

LogicalResult verifyIsInput(Operation* op, Value value, StringRef name) {
  if (isa<BlockArgument>(value) || value.getDefiningOp<StageOp>()) return success();
  return op->emitOpError() << "needs its " << name << " to be an input of the kernel, or a result of fuse.stage";
}

LogicalResult verifyIsOnlyStored(Operation* op) {
  if (llvm::all_of(op->getUsers(), llvm::IsaPred<ReturnOp, StageOp>)) return success();
  return op->emitOpError() << "may only be used by fuse.return or fuse.stage";
}

LogicalResult StageOp::verify() {
  for (const Type type : getValues().getTypes())
    if (const StringRef fault = portTypeFault(type, /*isOutput=*/true); !fault.empty())
      return emitOpError() << "keeps " << type << " in memory, where it " << fault;
  for (StageOp other : (*this)->getBlock()->getOps<StageOp>())
    if (other->isBeforeInBlock(*this) && other.getName() == getName())
      return emitOpError() << getNameAttr() << " is declared twice";
  return success();
}

}  // namespace warpsmith::fuse
