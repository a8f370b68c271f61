// Ops that put rows in another order, or only into memory.
#include "compiler/interpreter/interpreter.h"
#include "compiler/interpreter/numeric/sorting.h"

namespace warpsmith::reference {

bool startsAsZeros(Value written) {
  return llvm::all_of(written.getUses(), [](OpOperand& use) {
    return !isa<fuse::StageOp>(use.getOwner()) ||
           llvm::all_of(use.getOwner()->getResult(use.getOperandNumber()).getUsers(), llvm::IsaPred<fuse::ReturnOp>);
  });
}

bool evaluateSortOp(Operation* op, Evaluation& values) {
  if (auto sort = dyn_cast<fuse::CountingSortOp>(op)) {
    Sorted sorted =
        countingSort(values[sort.getKeys()], fuse::shapeOf(sort.getCounts()).front(), sort.getAlignAttr().getInt());
    values.define(sort.getPlaces(), std::move(sorted.places));
    values.define(sort.getOffsets(), std::move(sorted.offsets));
    values.define(sort.getCounts(), std::move(sorted.counts));
  } else if (auto scatter = dyn_cast<fuse::ScatterOp>(op)) {
    values.define(scatter, scatterRows(values[scatter.getSource()], values[scatter.getPlaces()],
                                       values.shapeOf(scatter).front(), startsAsZeros(scatter)));
  } else if (auto stage = dyn_cast<fuse::StageOp>(op)) {
    for (auto [value, stored] : llvm::zip(stage.getValues(), stage.getStored())) values.define(stored, values[value]);
  } else {
    return false;
  }
  return true;
}

}  // namespace warpsmith::reference
