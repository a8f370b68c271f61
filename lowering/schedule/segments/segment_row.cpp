#include "lowering/schedule/segments/segment_row.h"

#include "llvm/Support/SaveAndRestore.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace warpsmith {
namespace {

using enum SegmentAxis;

/// A pass without columns reads about this many items at once, each into one register.
constexpr int64_t kItemsWithoutColumns = 64;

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

/// Without this, ptxas saves registers by putting off each load until the one before it has been used.
void keepLoadsTogether(fuse::Builder& device) { tile::BarrierOp::create(device, /*warp=*/true); }

/// A product that allows it joins a sum unrounded.
Value combined(fuse::Builder& device, fuse::Combiner combiner, Value total, Value next) {
  auto product = next.getDefiningOp<arith::MulFOp>();
  if (combiner == fuse::Combiner::Add && product &&
      arith::bitEnumContainsAll(product.getFastmath(), arith::FastMathFlags::contract))
    return device.fma(product.getLhs(), product.getRhs(), total);
  return device.combine(combiner, total, next);
}

}  // namespace

Segment readSegment(fuse::Builder& device, ProgramBuilder& program, TensorAccess& access, const SegmentPlan& plan,
                    Value rows, Value mask) {
  const Value count = narrowExtentOf(program, plan, Item);
  if (!plan.indptr()) return {device.i32(0), count};
  const auto bound = [&](int64_t which) {
    const Window window{
        .shape = llvm::to_vector(fuse::shapeOf(rows)), .subscripts = {{.index = rows, .origin = which}}, .mask = mask};
    return access.load(device, program.inputPort(plan.indptr()), window);
  };
  const Value start = device.min(device.max(bound(0), 0), count);
  return {start, device.sub(device.min(device.max(bound(1), start), count), start)};
}

SegmentRow::SegmentRow(fuse::Builder& device, ProgramBuilder& program, TensorAccess& access, const SegmentPlan& plan,
                       const SegmentTiling& tiling, const SegmentPlace& place)
    : device_(&device),
      program_(&program),
      plan_(&plan),
      unroll_(tiling.unroll),
      tiles_(device, program, access, plan, tiling),
      row_{place} {
  if (plan.extent(Item)) segment_ = readSegment(device, program, access, plan, place.row);
  computeAll(plan.maskOps(), row_);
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
  scope.place.item = device_->add(device_->zeroExtend(segment_.start, device_->getI64Type()),
                                  device_->zeroExtend(item, device_->getI64Type()));
  if (mayBeMissing) {
    const SegmentTile items = tiles_.coordinates(Item, item);
    scope.place.itemMask = {device_->less(items.value, segment_.length), items.axes};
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
  if (isa<fuse::SegmentLengthOp>(op)) return {segment_.length};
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
  for (const Value input : plan_->reads())
    if (isa<BlockArgument>(input) && plan_->has(input, Item) == ofItems)
      for (Scope& scope : scopes) tileOf(input, scope);
}

/// Heads are always among them, so that `finish` leaves a tile.
SegmentAxes SegmentRow::totalAxes(Operation* reduction) const {
  return tiles_.tileAxes(plan_->axesOf(reduction->getOperand(0)), Head);
}

Value SegmentRow::startingFrom(const SegmentTile& total, Operation* reduction) {
  return tiles_.expand(total.value ? total : SegmentTile{startingValue(*device_, reduction, -0.0)},
                       totalAxes(reduction));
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
    const Value before = startingFrom(total, reduction);
    Value after = tiles_.expand(next, axes);
    if (total.value) after = combined(*device_, combinerOf(reduction), before, after);
    total = {mask.value ? device_->select(tiles_.expand(mask, axes), after, before) : after, axes};
  }
  return total;
}

void SegmentRow::accumulateInLoop(const SegmentPlan::Stage& stage, int64_t first, int64_t unroll,
                                  MutableArrayRef<SegmentTile> totals) {
  for (auto [reduction, total] : llvm::zip(stage.reductions, totals)) {
    const SegmentAxes axes = totalAxes(reduction);
    total = {layOut(*device_, startingFrom(total, reduction), tiles_.layout(axes)), axes};
  }
  const auto initial = llvm::map_to_vector(totals, [](const SegmentTile& total) { return total.value; });
  auto loop = scf::ForOp::create(*device_, device_->i32(first), segment_.length, device_->i32(unroll * tiles_.items()),
                                 initial);

  device_->setInsertionPointToStart(loop.getBody());
  SmallVector<Scope> items;
  for (const int64_t slot : llvm::seq(unroll)) {
    const Value item = device_->add(loop.getInductionVar(), slot * tiles_.items());
    items.push_back(itemScope(item, slot > 0 || tiles_.items() > 1));
  }
  loadInputs(/*ofItems=*/true, items);
  keepLoadsTogether(*device_);
  computeAll(stage.itemOps, items);
  SmallVector<Value> yielded;
  for (auto [index, total] : llvm::enumerate(totals)) {
    const SegmentTile before{hideLayout(*device_, loop.getRegionIterArg(index)), total.axes};
    yielded.push_back(
        layOut(*device_, accumulate(stage.reductions[index], before, items).value, tiles_.layout(total.axes)));
  }
  scf::YieldOp::create(*device_, yielded);
  device_->setInsertionPointAfter(loop);
  for (auto [total, result] : llvm::zip(totals, loop.getResults())) total.value = hideLayout(*device_, result);
}

