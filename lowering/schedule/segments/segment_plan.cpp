#include "lowering/schedule/segments/segment_plan.h"

namespace warpsmith {
namespace {

using enum SegmentAxis;

bool isReduction(Operation* op) { return isa<fuse::ReduceOp, fuse::SegmentReduceOp>(op); }

/// The operands whose elements an op reads as they are computed, rather than from memory or not at all.
ValueRange computedOperands(Operation* op) {
  if (isa<fuse::SegmentLengthOp>(op)) return {};
  if (isa<fuse::SegmentReduceOp, fuse::SegmentBroadcastOp>(op)) return op->getOperands().take_front();
  return op->getOperands().drop_front(isa<fuse::GatherOp>(op) ? 1 : 0);
}

/// The ops that `roots` depend on through values that pass `follow`, in the kernel's order.
SmallVector<Operation*> dependencies(Block& body, ArrayRef<Value> roots, function_ref<bool(Value)> follow) {
  DenseSet<Value> needed(roots.begin(), roots.end());
  SmallVector<Operation*> ops;
  for (Operation& op : llvm::reverse(body.without_terminator()))
    if (needed.contains(op.getResult(0)) && follow(op.getResult(0))) {
      ops.push_back(&op);
      needed.insert_range(computedOperands(&op));
    }
  std::reverse(ops.begin(), ops.end());
  return ops;
}

}  // namespace

std::optional<int64_t> SegmentPlan::fewItems() const {
  constexpr int64_t kMostUnrolled = 16;
  const int64_t count = extent(Item) ? extent(Item).size() : 0;
  return !indptr_ && ShapedType::isStatic(count) && count <= kMostUnrolled ? std::optional(count) : std::nullopt;
}

bool SegmentPlan::skipsRowsByLength() const {
  return llvm::all_of(outputs_, [](const Output& output) { return output.rows; }) &&
         llvm::any_of(maskOps_, llvm::IsaPred<fuse::SegmentLengthOp>) &&
         llvm::none_of(maskOps_, llvm::IsaPred<fuse::GatherOp>);
}

std::string SegmentPlan::sizeText(ValueDim dim) const {
  return ShapedType::isDynamic(dim.size()) ? sizes_->nameOf(dim.value, dim.dim).str() : std::to_string(dim.size());
}

LogicalResult SegmentPlan::setExtent(Operation* user, SegmentAxis axis, ValueDim dim) {
  ValueDim& known = extents_[static_cast<size_t>(axis)];
  if (!known) known = dim;
  if (sizeText(known) == sizeText(dim)) return success();
  return user->emitOpError() << "runs over " << sizeText(dim) << " elements where the rest of the kernel runs over "
                             << sizeText(known);
}

LogicalResult SegmentPlan::assign(Operation* user, Value value, const SegmentAxes& axes) {
  if (axes_.try_emplace(value, axes).first->second != axes)
    return user->emitOpError() << "uses " << value.getType() << " along other dimensions than a later op does";
  for (auto [dim, axis] : llvm::enumerate(axes))
    if (failed(setExtent(user, axis, {value, static_cast<int64_t>(dim)}))) return failure();
  return success();
}

LogicalResult SegmentPlan::assignOutputs(fuse::KernelOp kernel) {
  for (const fuse::Port& port : fuse::portsOf(kernel)) {
    if (!port.isOutput) continue;
    auto masked = port.value.getDefiningOp<fuse::WriteIfOp>();
    outputs_.push_back({port, masked ? masked.getSource() : port.value, masked ? masked.getRows() : Value()});
  }
  const auto rank = [](const Output& output) { return fuse::rankOf(output.value); };
  const Output widest = *std::ranges::max_element(outputs_, {}, rank);
  const ArrayRef<int64_t> shape = fuse::shapeOf(widest.value);
  const bool hasColumns = shape.size() > 1 && ShapedType::isStatic(shape.back());
  SegmentAxes axes{Row};
  if (shape.size() > (hasColumns ? 2 : 1)) axes.push_back(Head);
  if (hasColumns) axes.push_back(Column);

  Operation* end = kernel.getBody()->getTerminator();
  for (const Output& output : outputs_) {
    if (axes.size() != shape.size() || rank(output) == 0)
      return end->emitOpError() << "gives " << output.port.name << " the type " << output.port.type
                                << ", but each output must be [rows], [rows, heads] or [rows, heads, columns], with "
                                   "static columns";
    if (failed(assign(end, output.value, SegmentAxes(ArrayRef(axes).take_front(rank(output)))))) return failure();
    if (output.rows && failed(assign(end, output.rows, {Row}))) return failure();
  }
  return success();
}

/// `op` removes dimension `dim` of its source, whose other dimensions are those of `axes`.
LogicalResult SegmentPlan::assignItems(Operation* op, SegmentAxes axes, int64_t dim, Value indptr) {
  const ValueDim items{op->getOperand(0), dim};
  if (llvm::is_contained(axes, Item)) return op->emitOpError() << "reduces inside another reduction";
  if (extent(Item) && indptr != indptr_)
    return op->emitOpError() << "runs over other items than a later reduction; a kernel has one kind of segment";
  indptr_ = indptr;
  axes.insert(axes.begin() + dim, Item);
  return isReduction(op) ? assign(op, items.value, axes) : setExtent(op, Item, items);
}

LogicalResult SegmentPlan::assignOperands(Operation* op) {
  SegmentAxes axes = axes_.lookup(op->getResult(0));
  if (isa<fuse::SegmentReduceOp, fuse::SegmentLengthOp>(op)) {
    if (axes.front() != Row) return op->emitOpError() << "must give a row for each row of the outputs";
    return assignItems(op, SegmentAxes(llvm::drop_begin(axes)), 0, op->getOperand(1));
  }
  if (auto reduce = dyn_cast<fuse::ReduceOp>(op)) return assignItems(op, axes, reduce.getDimAttr().getInt(), {});
  if (auto spread = dyn_cast<fuse::SegmentBroadcastOp>(op)) {
    if (axes.front() != Item || spread.getIndptr() != indptr_)
      return op->emitOpError() << "must lead to a fuse.segment_reduce by the same indptr";
    axes.front() = Row;
    return assign(op, spread.getSource(), axes);
  }
  if (auto broadcast = dyn_cast<fuse::BroadcastOp>(op))
    return assign(op, broadcast.getSource(),
                  llvm::map_to_vector<4>(broadcast.getDims(), [&](int64_t dim) { return axes[dim]; }));
  if (auto gather = dyn_cast<fuse::GatherOp>(op)) {
    axes.truncate(fuse::rankOf(gather.getIndices()));
    if (llvm::is_contained(axes, Column)) return op->emitOpError() << "must pick whole rows, not single columns";
    return assign(op, gather.getIndices(), axes);
  }
  if (auto reshape = dyn_cast<fuse::ReshapeOp>(op); reshape && axes.empty())
    return assign(op, reshape.getSource(), SegmentAxes(fuse::rankOf(reshape.getSource()), Unit));
  if (!fuse::isElementwise(op) && !isa<fuse::IotaOp>(op) && !op->hasTrait<OpTrait::ConstantLike>())
    return op->emitOpError() << "cannot be part of a kernel that gathers rows or reduces segments";
  for (const Value operand : op->getOperands())
    if (failed(assign(op, operand, fuse::rankOf(operand) == 0 ? SegmentAxes() : axes))) return failure();
  return success();
}

LogicalResult SegmentPlan::orderStages(fuse::KernelOp kernel) {
  Block& body = *kernel.getBody();
  SmallVector<Value> masks;
  for (const Output& output : outputs_)
    if (output.rows) masks.push_back(output.rows);
  maskOps_ = dependencies(body, masks, [](Value) { return true; });
  if (const auto* late = llvm::find_if(maskOps_, isReduction); late != maskOps_.end())
    return (*late)->emitOpError() << "cannot decide which rows are written; fuse.segment_length can";

  // How many passes over the items a value needs.
  DenseMap<Value, size_t> passes;
  stages_.emplace_back();
  for (Operation& op : body.without_terminator()) {
    const Value result = op.getResult(0);
    if (!uses(result)) continue;
    size_t ready = 0;
    for (const Value operand : computedOperands(&op)) ready = std::max(ready, passes.lookup(operand));
    passes[result] = ready + (isReduction(&op) ? 1 : 0);
    if (passes[result] == stages_.size()) stages_.emplace_back();
    if (!has(result, Item)) (isReduction(&op) ? stages_[ready].reductions : stages_[ready].rowOps).push_back(&op);
  }
  for (Stage& stage : stages_) {
    const auto sources = llvm::map_to_vector(stage.reductions, [](Operation* op) { return op->getOperand(0); });
    stage.itemOps = dependencies(body, sources, [&](Value value) { return has(value, Item); });
  }
  return success();
}

FailureOr<SegmentPlan> SegmentPlan::make(fuse::KernelOp kernel, const fuse::SizeAnalysis& sizes) {
  SegmentPlan plan(sizes);
  if (failed(plan.assignOutputs(kernel))) return failure();
  for (Operation& op : llvm::reverse(kernel.getBody()->without_terminator())) {
    const bool isUsed = llvm::any_of(op.getResults(), [&](Value result) { return plan.uses(result); });
    if (isUsed && failed(plan.assignOperands(&op))) return failure();
  }
  if (failed(plan.orderStages(kernel))) return failure();
  llvm::copy_if(kernel.getBody()->getArguments(), std::back_inserter(plan.reads_),
                [&](Value input) { return plan.uses(input); });
  for (fuse::GatherOp gather : kernel.getOps<fuse::GatherOp>())
    if (plan.uses(gather)) plan.reads_.push_back(gather);
  return plan;
}

}  // namespace warpsmith
