// The unscaled mainloop: the tensor cores keep the total of 16-bit products. Weights that are stored in fewer bits are
// dequantised in registers, one pass while the MMAs of the pass or the warpgroup before run.
#include <cmath>

#include "lowering/schedule/matmul/mainloops/stage_mma.h"

namespace warpsmith::matmul {
namespace {

constexpr int64_t kFragmentRegisters = 40;
/// What dequantising 64 rows of 128 k takes. Its integer and paired instructions issue every other clock.
constexpr double kDecodeClocks = 420;

void addStage(const Context& c, const Stage& stage, MutableArrayRef<Value> totals) {
  const tile::MmaAtom atom = c.plan.atom;
  StageMma mma(c, stage, /*appliesScales=*/false);
  const int64_t depth = atom.isAsync() ? c.plan.tileK : atom.getDepth();
  for (int64_t k = 0; k < c.plan.tileK; k += depth) {
    for (const size_t pass : mma.passOrder()) totals[pass] = mma.issue(pass, k, depth, totals[pass]);
    for (const size_t pass : llvm::to_vector(llvm::reverse(mma.passOrder())))
      totals[pass] = atom.wait(c.b, totals[pass]);
  }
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
    return plan.packedWeights ? plan.tileM / plan.passM() * plan.tileK / 4 + 16 : 0;
  }

  [[nodiscard]] SmallVector<int64_t, 2> wantedStages(const Problem& /*problem*/, const Plan& plan) const override {
    return {plan.steps > 16 ? 4 : 3, 3};
  }

  [[nodiscard]] StepClocks clocks(const Problem& problem, const Plan& plan) const override {
    const Rates& rates = *problem.target.card.rates;
    const double passes = real(plan.passes() * plan.warpgroups);
    const double reads = 2 * passes * real((plan.packedWeights ? 32 : tile::kWarpgroupRows) + plan.passN);
    const double fills = real(2 * plan.tokens() + plan.weightBytes() / kLongestSum);
    const double multiply = 2 * fp8Clocks(problem, plan);
    const double decoding = plan.packedWeights ? kDecodeClocks * real(plan.tileM) / tile::kWarpgroupRows : 0;
    return {.busy = std::max(std::hypot(multiply, decoding), reads * rates.sharedRead + fills * rates.sharedFill),
            .chain = (std::max(multiply, reads * rates.sharedRead) + decoding) / real(plan.warpgroups) +
                     real(kLongestSum) / real(plan.tileK) * rates.sumLatency};
  }

  [[nodiscard]] Values multiply(const Context& c, const WorkItem& /*item*/, Value cursor) const override {
    // Unrolled, the first stage adds to constants, and ptxas then serialises the wgmmas.
    return drainStages(
        c, cursor, {.tiles = c.plan.passes(), .probes = c.plan.atom.isAsync(), .isRolled = true},
        [&](Value /*step*/, const Stage& stage, MutableArrayRef<Value> totals, function_ref<void()> release) {
          addStage(c, stage, totals);
          release();
        });
  }
};

}  // namespace

const Mainloop& unscaledMainloop() { return instanceOf<Unscaled>(); }

}  // namespace warpsmith::matmul
