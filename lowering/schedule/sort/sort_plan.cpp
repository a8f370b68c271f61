#include "lowering/schedule/sort/sort_plan.h"

#include "lowering/analysis/legality.h"

namespace warpsmith {
namespace {

constexpr int64_t kMostKeysPerRow = 256;
constexpr int64_t kMostBuckets = 2048;
/// A warp takes a row.
constexpr int64_t kWidestKeyRow = 4096;

LogicalResult verifyLimits(const SortPlan& plan) {
  if (plan.keysPerRow <= kMostKeysPerRow && plan.buckets <= kMostBuckets && plan.keyWidth <= kWidestKeyRow)
    return success();
  return plan.sort->emitOpError() << "has " << plan.keysPerRow << " keys a row, " << plan.buckets
                                  << " buckets, and rows of " << plan.keyWidth
                                  << " elements that are not scattered; the limits are " << kMostKeysPerRow << ", "
                                  << kMostBuckets << " and " << kWidestKeyRow;
}

/// Only the last block knows the sizes of all buckets.
LogicalResult verifyNeedsNoBuckets(fuse::CountingSortOp sort, ArrayRef<Value> values) {
  for (const Value value : values)
    if (Operation* op = value.getDefiningOp(); op && op != sort)
      for (const Value operand : op->getOperands())
        if (operand == sort.getCounts() || operand == sort.getOffsets())
          return refuseBeside(op, "would give each row the buckets of", operand);
  return success();
}

/// Whether a value shares nothing with the keys, and has more in a row than a warp takes at once.
bool isWideAndApart(const ProgramBuilder& program, fuse::CountingSortOp sort, Value value) {
  const SmallVector<Value> ofKeys = valuesBehind(sort.getKeys());
  const auto isShared = [&](Value each) { return rowRank(each) > 0 && llvm::is_contained(ofKeys, each); };
  return llvm::none_of(valuesBehind(value), isShared) && RowWork(program, {.results = value}).width > kMostKeysPerRow;
}

}  // namespace

FailureOr<SortPlan> SortPlan::make(ProgramBuilder& program) {
  fuse::CountingSortOp sort = *program.kernel().getOps<fuse::CountingSortOp>().begin();
  SortPlan plan{sort, program.sizes().nameOf(sort.getKeys(), 0), fuse::shapeOf(sort.getKeys()).back(),
                fuse::shapeOf(sort.getCounts()).front(), sort.getAlignAttr().getInt()};
  const SmallVector<Value> results(sort.getResults());
  const RowWork all(program, {.results = program.outputValues(), .given = results});
  // Blocks read the keys of other blocks' rows.
  if (failed(verifyTileable(all.axes, results)) ||
      failed(verifyOverwrites(program.kernel(), all.overwrites, Hazard::SameThread)))
    return failure();

  for (const fuse::Port& port : program.ports()) {
    if (!port.isOutput || port.value == sort.getPlaces()) continue;
    if (rowRank(Destination::of(port.value).value) == 0) {
      plan.bucketOutputs.push_back(&port);
      continue;
    }
    const SmallVector<Value> values = valuesBehind(port.value, results);
    if (failed(verifyHasRowsOf(program.sizes(), port, sort.getPlaces())) || failed(verifyNeedsNoBuckets(sort, values)))
      return failure();
    if (llvm::is_contained(values, sort.getPlaces()))
      plan.placedOutputs.push_back(&port);
    else if (all.overwrites.empty() && isWideAndApart(program, sort, port.value))
      plan.wideOutputs.push_back(&port);
    else
      plan.keyOutputs.push_back(&port);
  }
  plan.keyRoots = {sort.getKeys()};
  llvm::append_range(plan.keyRoots, fuse::valuesOf(plan.keyOutputs));
  const RowWork keys(program, {.results = plan.keyRoots});
  plan.keyWidth = keys.width;
  plan.keyLoopStep = keys.loopStep;
  if (failed(verifyTileable(keys.axes)) || failed(verifyLimits(plan))) return failure();
  return plan;
}

}  // namespace warpsmith
