// sink-waits. A load from a constant input need not wait for the kernel before, so griddepcontrol.wait moves down to
// the first access that must. A lookup's indices then arrive while that kernel still runs.
#include "lowering/passes.h"
#include "lowering/tiling/tensor_access.h"

namespace warpsmith {

#define GEN_PASS_DEF_SINKWAITS
#include "lowering/passes.pass-decls.inc"

namespace {

bool isConstantLoad(Operation* op) { return isa<tile::LoadOp>(op) && op->hasAttr(kConstantLoad); }

template <class Holder>
bool needsWait(Holder& holder) {
  const auto visit = [](Operation* op) {
    const bool isFree = op->getNumRegions() != 0 || op->hasTrait<OpTrait::IsTerminator>() || isConstantLoad(op) ||
                        isMemoryEffectFree(op);
    return isFree ? WalkResult::advance() : WalkResult::interrupt();
  };
  return holder.walk(visit).wasInterrupted();
}

/// The last place, from `first` on, that every op which needs the wait comes after. Null if there is no such op.
Operation* latestPlace(Operation* first) {
  SmallVector<Operation*> waiting;
  for (Operation* op = first; op; op = op->getNextNode())
    if (needsWait(*op)) waiting.push_back(op);
  if (waiting.size() != 1) return waiting.empty() ? nullptr : waiting.front();
  const auto regions = llvm::filter_to_vector(llvm::make_pointer_range(waiting.front()->getRegions()),
                                              [](Region* region) { return needsWait(*region); });
  return regions.size() == 1 ? latestPlace(&regions.front()->front().front()) : waiting.front();
}

bool followsConstantLoad(tile::KernelOp kernel, Operation* place) {
  bool follows = false;
  kernel.walk<WalkOrder::PreOrder>([&](Operation* op) {
    follows |= isConstantLoad(op);
    return op == place ? WalkResult::interrupt() : WalkResult::advance();
  });
  return follows;
}

struct SinkWaits : impl::SinkWaitsBase<SinkWaits> {
  void runOnOperation() override {
    tile::KernelOp kernel = getOperation();
    const auto waits = kernel.getOps<tile::WaitForPredecessorOp>();
    Operation* wait = waits.empty() ? nullptr : *waits.begin();
    Operation* trigger = wait ? wait->getNextNode() : nullptr;
    if (!isa_and_present<tile::StartSuccessorOp>(trigger)) return;
    Operation* place = latestPlace(trigger->getNextNode());
    if (!place || !followsConstantLoad(kernel, place)) return;
    // A block that ends lets the next kernel start too, so one that finds nothing to do must still wait.
    if (place->getBlock() != kernel.getBody()) OpBuilder::atBlockEnd(kernel.getBody()).clone(*wait);
    wait->moveBefore(place);
    trigger->moveBefore(place);
  }
};

}  // namespace
}  // namespace warpsmith
