#include "lowering/schedule/rows/row_work.h"

#include <numeric>

#include "llvm/ADT/TypeSwitch.h"
#include "lowering/analysis/tiling_rules.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace warpsmith {
namespace {

using enum LoopAxis;

/// Strips are worth it while each repeats no more than this of the whole row's work, such as a head's weights.
constexpr int64_t kMostRepeatedElements = 256;
/// About the elements of one trip of a loop. Segments are mostly short.
constexpr int64_t kTripElements = 1024;
constexpr int64_t kSegmentTripElements = 256;

/// A radix select has a block for each row, so it counts even beside the result.
SmallVector<int64_t> reducedDimsOf(const fuse::SizeAnalysis& sizes, Value result, ArrayRef<Value> results) {
  SmallVector<Operation*> ops;
  for (const Value value : valuesBehind(result))
    if (value.getDefiningOp<fuse::ReduceOp>()) ops.push_back(value.getDefiningOp());
  for (const Value value : valuesBehind(results))
    if (selectsByRadix(value.getDefiningOp())) ops.push_back(value.getDefiningOp());
  SmallVector<StringRef> reduced;
  for (Operation* op : ops) {
    const int64_t dim = fuse::movedDimOf(op)->dim;
    if (ShapedType::isDynamic(fuse::shapeOf(op->getOperand(0))[dim]))
      reduced.push_back(sizes.nameOf(op->getOperand(0), dim).symbol);
  }
  return llvm::filter_to_vector(fuse::dynamicDims(Destination::of(result).value), [&](int64_t dim) {
    // Chunks are there to be rows.
    const fuse::NamedSize size = sizes.nameOf(Destination::of(result).value, dim);
    return size.per == 1 && llvm::is_contained(reduced, size.symbol);
  });
}

/// It is spread as a reduction is, and not as a sort.
bool isLongArgmax(Operation* op) {
  constexpr int64_t kMostKeysOfOneWarp = 256;
  return fuse::shapeOf(op->getResult(0)).back() == 1 && fuse::shapeOf(op->getOperand(0)).back() > kMostKeysOfOneWarp;
}

/// Whether a dimension may be that of a loop which takes `loopStep` coordinates at a time.
bool takesLoopSteps(const DimAxis& dim) {
  if (dim.axis == Other) return isa_and_present<fuse::ReduceOp, fuse::SegmentReduceOp>(dim.cause);
  return dim.axis == Loop || (dim.axis == Item && !selectsByRadix(dim.cause));
}

/// The lines of a transposed tensor lie side by side in memory instead, so one block should take many.
bool cutsAdjacentElements(Value value) {
  auto chunk = value.getDefiningOp<fuse::ChunkOp>();
  return chunk && !chunk.getPicks() && !chunk.getSource().getDefiningOp<fuse::TransposeOp>();
}

/// The length of an op's machine code for one element, roughly.
int64_t instructionsOf(Operation* op) {
  if (!op || !fuse::isElementwise(op)) return 0;
  return llvm::TypeSwitch<Operation*, int64_t>(op)
      .Case<math::SinOp, math::CosOp>([](auto) { return 40; })
      .Case<math::TanhOp, math::ErfOp>([](auto) { return 20; })
      .Case<math::LogOp, math::Log2Op, math::Log1pOp>([](auto) { return 16; })
      .Case<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>([](auto) { return 16; })
      .Case<arith::DivFOp, math::SqrtOp>(
          [](auto each) { return arith::bitEnumContainsAll(each.getFastmath(), arith::FastMathFlags::afn) ? 2 : 16; })
      .Case<math::ExpOp, math::Exp2Op, math::RsqrtOp>([](auto) { return 4; })
      .Default(int64_t{1});
}

}  // namespace

RowWork::RowWork(const ProgramBuilder& program, const Scope& scope) : loopsOverResults_(scope.loopsOverResults) {
  if (loopsOverResults_)
    for (const Value result : scope.results) {
      SmallVector<int64_t>& dims = reducedDims_[Destination::of(result).value];
      llvm::append_range(dims, reducedDimsOf(program.sizes(), result, scope.results));
    }
  divide(program, scope);
  int64_t mostDims = 0;
  for (const Value result : scope.results)
    mostDims = std::max(mostDims, std::ssize(rowShape(Destination::of(result).value)));
  for (RowWork finer = *this; loopsOverResults_ && crowding() > 1 && finer.staticRowDims < mostDims;) {
    ++finer.staticRowDims;
    finer.divide(program, scope);
    if (finer.crowding() < crowding()) *this = finer;
  }
  measure(scope.results);
}

