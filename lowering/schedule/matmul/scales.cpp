#include "lowering/schedule/matmul/scales.h"

#include <numeric>

#include "lowering/default_layout.h"
#include "lowering/schedule/matmul/widening.h"

namespace warpsmith::matmul {
namespace {

using fuse::Combiner;

constexpr int64_t kExponentBias = 127;
/// Two scales up to this byte have a finite product, and two whose bytes add up to the other at least have an exact
/// one.
constexpr int64_t kLargestPlainByte = kExponentBias + 63;
constexpr int64_t kSmallestPlainSum = 2 * kExponentBias - 149;

/// The scales of one tile of a factor, spread over a warp.
struct Scales {
  Value values;
  /// Which are not beyond the tensor or the group.
  Value present;
};

struct ScalePlace {
  /// The tile's first row in the factor, and how many of its rows exist.
  Value group, first, rows, k;
};

/// Each `run` of columns is a dimension of its own.
Window scaleWindow(const Context& c, const Factor& factor, const ScaleGrid& grid, const ScalePlace& place,
                   int64_t run) {
  fuse::Builder& b = c.b;
  const SmallVector<int64_t> shape = {grid.buffer.rows(), grid.buffer.columns() / run};
  auto along = [&](int64_t dim, int64_t step) { return b.mul(b.iota(shape, dim, b.getI32Type()), step); };
  auto subscript = [&](int64_t dim, Value start, int64_t step, int64_t block) -> Subscript {
    if (block == 0) return {};
    auto blockOf = [&](Value at) { return c.i64(dim == 0 ? factor.scaleRow(b, at) : b.divUnsigned(at, block)); };
    if (shape[dim] == 1 || step == block) return {dim, blockOf(start)};
    return {.index = blockOf(b.add(along(dim, step), start))};
  };
  Window window{.shape = shape, .mask = b.less(along(0, grid.rows), place.rows)};
  const bool spansStages = grid.buffer.columns() * grid.depth > c.plan.tileK;
  if (factor.blockK != 0 && (spansStages || c.plan.steps * c.plan.splitK * c.plan.tileK != c.problem.k))
    window.mask = b.both(window.mask, b.less(along(1, grid.depth * run), b.sub(c.problem.k, place.k)));
  if (fuse::rankOf(factor.scales->value) == 3) window.subscripts.push_back({.index = c.i64(place.group)});
  window.subscripts.append(
      {subscript(0, place.first, grid.rows, factor.blockRows), subscript(1, place.k, grid.depth * run, factor.blockK)});
  if (run > 1) {
    window.shape.push_back(run);
    window.subscripts.back().tileDim = 2;
    window.wordBytes = run;
  }
  return window;
}

/// Rows of weights are long, and are read a little at a time: they go by words where they can.
Scales loadScales(const Context& c, const Factor& factor, const ScaleGrid& grid, const ScalePlace& place) {
  fuse::Builder& b = c.b;
  const ArrayRef<int64_t> shape = grid.buffer.getContents().getShape();
  const bool isWeights = &factor == &c.problem.weights;
  // The columns of the grid are neighbours in memory only if each is a whole block. One row has a lane for each.
  const bool hasWords = fuse::elementBits(factor.scales->type) == 8 && grid.depth == factor.blockK && shape[0] > 1;
  const int64_t run =
      isWeights && hasWords ? std::gcd(std::gcd(shape[1], fuse::shapeOf(factor.scales->type).back()), 4) : 1;
  const tile::Layout layout = defaultLayout(shape, {tile::kLanes, std::min(shape[1] / run, tile::kLanes), run});
  auto load = [&](int64_t together) {
    Window window = scaleWindow(c, factor, grid, place, together);
    return Values{c.laidOut(
        b.reshape(TensorAccess(c.host, TensorAccess::Strides::Any).load(b, *factor.scales, window), shape), layout)};
  };
  const Values values = run == 1 || factor.scales->storage() == fuse::Storage::PackedI32
                            ? load(run)
                            : branch(
                                  b, b.equal(wordFault(c.host, *factor.scales, run), 0), [&] { return load(run); },
                                  [&] { return load(1); });
  return {values.front(), c.laidOut(scaleWindow(c, factor, grid, place, 1).mask, layout)};
}

Scales loadWeightScales(const Context& c, const ScaleGrid& grid, const WorkItem& item, int64_t band, Value k) {
  fuse::Builder& b = c.b;
  const int64_t width = c.problem.bandWidth();
  const bool hasTail = width % c.plan.weights() != 0 || c.plan.multicast == Multicast::Tokens;
  const Value rows = hasTail ? b.sub(width, item.column) : b.i32(c.plan.weights());
  return loadScales(c, c.problem.weights, grid, {item.group, b.add(item.column, band * width), rows, k});
}

Value bytesOf(fuse::Builder& b, const Scales& scales) {
  return b.zeroExtend(b.bitcast(scales.values, b.getI8Type()), b.getI32Type());
}

/// A power of two takes three instructions. Byte 0 is a subnormal, and byte 255 makes infinity, which times 0 is NaN.
Value asF32(fuse::Builder& b, const Scales& scales) {
  if (!isa<Float8E8M0FNUType>(getElementTypeOrSelf(scales.values))) return b.toF32(scales.values);
  const Value power = b.bitcast(b.max(b.shiftLeft(bytesOf(b, scales), 23), 1 << 22), b.getF32Type());
  return b.fma(power, 0.0, power);
}

Value areExtreme(const Context& c, const Scales& tokens, ArrayRef<Scales> weights) {
  fuse::Builder& b = c.b;
  auto extreme = [&](Combiner combiner, const Scales& scales) -> Value {
    const Value bytes = bytesOf(b, scales);  // Those that are not present are 0.
    return extremeOf(b, combiner, combiner == Combiner::Max ? bytes : b.select(scales.present, bytes, kExponentBias));
  };
  Value largest = extreme(Combiner::Max, tokens);
  Value smallestWeight = b.i32(kExponentBias);
  for (const Scales& scales : weights) {
    largest = b.max(largest, extreme(Combiner::Max, scales));
    smallestWeight = b.min(smallestWeight, extreme(Combiner::Min, scales));
  }
  return b.bitOr(b.less(kLargestPlainByte, largest),
                 b.less(b.add(smallestWeight, extreme(Combiner::Min, tokens)), kSmallestPlainSum));
}

/// Through registers, so that they may have any strides and storage.
void loadAndWrite(const Context& c, const WorkItem& item, Value k, const Stage& stage) {
  // All loads start before the first is used.
  Scales tokens;
  if (stage.tokenScales)
    tokens =
        loadScales(c, c.problem.tokens, ScaleGrid::ofTokens(c.problem, c.plan), {item.group, item.row, item.rows, k});
  SmallVector<Scales> weights;
  for (int64_t band = 0; band < std::ssize(stage.weightScales); ++band)
    weights.push_back(loadWeightScales(c, ScaleGrid::ofWeights(c.problem, c.plan), item, band, k));
  if (c.plan.widens) {
    for (auto [scales, buffer] : llvm::zip(weights, stage.weightScales))
      tile::WriteOp::create(c.b, weightFactors(c, bytesOf(c.b, scales)), buffer);
    return;
  }
  if (stage.tokenScales) tile::WriteOp::create(c.b, asF32(c.b, tokens), stage.tokenScales);
  for (auto [scales, buffer] : llvm::zip(weights, stage.weightScales))
    tile::WriteOp::create(c.b, asF32(c.b, scales), buffer);
  if (stage.extreme)
    tile::WriteOp::create(c.b, c.b.convert(areExtreme(c, tokens, weights), c.b.getI32Type()), stage.extreme);
}

}  // namespace

Value wordFault(ProgramBuilder& host, const fuse::Port& port, int64_t run) {
  const int64_t last = fuse::rankOf(port.value) - 1;
  Value lowBits = host.address(port);
  if (port.storage() != fuse::Storage::Strided) return host.bitAnd(lowBits, run - 1);
  for (int64_t axis = 0; axis < last; ++axis) lowBits = host.bitOr(lowBits, host.strideBytes(port, axis));
  return host.bitOr(host.bitAnd(lowBits, run - 1), host.sub(host.strideBytes(port, last), 1));
}

Value copyFault(ProgramBuilder& host, const fuse::Port& port) {
  const int64_t last = fuse::rankOf(port.value) - 1;
  const Value lowBits = host.bitAnd(host.bitOr(host.address(port), host.strideBytes(port, last)), kTmaAlignment - 1);
  return host.bitOr(lowBits, host.sub(host.strideBytes(port, last - 1), sizeof(float)));
}

StageScales::StageScales(const Context& context, const WorkItem& item) : c_(&context), item_(item) {
  if (!context.plan.copiesTokenScales) return;
  ProgramBuilder& host = context.host;
  fuse::Builder& b = context.b;
  const fuse::Port& port = *context.problem.tokens.scales;
  const int64_t last = fuse::rankOf(port.value) - 1;
  columnBytes_ = host.strideBytes(port, last);
  firstColumn_ = b.add(host.address(port), b.mul(context.i64(item.row), sizeof(float)));
  if (last == 2) firstColumn_ = b.add(firstColumn_, b.mul(context.i64(item.group), host.strideBytes(port, 0)));
  const Value isAligned = b.equal(b.bitOr(b.bitAnd(firstColumn_, kTmaAlignment - 1), copyFault(host, port)), 0);
  // Rows beyond the group are not stored, so they may have any scales.
  canCopy_ = b.both(isAligned, b.lessEqual(item.row, b.sub(context.rowCount(), context.plan.tokens())));
}

void StageScales::fill(Value k, const Stage& stage) const {
  const Context& c = *c_;
  if (!canCopy_) return loadAndWrite(c, item_, k, stage);
  fuse::Builder& b = c.b;
  const auto copy = [&] {
    const Value column = c.i64(b.divUnsigned(k, c.problem.tokens.blockK));
    tile::CopyOp::create(b, b.add(firstColumn_, b.mul(column, columnBytes_)), stage.tokenScales);
    Stage rest = stage;
    rest.tokenScales = {};
    loadAndWrite(c, item_, k, rest);
  };
  // The last block of a split may have whole stages beyond k.
  const bool overruns = (c.plan.steps * c.plan.splitK - 1) * c.plan.tileK >= c.problem.k;
  emitIf(b, b.both(canCopy_, overruns ? b.less(k, c.problem.k) : Value()), copy,
         [&] { loadAndWrite(c, item_, k, stage); });
}

void stageTileScales(const Context& c, const WorkItem& item, Value cursor) {
  fuse::Builder& b = c.b;
  const Value firstK = b.mul(c.firstStep(), c.plan.tileK);
  auto acquire =
      tile::AcquireOp::create(b, tile::buffersOf(c.tileScales.getType()), tile::Side::Fill, c.tileScales, cursor);
  for (auto [band, buffer] : llvm::enumerate(acquire.getBuffers()))
    tile::WriteOp::create(
        b,
        b.toF32(
            loadWeightScales(c, ScaleGrid::ofTile(c.problem, c.plan), item, static_cast<int64_t>(band), firstK).values),
        buffer);
  tile::ReleaseOp::create(b, tile::Side::Fill, c.tileScales, cursor);
}

}  // namespace warpsmith::matmul
