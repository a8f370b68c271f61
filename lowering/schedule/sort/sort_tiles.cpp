#include "lowering/schedule/sort/sort_tiles.h"

#include "lowering/default_layout.h"
#include "lowering/tiling/row_tiler.h"

namespace warpsmith {

using tile::kLanes;

tile::Layout heldByAll(int64_t columns, int64_t threads) {
  return tile::Layout({{tile::Axis::Register, columns, 1},
                       {tile::Axis::Lane, kLanes, tile::Factor::kCopy},
                       {tile::Axis::Warp, threads / kLanes, tile::Factor::kCopy}});
}

tile::Layout sharedOut(int64_t columns, int64_t threads) {
  return defaultLayout({1, columns}, {threads, threads, llvm::divideCeilSigned(columns, threads)});
}

Value bucketStarts(fuse::Builder& device, Value counts, int64_t align, int64_t threads) {
  if (align > 1) counts = device.mul(device.divUnsigned(device.add(counts, align - 1), align), align);
  counts = layOut(device, counts, sharedOut(fuse::shapeOf(counts).back(), threads));
  return hideLayout(device, tile::PrefixSumOp::create(device, counts.getType(), counts));
}

KeyChunk::KeyChunk(fuse::Builder& device, ProgramBuilder& program, TensorAccess& access, const SortPlan& plan,
                   int64_t rows, Value firstRow, bool storesOutputs)
    : device_(&device), plan_(&plan), rows_(rows) {
  const Type i32 = device.getI32Type();
  const Value row = device.add(device.iota({rows}, 0, i32), firstRow);
  BlockShare share{.rows = rows, .mask = device.less(row, program.convert(program.size(plan.rows), i32))};
  share.indices = {device.zeroExtend(row, device.getI64Type())};
  RowTiler body(program, access, device, share, {.loopStep = plan.keyLoopStep});
  body.loadInputs(plan.keyRoots);

  fuse::CountingSortOp sort = plan.sort;
  const Value keys = body.get(sort.getKeys());
  keys_ = device.select(device.both(device.lessUnsigned(keys, plan.buckets), share.mask), keys, -1);
  if (!storesOutputs) return;
  for (const fuse::Port* port : plan.keyOutputs) body.store(*port);
}

Value KeyChunk::counts() {
  fuse::Builder& b = *device_;
  const int64_t threads = rows_ * kLanes;
  const Value keys = layOut(b, keys_, defaultLayout(fuse::shapeOf(keys_), {threads, kLanes}));
  const auto counts = RankedTensorType::get({1, plan_->buckets + 1}, b.getI32Type());
  const Type type = tile::withLayout(counts, sharedOut(plan_->buckets + 1, threads));
  return hideLayout(b, tile::HistogramOp::create(b, type, keys, /*weights=*/Value()));
}

KeyChunk::Ranked KeyChunk::rank(Value first, int64_t count, Among among) {
  fuse::Builder& b = *device_;
  const Type i32 = b.getI32Type();
  // A tile of comparisons. Lanes that none of the `count` keys needs share out the rows.
  const std::array shape = {count, rows_, plan_->keysPerRow};
  const int64_t threads = rows_ * kLanes;
  const auto lanes = std::clamp(static_cast<int64_t>(llvm::bit_floor<uint64_t>(threads / count)), int64_t{1}, rows_);
  const tile::Layout layout = defaultLayout(shape, {threads, lanes, plan_->keysPerRow});

  const Value index = inLayout(b, b.add(b.iota({count}, 0, i32), first), layout.keep({0}));
  const Value own = b.take(b.reshape(keys_, {rows_ * plan_->keysPerRow}), index);
  const Value others = b.broadcast(keys_, shape, {1, 2});
  const Value otherIndex = b.add(b.mul(b.iota(shape, 1, i32), plan_->keysPerRow), b.iota(shape, 2, i32));
  Value comesFirst = b.both(b.equal(others, own), b.less(otherIndex, index));
  if (among == Among::All) comesFirst = b.bitOr(comesFirst, b.lessUnsigned(others, own));
  const Value perRow = b.reduce(fuse::Combiner::Add, inLayout(b, b.convert(comesFirst, i32), layout));
  return {b.reshape(own, {1, count}), b.reshape(b.reduce(fuse::Combiner::Add, perRow), {1, count})};
}

}  // namespace warpsmith
