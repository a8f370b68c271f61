#include "lowering/schedule/segments/segment_row.h"

#include "llvm/Support/SaveAndRestore.h"
#include "lowering/tiling/seeds.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace warpsmith {
namespace {

using enum LoopAxis;

/// A pass without columns reads about this many items at once, each into one register.
constexpr int64_t kItemsWithoutColumns = 64;

Value identityOf(fuse::Builder& device, Operation* reduction) {
  const Type element = getElementTypeOrSelf(reduction->getResult(0));
  return device.as(fuse::identityOf(combinerOf(reduction), element), element);
}

/// Without this, ptxas saves registers by putting off each load until the one before it has been used.
void keepLoadsTogether(fuse::Builder& device) { tile::BarrierOp::create(device, /*warp=*/true); }

}  // namespace

Segment readSegment(fuse::Builder& device, ProgramBuilder& program, Tiler& tiler, const SegmentPlan& plan,
                    const Placement& rows) {
  if (!plan.indptr()) return {{device.i32(0)}, {narrowExtentOf(program, plan, Item)}};
  return tiler.segmentOf(plan.indptr(), plan.extent(Item).value, rows);
}

void bindLengths(Tiler& tiler, const SegmentPlan& plan, const Placement& rows, const Tile& lengths) {
  for (Operation* op : plan.passes().front().rowOps)
    if (isa<fuse::SegmentLengthOp>(op)) tiler.bind(op->getResult(0), rows, lengths);
}

SegmentRow::SegmentRow(fuse::Builder& device, ProgramBuilder& program, TensorAccess& access, const SegmentPlan& plan,
                       const SegmentTiling& tiling, const SegmentPlace& place)
    : device_(&device),
      program_(&program),
      plan_(&plan),
      unroll_(tiling.unroll),
      tiles_(device, plan, tiling),
      tiler_(program, access, device, {}),
      row_(place) {
  if (plan.extent(Item)) segment_ = readSegment(device, program, tiler_, plan, rowPlacement());
  bindLengths(tiler_, plan, rowPlacement(), segment_.length);
  computeAll(plan.maskOps(), row_);
}

Value SegmentRow::isWanted() {
  if (!llvm::all_of(plan_->outputs(), [](const SegmentPlan::Output& output) { return output.rows; })) return {};
  Value wanted = device_->truth(false);
  for (const SegmentPlan::Output& output : plan_->outputs())
    wanted = device_->bitOr(get(output.rows, row_).value, wanted);
  return wanted;
}

SegmentPlace SegmentRow::itemPlace(Value item, bool mayBeMissing) {
  const Type i64 = device_->getI64Type();
  SegmentPlace place = row_;
  place.item = tiles_.rangeFrom(
      Item, device_->add(device_->zeroExtend(segment_.start.value, i64), device_->zeroExtend(item, i64)));
  if (mayBeMissing) {
    const Tile items = tiles_.builder().coordinates(tiles_.rangeFrom(Item, item), device_->getI32Type());
    place.item.mask = {device_->less(items.value, length()), items.dims};
  }
  if (plan_->indptr()) tiler_.noteItems({tiles_.shape(), {place.item}}, plan_->indptr(), row_.row);
  return place;
}

/// Op by op rather than item by item, so that the items' loads are in flight together.
void SegmentRow::computeAll(ArrayRef<Operation*> ops, ArrayRef<SegmentPlace> places) {
  for (Operation* op : ops)
    for (const SegmentPlace& place : places) get(op->getResult(0), place);
}

void SegmentRow::loadInputs(bool ofItems, ArrayRef<SegmentPlace> places) {
  for (const Value input : plan_->reads())
    if (isa<BlockArgument>(input) && plan_->has(input, Item) == ofItems)
      for (const SegmentPlace& place : places) get(input, place);
}

/// Heads are always among them, so that `finish` leaves a tile.
Dims SegmentRow::totalDims(Operation* reduction) const {
  return unite(tiles_.dimsOf(plan_->axesOf(reduction->getOperand(0))), tiles_.dimsOf(Head));
}

Value SegmentRow::startingFrom(const Tile& total, Operation* reduction) {
  return tiles_.builder().expand(total ? total : Tile{identityOf(*device_, reduction)}, totalDims(reduction));
}

/// Adds the items to `total`, which is null before the first.
Tile SegmentRow::accumulate(Operation* reduction, Tile total, ArrayRef<SegmentPlace> items) {
  const Dims dims = totalDims(reduction);
  for (const SegmentPlace& place : items) {
    const Tile next = get(reduction->getOperand(0), place);
    if (!total && !place.item.mask) {
      total = next;
      continue;
    }
    const Value before = startingFrom(total, reduction);
    Value after = tiles_.builder().expand(next, dims);
    if (total) after = accumulated(*device_, combinerOf(reduction), before, after);
    total = tiles_.builder().select(place.item.mask, {after, dims}, {before, dims});
  }
  return total;
}

