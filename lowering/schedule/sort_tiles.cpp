#include "lowering/schedule/sort_tiles.h"

#include "lowering/default_layout.h"
#include "lowering/schedule/tile_body.h"

namespace warpsmith {

using tile::kLanes;

Value inLayout(fuse::Builder& device, Value tile, const tile::Layout& layout) {
  const Value pinned = tile::RelayoutOp::create(device, tile::withLayout(tile.getType(), layout), tile);
  return tile::RelayoutOp::create(device, tile.getType(), pinned);
}

tile::Layout heldByAll(int64_t columns, int64_t threads) {
  return tile::Layout({{tile::Axis::Register, columns, 1},
                       {tile::Axis::Lane, kLanes, tile::Factor::kCopy},
                       {tile::Axis::Warp, threads / kLanes, tile::Factor::kCopy}});
}

Value bucketStarts(fuse::Builder& device, Value counts, int64_t align) {
  if (align > 1) counts = device.mul(device.divUnsigned(device.add(counts, align - 1), align), align);
  return tile::PrefixSumOp::create(device, counts.getType(), counts);
}

KeyChunk::KeyChunk(fuse::Builder& device, ProgramBuilder& program, TensorAccess& access, const SortPlan& plan,
                   int64_t rows, Value firstRow, bool storesOutputs)
    : device_(&device), plan_(&plan), rows_(rows) {
  const Type i32 = device.getI32Type();
  const Value row = device.add(device.iota({rows}, 0, i32), firstRow);
  BlockShare share{.rows = rows, .mask = device.less(row, program.convert(program.size(plan.rows), i32))};
  share.indices[plan.rows.symbol] = device.zeroExtend(row, device.getI64Type());
  TileBody body(program, access, device, share);
  body.loadInputs(plan.keyValues);

  fuse::CountingSortOp sort = plan.sort;
  const Value keys = body.tileOf(sort.getKeys());
  keys_ = device.select(device.both(device.lessUnsigned(keys, plan.buckets), share.mask), keys, -1);
  if (!storesOutputs) return;
  for (const fuse::Port* port : plan.keyOutputs) body.store(*port);
}

/// Of a tile [comparisons, rows, keys of a row]. Lanes that no comparison needs share out the rows.
tile::Layout KeyChunk::comparisonLayout(int64_t count) const {
  const int64_t threads = rows_ * kLanes;
  const int64_t lanes = std::clamp<int64_t>(llvm::bit_floor<uint64_t>(threads / count), 1, rows_);
  return defaultLayout({count, rows_, plan_->keysPerRow}, {threads, lanes, plan_->keysPerRow});
}

Value KeyChunk::countKeys(int64_t count, function_ref<Value(Value)> passes) {
  fuse::Builder& b = *device_;
  const Value passed = b.convert(passes(b.broadcast(keys_, {count, rows_, plan_->keysPerRow}, {1, 2})), b.getI32Type());
  const Value perRow = b.reduce(fuse::Combiner::Add, inLayout(b, passed, comparisonLayout(count)));
  return b.reshape(b.reduce(fuse::Combiner::Add, perRow), {1, count});
}

Value KeyChunk::eachBucket() { return device_->iota({plan_->buckets + 1}, 0, device_->getI32Type()); }

Value KeyChunk::counts() {
  return countKeys(plan_->buckets + 1, [&](Value keys) { return device_->equal(keys, eachBucket()); });
}

Value KeyChunk::starts() {
  if (plan_->align > 1) return bucketStarts(*device_, counts(), plan_->align);
  return countKeys(plan_->buckets + 1, [&](Value keys) { return device_->lessUnsigned(keys, eachBucket()); });
}

KeyChunk::Ranked KeyChunk::rank(Value first, int64_t count, Among among) {
  fuse::Builder& b = *device_;
  const Type i32 = b.getI32Type();
  const int64_t all = rows_ * plan_->keysPerRow;
  const Value index = inLayout(b, b.add(b.iota({count}, 0, i32), first), comparisonLayout(count).keep({0}));
  const Value own = b.take(b.reshape(keys_, {all}), index);
  const Value ranks = countKeys(count, [&](Value keys) {
    const ArrayRef<int64_t> shape = fuse::shapeOf(keys);
    const Value theirIndex = b.add(b.mul(b.iota(shape, 1, i32), plan_->keysPerRow), b.iota(shape, 2, i32));
    const Value earlier = b.both(b.equal(keys, own), b.less(theirIndex, index));
    return among == Among::Equal ? earlier : b.bitOr(earlier, b.lessUnsigned(keys, own));
  });
  return {b.reshape(own, {1, count}), ranks};
}

}  // namespace warpsmith
