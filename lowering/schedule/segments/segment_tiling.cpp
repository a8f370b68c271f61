#include "lowering/schedule/segments/segment_tiling.h"

#include "dialects/tile/layout.h"
#include "lowering/analysis/tiling_rules.h"

namespace warpsmith {
namespace {

using enum LoopAxis;

constexpr int64_t kAddressRegisters = 32;
/// For the masks of a last tile that is not full, and for an output of another width than the inputs.
constexpr int64_t kIrregularRegisters = 16;

/// Whether tiles of `width` cover `size` with at most a quarter to spare.
bool coversWell(int64_t width, int64_t size) { return 4 * size >= 3 * width * llvm::divideCeilSigned(size, width); }

}  // namespace

int64_t SegmentTiling::size(LoopAxis axis) const {
  if (axis == Item) return itemLanes * itemWarps;
  return axis == Head ? tile::kLanes / (columnLanes * itemLanes) : run * runs * columnLanes;
}

int64_t SegmentTiling::registers(const SegmentPlan& plan) const {
  int64_t bits = 0;
  for (const Value read : plan.reads())
    if (plan.has(read, Column)) bits += fuse::elementBits(read.getType()) * (plan.has(read, Item) ? unroll : 1);
  for (const SegmentPlan::Pass& pass : plan.passes())
    bits += 32 * llvm::count_if(pass.reductions, [&](Operation* op) { return plan.has(op->getResult(0), Column); });
  const bool isRegular = llvm::all_of(plan.outputs(), [&](const SegmentPlan::Output& output) {
    return !plan.has(output.value, Column) || (plan.extent(Column).size() % size(Column) == 0 &&
                                               run * fuse::elementBits(output.value.getType()) == kVectorBits);
  });
  return run * runs * bits / 32 + kAddressRegisters + (isRegular ? 0 : kIrregularRegisters);
}

SegmentTiling fitTiling(const SegmentPlan& plan, SegmentTiling wanted, int64_t runBytes) {
  const int64_t columns = plan.extent(Column) ? plan.extent(Column).size() : 1;
  int64_t widest = 16;
  for (const Value read : plan.reads())
    if (plan.has(read, Column)) widest = std::max(widest, fuse::elementBits(read.getType()));
  wanted.run = plan.extent(Column) ? std::max<int64_t>(8 * runBytes / widest, 1) : 1;
  const int64_t allRuns = llvm::divideCeilSigned(columns, wanted.run);
  wanted.runs = std::min(wanted.runs, allRuns);
  wanted.columnLanes = tile::kLanes / wanted.itemLanes;
  // Lanes that the columns cannot keep busy go to further heads, if there are any.
  while (plan.extent(Head) && wanted.columnLanes > 1 && !coversWell(wanted.columnLanes * wanted.runs, allRuns))
    wanted.columnLanes /= 2;
  return wanted;
}

}  // namespace warpsmith
