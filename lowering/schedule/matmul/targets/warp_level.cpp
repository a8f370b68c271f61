#include "lowering/schedule/matmul/targets/warp_level.h"

#include <numeric>

namespace warpsmith::matmul {
namespace {

using llvm::divideCeilSigned;

constexpr int64_t kLargeTile = 128;
constexpr int64_t kMostSplit = 8;
/// One token goes to about so many experts.
constexpr int64_t kGroupsOfAToken = 8;

/// One range of sizes for each width of a tile in tokens.
class Candidates {
 public:
  Candidates(const Problem& problem, const Choices& pins, const Mainloop& mainloop, tile::MmaAtom atom)
      : problem_(&problem),
        pins_(&pins),
        leastTileK_(mainloop.leastTileK(problem, atom)),
        promotes_(mainloop.promotes()) {}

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
    if (problem_->weights.decodedType) return true;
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
    if (!problem_->target.hasClusters() || problem_->batchInvariant || pinned("pingpong", 0) != 0) return 1;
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
    const int64_t tileK = deep ? 256 : problem_->isScaled() || tokens <= 32 ? 128 : 64;
    const int64_t tiles = divideCeilSigned(problem_->n, weights) * busyGroups() *
                          divideCeilSigned(rows, std::max<int64_t>(2 * tokens, 1));
    return {{"swap_ab", swapped ? 1 : 0},
            {"tile_m", swapped ? weights : tokens},
            {"tile_n", swapped ? tokens : weights},
            {"tile_k", tileK},
            {"pass_n", std::gcd(columns, promotes_ ? 16 : 32)},
            {"split_k", tokens < kLargeTile ? split(tiles, tileK) : 1},
            {"blocks_per_sm", tokens <= 32 && weights <= tile::kWarpgroupRows && pinned("pingpong", 0) == 0 ? 2 : 1},
            {"streaming", tokens <= 32 ? 1 : 0}};
  }

  /// Gives up one wish after another, for stages that do not fit in shared memory.
  [[nodiscard]] SmallVector<Choices> withConcessions(Choices choices) const {
    // Stages of less than 128 k mean more promotions, so for those they come later.
    const int64_t halved = std::max(choices["tile_k"] / 2, promotes_ ? kLongestSum : leastTileK_);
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
  bool promotes_;
};

}  // namespace

SmallVector<Candidate, 0> warpLevelCandidates(const Problem& problem, const Choices& pins, const Mainloop& mainloop,
                                              tile::MmaAtom atom) {
  return Candidates(problem, pins, mainloop, atom).all();
}

}  // namespace warpsmith::matmul
