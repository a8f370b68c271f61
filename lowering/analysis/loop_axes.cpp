#include "lowering/analysis/loop_axes.h"

#include "lowering/analysis/tiling_rules.h"

namespace warpsmith {
namespace {

using fuse::DimUse;
using fuse::shapeOf;
using enum LoopAxis;

constexpr int64_t kMostUses = 20000;

DimAxis whole(Value value, int64_t dim, Operation* cause = nullptr) {
  return {.axis = Whole, .extent = shapeOf(value)[dim], .cause = cause};
}

bool isWhole(const DimAxis& dim, int64_t size) { return dim.axis == Whole && dim.extent == size; }

/// A reduction's loop runs once, unless its result varies along another loop.
LoopAxis itemsOf(const Use& result) {
  return runsAlong(result, Loop) || runsAlong(result, Shifted) || runsAlong(result, Other) ? Other : Item;
}

/// A transpose answers for a dimension that it moves, should that put a product's rows on other loops.
DimAxis passedOn(Operation* op, DimAxis result, bool moves) {
  if (moves && !result.cause && isa<fuse::TransposeOp>(op)) result.cause = op;
  return result;
}

DimAxis shifted(OpOperand& operand, int64_t dim, int64_t offset, DimAxis result) {
  Operation* op = operand.getOwner();
  if (isWhole(result, shapeOf(op->getResult(0))[dim]) && !shiftsOperands(op)) return whole(operand.get(), dim);
  // Strips go on to the end of the longer one, where a width is padded or cut back.
  if (result.axis == Column && op->getNumOperands() == 1 && offset == 0 && !isReadInPlace(op))
    return {.axis = Column, .extent = shapeOf(operand.get())[dim]};
  const bool isOwn = llvm::is_contained({Row, Head, Column, Loop}, result.axis);
  return {.axis = isOwn ? Shifted : result.axis,
          .extent = result.extent,
          .origin = result.origin + offset,
          .cause = isOwn ? op : result.cause};
}

DimAxis regrouped(OpOperand& operand, int64_t dim, int64_t first, const Use& result) {
  const ArrayRef<int64_t> sizes = shapeOf(operand.getOwner()->getResult(0));
  const auto wholeFrom = [&](int64_t from) {
    return llvm::all_of(llvm::seq<int64_t>(from, std::ssize(sizes)),
                        [&](int64_t inner) { return isWhole(result[inner], sizes[inner]); });
  };
  if (wholeFrom(first)) return whole(operand.get(), dim);
  if (result[first].axis == Column && wholeFrom(first + 1))
    return {.axis = dim == first ? Column : Whole, .extent = shapeOf(operand.get())[dim]};
  const int64_t extent = dim == first ? elementsOf(Use(llvm::drop_begin(result, first))) : 1;
  return {.axis = Other, .extent = extent, .cause = operand.getOwner()};
}

DimAxis lookedUp(OpOperand& operand, int64_t dim, const Use& result) {
  Operation* op = operand.getOwner();
  if (operand.getOperandNumber() > 0) return {.axis = Other, .extent = result.front().extent, .cause = op};
  if (auto spread = dyn_cast<fuse::SegmentBroadcastOp>(op); spread && spread.getIndptr() == result.front().indptr)
    return {.axis = result.front().segments, .extent = result.front().extent, .cause = result.front().cause};
  Use ofIndices = result;
  for (const DimUse& use : fuse::indexingOf(operand))
    if (use.resultDim) ofIndices[*use.resultDim].extent = 1;
  // Of several dimensions that are looked up together, the last stands for all.
  const bool sharesIndices = isa<fuse::UnchunkOp>(op) && dim + 1 < fuse::rankOf(operand.get());
  if (!picksFromTile(op)) return {.axis = Other, .extent = sharesIndices ? 1 : elementsOf(ofIndices), .cause = op};
  DimAxis all = whole(operand.get(), dim, op);
  if (result.back().axis == Other) all.extent *= result.back().extent;
  return all;
}

}  // namespace

int64_t elementsOf(const Use& use) {
  uint64_t elements = 1;
  for (const DimAxis& dim : use) elements = llvm::SaturatingMultiply<uint64_t>(elements, dim.extent);
  return static_cast<int64_t>(std::min(elements, uint64_t{1} << 48));
}

bool runsAlong(const Use& use, LoopAxis axis) {
  return llvm::any_of(use, [&](const DimAxis& dim) { return dim.axis == axis; });
}

int64_t rowRank(Value value) {
  const ArrayRef<int64_t> shape = shapeOf(value);
  return shape.rend() - std::find(shape.rbegin(), shape.rend(), ShapedType::kDynamic);
}

ArrayRef<int64_t> rowShape(Value value) { return shapeOf(value).drop_front(rowRank(value)); }

Use rowUse(Value value, LoopAxis columns) {
  Use use(rowRank(value), {.axis = Row});
  for (const int64_t dim : llvm::seq(rowRank(value), fuse::rankOf(value))) use.push_back(whole(value, dim));
  if (!rowShape(value).empty()) use[rowRank(value)].axis = columns;
  return use;
}

Destination Destination::of(Value output) {
  if (auto writeIf = output.getDefiningOp<fuse::WriteIfOp>()) return {.value = writeIf.getSource(), .writeIf = writeIf};
  if (auto scatter = output.getDefiningOp<fuse::ScatterOp>()) return {.value = scatter.getSource(), .scatter = scatter};
  return {.value = output};
}

LoopAxes::LoopAxes(ArrayRef<Root> roots, ArrayRef<Value> given, Reductions reductions)
    : given_(given), reductions_(reductions) {
  if (roots.empty()) return;
  for (const Root& root : roots) addRoot(root);
  for (Operation& op : llvm::reverse(*Value(roots.front().value).getParentBlock())) {
    if (needsOwnSchedule(&op) || overflow_) continue;
    for (const Value result : op.getResults()) {
      if (isGiven(result)) continue;
      for (const Use& use : llvm::to_vector(usesOf(result)))
        for (OpOperand& operand : op.getOpOperands()) {
          const fuse::Indexing indexing = fuse::indexingOf(operand);
          if (!indexing.empty() && indexing.front().kind == DimUse::Unread) continue;
          add(operand.get(), llvm::map_to_vector<4>(llvm::seq(std::ssize(indexing)),
                                                    [&](int64_t dim) { return axisOf(operand, dim, use); }));
        }
    }
    if (count_ > kMostUses) overflow_ = &op;
  }
  const auto wanted = llvm::map_to_vector(roots, [](const Root& root) { return root.value; });
  values_ = llvm::filter_to_vector(valuesBehind(wanted, given), [&](Value value) { return uses_.contains(value); });
}

ArrayRef<Use> LoopAxes::usesOf(Value value) const {
  const auto found = uses_.find(value);
  return found == uses_.end() ? ArrayRef<Use>() : ArrayRef(found->second);
}

void LoopAxes::add(Value value, const Use& use) {
  const auto isSame = [&](const Use& known) {
    return llvm::equal(known, use, [](DimAxis a, const DimAxis& b) {
      a.cause = b.cause;
      return a == b;
    });
  };
  SmallVector<Use, 1>& uses = uses_[value];
  if (llvm::any_of(uses, isSame)) return;
  uses.push_back(use);
  ++count_;
}

void LoopAxes::addRoot(const Root& root) {
  Destination destination = Destination::of(root.value);
  add(destination.value, root.use);
  if (destination.writeIf) add(destination.writeIf.getRows(), {root.use.front()});
  if (destination.scatter)
    add(destination.scatter.getPlaces(), {root.use.front(), whole(destination.scatter.getPlaces(), 1)});
}

DimAxis LoopAxes::axisOf(OpOperand& operand, int64_t dim, const Use& result) const {
  Operation* op = operand.getOwner();
  const DimUse use = fuse::indexingOf(operand)[dim];
  switch (use.kind) {
    case DimUse::Same: return passedOn(op, result[*use.resultDim], *use.resultDim != dim);
    case DimUse::Offset: return shifted(operand, dim, use.offset, result[dim]);
    case DimUse::Regrouped: return regrouped(operand, dim, *use.resultDim, result);
    case DimUse::Indirect: return lookedUp(operand, dim, result);
    case DimUse::Ragged:
      return {.axis = itemsOf(result),
              .extent = result.front().extent,
              .indptr = op->getOperand(1),
              .segments = result.front().axis,
              .cause = op};
    case DimUse::Whole:
    case DimUse::Unread: break;
  }
  if (selectsByRadix(op)) {
    const int64_t step = selectionStep(op);
    return {.axis = step == shapeOf(operand.get())[dim] ? Whole : itemsOf(result), .extent = step, .cause = op};
  }
  if (!use.resultDim && (reductions_ == Reductions::AlwaysLoop || reducesInLoop(operand.get(), dim)))
    return {.axis = itemsOf(result), .cause = op};
  DimAxis all = whole(operand.get(), dim, op);
  if (use.resultDim && result[*use.resultDim].axis == Other) all.extent *= result[*use.resultDim].extent;
  return all;
}

/// Without recursion, since a kernel may be one long chain.
SmallVector<Value> valuesBehind(ValueRange roots, ArrayRef<Value> given) {
  SmallVector<Value> order;
  DenseSet<Value> seen;
  SmallVector<std::pair<Value, bool>> stack;
  for (const Value root : llvm::reverse(roots)) stack.emplace_back(root, false);
  while (!stack.empty()) {
    auto [value, operandsDone] = stack.pop_back_val();
    if (operandsDone) order.push_back(value);
    if (operandsDone || !seen.insert(value).second) continue;
    stack.emplace_back(value, true);
    if (!value.getDefiningOp() || llvm::is_contained(given, value)) continue;
    for (const Value operand : llvm::reverse(value.getDefiningOp()->getOperands())) stack.emplace_back(operand, false);
  }
  return order;
}

}  // namespace warpsmith
