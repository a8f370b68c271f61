// What wgmma may do with weights that the consumers decode. Decoding is the limit, so what counts is an even share of
// the weights for each multiprocessor, two or three warpgroups on it, and one tile for all tokens of a group.
#include "lowering/schedule/matmul/targets/wgmma/candidates.h"

namespace warpsmith::matmul {
namespace {

/// The producers cannot permute more in the time of a stage.
constexpr int64_t kMostPermutedTokens = 32;
constexpr int64_t kLeastPairedRows = 2048;

class DecodingCandidates : public CandidateList {
 public:
  explicit DecodingCandidates(const Problem& problem) : CandidateList(problem) {
    for (const int64_t tokens :
         {8, 16, 24, 32, 40, 48, 56, 64, 72, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 256})
      for (const auto [weights, warpgroups] : shapes()) {
        // A group's tile narrows to its tokens anyway, so one width beyond 128 serves: the most that registers hold.
        const bool isWidest = tokens == 160 && weights >= 192;
        if (problem.grouping && !llvm::isPowerOf2_64(tokens) && !isWidest) continue;
        // A larger tile leaves registers only for passes that are too narrow to gain by it.
        if (problem.isScaled() && tokens * weights > 256 * 128) continue;
        Choices tile = swapped(weights, tokens);
        if (warpgroups != 0) tile["warpgroups"] = warpgroups;
        // Two sums in flight take no more registers than one of twice the width.
        if (problem.isScaled() && weights <= 128 && tokens > 128 && (tokens <= 192 || tokens == 256))
          tile = tile.over({{"pass_n", tokens == 256 ? 64 : tokens / 2}, {"in_flight", 2}});
        addTile(tile, tokens, weights);
      }
    if (problem.layout == GroupLayout::Offsets) fitToGroups();
  }

 private:
  /// The weights of a tile, and its warpgroups unless they are the usual ones.
  [[nodiscard]] SmallVector<std::pair<int64_t, int64_t>> shapes() const {
    SmallVector<std::pair<int64_t, int64_t>> shapes;
    for (int64_t weights = narrowest(); weights <= std::max<int64_t>(narrowest(), 256); weights += narrowest())
      shapes.emplace_back(weights, weights == 192 * problem().bands ? 3 : 0);
    if (problem().bands != 2) return shapes;
    shapes.emplace_back(128, 2);
    // A last tile that is partly empty takes as long as the others.
    const int64_t spare = (192 - problem().n % 192) % 192;
    if (16 * spare <= problem().n) shapes.emplace_back(192, 3);
    return shapes;
  }

  /// A group's second tile decodes all weights again, so each width serves the groups that mostly fit it.
  void fitToGroups() {
    std::map<int64_t, int64_t> leastRows;
    for (const Candidate& each : all()) leastRows[each.choices.at("tile_n")] = 0;
    for (int64_t served = 0; auto& [tokens, least] : leastRows)
      least = std::exchange(served, tokens * (tokens <= 128 ? 3 : 4) / 4) + 1;
    for (Candidate& each : all()) {
      const int64_t tokens = each.choices.at("tile_n");
      if (tokens <= kMostPermutedTokens) continue;
      each.leastRows = leastRows[tokens];
      if (tokens <= 128 && tokens < leastRows.rbegin()->first) each.mostRows = tokens * 3 / 4;
      each.choices["raster"] = 1;
    }
  }

