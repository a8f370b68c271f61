#include "lowering/schedule/segment_row.h"

#include "llvm/Support/SaveAndRestore.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace warpsmith {
namespace {

using enum SegmentAxis;

// A pass that reads no columns needs one register an item, and would otherwise spend its time waiting.
constexpr int64_t kUnrollWithoutColumns = 16;

fuse::Combiner combinerOf(Operation* reduction) {
  auto reduce = dyn_cast<fuse::ReduceOp>(reduction);
  return reduce ? reduce.getCombiner() : cast<fuse::SegmentReduceOp>(reduction).getCombiner();
}

/// What a reduction starts from. Of the two zeros, only -0 leaves every number unchanged.
Value startingValue(fuse::Builder& device, Operation* reduction, double zero) {
  const bool isFloat = getElementTypeOrSelf(reduction->getResult(0)).isF32();
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  switch (combinerOf(reduction)) {
    case fuse::Combiner::Add: return isFloat ? device.f32(zero) : device.i32(0);
    case fuse::Combiner::Max: return isFloat ? device.f32(-kInfinity) : device.i32(INT32_MIN);
    case fuse::Combiner::Min: return isFloat ? device.f32(kInfinity) : device.i32(INT32_MAX);
  }
}

}  // namespace

SegmentRow::SegmentRow(fuse::Builder& device, ProgramBuilder& program, TensorAccess& access, const SegmentPlan& plan,
                       const SegmentTiling& tiling, const Options& options, const SegmentPlace& place)
    : device_(&device),
      program_(&program),
      access_(&access),
      plan_(&plan),
      options_(options),
      tiles_(device, program, access, plan, tiling, options.itemWarps),
      row_{place} {
  if (plan.extent(Item)) readBounds();
  computeAll(plan.maskOps(), row_);
}

void SegmentRow::readBounds() {
  const ValueDim items = plan_->extent(Item);
  const Value count = program_->convert(program_->size(items.value, items.dim), program_->getI32Type());
  start_ = device_->i64(0);
  length_ = count;
  if (!plan_->indptr()) return;
  const auto bound = [&](int64_t which) {
    const Window window{.subscripts = {{.index = row_.place.row, .origin = which}}};
    return access_->load(*device_, program_->inputPort(plan_->indptr()), window);
  };
  const Value start = device_->min(device_->max(bound(0), 0), count);
  start_ = device_->zeroExtend(start, device_->getI64Type());
  length_ = device_->sub(device_->min(device_->max(bound(1), start), count), start);
}

Value SegmentRow::isWanted() {
  if (!llvm::all_of(plan_->outputs(), [](const SegmentPlan::Output& output) { return output.rows; })) return {};
  Value wanted = device_->truth(false);
  for (const SegmentPlan::Output& output : plan_->outputs())
    wanted = device_->bitOr(tileOf(output.rows, row_).value, wanted);
  return wanted;
}

SegmentRow::Scope SegmentRow::itemScope(Value item, bool mayBeMissing) {
  Scope scope{row_.place};
  scope.place.item = device_->add(start_, device_->zeroExtend(item, device_->getI64Type()));
  if (mayBeMissing) {
    const SegmentTile items = tiles_.coordinates(Item, item);
    scope.place.itemMask = {device_->less(items.value, length_), items.axes};
  }
  return scope;
}

SegmentTile SegmentRow::tileOf(Value value, Scope& scope) {
  Scope& owner = plan_->has(value, Item) ? scope : row_;
  if (!owner.tiles.contains(value))
    owner.tiles[value] = tiles_.load(program_->inputPort(value), plan_->axesOf(value), owner.place);
  return owner.tiles.at(value);
}

SegmentTile SegmentRow::compute(Operation* op, Scope& scope) {
  if (isa<arith::ConstantOp>(op)) return {device_->clone(*op)->getResult(0)};
  if (isa<fuse::SegmentLengthOp>(op)) return {length_};
  if (isa<fuse::BroadcastOp, fuse::SegmentBroadcastOp, fuse::ReshapeOp>(op)) return tileOf(op->getOperand(0), scope);
  if (auto gather = dyn_cast<fuse::GatherOp>(op))
    return tiles_.gather(gather, tileOf(gather.getIndices(), scope), scope.place);
  if (auto iota = dyn_cast<fuse::IotaOp>(op)) {
    const SegmentAxis axis = plan_->axesOf(iota)[iota.getDim()];
    const Value first = axis == Unit ? device_->i64(0) : firstCoordinate(scope.place, axis);
    return tiles_.coordinates(axis, device_->convert(first, iota.getType().getElementType()));
  }
  return tiles_.elementwise(op,
                            llvm::map_to_vector(op->getOperands(), [&](Value value) { return tileOf(value, scope); }));
}

/// Op by op rather than item by item, so that the items' loads are in flight together.
void SegmentRow::computeAll(ArrayRef<Operation*> ops, MutableArrayRef<Scope> scopes) {
  for (Operation* op : ops)
    for (Scope& scope : scopes)
      if (!scope.tiles.contains(op->getResult(0))) scope.tiles.insert({op->getResult(0), compute(op, scope)});
}

void SegmentRow::loadInputs(bool ofItems, MutableArrayRef<Scope> scopes) {
  for (const Value input : program_->kernel().getBody()->getArguments())
    if (plan_->uses(input) && plan_->has(input, Item) == ofItems)
      for (Scope& scope : scopes) tileOf(input, scope);
}

