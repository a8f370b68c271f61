// Stages scales as the f32 numbers that the promoted mainloop multiplies by.
#include "lowering/schedule/matmul/loaders/loader.h"
#include "lowering/schedule/matmul/loaders/scale_copies.h"

namespace warpsmith::matmul {
namespace {

using fuse::Combiner;

constexpr int64_t kExponentBias = 127;
/// Two scales up to this byte have a finite product, and two whose bytes add up to the other at least have an exact
/// one.
constexpr int64_t kLargestPlainByte = kExponentBias + 63;
constexpr int64_t kSmallestPlainSum = 2 * kExponentBias - 149;
/// Each stage of the queue has room for them.
constexpr int64_t kMostTileScales = 1024;

Value areExtreme(const Context& c, const Scales& tokens, ArrayRef<Scales> weights) {
  fuse::Builder& b = c.b;
  auto extreme = [&](Combiner combiner, const Scales& scales) -> Value {
    const Value bytes = scales.bytes(b);  // Those that are not present are 0.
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

void loadAndWrite(const Context& c, const WorkItem& item, Value k, const Stage& stage, OperandTiler* tiler) {
  // All loads start before the first is used.
  Scales tokens;
  if (stage.tokenScales && !c.problem.tokens.prologue.chunksScales) tokens = loadTokenScales(c, item, k, tiler);
  SmallVector<Scales> weights;
  for (int64_t band = 0; band < std::ssize(stage.weightScales); ++band)
    weights.push_back(loadWeightScales(c, ScaleGrid::ofWeights(c.problem, c.plan), item, band, k));
  if (tokens.values) tile::WriteOp::create(c.b, scalesAsF32(c.b, tokens.values), stage.tokenScales);
  for (auto [scales, buffer] : llvm::zip(weights, stage.weightScales))
    tile::WriteOp::create(c.b, scalesAsF32(c.b, scales.values), buffer);
  if (!stage.extreme) return;
  // The way that suits extreme scales is right for any, so it serves for those that this loader has not seen.
  const Value isExtreme = tokens.values ? areExtreme(c, tokens, weights) : c.b.truth(true);
  tile::WriteOp::create(c.b, c.b.convert(isExtreme, c.b.getI32Type()), stage.extreme);
}

/// Copies by cp.async what it can, and passes the rest through registers. It fills the buffers that a stage names.
Loader::Fill copyOrLoad(const Context& c, const WorkItem& item) {
  const ScaleGrid weightGrid = ScaleGrid::ofWeights(c.problem, c.plan);
  std::optional<ScaleCopy> tokens;
  if (ScaleCopy::serves(c.problem.tokens, ScaleGrid::ofTokens(c.problem, c.plan)))
    tokens = ScaleCopy::ofTokens(c, item);
  SmallVector<ScaleCopy, 2> weights;
  if (c.plan.weightScales == ScaleSpan::Stage && ScaleCopy::serves(c.problem.weights, weightGrid))
    for (const int64_t band : llvm::seq(c.plan.bands))
      weights.push_back(ScaleCopy::ofWeights(c, weightGrid, item, band));
  return [=, &c, tiler = tokens ? nullptr : tilerOfTokenScales(c, item)](Value k, Stage stage) {
    if (tokens && stage.tokenScales) tokens->start(k, std::exchange(stage.tokenScales, {}));
    for (auto [copy, buffer] : llvm::zip(weights, stage.weightScales)) copy.start(k, buffer);
    if (!weights.empty()) stage.weightScales.clear();
    loadAndWrite(c, item, k, stage, tiler.get());
  };
}

/// Copies each column of token scales with one cp.async.bulk, if it is an aligned range of bytes inside the tensor.
Loader::Fill copyInBulk(const Context& c, const WorkItem& item, const Loader::Fill& otherwise) {
  ProgramBuilder& host = c.host;
  fuse::Builder& b = c.b;
  const fuse::Port& port = *c.problem.tokens.scales;
  const int64_t last = fuse::rankOf(port.value) - 1;
  const Value columnBytes = host.strideBytes(port, last);
  Value firstColumn = b.add(host.address(port), b.mul(c.i64(item.row), sizeof(float)));
  if (last == 2) firstColumn = b.add(firstColumn, b.mul(c.i64(item.group), host.strideBytes(port, 0)));
  const Value fault = host.bitOr(host.bitAnd(columnBytes, kTmaAlignment - 1),
                                 host.sub(host.strideBytes(port, last - 1), sizeof(float)));
  const Value isAligned = b.equal(b.bitOr(b.bitAnd(firstColumn, kTmaAlignment - 1), fault), 0);
  // Rows beyond the group are not stored, so they may have any scales: those of the next column, if there is one.
  const Value excess = b.sub(item.row, b.sub(c.rowCount(), c.plan.tokens()));
  const Value columnRows =
      host.convert(host.min(host.max(host.div(columnBytes, sizeof(float)), 0), c.plan.tokens()), b.getI32Type());
  const int64_t lastColumnK = (c.problem.k - 1) / c.problem.tokens.blockK * c.problem.tokens.blockK;
  const Value isWhole = b.both(isAligned, b.lessEqual(excess, 0));
  const Value endK = b.select(b.both(isAligned, b.lessEqual(excess, columnRows)),
                              b.select(isWhole, b.i32(c.problem.k), lastColumnK), 0);
  // The MMAs of a large tile feel even one comparison a stage, and cp.async less. A split may have stages beyond k.
  const bool isUniform = c.plan.tileM * c.plan.tileN > 128 * 128 && c.plan.splitK == 1;
  return [=, &c, &b](Value k, const Stage& stage) {
    if (!stage.tokenScales) return otherwise(k, stage);
    const auto copy = [&] {
      const Value column = c.i64(b.divUnsigned(k, c.problem.tokens.blockK));
      tile::CopyOp::create(b, b.add(firstColumn, b.mul(column, columnBytes)), stage.tokenScales);
      Stage rest = stage;
      rest.tokenScales = {};
      otherwise(k, rest);
    };
    emitIf(b, isUniform ? isWhole : b.less(k, endK), copy, [&] { otherwise(k, stage); });
  };
}

/// Each instruction of a producer takes clocks from an asynchronous MMA, unless few tokens leave it some to spare.
bool isWorthSparingProducers(const Plan& plan, const Operand& operand) {
  return plan.atom.isAsync() && !plan.swapped && operand.blockK != 0 && operand.scaleType().isF32();
}

/// The weights' scales for all of a block's k.
ScaleGrid tileGrid(const Problem& problem, const Plan& plan) {
  ScaleGrid grid = ScaleGrid::ofWeights(problem, plan);
  if (problem.scalesWeightsLast()) return grid;
  grid.shape[1] *= plan.steps;
  return grid;
}

class FloatScales : public Loader {
 public:
  void addBuffers(const Problem& problem, const Plan& plan, StageTypes& stage) const override {
    Builder types(plan.atom.getContext());
    stage.tokenScales = ScaleGrid::ofTokens(problem, plan).buffer(types.getF32Type());
    if (plan.weightScales == ScaleSpan::Stage)
      stage.weightScales.assign(plan.bands, ScaleGrid::ofWeights(problem, plan).buffer(types.getF32Type()));
    if (problem.hasExtremeScales()) stage.extreme = plainBuffer(1, 1, types.getI32Type());
  }

  [[nodiscard]] int64_t registers(const Problem& problem, const Plan& plan) const override {
    const int64_t weights = problem.scalesWeightsLast() ? 0 : plan.bands * ScaleGrid::ofWeights(problem, plan).count();
    return registersForScales(ScaleGrid::ofTokens(problem, plan).count() + weights);
  }

  [[nodiscard]] std::optional<Plan> withSpareMemory(const Problem& problem, const Plan& plan) const override {
    if (!isWorthSparingProducers(plan, problem.weights) || plan.pingpong ||
        !ScaleCopy::serves(problem.weights, tileGrid(problem, plan)) ||
        tileGrid(problem, plan).count() > kMostTileScales)
      return std::nullopt;
    Plan better = plan;
    better.weightScales = ScaleSpan::Tile;
    return better;
  }

  [[nodiscard]] std::optional<RingDeclaration> tileRing(const Problem& problem, const Plan& plan) const override {
    if (plan.weightScales == ScaleSpan::Stage) return std::nullopt;
    Builder types(plan.atom.getContext());
    const SmallVector<tile::BufferType> bands(plan.bands, tileGrid(problem, plan).buffer(types.getF32Type()));
    return RingDeclaration{&Rings::tileScales, types.getType<tile::RingType>(plan.queueStages, bands)};
  }

  void fillTileRing(const Context& c, const WorkItem& item, ValueRange buffers) const override {
    const Value firstK = c.b.mul(c.firstStep(), c.plan.tileK);
    ScaleGrid grid = tileGrid(c.problem, c.plan);
    // Under stream-K, a shared tile has the buffers of a whole one.
    grid.shape[1] = cast<tile::BufferType>(buffers.front().getType()).columns();
    for (int64_t band = 0; band < c.plan.bands; ++band)
      if (ScaleCopy::serves(c.problem.weights, grid))
        ScaleCopy::ofWeights(c, grid, item, band).start(firstK, buffers[band]);
      else
        tile::WriteOp::create(c.b, c.b.toF32(loadWeightScales(c, grid, item, band, firstK).values), buffers[band]);
  }

  [[nodiscard]] Fill startTile(const Context& c, const WorkItem& item) const override {
    const Operand& tokens = c.problem.tokens;
    const bool mayCopyInBulk =
        tokens.scales && isWorthSparingProducers(c.plan, tokens) && tokens.blockK % c.plan.tileK == 0;
    return mayCopyInBulk ? copyInBulk(c, item, copyOrLoad(c, item)) : copyOrLoad(c, item);
  }
};

class TokenFloatScales : public Loader {
 public:
  void addBuffers(const Problem& problem, const Plan& plan, StageTypes& stage) const override {
    if (plan.tokenScales == ScaleSpan::Stage) stage.tokenScales = buffer(problem, plan);
  }

  [[nodiscard]] int64_t registers(const Problem& problem, const Plan& plan) const override {
    return registersForScales(ScaleGrid::ofTokens(problem, plan).count());
  }

  [[nodiscard]] std::optional<RingDeclaration> tileRing(const Problem& problem, const Plan& plan) const override {
    if (plan.tokenScales == ScaleSpan::Stage) return std::nullopt;
    return RingDeclaration{&Rings::tileScales,
                           tile::RingType::get(plan.atom.getContext(), plan.queueStages, buffer(problem, plan))};
  }

  void fillTileRing(const Context& c, const WorkItem& item, ValueRange buffers) const override {
    ScaleCopy::ofTokens(c, item).start(c.b.i32(0), buffers.front());
  }

  [[nodiscard]] Fill startTile(const Context& c, const WorkItem& item) const override {
    if (c.plan.tokenScales == ScaleSpan::Tile) return [](Value /*k*/, const Stage& /*stage*/) {};
    // A token's only scale stays in the buffers once the tile has been round the ring.
    const bool lasts = c.problem.tokens.blockK == 0 && c.plan.steps > c.plan.stages;
    const Value lapEnd = lasts ? c.b.mul(c.b.add(c.firstStep(), c.plan.stages), c.plan.tileK) : Value();
    return [&c, lapEnd, fill = copyOrLoad(c, item)](Value k, const Stage& stage) {
      emitIf(c.b, lapEnd ? c.b.less(k, lapEnd) : Value(), [&] { fill(k, {.tokenScales = stage.tokenScales}); });
    };
  }

 private:
  static tile::BufferType buffer(const Problem& problem, const Plan& plan) {
    return ScaleGrid::ofTokens(problem, plan).buffer(Float32Type::get(plan.atom.getContext()));
  }
};

}  // namespace

const Loader& floatScales() { return instanceOf<FloatScales>(); }
const Loader& tokenFloatScales() { return instanceOf<TokenFloatScales>(); }

/// The tile scheduler copies them, so it must have passed the PDL wait.
bool canLoadTokenScalesOnce(const Problem& problem, const Plan& plan) {
  return llvm::is_contained(plan.loaders, &tokenFloatScales()) && problem.tokens.blockK == 0 &&
         ScaleCopy::serves(problem.tokens, ScaleGrid::ofTokens(problem, plan)) && plan.factorShares > 1 &&
         !plan.hasWeightProducer && !plan.awaits && !plan.pingpong;
}

}  // namespace warpsmith::matmul
