// Stages the factors of weights that the consumers dequantise. A producer computes each once, where the four lanes that
// share a block would each do so again.
#include "lowering/schedule/matmul/dequantiser.h"
#include "lowering/schedule/matmul/loaders/loader.h"
#include "lowering/schedule/matmul/loaders/scales.h"

namespace warpsmith::matmul {
namespace {

/// A producer waits for one trip to memory a stage, and then converts.
constexpr double kTripClocks = 900;
constexpr double kClocksAFactor = 1;

int64_t countOfStage(const Problem& problem, const Plan& plan) {
  int64_t count = 0;
  for (const WeightFactor& factor : problem.factors)
    count += plan.bands * ScaleGrid::ofWeights(problem, plan, factor.table).count();
  return count;
}

class WeightFactors : public Loader {
 public:
  llvm::Error check(const Problem& problem, const Plan& plan) const override {
    if (registers(problem, plan) <= plan.evenRegisters()) return llvm::Error::success();
    return refuse("a stage has {0} scales and zero points, which are too many for the registers of {1} threads",
                  countOfStage(problem, plan), plan.blocksPerSm * plan.threads());
  }

  void addBuffers(const Problem& problem, const Plan& plan, StageTypes& stage) const override {
    for (int64_t band = 0; band < plan.bands; ++band)
      for (const WeightFactor& factor : problem.factors)
        stage.weightScales.push_back(
            ScaleGrid::ofWeights(problem, plan, factor.table).buffer(getElementTypeOrSelf(factor.value)));
  }

  [[nodiscard]] int64_t registers(const Problem& problem, const Plan& plan) const override {
    return registersForScales(countOfStage(problem, plan)) + 16;
  }

  [[nodiscard]] double clocks(const Problem& problem, const Plan& plan, int64_t /*tokens*/) const override {
    const double stage = kTripClocks + kClocksAFactor * static_cast<double>(countOfStage(problem, plan));
    return stage * kLongestSum / static_cast<double>(plan.tileK * plan.producers);
  }

  [[nodiscard]] Fill startTile(const Context& c, const WorkItem& item) const override {
    return [&c, item](Value k, const Stage& stage) {
      // All loads start before the first is used.
      SmallVector<std::pair<const WeightFactor*, Value>> loaded;
      for (int64_t band = 0; band < c.plan.bands; ++band)
        for (const WeightFactor& factor : c.problem.factors) {
          const ScaleGrid grid = ScaleGrid::ofWeights(c.problem, c.plan, factor.table);
          loaded.emplace_back(&factor, loadWeightScales(c, factor.table, grid, item, band, k).values);
        }
      for (const auto [each, buffer] : llvm::zip(loaded, stage.weightScales)) {
        const auto [factor, entries] = each;
        const auto given = [&](Value value) { return value == factor->table.scaleValue ? entries : Value(); };
        tile::WriteOp::create(
            c.b, evaluateOnTiles(c.b, factor->value, cast<RankedTensorType>(entries.getType()), given), buffer);
      }
    };
  }
};

}  // namespace

const Loader& weightFactors() { return instanceOf<WeightFactors>(); }

}  // namespace warpsmith::matmul
