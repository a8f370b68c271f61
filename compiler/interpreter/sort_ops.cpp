// Ops that put rows in another order, or only into memory.
#include "compiler/interpreter/interpreter.h"
#include "compiler/interpreter/numeric/sorting.h"

namespace warpsmith::reference {
namespace {

/// Where a stage writes nothing, later ops may read anything.
Tensor asLaterOpsSeeIt(Tensor tensor, Value stored) {
  if (llvm::all_of(stored.getUsers(), llvm::IsaPred<fuse::ReturnOp>)) return tensor;
  for (Number& element : tensor.elements)
    if (element.isUnwritten()) element = Number::undecided();
  return tensor;
}

}  // namespace

bool evaluateSortOp(Operation* op, Evaluation& values) {
  if (auto sort = dyn_cast<fuse::CountingSortOp>(op)) {
    Sorted sorted =
        countingSort(values[sort.getKeys()], fuse::shapeOf(sort.getCounts()).front(), sort.getAlignAttr().getInt());
    values.define(sort.getPlaces(), std::move(sorted.places));
    values.define(sort.getOffsets(), std::move(sorted.offsets));
    values.define(sort.getCounts(), std::move(sorted.counts));
  } else if (auto scatter = dyn_cast<fuse::ScatterOp>(op)) {
    const Shape shape = values.shapeOf(scatter);
    Tensor rows = scatterRows(values[scatter.getSource()], placesOfRowsInGroups(scatter, values),
                              elementCount(std::span(shape).first(scatter.getPlaceRank())));
    rows.shape = shape;
    values.define(scatter, std::move(rows));
  } else if (auto stage = dyn_cast<fuse::StageOp>(op)) {
    for (auto [value, stored] : llvm::zip(stage.getValues(), stage.getStored()))
      values.define(stored, asLaterOpsSeeIt(values[value], stored));
  } else {
    return false;
  }
  return true;
}

}  // namespace warpsmith::reference
