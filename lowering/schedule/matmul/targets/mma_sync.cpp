// mma.sync without scales: 16-bit products on every target that has it, and promoted FP8 on Ada.
#include "lowering/schedule/matmul/targets/instruction_planner.h"
#include "lowering/schedule/matmul/targets/warp_level.h"

namespace warpsmith::matmul {
namespace {

const Mainloop& mainloopOf(const Problem& problem) {
  return problem.isScaled() ? promotedMainloop() : unscaledMainloop();
}

class MmaSyncPlanner : public InstructionPlanner {
 public:
  llvm::Error checkFormats(const Problem& problem, StringRef machine) const override {
    const bool hasFp8 = problem.target.hasFp8Conversions();
    const auto canPromote = [](const Operand& operand) {
      return fuse::elementBits(operand.codeType()) == 8 && operand.hasOrdinaryBlock() &&
             !isa<Float8E4M3FNType>(operand.scaleType());
    };
    if (!problem.isScaled() || (hasFp8 && canPromote(problem.tokens) && canPromote(problem.weights)))
      return llvm::Error::success();
    return refuse(
        "{0}: {1} cannot multiply {2} by {3} with these scales. It takes bf16 and f16 activations, with weights of the "
        "same type or of e4m3, e5m2, e2m1 or u4{4}. FP6, and FP4 activations, need sm_100a or later",
        problem.tokens.name, machine, fuse::codeName(problem.tokens.codeType()),
        fuse::codeName(problem.weights.codeType()),
        hasFp8 ? "; and FP8 by FP8, where an f32 or ue8m0 scale covers 32, 64, a multiple of 128 or all of k"
               : ". FP8 activations need sm_89 or later");
  }

  [[nodiscard]] llvm::Expected<const Mainloop*> mainloop(const Problem& problem,
                                                         const Choices& choices) const override {
    if (choices.isOn("widen")) return refuse("widen is for Hopper's wgmma");
    return &mainloopOf(problem);
  }

  [[nodiscard]] tile::MmaAtom atom(Type a, Type b, Type /*scale*/) const override {
    return tile::MmaSyncAttr::get(a.getContext(), a, b);
  }

  [[nodiscard]] SmallVector<Candidate, 0> candidates(const Problem& problem, const Choices& pins) const override {
    const Type type = problem.tokens.codeType();
    return warpLevelCandidates(problem, pins, mainloopOf(problem), atom(type, type, {}));
  }
};

}  // namespace

const InstructionPlanner& mmaSyncPlanner() { return instanceOf<MmaSyncPlanner>(); }

}  // namespace warpsmith::matmul
