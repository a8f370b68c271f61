#include "lowering/schedule/matmul/staging.h"

#include <numeric>

#include "lowering/default_layout.h"
#include "lowering/schedule/matmul/warp_mma.h"
#include "lowering/schedule/matmul/widening.h"
#include "lowering/schedule/matmul/work.h"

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
    if (shape[dim] == 1 || step == block) return {dim, c.i64(b.divUnsigned(start, block))};
    return {.index = c.i64(b.divUnsigned(b.add(along(dim, step), start), block))};
  };
  Window window{.shape = shape, .mask = b.less(along(0, grid.rows), place.rows)};
  if (factor.blockK != 0 && c.plan.steps * c.plan.splitK * c.plan.tileK != c.problem.k)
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

Scales loadWeightScales(const Context& c, const WorkItem& item, int64_t band, Value k) {
  fuse::Builder& b = c.b;
  const int64_t width = c.problem.bandWidth();
  const bool hasTail = width % c.plan.weights() != 0 || c.plan.multicast == Multicast::Tokens;
  const Value rows = hasTail ? b.sub(width, item.column) : b.i32(c.plan.weights());
  return loadScales(c, c.problem.weights, ScaleGrid::ofWeights(c.problem, c.plan),
                    {item.group, b.add(item.column, band * width), rows, k});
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

class Loader {
 public:
  explicit Loader(const Context& context) : c_(&context), b_(&context.b) {}

  void fill(const WorkItem& item, Value k, const Stage& stage) {
    loadCodes(item, k, stage);
    if (scalesInInstruction(c_->problem)) return stageScaleWords(*c_, item, k, stage);
    // All loads start before the first is used.
    Scales tokens;
    if (stage.tokenScales)
      tokens = loadScales(*c_, c_->problem.tokens, ScaleGrid::ofTokens(c_->problem, c_->plan),
                          {item.group, item.row, item.rows, k});
    SmallVector<Scales> weights;
    for (int64_t band = 0; band < std::ssize(stage.weightScales); ++band)
      weights.push_back(loadWeightScales(*c_, item, band, k));
    if (c_->plan.widens) {
      for (auto [scales, buffer] : llvm::zip(weights, stage.weightScales))
        tile::WriteOp::create(*b_, weightFactors(*c_, bytesOf(*b_, scales)), buffer);
      return;
    }
    tile::WriteOp::create(*b_, asF32(*b_, tokens), stage.tokenScales);
    for (auto [scales, buffer] : llvm::zip(weights, stage.weightScales))
      tile::WriteOp::create(*b_, asF32(*b_, scales), buffer);
    if (stage.extreme)
      tile::WriteOp::create(*b_, b_->convert(areExtreme(tokens, weights), b_->getI32Type()), stage.extreme);
  }

 private:
  Value tokenMap(tile::BufferType buffer, int64_t rows) {
    const fuse::Port& port = *c_->problem.tokens.codes;
    if (!c_->plan.widens) return c_->tensorMap(port, buffer, rows);
    Values strides = {c_->host.i64(2 * c_->problem.k)};
    if (fuse::rankOf(port.value) == 3) strides.push_back(c_->host.mul(strides.front(), c_->host.size(port.value, 1)));
    return c_->tensorMap(c_->space.tokens, port.value, strides, buffer, rows);
  }

  /// Where `k` is in the factor's tensor map.
  Value columnOf(const Factor& factor, Value k) {
    return c_->problem.warpMma ? b_->mul(b_->divUnsigned(k, 32), wordsOfCodes(factor.codeType(), 32)) : k;
  }

  void loadCodes(const WorkItem& item, Value k, const Stage& stage) {
    fuse::Builder& b = *b_;
    const Plan& plan = c_->plan;
    const Problem& problem = c_->problem;
    const bool pairsWeights = plan.multicast == Multicast::Weights;
    const bool pairsTokens = plan.multicast == Multicast::Tokens;
    const Value together = problem.grouping ? b.notEqual(item.together, 0) : b.truth(true);
    const Value weightMap =
        c_->tensorMap(*problem.weights.codes, cast<tile::BufferType>(stage.weights.front().getType()),
                      plan.weights() / (pairsWeights ? 2 : 1));
    for (auto [band, buffer] : llvm::enumerate(stage.weights))
      tile::TmaLoadOp::create(
          b, weightMap,
          Context::coordinates(fuse::rankOf(problem.weights.codes->value), item.group,
                               b.add(item.column, band * problem.bandWidth()), columnOf(problem.weights, k)),
          buffer, pairsWeights ? together : Value(), plan.streaming);
    tile::TmaLoadOp::create(
        b, tokenMap(cast<tile::BufferType>(stage.tokens.getType()), plan.tokens() / (pairsTokens ? 2 : 1)),
        Context::coordinates(fuse::rankOf(problem.tokens.codes->value), item.group, item.row,
                             columnOf(problem.tokens, k)),
        stage.tokens, pairsTokens ? b.truth(true) : Value());
  }

  Value areExtreme(const Scales& tokens, ArrayRef<Scales> weights) {
    fuse::Builder& b = *b_;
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

  const Context* c_;
  fuse::Builder* b_;
};

}  // namespace

Value wordFault(ProgramBuilder& host, const fuse::Port& port, int64_t run) {
  const int64_t last = fuse::rankOf(port.value) - 1;
  Value lowBits = host.address(port);
  if (port.storage() != fuse::Storage::Strided) return host.bitAnd(lowBits, run - 1);
  for (int64_t axis = 0; axis < last; ++axis) lowBits = host.bitOr(lowBits, host.strideBytes(port, axis));
  return host.bitOr(host.bitAnd(lowBits, run - 1), host.sub(host.strideBytes(port, last), 1));
}

void loadStages(const Context& c, Value loader, Value queue, Value ring) {
  fuse::Builder& b = c.b;
  const Plan& plan = c.plan;
  const Value firstStep = plan.splitK > 1 ? b.mul(c.rank(), plan.steps) : b.i32(0);
  // The turns run on from one tile into the next.
  forEachWorkItem(c, queue, {cursorAt(b, loader), loader}, [&](const WorkItem& item, ValueRange turn) {
    const Values end = loopWhile(
        b, turn, [&](ValueRange now) { return b.less(now[1], plan.steps); },
        [&](ValueRange now) {
          auto acquire = tile::AcquireOp::create(b, tile::buffersOf(ring.getType()), tile::Side::Fill, ring, now[0]);
          Loader(c).fill(item, b.mul(b.add(firstStep, now[1]), plan.tileK),
                         nameBuffers(c.problem, plan, acquire.getBuffers()));
          tile::ReleaseOp::create(b, tile::Side::Fill, ring, now[0]);
          return Values{advance(b, ring, now[0], plan.loaders), b.add(now[1], plan.loaders)};
        });
    return Values{end[0], b.sub(end[1], plan.steps)};
  });
}

void stageLastScales(const Context& c, const WorkItem& item, Value cursor) {
  fuse::Builder& b = c.b;
  auto acquire =
      tile::AcquireOp::create(b, tile::buffersOf(c.lastScales.getType()), tile::Side::Fill, c.lastScales, cursor);
  for (auto [band, buffer] : llvm::enumerate(acquire.getBuffers()))
    tile::WriteOp::create(b, b.toF32(loadWeightScales(c, item, static_cast<int64_t>(band), b.i32(0)).values), buffer);
  tile::ReleaseOp::create(b, tile::Side::Fill, c.lastScales, cursor);
}

}  // namespace warpsmith::matmul
