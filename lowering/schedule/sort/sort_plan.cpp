#include "lowering/schedule/sort/sort_plan.h"

#include "lowering/tiling/tile_body.h"

namespace warpsmith {
namespace {

constexpr int64_t kMostKeysPerRow = 256;
constexpr int64_t kMostBuckets = 2048;
/// A warp takes a row.
constexpr int64_t kWidestKeyRow = 4096;

LogicalResult verifyIsRowWork(const ProgramBuilder& program, fuse::NamedSize rows, Value value) {
  Operation* op = value.getDefiningOp();
  auto reduce = value.getDefiningOp<fuse::ReduceOp>();
  const bool staysInRow = reduce ? reduce.getDimAttr().getInt() >= rowRank(reduce.getSource())
                                 : op == nullptr || fuse::runsOnTiles(op) || op->hasTrait<OpTrait::ConstantLike>();
  if (!staysInRow)
    return op->emitOpError()
           << "is not work on one row, so a fuse.stage must part it from the rest of a kernel that sorts";
  const SmallVector<int64_t> dims = fuse::dynamicDims(value);
  if (dims.empty() || (dims.back() == 0 && program.sizes().nameOf(value, 0) == rows)) return success();
  return emitError(value.getLoc()) << "in a kernel that sorts, " << value.getType() << " must have the keys' "
                                   << rows.str() << " rows and no other dynamic dimension";
}

LogicalResult verifyLimits(const SortPlan& plan) {
  if (plan.keysPerRow <= kMostKeysPerRow && plan.buckets <= kMostBuckets && plan.keyWidth <= kWidestKeyRow)
    return success();
  return plan.sort->emitOpError() << "has " << plan.keysPerRow << " keys a row, " << plan.buckets
                                  << " buckets, and rows of " << plan.keyWidth
                                  << " elements that are not scattered; the limits are " << kMostKeysPerRow << ", "
                                  << kMostBuckets << " and " << kWidestKeyRow;
}

}  // namespace

FailureOr<SortPlan> SortPlan::make(ProgramBuilder& program) {
  fuse::CountingSortOp sort = *program.kernel().getOps<fuse::CountingSortOp>().begin();
  SortPlan plan{sort, program.sizes().nameOf(sort.getKeys(), 0), fuse::shapeOf(sort.getKeys()).back(),
                fuse::shapeOf(sort.getCounts()).front(), sort.getAlignAttr().getInt()};
  SmallVector<Value> keyRoots = {sort.getKeys()};
  SmallVector<Value> rowRoots;
  for (const fuse::Port& port : program.ports()) {
    if (!port.mayAlias().empty())
      return sort.emitOpError() << "reads every row before it writes one, so " << port.name << " cannot alias an input";
    if (!port.isOutput || port.value.getDefiningOp() == sort) continue;
    auto scatter = port.value.getDefiningOp<fuse::ScatterOp>();
    const bool isScattered = scatter && scatter.getPlaces() == sort.getPlaces();
    (isScattered ? plan.scattered : plan.keyOutputs).push_back(&port);
    (isScattered ? rowRoots : keyRoots).push_back(isScattered ? scatter.getSource() : port.value);
  }
  plan.rowValues = valuesBehind(rowRoots);
  plan.keyValues = valuesBehind(keyRoots);
  for (const Value value : llvm::concat<Value>(plan.keyValues, plan.rowValues))
    if (failed(verifyIsRowWork(program, plan.rows, value))) return failure();
  for (const fuse::Port* port : plan.keyOutputs)
    if (rowRank(port->value) == 0) return sort.emitOpError() << "leaves no block to write " << port->name;
  for (const Value value : plan.keyValues)
    plan.keyWidth = std::max(plan.keyWidth, ShapedType::getNumElements(rowShape(value)));
  if (failed(verifyLimits(plan))) return failure();
  return plan;
}

}  // namespace warpsmith
