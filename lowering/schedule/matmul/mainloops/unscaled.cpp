// The unscaled mainloop: the tensor cores keep the total of 16-bit products. Weights that are stored in fewer bits are
// dequantised in registers, one pass while the MMAs of the pass or the warpgroup before run.
#include <numeric>

#include "lowering/schedule/matmul/mainloops/decoding_cost.h"
#include "lowering/schedule/matmul/mainloops/stage_mma.h"

namespace warpsmith::matmul {
namespace {

constexpr int64_t kFragmentRegisters = 40;
constexpr int64_t kWidePass = 128;

/// For each 8 weights of a thread, as the machine code has them.
double decodingInstructions(const Problem& problem, const Plan& plan) {
  if (!problem.folding) return 32;
  const double natural = plan.packedWeights.isInteger() ? (problem.folding->zeroPoint ? 23 : 19) : 27;
  const double shortBlocks = problem.factors[problem.folding->scale].table.blockK == 16 ? 4 : 0;
  return natural + shortBlocks - (!plan.permutesK ? 0 : plan.packedWeights.isInteger() ? 5 : 8);
}

/// The k of the weights that are decoded while the MMAs of the piece before run.
int64_t pieceDepth(const Plan& plan) {
  const bool isShortOfRegisters = plan.accumulators() > (plan.warpgroups > 2 ? 72 : 128);
  return std::min<int64_t>(plan.tileK, isShortOfRegisters ? 32 : plan.inFlight > 1 ? 128 : 64);
}

/// Up to `end` of the stage's k.
void addPieces(const Context& c, StageMma& mma, MutableArrayRef<Value> totals, int64_t end) {
  const SmallVector<Pass> passes = passesOf(c.plan);
  const int64_t depth = std::gcd(pieceDepth(c.plan), end);
  SmallVector<std::pair<size_t, int64_t>> pieces;
  for (int64_t k = 0; k < end; k += depth)
    for (const size_t pass : mma.passOrder()) pieces.emplace_back(pass, k);
  const auto finish = [&](size_t pass) { totals[pass] = c.plan.atom.wait(c.b, totals[pass]); };
  for (size_t i = 0; i < pieces.size(); ++i) {
    for (const auto [pass, k] : ArrayRef(pieces).drop_front(i).take_front(2))
      mma.decoder().readAhead(passes[pass], k, depth);
    const auto [pass, k] = pieces[i];
    mma.decoder().fragment(passes[pass], k, depth);
    // An MMA that adds to another total need not wait for the one before, and a wide one leaves a gap if it does.
    const bool overlaps = i > 0 && pieces[i - 1].first != pass && c.plan.passN >= kWidePass;
    if (i > 0 && !overlaps) finish(pieces[i - 1].first);
    totals[pass] = mma.issue(pass, k, depth, totals[pass]);
    if (overlaps) finish(pieces[i - 1].first);
  }
  finish(pieces.back().first);
}

Values addStage(const Context& c, const Stage& stage, Values totals, WeightDecoder::Way way, int64_t end) {
  const tile::MmaAtom atom = c.plan.atom;
  StageMma mma(c, stage, /*appliesScales=*/false, way);
  if (atom.isAsync() && c.plan.packedWeights) {
    addPieces(c, mma, totals, end);
    return totals;
  }
  const int64_t depth = atom.isAsync() ? c.plan.tileK : atom.getDepth();
  for (int64_t k = 0; k < c.plan.tileK; k += depth) {
    for (const size_t pass : mma.passOrder()) totals[pass] = mma.issue(pass, k, depth, totals[pass]);
    for (const size_t pass : llvm::to_vector(llvm::reverse(mma.passOrder())))
      totals[pass] = atom.wait(c.b, totals[pass]);
  }
  return totals;
}

Values addStage(const Context& c, Value step, const Stage& stage, ArrayRef<Value> totals) {
  const auto upTo = [&](WeightDecoder::Way way, int64_t end) {
    return [=, &c, &stage] { return addStage(c, stage, Values(totals), way, end); };
  };
  const auto plainly = upTo(WeightDecoder::Way::Plain, c.plan.tileK);
  if (!stage.extreme) return plainly();
  const auto folded = [&] {
    const auto whole = upTo(WeightDecoder::Way::Folded, c.plan.tileK);
    const int64_t last = depthOfLastStage(c.problem, c.plan);
    if (last == c.plan.tileK) return whole();
    return branch(c.b, c.b.less(step, c.plan.steps - 1), whole, upTo(WeightDecoder::Way::Folded, last));
  };
  return branch(c.b, c.b.equal(tile::ReadOp::create(c.b, c.b.getI32Type(), stage.extreme), 0), folded, plainly);
}

Values sumStages(const Context& c, Value cursor) {
  // Unrolled, the first stage adds to constants, and ptxas then serialises the wgmmas.
  return drainStages(
      c, cursor, {.tiles = c.plan.passes(), .probes = c.plan.atom.isAsync() && !c.problem.folding, .isRolled = true},
      [&](Value step, const Stage& stage, MutableArrayRef<Value> totals, function_ref<void()> release) {
        llvm::copy(addStage(c, step, stage, addendsOf(c.plan, totals)), totals.begin());
        release();
      });
}

/// The same, with MMAs as wide as both bands.
Values sumBothBands(const Context& c, Value cursor) {
  Plan wide = c.plan;
  wide.bands = 1;
  wide.passN = c.plan.tileN;
  const Values sums = sumStages(c.with(wide), cursor);
  Values totals;
  for (const Pass& pass : passesOf(c.plan)) {
    const Value band = c.b.slice(hideLayout(c.b, sums[pass.m / wide.passM()]), pass.band * c.plan.passN, c.plan.passN);
    totals.push_back(tile::RelayoutOp::create(c.b, passType(c), band));
  }
  totals.push_back(sums.back());
  return totals;
}

class Unscaled : public Mainloop {
 public:
  [[nodiscard]] SmallVector<const Loader*, 4> loaders(const Problem& problem) const override {
    SmallVector<const Loader*, 4> all = codeLoaders(problem);
    if (!problem.factors.empty()) all.push_back(&weightFactors());
    return all;
  }

