// SM100's tcgen05: its formats, its mainloops, and the keys of `schedule` that it cannot go with.
#include "lowering/schedule/matmul/targets/block_scales.h"
#include "lowering/schedule/matmul/targets/instruction_planner.h"
#include "lowering/schedule/matmul/targets/tcgen05/candidates.h"

namespace warpsmith::matmul {
namespace {

const Mainloop& mainloopOf(const Problem& problem) {
  if (!problem.isScaled() || scalesInInstruction(problem)) return issuedMainloop();
  return canScaleLast(problem) ? scaledLastMainloop() : promotedMainloop();
}

class Tcgen05Planner : public InstructionPlanner {
 public:
  llvm::Error checkFormats(const Problem& problem, StringRef machine) const override {
    return problem.isScaled() ? checkBlockScales(problem, machine, 4, "the same") : llvm::Error::success();
  }

  llvm::Error complete(const Problem& /*problem*/, Choices& choices) const override {
    for (const StringRef key : {"widen", "pingpong", "narrowest"})
      if (choices.isOn(key)) return refuse("{0} is for sums in registers, but tcgen05 has them in tensor memory", key);
    for (const StringRef key : {"stream_k", "slice_k", "in_flight"})
      if (choices.try_emplace(key.str(), 1).first->second != 1)
        return refuse("{0} must be 1 with tcgen05, whose MMAs one warp issues", key);
    // With the issuer and the tile scheduler they make a warpgroup, which can give up registers.
    choices.try_emplace("loaders", std::min<int64_t>(2, choices.get("stages", 2)));
    return llvm::Error::success();
  }

  [[nodiscard]] llvm::Expected<const Mainloop*> mainloop(const Problem& problem,
                                                         const Choices& /*choices*/) const override {
    return &mainloopOf(problem);
  }

  [[nodiscard]] tile::MmaAtom atom(Type a, Type b, Type scale) const override {
    return tile::Tcgen05Attr::get(a.getContext(), a, b, scale);
  }

  [[nodiscard]] SmallVector<Candidate, 0> candidates(const Problem& problem, const Choices& pins) const override {
    if (pins.contains("swap_ab") || pins.contains("tile_m") || pins.contains("tile_n")) return {};
    const Mainloop& mainloop = mainloopOf(problem);
    const tile::MmaAtom any =
        atom(mainloop.atomElement(problem.tokens), mainloop.atomElement(problem.weights), mainloop.atomScale(problem));
    return tcgen05Candidates(problem, mainloop, any);
  }
};

}  // namespace

const InstructionPlanner& tcgen05Planner() { return instanceOf<Tcgen05Planner>(); }

}  // namespace warpsmith::matmul
