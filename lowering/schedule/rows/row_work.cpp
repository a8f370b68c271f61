#include "lowering/schedule/rows/row_work.h"

#include <numeric>

#include "lowering/analysis/tiling_rules.h"

namespace warpsmith {
namespace {

using enum LoopAxis;

constexpr int64_t kVectorBits = 128;
/// Strips are worth it while each repeats no more than this of the whole row's work, such as a head's weights.
constexpr int64_t kMostRepeatedElements = 256;
/// About the elements of one trip of a loop. Segments are mostly short.
constexpr int64_t kTripElements = 1024;
constexpr int64_t kSegmentTripElements = 256;

SmallVector<int64_t> reducedDimsOf(const fuse::SizeAnalysis& sizes, Value result) {
  SmallVector<StringRef> reduced;
  for (const Value value : valuesBehind(result))
    if (auto reduce = value.getDefiningOp<fuse::ReduceOp>())
      if (ShapedType::isDynamic(fuse::shapeOf(reduce.getSource())[reduce.getDim()]))
        reduced.push_back(sizes.nameOf(reduce.getSource(), reduce.getDimAttr().getInt()).symbol);
  return llvm::filter_to_vector(fuse::dynamicDims(Destination::of(result).value), [&](int64_t dim) {
    return llvm::is_contained(reduced, sizes.nameOf(Destination::of(result).value, dim).symbol);
  });
}

}  // namespace

RowWork::RowWork(const ProgramBuilder& program, const Scope& scope) : loopsOverResults_(scope.loopsOverResults) {
  if (loopsOverResults_)
    for (const Value result : scope.results) {
      SmallVector<int64_t>& dims = reducedDims_[Destination::of(result).value];
      llvm::append_range(dims, reducedDimsOf(program.sizes(), result));
    }
  split.emplace();
  analyse(program, scope);
  split = ColumnSplit::find(axes, scope.inStrips);
  // Every strip would write a result that has no columns, and one may read what another overwrites.
  if (!split || split->repeatedElements() > kMostRepeatedElements || worstHazard(overwrites) >= Hazard::OtherColumns ||
      llvm::any_of(scope.results, [](Value result) { return rowShape(Destination::of(result).value).empty(); })) {
    split.reset();
    analyse(program, scope);
  }
  measure(scope.results);
}

Use RowWork::useOf(Value result) const {
  const Value value = Destination::of(result).value;
  Use use = rowUse(value, split ? Column : Whole);
  for (const int64_t dim : reducedDims_.lookup(value)) use[dim].axis = Loop;
  if (loopsOverResults_ && !split && isTooWide(value)) use[rowRank(value)] = {.axis = Loop};
  return use;
}

void RowWork::analyse(const ProgramBuilder& program, const Scope& scope) {
  const auto roots = llvm::map_to_vector(scope.results, [&](Value v) { return LoopAxes::Root{v, useOf(v)}; });
  axes = LoopAxes(roots, scope.given);
  overwrites = findOverwrites(program.ports(), axes, [&](Value result) { return useOf(result); });
}

void RowWork::measure(ArrayRef<Value> results) {
  SmallVector<std::pair<Value, Use>> inMemory;
  int64_t tripElements = 0;
  for (const Value value : axes.values()) {
    Operation* op = axes.isGiven(value) ? nullptr : value.getDefiningOp();
    if (isa_and_present<fuse::TopKOp, fuse::TopKMaskOp>(op))
      keyBits = std::max(keyBits, fuse::elementBits(op->getOperand(0).getType()));
    if (isa_and_present<fuse::SegmentReduceOp>(op)) tripElements = std::max(tripElements, kSegmentTripElements);
    if (auto reduce = dyn_cast_if_present<fuse::ReduceOp>(op))
      if (reducesInLoop(reduce.getSource(), reduce.getDimAttr().getInt())) tripElements = kTripElements;
    for (const Use& use : axes.usesOf(value)) {
      width = std::max(width, elementsOf(use));
      if (runsAlong(use, Loop)) tripElements = kTripElements;
      if (isa<BlockArgument>(value)) inMemory.emplace_back(value, use);
    }
  }
  for (const auto& [input, use] : inMemory) inputBits += elementsOf(use) * fuse::elementBits(input.getType()) / width;
  for (const Value result : results) inMemory.emplace_back(result, useOf(result));

  int64_t mostBits = 0;
  for (const auto& [value, use] : inMemory) {
    const int64_t bits = fuse::elementBits(value.getType());
    if (elementsOf(use) * bits > mostBits) vector = kVectorBits / std::max<int64_t>(bits, 8);
    mostBits = std::max(mostBits, elementsOf(use) * bits);
    const bool cutsLines = split && !use.empty() && (use.back().axis == Column || use.back().axis == Shifted);
    if (!cutsLines || (bits >= 8 && 2 * elementsOf(use) < width)) continue;
    const int64_t stripBits = split->columnsPerStrip(use.back().extent) * bits;
    stripMultiple = std::lcm(stripMultiple, kVectorBits / std::gcd(kVectorBits, stripBits));
  }
  hasLoops = tripElements != 0;
  loopStep = std::max<int64_t>(static_cast<int64_t>(llvm::bit_floor<uint64_t>(tripElements / width)), 1);
  width *= loopStep;
}

}  // namespace warpsmith
