// The direct mainloop: the atom applies the scales, and adds each step of k to the totals itself.
#include "lowering/schedule/matmul/mainloops/stage_mma.h"

namespace warpsmith::matmul {
namespace {

constexpr int64_t kFragmentRegisters = 48;

class Direct : public Mainloop {
 public:
  [[nodiscard]] Type atomScale(const Problem& problem) const override { return problem.tokens.scaleType(); }

  [[nodiscard]] SmallVector<const Loader*, 4> loaders(const Problem& problem) const override {
    SmallVector<const Loader*, 4> all = codeLoaders(problem);
    all.push_back(&scaleWords());
    return all;
  }

  /// A row of a stage is a multiple of 32 bytes.
  [[nodiscard]] int64_t leastTileK(const Problem& problem, tile::MmaAtom /*atom*/) const override {
    auto isFp6 = [](const Operand& operand) { return fuse::elementBits(operand.codeType()) == 6; };
    return isFp6(problem.tokens) || isFp6(problem.weights) ? 128 : 64;
  }

  [[nodiscard]] int64_t registers(const Problem& /*problem*/, const Plan& /*plan*/) const override {
    return kFragmentRegisters;
  }

  [[nodiscard]] SmallVector<int64_t, 2> wantedStages(const Problem& /*problem*/, const Plan& /*plan*/) const override {
    return {4};
  }

  [[nodiscard]] Values multiply(const Context& c, const WorkItem& /*item*/, Value cursor) const override {
    const tile::MmaAtom atom = c.plan.atom;
    return drainStages(
        c, cursor, {.tiles = c.plan.passes()},
        [&](Value /*step*/, const Stage& stage, MutableArrayRef<Value> totals, function_ref<void()> release) {
          StageMma mma(c, stage, /*appliesScales=*/true);
          for (int64_t k = 0; k < c.plan.tileK; k += atom.getDepth())
            for (const size_t pass : mma.passOrder())
              totals[pass] = atom.wait(c.b, mma.issue(pass, k, atom.getDepth(), totals[pass]));
          release();
        });
  }
};

}  // namespace

const Mainloop& directMainloop() { return instanceOf<Direct>(); }

}  // namespace warpsmith::matmul
