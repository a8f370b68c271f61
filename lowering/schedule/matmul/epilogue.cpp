#include "lowering/schedule/matmul/epilogue.h"

#include <numeric>

#include "lowering/tiling/row_tiler.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace warpsmith::matmul {
namespace {

using fuse::shapeOf;
using tile::Axis;

/// Row-major, with no padding and a row within one warp. Threads that are left over hold copies.
tile::Layout shareLayout(int64_t rows, int64_t columns, int64_t warps) {
  const int64_t run = rows * columns >= 4 * warps * tile::kLanes || columns > 64 ? 4 : 2;
  const int64_t across = std::gcd(columns / run, tile::kLanes);
  const int64_t laneRows = std::gcd(rows, tile::kLanes / across);
  const int64_t warpRows = std::gcd(rows / laneRows, warps);
  return tile::Layout({{Axis::Register, run, 1},
                       {Axis::Lane, across, 1},
                       {Axis::Register, columns / run / across, 1},
                       {Axis::Lane, laneRows, 0},
                       {Axis::Lane, tile::kLanes / across / laneRows, tile::Factor::kCopy},
                       {Axis::Warp, warpRows, 0},
                       {Axis::Warp, warps / warpRows, tile::Factor::kCopy},
                       {Axis::Register, rows / laneRows / warpRows, 0}});
}

BlockShare shareOf(const Context& c, const WorkItem& item, int64_t rows) {
  fuse::Builder& b = c.b;
  const Value product = c.problem.sources.front().value;
  const Value place = b.iota({rows}, 0, b.getI32Type());
  BlockShare share{.rows = rows, .mask = b.less(place, item.rows), .split = c.problem.split};
  if (rowRank(product) > 1) share.indices.push_back(c.i64(item.group));
  share.indices.push_back(c.i64(b.add(place, item.row)));
  if (share.split) {
    share.strips = c.plan.weights() / c.problem.stripWidth;
    share.firstStrip = c.i64(b.divUnsigned(item.column, c.problem.stripWidth));
  }
  return share;
}

/// The f32 scalar that `value` is throughout a tile, if it is made of the kernel's scalars and its groups' alone.
Value asScalar(const Context& c, const WorkItem& item, Value value) {
  if (!isa<ShapedType>(value.getType()) && isa<BlockArgument>(value)) return c.host.scalar(c.host.inputPort(value));
  if (auto broadcast = value.getDefiningOp<fuse::BroadcastOp>()) return asScalar(c, item, broadcast.getSource());
  if (auto slice = value.getDefiningOp<fuse::SliceOp>()) return asScalar(c, item, slice.getSource());
  if (auto gather = value.getDefiningOp<fuse::GatherOp>();
      gather && gather.getIndices() == fuse::ProductOp(c.problem.op).getGroups() &&
      isa<BlockArgument>(gather.getTable()) && shapeOf(gather.getTable()) == ArrayRef(c.problem.groups))
    return TensorAccess(c.host, TensorAccess::Strides::Any)
        .load(c.b, c.host.inputPort(gather.getTable()), {.subscripts = {{.index = c.i64(item.group)}}});
  auto product = value.getDefiningOp<arith::MulFOp>();
  const Value left = product ? asScalar(c, item, product.getLhs()) : Value();
  const Value right = left ? asScalar(c, item, product.getRhs()) : Value();
  return right ? c.b.mul(left, right) : Value();
}

/// Binds a band. A factor for all of it is usually 1, and then costs nothing.
void bindBand(const Context& c, RowTiler& body, const WorkItem& item, Value value, Value band) {
  fuse::Builder& b = c.b;
  auto scaling = value.hasOneUse() ? dyn_cast<arith::MulFOp>(*value.user_begin()) : nullptr;
  if (const Value factor = scaling ? asScalar(c, item, scaling.getRhs()) : Value()) {
    band = when(b, b.notEqual(factor, 1.0), band, [&] {
             return Values{tile::PinOp::create(b, band.getType(), b.mul(band, factor))};
           }).front();
    value = scaling;
  }
  const Value seed = tile::RelayoutOp::create(b, RankedTensorType::get(shapeOf(band), b.getF32Type()), band);
  body.bind(value, b.slice(seed, 0, body.placementOf(value).shape.back()));
}

void storeMainOutput(const Context& c, RowTiler& body, const WorkItem& item, const tile::Layout& layout) {
  fuse::Builder& b = c.b;
  const Problem& problem = c.problem;
  const fuse::Port& port = *problem.mainOutput;
  const Value value = body.get(port.value);
  const auto fromRegisters = [&] {
    TensorAccess(c.host, TensorAccess::Strides::Aligned).store(b, port, body.windowOf(port.value), value);
  };
  if (c.plan.storeSlots == 0) return fromRegisters();

  // An ordinary map clips a tile at the tensor's edges, but knows nothing of where a group ends.
  const bool isRagged = problem.grouping && problem.target.hasRaggedTensorMaps();
  const auto byTma = [&] {
    const tile::BufferType piece = outputPiece(problem, c.plan);
    const auto [map, corner] =
        isRagged ? c.raggedTile(port, problem.bandWidth(), piece, item)
                 : std::pair(c.tensorMap(port, problem.bandWidth(), piece, piece.rows()),
                             Context::coordinates(fuse::rankOf(port.value), item.group, item.row, item.column));
    tile::TmaStoreOp::create(b, c.laidOut(value, layout), map, corner, piece, c.plan.storeSlots);
  };
  if (problem.grouping && !isRagged)
    emitIf(b, b.equal(item.rows, c.plan.ownTokens()), byTma, fromRegisters);
  else
    emitIf(b, b.less(0, item.rows), byTma);
}

}  // namespace

