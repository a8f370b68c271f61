// Stages the factors of weights that the consumers dequantise. A producer computes each once, where the four lanes that
// share a block would each do so again.
#include <cmath>

#include "lowering/schedule/matmul/dequantiser.h"
#include "lowering/schedule/matmul/loaders/loader.h"
#include "lowering/schedule/matmul/loaders/scales.h"

namespace warpsmith::matmul {
namespace {

/// What a producer still waits of a stage's trip to memory, before it converts.
constexpr double kTripClocks = 300;
constexpr double kClocksARegister = 40;

/// Folds the deficit of embedded codes into a stage's factors, unless one of the scales would overflow.
void fold(const Context& c, MutableArrayRef<Value> tiles, const Stage& stage) {
  fuse::Builder& b = c.b;
  const ArrayRef<WeightFactor> factors = c.problem.factors;
  const size_t scale = c.problem.folding->scale;
  const int64_t most =
      APFloat::semanticsMaxExponent(cast<FloatType>(c.problem.weights.decodedType).getFloatSemantics());
  Value fits;
  for (size_t index = scale; index < tiles.size(); index += factors.size())
    fits = b.both(fits,
                  tile::AllBelowOp::create(b, b.getI1Type(), tiles[index], most + 1 - factors[scale].foldedExponent));
  for (auto [index, tile] : llvm::enumerate(tiles))
    // The type may not hold the whole power.
    for (int64_t left = factors[index % factors.size()].foldedExponent; left != 0;) {
      const int64_t step = std::clamp(left, 1 - most, most);
      tile = b.mul(tile, b.select(fits, b.as(std::exp2(step), c.problem.weights.decodedType), 1.0));
      left -= step;
    }
  tile::WriteOp::create(b, b.select(fits, b.i32(0), 1), stage.extreme);
}

Value evaluate(fuse::Builder& b, const WeightFactor& factor, Value entries) {
  const auto given = [&](Value value) { return value == factor.table.scaleValue ? entries : Value(); };
  return evaluateOnTiles(b, factor.value, cast<RankedTensorType>(entries.getType()), given);
}

void stageVectors(const Context& c, Values tiles, const Stage& stage) {
  const ArrayRef<WeightFactor> factors = c.problem.factors;
  for (auto [index, tile] : llvm::enumerate(tiles)) tile = evaluate(c.b, factors[index % factors.size()], tile);
  if (c.problem.folding) fold(c, tiles, stage);
  for (const auto [tile, buffer] : llvm::zip(tiles, stage.weightScales)) tile::WriteOp::create(c.b, tile, buffer);
}

void stageSlowly(const Context& c, const WorkItem& item, Value k, const Stage& stage) {
  for (const Value* buffer = stage.weightScales.begin(); const int64_t band : llvm::seq(c.plan.bands))
    for (const WeightFactor& factor : c.problem.factors)
      FactorTable(c, factor.table)
          .stageSlowly(item, band, k, [&](Value entries) { return evaluate(c.b, factor, entries); }, *buffer++);
  if (stage.extreme) tile::WriteOp::create(c.b, c.b.i32(1), stage.extreme);
}

class WeightFactors : public FactorLoader {
 public:
  void addBuffers(const Problem& problem, const Plan& plan, StageTypes& stage) const override {
    for (int64_t band = 0; band < plan.bands; ++band)
      for (const WeightFactor& factor : problem.factors)
        stage.weightScales.push_back(
            ScaleGrid::ofWeights(problem, plan, factor.table).buffer(getElementTypeOrSelf(factor.value)));
    if (problem.folding) stage.extreme = plainBuffer(1, 1, IntegerType::get(plan.atom.getContext(), 32));
  }

  [[nodiscard]] Fill startStage(const Context& c, const WorkItem& item, Value k) const override {
    SmallVector<FactorTable::Load> loads;
    Value areVectors;
    for (const int64_t band : llvm::seq(c.plan.bands))
      for (const WeightFactor& factor : c.problem.factors) {
        const FactorTable table(c, factor.table);
        loads.push_back(table.startEntries(item, band, k));
        areVectors = c.b.both(areVectors, table.takesVectors());
      }
    return [=, &c](Value at, const Stage& stage) {
      const auto inVectors = [&] {
        stageVectors(c, llvm::map_to_vector<6>(loads, [](const auto& load) { return load(); }), stage);
      };
      emitIf(c.b, areVectors, inVectors, [&] { stageSlowly(c, item, at, stage); });
    };
  }

 private:
  [[nodiscard]] int64_t entryRegisters(const Problem& problem, const Plan& plan) const override {
    int64_t count = 0;
    for (const WeightFactor& factor : problem.factors) count += FactorTable::registers(problem, plan, factor.table);
    return count;
  }
};

}  // namespace

llvm::Error FactorLoader::check(const Problem& problem, const Plan& plan) const {
  if (registers(problem, plan) <= plan.evenRegisters()) return llvm::Error::success();
  return refuse("a stage has too many scales and zero points for the registers of {0} threads",
                plan.blocksPerSm * plan.threads());
}

int64_t FactorLoader::registers(const Problem& problem, const Plan& plan) const {
  if (plan.factorShares > 1)
    return llvm::divideCeilSigned(entryRegisters(problem, plan) / plan.factorShares + 24, 8) * 8;
  // A producer that also gathers tokens holds their indices meanwhile.
  const bool holdsRows = plan.factorProducers == 0 && problem.tokens.gatheredRows;
  return llvm::divideCeilSigned(entryRegisters(problem, plan) + (holdsRows ? 56 : 40), 8) * 8;
}

double FactorLoader::clocks(const Problem& problem, const Plan& plan, int64_t /*tokens*/) const {
  const int64_t producers = plan.factorProducers > 0 ? plan.factorProducers : plan.commonProducers();
  const double stage = kTripClocks + kClocksARegister * static_cast<double>(entryRegisters(problem, plan));
  return stage * kLongestSum / static_cast<double>(plan.tileK * producers);
}

const Loader& weightFactors() { return instanceOf<WeightFactors>(); }

}  // namespace warpsmith::matmul