void RowWork::divide(const ProgramBuilder& program, const Scope& scope) {
  split.emplace();
  analyse(program, scope);
  split = ColumnSplit::find(axes, scope.inStrips);
  // Every strip would write a result that has no columns, and one may read what another overwrites.
  if (!split || split->repeatedElements() > kMostRepeatedElements || worstHazard(overwrites) >= Hazard::OtherColumns ||
      llvm::any_of(scope.results, [&](Value result) {
        return std::ssize(rowShape(Destination::of(result).value)) <= staticRowDims;
      })) {
    split.reset();
    analyse(program, scope);
  }
}

int64_t RowWork::crowding() const {
  int64_t worst = 1;
  for (const Value value : axes.values()) {
    for (const Use& use : axes.usesOf(value)) {
      const int64_t elements =
          elementsOf(use) / (split && (runsAlong(use, Column) || runsAlong(use, Shifted)) ? split->strips() : 1);
      worst = std::max(worst, llvm::divideCeilSigned(elements, kWidestRow));
      // Lines that a block would take one after another.
      if (use.empty()) continue;
      const bool isLooped =
          (use.back().axis == Item || use.back().axis == Loop) && fuse::shapeOf(value).back() > kWidestRow;
      if (isLooped || selectsByRadix(use.back().cause) || cutsAdjacentElements(value))
        worst = std::max(worst, elementsOf(Use(llvm::drop_end(use))));
    }
  }
  return worst;
}

Use RowWork::useOf(Value result) const {
  const Value value = Destination::of(result).value;
  const int64_t first = std::min(rowRank(value) + staticRowDims, fuse::rankOf(value));
  Use use = rowUse(value, Whole);
  std::fill_n(use.begin(), first, DimAxis{.axis = Row});
  for (const int64_t dim : reducedDims_.lookup(value)) use[dim].axis = Loop;
  if (first == std::ssize(use)) return use;
  if (split)
    use[first].axis = Column;
  else if (loopsOverResults_ && elementsOf(use) > kWidestRow)
    use[first] = {.axis = Loop};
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
  int64_t loopedWidth = 1;
  for (const Value value : axes.values()) {
    Operation* op = axes.isGiven(value) ? nullptr : value.getDefiningOp();
    if (selectsByRadix(op))
      radixKeys = std::max(radixKeys, selectionStep(op));
    else if (isa_and_present<fuse::TopKOp, fuse::TopKMaskOp>(op) && !isLongArgmax(op))
      keyBits = std::max(keyBits, fuse::elementBits(op->getOperand(0).getType()));
    if (isa_and_present<fuse::SegmentReduceOp>(op)) tripElements = std::max(tripElements, kSegmentTripElements);
    if (auto reduce = dyn_cast_if_present<fuse::ReduceOp>(op))
      if (reducesInLoop(reduce.getSource(), reduce.getDimAttr().getInt())) tripElements = kTripElements;
    for (const Use& use : axes.usesOf(value)) {
      width = std::max(width, elementsOf(use));
      instructions += elementsOf(use) * instructionsOf(op);
      if (llvm::any_of(use, takesLoopSteps)) loopedWidth = std::max(loopedWidth, elementsOf(use));
      if (runsAlong(use, Loop)) tripElements = kTripElements;
      if (isa<BlockArgument>(value)) inMemory.emplace_back(value, use);
    }
  }
  instructions /= width;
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
  hasLoops = tripElements != 0 || radixKeys != 0;
  // A selection has steps of its own, and brings the threads for much longer trips.
  if (radixKeys == 0)
    loopedWidth = width;
  else if (tripElements != 0)
    tripElements = std::max(tripElements, radixKeys / 2);
  loopStep = std::max<int64_t>(static_cast<int64_t>(llvm::bit_floor<uint64_t>(tripElements / loopedWidth)), 1);
  width = std::max(width, loopedWidth * loopStep);
}

}  // namespace warpsmith