Values sumOverSplit(const Context& c, Value cursor, ValueRange bands, WorkItem& item) {
  fuse::Builder& b = c.b;
  const int64_t rows = c.plan.ownTokens();
  const Type share = tile::withLayout(
      RankedTensorType::get({rows, c.plan.weights()}, b.getF32Type()),
      c.plan.sumsByThread() ? tile::layoutOf(bands.front()).resized(0, rows)
                            : shareLayout(rows, c.plan.weights(), c.plan.warpgroups * tile::kWarpgroupWarps));
  const Value skipped =
      b.mul(c.plan.slicesK == 1 ? c.rank() : b.add(b.mul(c.rank(), c.plan.slicesK), c.consumer), rows);
  item.row = b.add(item.row, skipped);
  item.rows = b.sub(item.rows, skipped);
  if (c.plan.sumsByThread()) item.rows = b.min(item.rows, rows);
  return tile::ClusterSumOp::create(b, SmallVector<Type>(bands.size(), share), c.rings.sums, cursor, bands,
                                    c.plan.sumsByThread())
      .getSums();
}

void finishTile(const Context& c, const WorkItem& item, ValueRange bands) {
  fuse::Builder& b = c.b;
  const Problem& problem = c.problem;
  TensorAccess access(c.host, TensorAccess::Strides::Any);
  RowTiler body(c.host, access, b, shareOf(c, item, shapeOf(bands.front()).front()));
  body.bind(fuse::ProductOp(problem.op).getGroups(), item.group);
  for (const ColumnSource& source : problem.sources)
    bindBand(c, body, item, source.value, bands[source.origin / problem.bandWidth()]);

  // An output may overwrite an input, so nothing is stored until all is loaded.
  auto outputs = llvm::make_filter_range(c.host.ports(), [](const fuse::Port& port) { return port.isOutput; });
  for (const fuse::Port& port : outputs) body.compute(port.value);
  if (problem.overwritesSharedInput) tile::BarrierOp::create(b, /*warp=*/false);
  for (const fuse::Port& port : outputs)
    if (&port != problem.mainOutput) body.store(port);
  if (problem.mainOutput) storeMainOutput(c, body, item, tile::layoutOf(bands.front()));
}

}  // namespace warpsmith::matmul
