// SM120's block-scaled mma.sync: its formats, mainloops and candidate plans. Where it cannot apply the scales it gets
// scales of 1, and its sums are promoted.
#include "lowering/schedule/matmul/targets/block_scales.h"
#include "lowering/schedule/matmul/targets/instruction_planner.h"
#include "lowering/schedule/matmul/targets/warp_level.h"

namespace warpsmith::matmul {
namespace {

const Mainloop& mainloopOf(const Problem& problem) {
  return scalesInInstruction(problem) ? directMainloop() : promotedMainloop();
}

class WarpMmaPlanner : public InstructionPlanner {
 public:
  llvm::Error checkFormats(const Problem& problem, StringRef machine) const override {
    if (!problem.isScaled()) return refuse("the block-scaled mma.sync needs scales");
    return checkBlockScales(problem, machine, 8, "e4m3 and e5m2");
  }

  [[nodiscard]] llvm::Expected<const Mainloop*> mainloop(const Problem& problem,
                                                         const Choices& choices) const override {
    if (choices.isOn("widen")) return refuse("widen is for Hopper's wgmma: SM120 applies scales itself");
    return &mainloopOf(problem);
  }

  [[nodiscard]] tile::MmaAtom atom(Type a, Type b, Type scale) const override {
    return tile::WarpMmaAttr::get(a.getContext(), a, b, scale ? scale : Float8E8M0FNUType::get(a.getContext()));
  }

  [[nodiscard]] SmallVector<Candidate, 0> candidates(const Problem& problem, const Choices& pins) const override {
    const Mainloop& mainloop = mainloopOf(problem);
    const tile::MmaAtom any = atom(problem.tokens.codeType(), problem.weights.codeType(), mainloop.atomScale(problem));
    return warpLevelCandidates(problem, pins, mainloop, any);
  }
};

}  // namespace

const InstructionPlanner& warpMmaPlanner() { return instanceOf<WarpMmaPlanner>(); }

}  // namespace warpsmith::matmul
