// The verifier of fuse.stage.
#include "dialects/fuse/port.h"
#include "dialects/fuse/port_verifier.h"

namespace warpsmith::fuse {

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
