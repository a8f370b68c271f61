// Hopper's wgmma: its formats and mainloops. It applies no scales.
#include "lowering/schedule/matmul/loaders/e4m3_weights.h"
#include "lowering/schedule/matmul/targets/instruction_planner.h"
#include "lowering/schedule/matmul/targets/wgmma/candidates.h"

namespace warpsmith::matmul {
namespace {

/// From here on, requantising takes less time than it saves, on an H200, and less memory than the tokens and the
/// output.
int64_t leastRequantisedRows(const Problem& problem) {
  constexpr int64_t kRowsThatPayForBytes = 1000, kProductsThatPayForLaunches = 13'000'000'000;
  const int64_t weights = problem.n * problem.k;
  return std::max(kRowsThatPayForBytes + kProductsThatPayForLaunches / weights,
                  requantisedBytes(problem) / (problem.k + problem.outputRowBytes));
}

/// One size parts the two kinds, so that a workspace for the largest call serves all.
SmallVector<Candidate, 0> withRequantising(const Problem& problem) {
  const int64_t least = leastRequantisedRows(problem);
  SmallVector<Candidate, 0> all = decodingCandidates(problem);
  for (Candidate& each : all) each.mostRows = std::min(each.mostRows, least - 1);
  for (const Candidate& each : fp8Candidates(problem.requantised()))
    // Each has three launches to compile, so a few tiles have to do.
    if (each.mostRows > least && each.choices.at("tile_m") == 128 && each.choices.at("tile_n") >= 128 &&
        each.choices.at("tile_n") % 64 == 0)
      all.push_back(
          {each.choices.over({{"widen", 1}}), std::max(each.leastRows, least), each.mostRows, each.needsTiming});
  return all;
}

class WgmmaPlanner : public InstructionPlanner {
 public:
  llvm::Error checkFormats(const Problem& problem, StringRef machine) const override {
    if (!problem.isScaled()) return llvm::Error::success();
    for (const Operand* operand : {&problem.tokens, &problem.weights}) {
      const StringRef name = operand->name;
      if (fuse::elementBits(operand->codeType()) != 8 && (operand != &problem.weights || !decodedWeights(problem)))
        return refuse(
            "{0}: {1} multiplies e4m3 and e5m2, not {2}, and takes e2m1 only as weights; FP6 and FP4 activations need "
            "sm_100a or later",
            name, machine, fuse::codeName(operand->codeType()));
      if (!operand->hasOrdinaryBlock())
        return refuse("{0}: a scale covers 32, 64, a multiple of 128 or all of k, not {1}", name, operand->blockK);
    }
    return llvm::Error::success();
  }

  /// e4m3 holds every e2m1 exactly.
  [[nodiscard]] Type decodedWeights(const Problem& problem) const override {
    const Type type = problem.weights.codeType();
    const bool converts = problem.isScaled() && problem.weights.codes && isa<Float4E2M1FNType>(type);
    return converts ? Float8E4M3FNType::get(type.getContext()) : Type();
  }

  [[nodiscard]] llvm::Expected<const Mainloop*> mainloop(const Problem& problem,
                                                         const Choices& choices) const override {
    if (choices.isOn("widen")) return problem.requantisedWeights ? &requantisedMainloop() : &dequantisedMainloop();
    if (problem.canRebiasWeights()) return &rebiasedMainloop();
    return problem.isScaled() ? &promotedMainloop() : &unscaledMainloop();
  }

  [[nodiscard]] tile::MmaAtom atom(Type a, Type b, Type /*scale*/) const override {
    return tile::WgmmaAttr::get(a.getContext(), a, b);
  }

  [[nodiscard]] SmallVector<Candidate, 0> candidates(const Problem& problem, const Choices& pins) const override {
    if (pins.contains("swap_ab") || pins.contains("tile_m") || pins.contains("tile_n")) return {};
    if (problem.requantisedWeights && !pins.contains("widen")) return withRequantising(problem);
    if (problem.requantisedWeights && pins.isOn("widen")) return fp8Candidates(problem.requantised());
    if (problem.weights.decodedType) return decodingCandidates(problem);
    return problem.isScaled() ? fp8Candidates(problem) : sixteenBitCandidates(problem);
  }
};

}  // namespace

const InstructionPlanner& wgmmaPlanner() { return instanceOf<WgmmaPlanner>(); }

}  // namespace warpsmith::matmul
