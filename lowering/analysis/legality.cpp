#include "lowering/analysis/legality.h"

#include "lowering/analysis/tiling_rules.h"

namespace warpsmith {
namespace {

constexpr const char* kNoStages = "a collective can have no fuse.stage, so make them two kernels";

bool isExchange(Operation* op) { return isa_and_present<fuse::ReduceScatterOp, fuse::AllGatherOp>(op); }

/// The anchor that `made` is a result of, or a slice of one.
Operation* anchorOf(Value made) {
  Operation* op = made.getDefiningOp();
  while (isa<fuse::SliceOp>(op)) op = op->getOperand(0).getDefiningOp();
  return op;
}

}  // namespace

std::string describe(Operation* anchor) {
  const std::string noun = isa<fuse::ProductOp>(anchor)        ? "the product"
                           : isa<fuse::CountingSortOp>(anchor) ? "the sort"
                                                               : "the " + anchor->getName().stripDialect().str();
  const auto place = anchor->getLoc()->findInstanceOf<FileLineColLoc>();
  return place ? noun + " at line " + std::to_string(place.getLine()) : noun;
}

LogicalResult refuseBeside(Operation* user, const Twine& need, Value made) {
  Operation* anchor = anchorOf(made);
  return user->emitOpError() << need << " " << describe(anchor) << "; "
                             << (isExchange(user) || isExchange(anchor) ? kNoStages : "put a fuse.stage between them");
}

LogicalResult verifyOneAnchor(ArrayRef<Value> values) {
  Operation* first = nullptr;
  for (const Value value : values) {
    Operation* op = value.getDefiningOp();
    if (!needsOwnSchedule(op) && !isExchange(op)) continue;
    if (first && first != op && !(isExchange(first) && isExchange(op)))
      return refuseBeside(op, "cannot share a launch with", first->getResult(0));
    first = op;
  }
  return success();
}

LogicalResult verifyTileable(const LoopAxes& axes, ArrayRef<Value> made) {
  if (Operation* op = axes.overflow())
    return op->emitOpError() << "is computed again for too many different lookups; keep it in a fuse.stage";
  for (const Value value : made)
    for (const Use& use : axes.usesOf(value))
      for (const DimAxis& dim : ArrayRef(use).take_front(rowRank(value))) {
        if (dim.axis == LoopAxis::Row) continue;
        const bool readsAll = isa_and_present<fuse::ReduceOp>(dim.cause);
        return refuseBeside(dim.cause ? dim.cause : value.getDefiningOp(),
                            readsAll ? "works across rows: it needs every row of"
                                     : "works across rows: it needs other rows than its own of",
                            value);
      }
  for (const Value value : made)
    for (const Use& use : axes.usesOf(value))
      for (const DimAxis& dim : ArrayRef(use).drop_front(rowRank(value)))
        if (selectsByRadix(dim.cause))
          return refuseBeside(dim.cause, "takes a whole block for each row, so it cannot share a launch with", value);
        else if (dim.cause && dim.axis != LoopAxis::Whole && dim.axis != LoopAxis::Column)
          return refuseBeside(dim.cause, "needs single columns, one after another, of", value);
  return success();
}

LogicalResult verifyHasRowsOf(const fuse::SizeAnalysis& sizes, const fuse::Port& output, Value made) {
  const Value value = Destination::of(output.value).value;
  const int64_t rank = rowRank(made);
  const auto hasSameSize = [&](int64_t dim) { return sizes.nameOf(value, dim) == sizes.nameOf(made, dim); };
  if (rowRank(value) == rank && fuse::shapeOf(value).take_front(rank) == fuse::shapeOf(made).take_front(rank) &&
      llvm::all_of(fuse::dynamicDims(made), hasSameSize))
    return success();
  return emitError(value.getLoc()) << "the output " << output.name << " has other rows than "
                                   << describe(anchorOf(made)) << "; "
                                   << (isExchange(anchorOf(made)) ? kNoStages
                                                                  : "write one of them in a fuse.stage of its own");
}

}  // namespace warpsmith
