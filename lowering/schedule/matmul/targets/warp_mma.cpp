// SM120's block-scaled mma.sync: its formats, mainloops and candidate plans. Where it cannot apply the scales it gets
// scales of 1, and its sums are promoted.
#include "lowering/schedule/matmul/targets/instruction_planner.h"
#include "lowering/schedule/matmul/targets/warp_level.h"

namespace warpsmith::matmul {
namespace {

constexpr int64_t kNvfp4Block = 16;

bool isMicroscaled(const Operand& operand) { return operand.scalesByPowersOfTwo() && operand.hasOrdinaryBlock(); }

bool isNvfp4(const Operand& operand) {
  return isa<Float4E2M1FNType>(operand.codeType()) && isa<Float8E4M3FNType>(operand.scaleType()) &&
         operand.blockK == kNvfp4Block;
}

bool canBePromoted(const Operand& operand) {
  return fuse::elementBits(operand.codeType()) == 8 && !isa<Float8E4M3FNType>(operand.scaleType()) &&
         operand.hasOrdinaryBlock();
}

bool bothAre(const Problem& problem, bool (*test)(const Operand&)) {
  return test(problem.tokens) && test(problem.weights);
}

/// As a spec would put it.
std::string describe(const Operand& operand) {
  return llvm::formatv("{0} ({1} with one {2} scale for {3})", operand.name, fuse::codeName(operand.codeType()),
                       tile::scaleName(operand.scaleType()),
                       operand.blockK == 0 ? "all of k" : "each " + std::to_string(operand.blockK) + " k");
}

bool scalesInInstruction(const Problem& problem) {
  return bothAre(problem, isMicroscaled) || bothAre(problem, isNvfp4);
}

const Mainloop& mainloopOf(const Problem& problem) {
  return scalesInInstruction(problem) ? directMainloop() : promotedMainloop();
}

class WarpMmaPlanner : public InstructionPlanner {
 public:
  [[nodiscard]] StringRef codeNames(const Target& /*target*/) const override { return "e4m3, e5m2, e3m2, e2m3, e2m1"; }

  llvm::Error checkFormats(const Problem& problem, StringRef machine) const override {
    if (!problem.isScaled()) return refuse("the block-scaled mma.sync needs scales");
    if (scalesInInstruction(problem) || bothAre(problem, canBePromoted)) return llvm::Error::success();
    return refuse(
        "{0} cannot multiply {1} by {2}. It takes any two of e4m3, e5m2, e3m2, e2m3 and e2m1 with ue8m0 scales; e4m3 "
        "and e5m2 also with f32 scales; and e2m1 by e2m1 with a ue4m3 scale for each 16 k on both sides. A ue8m0 or "
        "f32 scale covers 32, 64, a multiple of 128 or all of k",
        machine, describe(problem.tokens), describe(problem.weights));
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
