#include "lowering/schedule/matmul/targets/tcgen05/candidates.h"

#include <numeric>

#include "dialects/tile/tensor_memory.h"

namespace warpsmith::matmul {
namespace {

using llvm::divideCeilSigned;
using tile::kTensorLanes;

/// Up to so many tokens a tile is small enough for two blocks to share a multiprocessor.
constexpr int64_t kFewTokens = 32;
constexpr int64_t kMostSplit = 8;
constexpr int64_t kSwizzleBits = 128 * 8;
constexpr int64_t kAnyRows = int64_t{1} << 31;
/// One token goes to about so many experts.
constexpr int64_t kGroupsOfAToken = 8;

/// One range of sizes for each tile, from the fewest tokens up.
class Candidates {
 public:
  Candidates(const Problem& problem, const Mainloop& mainloop, tile::MmaAtom atom)
      : problem_(&problem), mainloop_(&mainloop), atom_(atom) {}

  SmallVector<Candidate, 0> all() {
    // One tile has all tokens, so each weight is read once.
    for (const int64_t tokens : {8, 16, 32, 64}) addRange(swapped(tokens), routedRows(tokens));
    // Small tiles serve for as long as large ones would leave half of the multiprocessors idle.
    const int64_t across = divideCeilSigned(problem_->n, kTensorLanes * problem_->bands) * problem_->groups;
    const int64_t rowsOfHalfAWave = problem_->target.card.sms / 2 / across * kTensorLanes;
    addRange(swapped(kTensorLanes), std::max(routedRows(kTensorLanes), rowsOfHalfAWave));
    addRange(paired(), kAnyRows);
    return std::move(candidates_);
  }

 private:
  /// A routed group's size is a mean, and most groups should fit their tile.
  [[nodiscard]] int64_t routedRows(int64_t tokens) const {
    return problem_->layout == GroupLayout::Offsets && problem_->groups > 1 ? tokens / 2 : tokens;
  }

  [[nodiscard]] bool hasBlockScales() const { return atom_.getScaleDepth() != 0; }
  [[nodiscard]] bool decodes() const { return static_cast<bool>(problem_->weights.decodedType); }

  /// The weights of a band that a tile has at least, in multiples of `step`.
  [[nodiscard]] int64_t leastWeights(int64_t step) const {
    return problem_->split ? std::lcm(problem_->stripWidth, step) : divideCeilSigned(problem_->stripWidth, step) * step;
  }

  /// What the N side of a pass can have. Two sets of totals must fit tensor memory beside any scales or decoded
  /// weights, and a promoted sum needs registers besides its total.
  [[nodiscard]] int64_t widest() const {
    if (problem_->bands > 1 || mainloop_->promotes() || problem_->layout == GroupLayout::Contiguous)
      return kTensorLanes;
    return problem_->isScaled() || decodes() ? 192 : 256;
  }

  /// Of each row. Those that come byte by byte pass through a producer's registers.
  [[nodiscard]] int64_t scalesOfAStage() const {
    const int64_t inRow = problem_->k / atom_.getScaleDepth();
    const auto comesByBytes = [&](const Operand& operand) {
      return operand.scales && operand.scales->storage() == fuse::Storage::Strided && inRow % 4 != 0;
    };
    if (comesByBytes(problem_->tokens) || comesByBytes(problem_->weights)) return problem_->bands > 1 ? 4 : 8;
    return 16;
  }

  /// A row of a stage's weights is one swizzle of 128 bytes.
  [[nodiscard]] int64_t depth(int64_t tokens) const {
    const int64_t bits = decodes() ? fuse::elementBits(problem_->weights.codeType()) : atom_.getStagedBits({});
    const int64_t most = decodes() && tokens > kFewTokens ? (tokens > 64 ? 64 : 128) : 256;
    return std::min(kSwizzleBits / bits, hasBlockScales() ? scalesOfAStage() * atom_.getScaleDepth() : most);
  }

  /// The least split that gives every multiprocessor a block, while each block has k enough for two stages.
  [[nodiscard]] int64_t split(int64_t weights, int64_t tokens) const {
    const bool isRouted = problem_->layout == GroupLayout::Offsets;
    const int64_t groups = isRouted && tokens <= 8 ? std::min(problem_->groups, kGroupsOfAToken) : problem_->groups;
    const int64_t tiles = divideCeilSigned(problem_->bandWidth(), weights) * groups;
    // Where a multiprocessor has room for just one block, a second wave would cost more than a few idle ones.
    const int64_t sms = tokens <= kFewTokens ? problem_->target.card.sms : problem_->target.card.sms / 2 + 1;
    int64_t blocks = 1;
    while (!problem_->batchInvariant && blocks < kMostSplit && tiles * blocks < sms &&
           problem_->k >= 4 * blocks * depth(tokens))
      blocks *= 2;
    return blocks;
  }

