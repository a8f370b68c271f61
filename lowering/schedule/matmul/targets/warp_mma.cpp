// SM120's block-scaled mma.sync: its formats, mainloops and candidate plans. Where it cannot apply the scales it gets
// scales of 1, and its sums are promoted. The plans follow from counts of tiles and bytes; none has been timed.
#include <numeric>

#include "lowering/schedule/matmul/targets/instruction_planner.h"

namespace warpsmith::matmul {
namespace {

using llvm::divideCeilSigned;

constexpr int64_t kLargeTile = 128;
constexpr int64_t kMostSplit = 8;
/// One token goes to about so many experts.
constexpr int64_t kGroupsOfAToken = 8;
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

/// One range of sizes for each width of a tile in tokens.
class Candidates {
 public:
  Candidates(const Problem& problem, const Choices& pins, int64_t leastTileK)
      : problem_(&problem), pins_(&pins), leastTileK_(leastTileK) {}

  [[nodiscard]] SmallVector<Candidate, 0> all() const {
    SmallVector<Candidate, 0> candidates;
    for (int64_t least = 1; const int64_t tokens : tokenTiles()) {
      const int64_t rows = std::max(mostRows(tokens), least);
      for (const Choices& choices : withConcessions(shape(tokens, mostRows(tokens))))
        candidates.push_back({choices, least, rows});
      least = rows + 1;
    }
    return candidates;
  }

 private:
  [[nodiscard]] int64_t pinned(StringRef key, int64_t otherwise) const { return pins_->get(key, otherwise); }

  /// Few tokens need the narrow N side. With many, the M side gets the operand that must be unpacked, since each warp
  /// unpacks all of the N side.
  [[nodiscard]] bool swaps(int64_t tokens) const {
    const bool onlyWeightsArePacked =
        fuse::elementBits(problem_->weights.codeType()) < 8 && fuse::elementBits(problem_->tokens.codeType()) == 8;
    return pinned("swap_ab", pinned("tile_n", tokens) < kLargeTile || onlyWeightsArePacked ? 1 : 0) != 0;
  }

  [[nodiscard]] SmallVector<int64_t> tokenTiles() const {
    const StringRef side = swaps(0) ? "tile_n" : "tile_m";
    if (pins_->contains(side)) return {pinned(side, 0)};
    return swaps(0) ? SmallVector<int64_t>{8, 16, 32, 64, kLargeTile} : SmallVector<int64_t>{64, kLargeTile};
  }

  [[nodiscard]] int64_t busyGroups() const {
    return problem_->layout == GroupLayout::Offsets ? std::min(problem_->groups, kGroupsOfAToken) : problem_->groups;
  }

  /// Tiles of 64 tokens serve for as long as large ones would leave half of the GPU idle.
  [[nodiscard]] int64_t mostRows(int64_t tokens) const {
    const int64_t across = divideCeilSigned(problem_->n, kLargeTile) * problem_->groups;
    return tokens == 64 ? std::max(tokens, problem_->target.card.sms / 2 / across * kLargeTile) : tokens;
  }

  /// The weights of a tile, over all bands.
  [[nodiscard]] int64_t weightTile(int64_t tokens) const {
    // Each warpgroup takes 64 of a band's weights when swapped, and a large cooperative tile needs two.
    const int64_t warpgroups = tokens < kLargeTile || pinned("pingpong", 0) != 0 ? 1 : 2;
    const int64_t step = swaps(tokens) ? warpgroups * tile::kWarpgroupRows : 8;
    const int64_t least =
        problem_->split ? std::lcm(problem_->stripWidth, step) : divideCeilSigned(problem_->stripWidth, step) * step;
    const int64_t wanted = tokens < kLargeTile ? tile::kWarpgroupRows : kLargeTile;
    return divideCeilSigned(wanted, least * problem_->bands) * least * problem_->bands;
  }

  /// The least split that gives every multiprocessor a block, while each block has k enough for two stages.
  [[nodiscard]] int64_t split(int64_t tiles, int64_t tileK) const {
    if (problem_->batchInvariant || pinned("pingpong", 0) != 0) return 1;
    int64_t blocks = 1;
    while (blocks < kMostSplit && tiles * blocks < problem_->target.card.sms && problem_->k >= 4 * blocks * tileK)
      blocks *= 2;
    return blocks;
  }

  [[nodiscard]] Choices shape(int64_t tokens, int64_t rows) const {
    const bool swapped = swaps(tokens);
    const int64_t weights = std::max<int64_t>(pinned(swapped ? "tile_m" : "tile_n", weightTile(tokens)), 1);
    const int64_t columns = swapped ? tokens : weights / problem_->bands;
    // Rows of 128 bytes make the most of each request to memory.
    const bool deep = fuse::elementBits(problem_->weights.codeType()) == 4 && tokens <= 32 && problem_->k > 128;
    const int64_t tileK = deep ? 256 : 128;
    const int64_t tiles = divideCeilSigned(problem_->n, weights) * busyGroups() *
                          divideCeilSigned(rows, std::max<int64_t>(2 * tokens, 1));
    return {{"swap_ab", swapped ? 1 : 0},
            {"tile_m", swapped ? weights : tokens},
            {"tile_n", swapped ? tokens : weights},
            {"tile_k", tileK},
            {"pass_n", std::gcd(columns, scalesInInstruction(*problem_) ? 32 : 16)},
            {"split_k", tokens < kLargeTile ? split(tiles, tileK) : 1},
            {"blocks_per_sm", tokens <= 32 && weights <= tile::kWarpgroupRows && pinned("pingpong", 0) == 0 ? 2 : 1},
            {"streaming", tokens <= 32 ? 1 : 0}};
  }

  /// Gives up one wish after another, for stages that do not fit in shared memory.
  [[nodiscard]] SmallVector<Choices> withConcessions(Choices choices) const {
    // Stages of less than 128 k mean more promotions, so for those they come later.
    const int64_t halved = std::max(choices["tile_k"] / 2, scalesInInstruction(*problem_) ? leastTileK_ : kLongestSum);
    const std::array<std::pair<std::string, int64_t>, 6> concessions = {
        {{"blocks_per_sm", 1},
         {"tile_k", halved},
         {"tma_store", 0},
         {"tile_k", std::max(choices["tile_k"] / 2, leastTileK_)},
         {"split_k", 1},
         {"loaders", std::min<int64_t>(2, pinned("stages", 2))}}};
    SmallVector<Choices> all = {choices};
    for (const auto& [key, value] : concessions) {
      choices[key] = value;
      all.push_back(choices);
    }
    return all;
  }

  const Problem* problem_;
  const Choices* pins_;
  int64_t leastTileK_;
};

class WarpMmaPlanner : public InstructionPlanner {
 public:
  [[nodiscard]] StringRef codeNames() const override { return "e4m3, e5m2, e3m2, e2m3, e2m1"; }

  llvm::Error checkFormats(const Problem& problem, StringRef machine) const override {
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
    return Candidates(problem, pins, mainloop.leastTileK(problem, any)).all();
  }
};

}  // namespace

const InstructionPlanner& warpMmaPlanner() { return instanceOf<WarpMmaPlanner>(); }

}  // namespace warpsmith::matmul