/// Combines the totals of a tile's items.
SegmentTile SegmentRow::finish(Operation* reduction, const SegmentTile& total) {
  if (!total.value) return {startingValue(*device_, reduction, 0.0)};
  if (tiles_.items() == 1) return total;
  const auto type = RankedTensorType::get(fuse::shapeOf(total.value).drop_front(), getElementTypeOrSelf(total.value));
  const Value source = hideLayout(*device_, layOut(*device_, total.value, tiles_.layout(total.axes)));
  return {fuse::ReduceOp::create(*device_, type, combinerOf(reduction), source, 0),
          SegmentAxes(llvm::drop_begin(total.axes))};
}

void SegmentRow::reduce(const SegmentPlan::Stage& stage, MutableArrayRef<Scope> firstItems, bool mayHaveMore) {
  const bool readsColumns =
      llvm::any_of(stage.reductions, [&](Operation* op) { return plan_->has(op->getOperand(0), Column); });
  // A pass with no columns to keep the lanes busy starts afresh, with an item in each lane.
  const bool onLanes = mayHaveMore && !readsColumns;
  const llvm::SaveAndRestore tiles(tiles_, onLanes ? tiles_.withoutColumns() : tiles_);
  if (onLanes) firstItems = {};

  computeAll(stage.itemOps, firstItems);
  auto totals = llvm::map_to_vector(stage.reductions, [&](Operation* op) { return accumulate(op, {}, firstItems); });
  const int64_t unroll = onLanes ? std::clamp<int64_t>(kItemsWithoutColumns / tiles_.items(), 1, 4) : unroll_;
  if (mayHaveMore) accumulateInLoop(stage, std::ssize(firstItems) * tiles_.items(), unroll, totals);
  for (auto [reduction, total] : llvm::zip(stage.reductions, totals))
    row_.tiles.insert({reduction->getResult(0), finish(reduction, total)});
}

/// The first items are read once, all at the start, and stay in registers through every pass.
void SegmentRow::emit(MutableArrayRef<Scope> firstItems, bool mayHaveMore) {
  const llvm::SaveAndRestore known(row_.tiles);
  loadInputs(/*ofItems=*/true, firstItems);
  loadInputs(/*ofItems=*/false, row_);
  if (!mayHaveMore && firstItems.size() > 2 && !plan_->fewItems()) keepLoadsTogether(*device_);
  for (const SegmentPlan::Stage& stage : plan_->stages()) {
    computeAll(stage.rowOps, row_);
    if (!stage.reductions.empty()) reduce(stage, firstItems, mayHaveMore);
  }

  // Lanes that hold copies of an input must all have read it before one of them overwrites it.
  if (llvm::any_of(plan_->outputs(), [](const auto& output) { return !output.port.mayAlias().empty(); }))
    tile::BarrierOp::create(*device_, /*warp=*/true);
  for (const SegmentPlan::Output& output : plan_->outputs())
    tiles_.store(output.port, plan_->axesOf(output.value), row_.place, tileOf(output.value, row_),
                 output.rows ? tileOf(output.rows, row_).value : Value());
}

void SegmentRow::emitExactly(int64_t count) {
  const llvm::SaveAndRestore length(segment_.length, device_->i32(count));
  const llvm::SaveAndRestore tiles(tiles_, tiles_.withoutItems());
  emitBetween(count, count);
}

/// The first `count` tiles of a row that has at least `least` items.
SmallVector<SegmentRow::Scope> SegmentRow::firstScopes(int64_t count, int64_t least) {
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t slot) {
    return itemScope(device_->i32(slot * tiles_.items()), (slot + 1) * tiles_.items() > least);
  });
}

void SegmentRow::emitBetween(int64_t least, int64_t most) {
  SmallVector<Scope> items = firstScopes(llvm::divideCeilSigned(most, tiles_.items()), least);
  emit(items, /*mayHaveMore=*/false);
}

void SegmentRow::emitAtLeast(int64_t least) {
  SmallVector<Scope> items = firstScopes(unroll_, least);
  emit(items, /*mayHaveMore=*/true);
}

}  // namespace warpsmith