  /// Scales that pass through registers, and codes that do not come by TMA, keep a producer waiting or busy.
  [[nodiscard]] bool takesManyProducers(const Choices& tile) const {
    // With a tail in k, they and the consumers of a large tile cannot all have the registers that they need.
    const bool isLarge = tile.get("tile_m", 0) * tile.get("tile_n", 0) > kTensorLanes * kTensorLanes;
    if (hasBlockScales() && isLarge && problem_->k % 256 != 0) return false;
    return hasBlockScales() || !problem_->factors.empty() || problem_->tokens.gatheredRows;
  }

  [[nodiscard]] SmallVector<Choices> swapped(int64_t tokens) const {
    const bool isSmall = tokens <= kFewTokens;
    const int64_t weights = leastWeights(isSmall && !hasBlockScales() ? tile::kWarpgroupRows : kTensorLanes);
    const Choices tile = {{"swap_ab", 1},
                          {"tile_m", weights * problem_->bands},
                          {"tile_n", decodes() && weights % kTensorLanes == 0 ? std::max<int64_t>(tokens, 16) : tokens},
                          {"tile_k", depth(tokens)},
                          {"split_k", tokens < kTensorLanes ? split(weights, tokens) : 1}};
    SmallVector<Choices> ways;
    if (isSmall && decodes())
      ways.push_back(tile.over({{"blocks_per_sm", 2}, {"permute_k", 1}, {"loaders", 3}, {"weight_loader", 0}}));
    if (isSmall && weights == tile::kWarpgroupRows) ways.push_back(tile.over({{"blocks_per_sm", 2}, {"loaders", 3}}));
    if (isSmall) ways.push_back(tile.over({{"blocks_per_sm", 2}, {"weight_loader", 0}}));
    addConcessions(ways, tile);
    // An epilogue that needs whole rows may fit no swapped tile.
    addConcessions(ways, unswapped(leastWeights(8)));
    return ways;
  }

  [[nodiscard]] Choices unswapped(int64_t weights) const {
    return {{"swap_ab", 0},
            {"tile_m", kTensorLanes},
            {"tile_n", weights * problem_->bands},
            {"tile_k", depth(kTensorLanes)}};
  }

  /// A pair shares the N side. Two tiles of tokens may be of different groups, so with groups it shares the tokens.
  [[nodiscard]] SmallVector<Choices> paired() const {
    const int64_t least = leastWeights(16);
    const Choices byWeights = unswapped(std::max(widest() / least, int64_t{1}) * least);
    const Choices byTokens = {{"swap_ab", 1},
                              {"tile_m", leastWeights(kTensorLanes) * problem_->bands},
                              {"tile_n", widest()},
                              {"tile_k", depth(kTensorLanes)}};
    SmallVector<Choices> ways;
    // Unswapped, a thread would need the address and the value of a bias for each of its many columns.
    const bool loadsColumns = problem_->columnInputs > 0 && problem_->split;
    if (!problem_->grouping && !decodes() && !loadsColumns) addConcessions(ways, byWeights.over({{"multicast_b", 1}}));
    addConcessions(ways, byTokens.over({{"multicast_a", 1}}));
    addConcessions(ways, decodes() ? byTokens : byWeights);
    return ways;
  }

  /// Gives up one wish after another, for a plan that does not fit.
  void addConcessions(SmallVectorImpl<Choices>& ways, Choices tile) const {
    if (takesManyProducers(tile)) ways.push_back(tile.over({{"loaders", 6}}));
    ways.push_back(tile);
    tile["split_k"] = 1;
    ways.push_back(tile);
    tile["tma_store"] = 0;
    ways.push_back(tile);
    tile["tile_k"] = std::max(tile["tile_k"] / 2, mainloop_->leastTileK(*problem_, atom_));
    ways.push_back(tile);
  }

  void addRange(ArrayRef<Choices> ways, int64_t mostRows) {
    if (mostRows <= served_) return;
    for (const Choices& choices : ways) candidates_.push_back({choices, served_ + 1, mostRows});
    served_ = mostRows;
  }

  const Problem* problem_;
  const Mainloop* mainloop_;
  tile::MmaAtom atom_;
  SmallVector<Candidate, 0> candidates_;
  int64_t served_ = 0;
};

}  // namespace

SmallVector<Candidate, 0> tcgen05Candidates(const Problem& problem, const Mainloop& mainloop, tile::MmaAtom atom) {
  return Candidates(problem, mainloop, atom).all();
}

}  // namespace warpsmith::matmul