  /// A row of a stage is a multiple of 32 bytes.
  [[nodiscard]] int64_t leastTileK(const Problem& problem, tile::MmaAtom /*atom*/) const override {
    return fuse::elementBits(problem.weights.codeType()) == 4 ? 64 : 32;
  }

  [[nodiscard]] int64_t registers(const Problem& /*problem*/, const Plan& plan) const override {
    if (!plan.atom.isAsync()) return kFragmentRegisters + (plan.packedWeights ? 16 : 0);
    if (!plan.packedWeights) return 0;
    // What is read ahead: single bytes, or the words and factors of another pass.
    const int64_t ahead = !plan.permutesK ? pieceDepth(plan) / 4 : plan.tileM > plan.passM() ? 8 : 0;
    return pieceDepth(plan) / 2 + ahead;
  }

  [[nodiscard]] SmallVector<int64_t, 2> wantedStages(const Problem& /*problem*/, const Plan& plan) const override {
    return {plan.steps > 16 ? 4 : 3, 3};
  }

  [[nodiscard]] StepClocks clocks(const Problem& problem, const Plan& plan) const override {
    if (plan.packedWeights) return decodingClocks(problem, plan, decodingInstructions(problem, plan));
    const Rates& rates = *problem.target.card.rates;
    const double passes = real(plan.passes() * plan.warpgroups);
    const double reads = 2 * passes * real(tile::kWarpgroupRows + plan.passN);
    const double fills = real(2 * plan.tokens() + plan.weightBytes() / kLongestSum);
    const double multiply = 2 * fp8Clocks(problem, plan);
    return {.busy = std::max(multiply, reads * rates.sharedRead + fills * rates.sharedFill),
            .chain = std::max(multiply, reads * rates.sharedRead) / real(plan.warpgroups) +
                     real(kLongestSum) / real(plan.tileK) * rates.sumLatency};
  }

  [[nodiscard]] Values multiply(const Context& c, const WorkItem& /*item*/, Value cursor) const override {
    const bool spansBands = c.plan.joinsBands && !c.plan.swapped && c.plan.passN == c.plan.weights();
    return spansBands ? sumBothBands(c, cursor) : sumStages(c, cursor);
  }
};

}  // namespace

const Mainloop& unscaledMainloop() { return instanceOf<Unscaled>(); }

}  // namespace warpsmith::matmul
