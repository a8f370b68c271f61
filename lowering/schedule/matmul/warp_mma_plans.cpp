// Which plans a kernel gets on SM120. They follow from counts of tiles and bytes; none has been timed.
#include <numeric>

#include "lowering/schedule/matmul/warp_mma.h"

namespace warpsmith::matmul {
namespace {

using llvm::divideCeilSigned;

constexpr int64_t kLargeTile = 128;
constexpr int64_t kMostSplit = 8;
/// One token goes to about so many experts.
constexpr int64_t kGroupsOfAToken = 8;

/// Of an RTX 5090, or of a DGX Spark.
int64_t typicalSms(const Target& target) { return target.sm == 121 ? 48 : 170; }

class Ladder {
 public:
  Ladder(const Problem& problem, const Target& target, const Choices& pins)
      : problem_(&problem), target_(&target), pins_(&pins) {}

  /// A rung that cannot go with the pins is left out. If all are, the first says why.
  llvm::Expected<SmallVector<Rung>> build() {
    SmallVector<Rung> rungs;
    std::string reason;
    for (const int64_t tokens : tokenTiles()) {
      const int64_t rows = mostRows(tokens);
      llvm::Expected<Plan> plan = fit(shape(tokens, rows));
      if (!plan) {
        const std::string why = llvm::toString(plan.takeError());
        if (reason.empty()) reason = why;
        continue;
      }
      if (!rungs.empty() && rungs.back().plan.name() == plan->name()) rungs.pop_back();
      rungs.push_back({*plan, rows});
    }
    if (rungs.empty()) return llvm::createStringError(reason);
    return rungs;
  }

 private:
  [[nodiscard]] int64_t pinned(StringRef key, int64_t otherwise) const {
    return pins_->contains(key) ? pins_->find(key)->second : otherwise;
  }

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
    return tokens == 64 ? std::max(tokens, typicalSms(*target_) / 2 / across * kLargeTile) : tokens;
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
    while (blocks < kMostSplit && tiles * blocks < typicalSms(*target_) && problem_->k >= 4 * blocks * tileK)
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

  /// Gives up one wish after another until the stages fit in shared memory.
  [[nodiscard]] llvm::Expected<Plan> fit(Choices choices) const {
    auto make = [&] {
      Choices all = *pins_;
      all.insert(choices.begin(), choices.end());
      return Plan::make(*problem_, *target_, all);
    };
    // Stages of less than 128 k mean more promotions, so for those they come later.
    const int64_t least = leastTileK(*problem_);
    const int64_t halved = std::max(choices["tile_k"] / 2, scalesInInstruction(*problem_) ? least : kLongestSum);
    const std::array<std::pair<std::string, int64_t>, 6> concessions = {
        {{"blocks_per_sm", 1},
         {"tile_k", halved},
         {"tma_store", 0},
         {"tile_k", std::max(choices["tile_k"] / 2, least)},
         {"split_k", 1},
         {"loaders", std::min<int64_t>(2, pinned("stages", 2))}}};
    for (const auto& [key, value] : concessions) {
      llvm::Expected<Plan> plan = make();
      if (plan) return plan;
      llvm::consumeError(plan.takeError());
      choices[key] = value;
    }
    return make();
  }

  const Problem* problem_;
  const Target* target_;
  const Choices* pins_;
};

}  // namespace

int64_t leastTileK(const Problem& problem) {
  // A row of a stage is a multiple of 32 bytes, and batch_invariant needs all plans to promote the same sums.
  auto isFp6 = [](const Factor& factor) { return fuse::elementBits(factor.codeType()) == 6; };
  const bool fixesSums = problem.batchInvariant && !scalesInInstruction(problem);
  return isFp6(problem.tokens) || isFp6(problem.weights) || fixesSums ? kLongestSum : 64;
}

FailureOr<SmallVector<Rung>> chooseWarpMmaPlans(const ProgramBuilder& program, const Problem& problem,
                                                const Choices& pins) {
  auto error = [&] { return emitError(program.getLoc()) << "schedule: "; };
  for (const StringRef key : {"widen", "multicast_a", "multicast_b"})
    if (pins.contains(key) && pins.find(key)->second != 0)
      return error() << key << " is for Hopper's wgmma: SM120 applies scales itself, and has no multicast";
  const Target target = program.target().hasBlockScaledMma() ? program.target() : *Target::find("sm_120a");
  llvm::Expected<SmallVector<Rung>> rungs = Ladder(problem, target, pins).build();
  if (!rungs) return error() << llvm::toString(rungs.takeError());
  return std::move(*rungs);
}

}  // namespace warpsmith::matmul