/// Heads are always among them, so that combining the warps' totals leaves a tile.
SegmentAxes SegmentRow::totalAxes(Operation* reduction) const {
  return tiles_.tileAxes(plan_->axesOf(reduction->getOperand(0)), Head);
}

/// Adds the items to `total`, which is null before the first.
SegmentTile SegmentRow::accumulate(Operation* reduction, SegmentTile total, MutableArrayRef<Scope> items) {
  const SegmentAxes axes = totalAxes(reduction);
  for (Scope& item : items) {
    const SegmentTile next = tileOf(reduction->getOperand(0), item);
    const SegmentTile& mask = item.place.itemMask;
    if (!total.value && !mask.value) {
      total = next;
      continue;
    }
    const Value before =
        tiles_.expand(total.value ? total : SegmentTile{startingValue(*device_, reduction, -0.0)}, axes);
    Value after = tiles_.expand(next, axes);
    if (total.value) after = device_->combine(combinerOf(reduction), before, after);
    total = {mask.value ? device_->select(tiles_.expand(mask, axes), after, before) : after, axes};
  }
  return total;
}

void SegmentRow::accumulateRest(const SegmentPlan::Stage& stage, int64_t first, MutableArrayRef<SegmentTile> totals) {
  const bool readsColumns =
      llvm::any_of(stage.reductions, [&](Operation* op) { return plan_->has(op->getOperand(0), Column); });
  const int64_t unroll = readsColumns ? options_.unroll : kUnrollWithoutColumns;
  for (auto [reduction, total] : llvm::zip(stage.reductions, totals)) {
    const SegmentAxes axes = totalAxes(reduction);
    total = {tiles_.pin(tiles_.expand(total, axes), axes), axes};
  }
  const auto initial = llvm::map_to_vector(totals, [](const SegmentTile& total) { return total.value; });
  auto loop =
      scf::ForOp::create(*device_, device_->i32(first), length_, device_->i32(unroll * options_.itemWarps), initial);

  device_->setInsertionPointToStart(loop.getBody());
  SmallVector<Scope> items;
  for (const int64_t slot : llvm::seq(unroll)) {
    const Value item = device_->add(loop.getInductionVar(), slot * options_.itemWarps);
    items.push_back(itemScope(item, slot > 0 || options_.itemWarps > 1));
  }
  computeAll(stage.itemOps, items);
  SmallVector<Value> yielded;
  for (auto [index, total] : llvm::enumerate(totals)) {
    const SegmentTile before{tiles_.unpin(loop.getRegionIterArg(index)), total.axes};
    yielded.push_back(tiles_.pin(accumulate(stage.reductions[index], before, items).value, total.axes));
  }
  scf::YieldOp::create(*device_, yielded);
  device_->setInsertionPointAfter(loop);
  for (auto [total, result] : llvm::zip(totals, loop.getResults())) total.value = tiles_.unpin(result);
}

/// Combines the warps' totals.
SegmentTile SegmentRow::finish(Operation* reduction, const SegmentTile& total) {
  if (!total.value) return {startingValue(*device_, reduction, 0.0)};
  if (options_.itemWarps == 1) return total;
  const auto type = RankedTensorType::get(fuse::shapeOf(total.value).drop_front(), getElementTypeOrSelf(total.value));
  return {fuse::ReduceOp::create(*device_, type, combinerOf(reduction), total.value, 0),
          SegmentAxes(llvm::drop_begin(total.axes))};
}

/// The first items are read once, all at the start, and stay in registers through every pass.
void SegmentRow::emit(MutableArrayRef<Scope> firstItems, bool mayHaveMore) {
  const llvm::SaveAndRestore known(row_.tiles);
  loadInputs(/*ofItems=*/true, firstItems);
  loadInputs(/*ofItems=*/false, row_);
  for (const SegmentPlan::Stage& stage : plan_->stages()) {
    computeAll(stage.rowOps, row_);
    computeAll(stage.itemOps, firstItems);
    auto totals = llvm::map_to_vector(stage.reductions, [&](Operation* op) { return accumulate(op, {}, firstItems); });
    if (mayHaveMore && !totals.empty()) accumulateRest(stage, std::ssize(firstItems) * options_.itemWarps, totals);
    for (auto [reduction, total] : llvm::zip(stage.reductions, totals))
      row_.tiles.insert({reduction->getResult(0), finish(reduction, total)});
  }

  // Lanes that hold copies of an input must all have read it before one of them overwrites it.
  if (llvm::any_of(plan_->outputs(), [](const auto& output) { return !output.port.mayAlias().empty(); }))
    tile::BarrierOp::create(*device_, /*warp=*/true);
  for (const SegmentPlan::Output& output : plan_->outputs())
    tiles_.store(output.port, plan_->axesOf(output.value), row_.place, tileOf(output.value, row_),
                 output.rows ? tileOf(output.rows, row_).value : Value());
}

void SegmentRow::emitExactly(int64_t count) {
  const llvm::SaveAndRestore length(length_, device_->i32(count));
  auto items =
      llvm::map_to_vector(llvm::seq(count), [&](int64_t item) { return itemScope(device_->i32(item), false); });
  emit(items, /*mayHaveMore=*/false);
}

void SegmentRow::emitAtLeast(int64_t least) {
  auto items = llvm::map_to_vector(llvm::seq(options_.unroll), [&](int64_t slot) {
    return itemScope(device_->i32(slot * options_.itemWarps), (slot + 1) * options_.itemWarps > least);
  });
  emit(items, /*mayHaveMore=*/true);
}

}  // namespace warpsmith