void SegmentRow::accumulateInLoop(const SegmentPlan::Pass& pass, int64_t first, int64_t unroll,
                                  MutableArrayRef<Tile> totals) {
  for (auto [reduction, total] : llvm::zip(pass.reductions, totals)) {
    const Dims dims = totalDims(reduction);
    total = {layOut(*device_, startingFrom(total, reduction), tiles_.layout(dims)), dims};
  }
  const auto initial = llvm::map_to_vector(totals, [](const Tile& total) { return total.value; });
  auto loop =
      scf::ForOp::create(*device_, device_->i32(first), length(), device_->i32(unroll * tiles_.items()), initial);

  device_->setInsertionPointToStart(loop.getBody());
  SmallVector<SegmentPlace, 0> items;
  for (const int64_t slot : llvm::seq(unroll)) {
    const Value item = device_->add(loop.getInductionVar(), slot * tiles_.items());
    items.push_back(itemPlace(item, slot > 0 || tiles_.items() > 1));
  }
  loadInputs(/*ofItems=*/true, items);
  keepLoadsTogether(*device_);
  computeAll(pass.itemOps, items);
  SmallVector<Value> yielded;
  for (auto [index, total] : llvm::enumerate(totals)) {
    const Tile before{hideLayout(*device_, loop.getRegionIterArg(index)), total.dims};
    yielded.push_back(
        layOut(*device_, accumulate(pass.reductions[index], before, items).value, tiles_.layout(total.dims)));
  }
  scf::YieldOp::create(*device_, yielded);
  device_->setInsertionPointAfter(loop);
  for (auto [total, result] : llvm::zip(totals, loop.getResults())) total.value = hideLayout(*device_, result);
}

/// Combines the totals of a tile's items.
Tile SegmentRow::finish(Operation* reduction, const Tile& total) {
  // A sum starts from -0, which changes no number. But that of nothing is +0.
  if (!total && combinerOf(reduction) == fuse::Combiner::Add)
    return {device_->as(0, getElementTypeOrSelf(reduction->getResult(0)))};
  if (!total) return {identityOf(*device_, reduction)};
  if (tiles_.items() == 1) return total;
  const Dims dims = totalDims(reduction);
  const Value source = inLayout(*device_, tiles_.builder().expand(total, dims), tiles_.layout(dims));
  const auto type = RankedTensorType::get(fuse::shapeOf(source).drop_front(), getElementTypeOrSelf(source));
  return {fuse::ReduceOp::create(*device_, type, combinerOf(reduction), source, 0), Dims(llvm::drop_begin(dims))};
}

void SegmentRow::reduce(const SegmentPlan::Pass& pass, ArrayRef<SegmentPlace> firstItems, bool mayHaveMore) {
  const bool readsColumns =
      llvm::any_of(pass.reductions, [&](Operation* op) { return plan_->has(op->getOperand(0), Column); });
  // A pass with no columns to keep the lanes busy starts afresh, with an item in each lane.
  const bool onLanes = mayHaveMore && !readsColumns;
  const llvm::SaveAndRestore tiles(tiles_, onLanes ? tiles_.withoutColumns() : tiles_);
  if (onLanes) firstItems = {};

  computeAll(pass.itemOps, firstItems);
  auto totals = llvm::map_to_vector(pass.reductions, [&](Operation* op) { return accumulate(op, {}, firstItems); });
  const int64_t unroll = onLanes ? std::clamp<int64_t>(kItemsWithoutColumns / tiles_.items(), 1, 4) : unroll_;
  if (mayHaveMore) accumulateInLoop(pass, std::ssize(firstItems) * tiles_.items(), unroll, totals);
  for (auto [reduction, total] : llvm::zip(pass.reductions, totals)) {
    const Value result = reduction->getResult(0);
    tiler_.bind(result, tiles_.placementOf(result, row_), finish(reduction, total));
  }
}

void SegmentRow::store(const SegmentPlan::Output& output) {
  const Tile tile = get(output.value, row_);
  const Placement at = tiles_.placementOf(output.value, row_);
  const Dims dims = at.usedDims();
  tiler_.store(output.port, at, {inLayout(*device_, tiles_.builder().expand(tile, dims), tiles_.layout(dims)), dims});
}

/// The first `count` tiles of items are read once, all at the start, and stay in registers through every pass. The row
/// has at least `least` items.
void SegmentRow::emit(int64_t count, int64_t least, bool mayHaveMore) {
  const llvm::SaveAndRestore known(tiler_);
  // Made here, the mask holds no register while the row's bounds are read and its length is told apart.
  const llvm::SaveAndRestore place(row_, tiles_.withHeadMask(*program_, row_));
  const auto firstItems = llvm::map_to_vector<0>(llvm::seq(count), [&](int64_t slot) {
    return itemPlace(device_->i32(slot * tiles_.items()), (slot + 1) * tiles_.items() > least);
  });
  bindLengths(tiler_, *plan_, rowPlacement(), segment_.length);
  loadInputs(/*ofItems=*/true, firstItems);
  loadInputs(/*ofItems=*/false, row_);
  if (!mayHaveMore && firstItems.size() > 2 && !plan_->fewItems()) keepLoadsTogether(*device_);
  for (const SegmentPlan::Pass& pass : plan_->passes()) {
    computeAll(pass.rowOps, row_);
    if (!pass.reductions.empty()) reduce(pass, firstItems, mayHaveMore);
  }

  // Lanes that hold copies of an input must all have read it before one of them overwrites it.
  if (llvm::any_of(plan_->outputs(), [](const auto& output) { return !output.port.mayAlias().empty(); }))
    tile::BarrierOp::create(*device_, /*warp=*/true);
  for (const SegmentPlan::Output& output : plan_->outputs()) store(output);
}

void SegmentRow::emitExactly(int64_t count) {
  const llvm::SaveAndRestore length(segment_.length, Tile{device_->i32(count)});
  const llvm::SaveAndRestore tiles(tiles_, tiles_.withoutItems());
  emitBetween(count, count);
}

void SegmentRow::emitBetween(int64_t least, int64_t most) {
  emit(llvm::divideCeilSigned(most, tiles_.items()), least, /*mayHaveMore=*/false);
}

void SegmentRow::emitAtLeast(int64_t least) { emit(unroll_, least, /*mayHaveMore=*/true); }

}  // namespace warpsmith
