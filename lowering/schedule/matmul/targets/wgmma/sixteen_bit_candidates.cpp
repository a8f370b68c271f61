// What wgmma may do with bf16 or f16 on both sides.
#include "lowering/schedule/matmul/targets/wgmma/candidates.h"

namespace warpsmith::matmul {
namespace {

class SixteenBitCandidates : public CandidateList {
 public:
  explicit SixteenBitCandidates(const Problem& problem) : CandidateList(problem) {
    addSwapped();
    addUnswapped();
    if (problem.grouping) return;
    addFittedTokens();
    // A router's tokens are its larger operand, so neighbouring multiprocessors should share those. A split is for
    // few tokens.
    for (Candidate& each : all())
      if (problem.n <= 256 && each.choices.get("split_k", 1) == 1) each.choices["raster"] = 1;
  }

 private:
  /// One producer issues its loads in order.
  [[nodiscard]] Choices fewProducers() const {
    const bool onlyCopies = problem().tokens.isPlain() && problem().weights.isPlain();
    return onlyCopies && !problem().hasConstantWeights() ? Choices{{"loaders", 1}} : Choices();
  }

  /// With as few weights as a router has, a small tile serves for as long as it makes one wave.
  [[nodiscard]] int64_t rowsOfOneWave(int64_t tokens, int64_t weights) const {
    return problem().target.card.sms / (llvm::divideCeilSigned(problem().n, weights) * problem().groups) * tokens;
  }

  void addSwapped() {
    for (const int64_t tokens : {8, 16, 32, 64})
      for (const int64_t weights : {narrowest(), 2 * narrowest()}) {
        const Choices tile =
            swapped(weights, tokens).over({{"tile_k", weights <= 128 ? 128 : 64}}).over(fewProducers());
        if (problem().grouping && tokens > 16) add(tile.over(fittingGroups(tokens)), tokens / 8, 2 * tokens);
        addSplits(tile, tokens / 2 - 3, std::max(4 * tokens, rowsOfOneWave(tokens, weights)), /*mayShare=*/false);
        // Only a split can spread a router's weights.
        if (problem().k >= 2048) add(tile.over({{"split_k", 8}}), tokens / 2 - 3, 16 * tokens);
      }
    // Groups of about 64 tokens would often need a second tile of that width, and leave most of an unswapped one empty.
    if (problem().layout == GroupLayout::Offsets)
      add(swapped(std::max<int64_t>(narrowest(), 128), 96)
              .over({{"tile_k", 128}, {"narrowest", 32}})
              .over(fewProducers()),
          33, 72);
    // A third warpgroup makes one full wave of some widths.
    if (narrowest() == tile::kWarpgroupRows && !problem().grouping)
      for (const int64_t tokens : {16, 32, 64})
        add(swapped(192, tokens).over({{"warpgroups", 3}, {"tile_k", 128}}).over(fewProducers()), 1, tokens);
  }

  /// The M side comes in steps of 64, so a batch just beyond one is better off on the N side.
  void addFittedTokens() {
    for (const int64_t tokens : {48, 80, 96, 112, 144, 160, 176, 208, 224})
      for (const int64_t warpgroups : {2, 3}) {
        const Choices tile = {{"warpgroups", warpgroups}, {"tile_k", tokens <= 80 ? 128 : 64}};
        add(swapped(warpgroups * narrowest(), tokens).over(tile).over(fewProducers()), 65, 2047);
      }
  }

  void addUnswapped() {
    for (const int64_t weights : {32, 48, 64, 96, 128, 160, 192, 224, 256}) {
      // Biases beside the widest tiles need the producers' registers, which only a whole warpgroup can give up.
      const bool needsRegisters = weights > 192 && problem().columnInputs > 0;
      const Choices tile =
          Choices{{"tile_k", weights <= 64 ? 128 : 64}}.over(needsRegisters ? Choices() : fewProducers());
      // With no more weights than tokens, a swapped tile is the faster.
      const int64_t mostRows = std::max<int64_t>(1024, weights > 64 ? rowsOfOneWave(64, weights) : 0);
      if (weights <= 128) addSplits(unswapped(64, weights).over(tile), 33, mostRows, /*mayShare=*/false);
      // Over a long k, multicast saves enough power to raise the clock. It also keeps the blocks that share weights in
      // step, which narrow tiles for the ends of routed groups would otherwise not be.
      const bool isRouted = problem().layout == GroupLayout::Offsets && weights == 256 && problem().k >= 2048;
      const bool isLong = isRouted || (problem().grouping && problem().k > 2048 && weights >= 192);
      const int64_t leastPaired = isRouted ? 192 : 512;
      add(unswapped(128, weights).over(tile), 49, isLong ? leastPaired - 1 : weights == 256 ? 2047 : kAnyRows);
      Choices paired = unswapped(128, weights).over({{"multicast_b", 1}}).over(tile);
      if (isRouted) paired["narrowest"] = 32;
      if (weights >= 192) add(paired, leastPaired, kAnyRows);
    }
  }
};

}  // namespace

SmallVector<Candidate, 0> sixteenBitCandidates(const Problem& problem) { return SixteenBitCandidates(problem).take(); }

}  // namespace warpsmith::matmul
