#include "lowering/schedule/segments/segment_plan.h"

#include "lowering/analysis/aliasing.h"

namespace warpsmith {
namespace {

using enum LoopAxis;

bool isReduction(Operation* op) { return isa<fuse::ReduceOp, fuse::SegmentReduceOp>(op); }

/// The ops that make this schedule the faster one, where the rest of the kernel lets it be taken.
bool callsForSegments(Value value) {
  Operation* op = value.getDefiningOp();
  if (isa_and_present<fuse::SegmentReduceOp, fuse::SegmentLengthOp, fuse::GatherOp, fuse::WriteIfOp>(op)) return true;
  auto reduce = dyn_cast_if_present<fuse::ReduceOp>(op);
  return reduce && reduce.getDim() > 0 && ShapedType::isDynamic(fuse::shapeOf(reduce.getSource())[reduce.getDim()]);
}

/// Chunks are many, and here one lane would take all of them.
bool isOverChunks(const fuse::SizeAnalysis& sizes, fuse::ReduceOp op) {
  const int64_t dim = op.getDimAttr().getInt();
  return ShapedType::isDynamic(fuse::shapeOf(op.getSource())[dim]) && sizes.nameOf(op.getSource(), dim).per > 1;
}

/// The ops that `roots` depend on through values that pass `follow`, in the kernel's order.
SmallVector<Operation*> dependencies(Block& body, ArrayRef<Value> roots, function_ref<bool(Value)> follow) {
  DenseSet<Value> needed(roots.begin(), roots.end());
  SmallVector<Operation*> ops;
  for (Operation& op : llvm::reverse(body.without_terminator()))
    if (needed.contains(op.getResult(0)) && follow(op.getResult(0))) {
      ops.push_back(&op);
      if (!isa<fuse::SegmentLengthOp>(op)) needed.insert_range(op.getOperands());
    }
  std::reverse(ops.begin(), ops.end());
  return ops;
}

SegmentAxes axesIn(const Use& use) {
  return llvm::map_to_vector<4>(use, [](const DimAxis& dim) { return dim.axis; });
}

}  // namespace

std::optional<int64_t> SegmentPlan::fewItems() const {
  constexpr int64_t kMostUnrolled = 16;
  const int64_t count = extent(Item) ? extent(Item).size() : 0;
  return !indptr() && ShapedType::isStatic(count) && count <= kMostUnrolled ? std::optional(count) : std::nullopt;
}

bool SegmentPlan::skipsRowsByLength() const {
  return llvm::all_of(outputs_, [](const Output& output) { return output.rows; }) &&
         llvm::any_of(maskOps_, llvm::IsaPred<fuse::SegmentLengthOp>) &&
         llvm::none_of(maskOps_, llvm::IsaPred<fuse::GatherOp>);
}

bool SegmentPlan::setExtent(LoopAxis axis, ValueDim dim) {
  if (axis == Whole) return dim.size() == 1;
  if (!llvm::is_contained({Item, Head, Column, Row}, axis)) return false;
  ValueDim& known = extents_[static_cast<size_t>(axis)];
  if (!known) known = dim;
  return sizes_->textOf(known.value, known.dim) == sizes_->textOf(dim.value, dim.dim);
}

bool SegmentPlan::setItems(ValueDim items, Value indptr) {
  if (!indptr_) indptr_ = indptr;
  return indptr == *indptr_ && setExtent(Item, items);
}

/// Each output is [rows], [rows, heads] or [rows, heads, columns], with static columns. Empty if one is not.
SegmentAxes SegmentPlan::findOutputs(fuse::KernelOp kernel) {
  for (const fuse::Port& port : fuse::portsOf(kernel)) {
    if (!port.isOutput) continue;
    Destination destination = Destination::of(port.value);
    if (destination.scatter || fuse::rankOf(port.value) == 0) return {};
    outputs_.push_back({port, destination.value, destination.writeIf ? destination.writeIf.getRows() : Value()});
  }
  const auto rank = [](const Output& output) { return fuse::rankOf(output.value); };
  const ArrayRef<int64_t> shape = fuse::shapeOf(std::ranges::max_element(outputs_, {}, rank)->value);
  const bool hasColumns = shape.size() > 1 && ShapedType::isStatic(shape.back());
  SegmentAxes axes{Row};
  if (shape.size() > (hasColumns ? 2 : 1)) axes.push_back(Head);
  if (hasColumns) axes.push_back(Column);
  return axes.size() == shape.size() ? axes : SegmentAxes();
}

/// A value must run along the same axes for all its users. Tables and bounds are read wherever an index points.
bool SegmentPlan::assign(Value value, ArrayRef<Use> uses) {
  for (const Use& use : uses) {
    if (fuse::elementBits(value.getType()) < 8 && isa<BlockArgument>(value) && use.back().axis != Column) return false;
    if (isa<BlockArgument>(value) && runsAlong(use, Other)) continue;
    const SegmentAxes axes = axesIn(use);
    if (axes_.try_emplace(value, axes).first->second != axes || llvm::count(axes, Item) > 1) return false;
    for (const auto [dim, axis] : llvm::enumerate(axes))
      if (!setExtent(axis, {value, static_cast<int64_t>(dim)})) return false;
  }
  return true;
}

/// The lanes of a warp hold different heads and columns, so no op may look along those.
bool SegmentPlan::fits(Operation* op) {
  const SegmentAxes& axes = axesOf(op->getResult(0));
  if (isa<fuse::SegmentReduceOp, fuse::SegmentLengthOp>(op))
    return axes.front() == Row && !llvm::is_contained(axes, Item) &&
           setItems({op->getOperand(0), 0}, op->getOperand(1));
  if (auto reduce = dyn_cast<fuse::ReduceOp>(op))
    return !isOverChunks(*sizes_, reduce) && !llvm::is_contained(axes, Item) &&
           setItems({reduce.getSource(), reduce.getDimAttr().getInt()}, {});
  if (auto spread = dyn_cast<fuse::SegmentBroadcastOp>(op))
    return axes.front() == Item && spread.getIndptr() == indptr();
  if (auto gather = dyn_cast<fuse::GatherOp>(op))
    return isa<BlockArgument>(gather.getTable()) && !has(gather.getIndices(), Column);
  return fuse::isElementwise(op) || isa<fuse::IotaOp, fuse::BroadcastOp>(op) || op->hasTrait<OpTrait::ConstantLike>() ||
         (isa<fuse::ReshapeOp>(op) && axes.empty());
}

void SegmentPlan::findPasses(Block& body) {
  // How many passes over the items a value needs.
  DenseMap<Value, size_t> needs;
  passes_.emplace_back();
  for (Operation& op : body.without_terminator()) {
    const Value result = op.getResult(0);
    if (!uses(result)) continue;
    size_t ready = 0;
    for (const Value operand : op.getOperands())
      if (!isa<fuse::SegmentLengthOp>(op)) ready = std::max(ready, needs.lookup(operand));
    needs[result] = ready + (isReduction(&op) ? 1 : 0);
    if (needs[result] == passes_.size()) passes_.emplace_back();
    if (!has(result, Item)) (isReduction(&op) ? passes_[ready].reductions : passes_[ready].rowOps).push_back(&op);
  }
  for (Pass& pass : passes_) {
    const auto sources = llvm::map_to_vector(pass.reductions, [](Operation* op) { return op->getOperand(0); });
    pass.itemOps = dependencies(body, sources, [&](Value value) { return has(value, Item); });
  }
}

std::optional<SegmentPlan> SegmentPlan::make(fuse::KernelOp kernel, const fuse::SizeAnalysis& sizes) {
  Block& body = *kernel.getBody();
  SegmentPlan plan(sizes);
  const SegmentAxes outputAxes = plan.findOutputs(kernel);
  if (outputAxes.empty() || llvm::none_of(valuesBehind(body.getTerminator()->getOperands()), callsForSegments))
    return std::nullopt;
  const auto useOf = [&](Value value) {
    return llvm::map_to_vector<4>(ArrayRef(outputAxes).take_front(fuse::rankOf(value)),
                                  [](LoopAxis axis) { return DimAxis{.axis = axis}; });
  };
  const auto roots = llvm::map_to_vector(
      plan.outputs_, [&](const Output& output) { return LoopAxes::Root{output.port.value, useOf(output.value)}; });
  const LoopAxes axes(roots, {}, LoopAxes::Reductions::AlwaysLoop);

  const auto isAssigned = [&](Value value) { return plan.assign(value, axes.usesOf(value)); };
  const auto fits = [&](Operation& op) {
    return llvm::none_of(op.getResults(), [&](Value result) { return plan.uses(result); }) ||
           (op.getNumResults() == 1 && plan.fits(&op));
  };
  const auto packsBytes = [&](const Output& output) {
    return fuse::elementBits(output.port.type) >= 8 || plan.has(output.value, Column);
  };
  if (axes.overflow() || !llvm::all_of(axes.values(), isAssigned) || !llvm::all_of(llvm::reverse(body), fits) ||
      !llvm::all_of(plan.outputs_, packsBytes))
    return std::nullopt;

  SmallVector<Value> masks;
  for (const Output& output : plan.outputs_)
    if (output.rows) masks.push_back(output.rows);
  plan.maskOps_ = dependencies(body, masks, [](Value) { return true; });
  const SmallVector<fuse::Port> ports = fuse::portsOf(kernel);
  if (llvm::any_of(plan.maskOps_, isReduction) ||
      worstHazard(findOverwrites(ports, axes, useOf, ArrayRef(outputAxes).drop_front())) >= Hazard::OtherColumns)
    return std::nullopt;

  plan.findPasses(body);
  llvm::copy_if(body.getArguments(), std::back_inserter(plan.reads_), [&](Value input) { return plan.uses(input); });
  for (fuse::GatherOp gather : kernel.getOps<fuse::GatherOp>())
    if (plan.uses(gather)) plan.reads_.push_back(gather);
  return plan;
}

}  // namespace warpsmith