  void addTile(const Choices& tile, int64_t tokens, int64_t weights) {
    const int64_t leastRows = problem().grouping ? std::max<int64_t>(tokens / 8, tokens > 16 ? 12 : 1) : tokens / 2 - 3;
    const int64_t mostRows = tokens < 64 ? 4 * tokens : kAnyRows;
    const auto addFastestFor = [&](const Choices& choices, int64_t least, int64_t most) {
      for (const Choices& way : waysToLoad(choices, tokens))
        if (isWorthHaving(choices.over(way))) {
          add(choices.over(way), least, most);
          return true;
        }
      return false;
    };
    const auto addFastest = [&](const Choices& choices) { addFastestFor(choices, leastRows, mostRows); };
    // The tokens are most of what a wide tile loads, and multicast saves enough power to raise the clock.
    const bool isPaired = !problem().grouping && !problem().isScaled() && tokens == 256 &&
                          addFastestFor(tile.over({{"multicast_a", 1}}), kLeastPairedRows, kAnyRows);
    addFastestFor(tile.over(fittingGroups(tokens)), leastRows, isPaired ? kLeastPairedRows - 1 : mostRows);
    if (problem().grouping && tokens > 16) return;
    const bool isOneWarpgroup = weights == tile::kWarpgroupRows * problem().bands && !tile.contains("warpgroups");
    if (isOneWarpgroup && tokens <= kMostPermutedTokens) addFastest(tile.over({{"blocks_per_sm", 2}}));
    for (const int64_t split : {2, 3, 4, 8}) {
      if (problem().k < 512 * split) break;
      const bool slices = isOneWarpgroup && !problem().isScaled() && tokens % (2 * split) == 0;
      if (split < 8 || slices) addFastest(tile.over({{"split_k", split}, {"slice_k", slices ? 2 : 1}}));
    }
  }

  /// With more than a few tokens, the deepest stages pay only if two are loading while the consumers hold theirs.
  [[nodiscard]] bool isWorthHaving(const Choices& choices) const {
    const std::optional<Plan> plan = llvm::expectedToStdOptional(Plan::make(problem(), choices));
    return plan && (plan->tileK < 256 || plan->permutesK || plan->stages >= plan->slicesK + 2);
  }

  /// FP8 tokens save too little by it, and 64 weights are decoded before the producers have permuted more.
  [[nodiscard]] int64_t mostPermutedTokens(const Choices& tile) const {
    const bool gainsLittle = problem().isScaled() || tile.at("tile_m") == tile::kWarpgroupRows;
    return gainsLittle && !problem().grouping ? kMostPermutedTokens / 2 : kMostPermutedTokens;
  }

  /// The fastest first.
  [[nodiscard]] SmallVector<Choices> waysToLoad(const Choices& tile, int64_t tokens) const {
    SmallVector<Choices> ways;
    // Fewer than three warpgroups leave the tensor cores idle at the start of each stage.
    const int64_t mostDeepTokens = tile.at("tile_m") > 128 ? 64 : problem().canRebiasWeights() ? 144 : 96;
    const auto addDepths = [&](const Choices& way) {
      for (const int64_t tileK : {256, 128, 64})
        if (tileK < 2 * problem().k && (tileK > 64 || way.empty()) &&
            (tileK < 256 || tokens <= (problem().grouping ? kMostPermutedTokens : mostDeepTokens)))
          ways.push_back(way.over({{"tile_k", tileK}}));
    };
    // Groups come and go, so their scales and tokens take longer to find, and a layer's weights can start early.
    if (tokens <= kMostPermutedTokens && problem().grouping && !tile.contains("split_k") &&
        !tile.contains("blocks_per_sm")) {
      const Choices own = {
          {"permute_k", 1}, {"loaders", 7}, {"scale_loaders", problem().isScaled() ? 4 : 3}, {"weight_loader", 1}};
      // FP8 tokens leave room for a fifth stage beside the L1 cache, which keeps enough loads under way for bursts.
      if (problem().isScaled() && tokens == 16 && tile.at("tile_m") <= 192 && problem().k > 1024)
        ways.push_back(own.over({{"tile_k", 256}, {"stages", 5}, {"burst", 2}}));
      addDepths(own);
    }
    const bool permutes = tokens <= mostPermutedTokens(tile);
    if (permutes) addDepths({{"permute_k", 1}, {"weight_loader", 0}});
    // Two consumers need an even number of stages for each producer's turn.
    if (tile.get("slice_k", 1) > 1 && !permutes) addDepths({{"loaders", 2}, {"weight_loader", 0}});
    if ((problem().isScaled() || tile.get("warpgroups", 0) == 3) && tokens > 64) addDepths({{"scale_loaders", 2}});
    addDepths({});
    return ways;
  }
};

}  // namespace

SmallVector<Candidate, 0> decodingCandidates(const Problem& problem) { return DecodingCandidates(problem).take(); }

}  // namespace warpsmith::matmul
