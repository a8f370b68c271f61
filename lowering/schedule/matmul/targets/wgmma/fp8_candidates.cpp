// What wgmma may do with FP8 on both sides.
#include "lowering/schedule/matmul/targets/wgmma/candidates.h"

namespace warpsmith::matmul {
namespace {

/// With more than this on its way to each multiprocessor, a short product's first stages arrive later.
constexpr int64_t kBytesInFlight = 110 << 10;

class Fp8Candidates : public CandidateList {
 public:
  explicit Fp8Candidates(const Problem& problem) : CandidateList(problem) {
    if (problem.sumDepth() < kLongestSum) {
      addShortSums();
    } else if (problem.grouping) {
      addGroupedSwapped();
      addGroupedUnswapped();
    } else {
      addDenseSwapped();
      addDenseUnswapped();
    }
  }

 private:
  /// Half of a short k saves less than its reduction takes. Beyond a few tokens, a tile width that fills the waves is
  /// mostly faster than the cost model would have it.
  void addStreamK(const Choices& choices, int64_t leastRows, int64_t mostRows) {
    if (problem().k >= 2048)
      all().push_back({choices.over({{"stream_k", 2}}), leastRows, mostRows, /*needsTiming=*/leastRows > 1});
  }

  /// These gain only where memory is much slower than L2, which a tuner finds out.
  void addSlabs(const Choices& choices, int64_t leastRows, int64_t mostRows) {
    all().push_back({choices.over({{"slab", 1024}}), leastRows, mostRows, /*needsTiming=*/true});
  }

  /// Two sums of a deep stage run before either is waited for, which a lone warpgroup needs.
  [[nodiscard]] int64_t deepK() const { return problem().k % 256 == 0 || problem().k > 2048 ? 256 : 128; }
  [[nodiscard]] Choices deep() const { return {{"tile_k", deepK()}, {"in_flight", 2}}; }
  /// One producer issues its loads in order. Others are needed only where it does more than start copies.
  [[nodiscard]] Choices fewProducers() const {
    return onlyCopies() ? Choices{{"loaders", problem().hasConstantWeights() ? 2 : 1}} : Choices();
  }
  [[nodiscard]] bool onlyCopies() const {
    return problem().tokens.isPlain() && problem().weights.isPlain() && problem().tokens.scaleType().isF32() &&
           problem().weights.scaleType().isF32();
  }

  /// Few tokens: the weights stream through the instruction's M side.
  void addDenseSwapped() {
    for (const int64_t weights : {narrowest(), 2 * narrowest()})
      for (const int64_t tokens : {8, 16, 24, 32, 48}) {
        const int64_t tileK = weights == 64 ? deepK() : 128;
        Choices choices = swapped(weights, tokens).over({{"tile_k", tileK}}).over(fewProducers());
        // The narrowest leave room for a block of the next launch, which PDL then starts at once. For 24 tokens that
        // takes a stage which a long k misses.
        const bool leavesRoom = tokens <= 16 || (tokens <= 24 && problem().k <= 4096);
        const int64_t stageRows = weights + (leavesRoom ? tokens : 0);
        const int64_t splitSums = leavesRoom ? tokens * weights * 4 : 0;
        if (!problem().hasConstantWeights())
          choices["stages"] = std::max<int64_t>((kBytesInFlight - splitSums) / (stageRows * tileK), 4);
        const int64_t mostRows = tokens == 8 ? 8 : std::min<int64_t>(3 * tokens, 64);
        addSplits(choices, tokens - 15, mostRows, /*mayShare=*/false);
        addStreamK(choices, tokens - 15, mostRows);
        if (tokens <= 32)
          add(swapped(weights, tokens).over({{"tile_k", tileK}, {"blocks_per_sm", 2}}), tokens - 15, tokens);
      }
  }

  void addDenseUnswapped() {
    for (const int64_t weights : {16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 256}) {
      const Choices tile = unswapped(64, weights);
      add(tile.over(fewProducers()), 17, 1024);
      if (weights <= 112) add(tile.over(deep()).over(fewProducers()), 17, 1024);
      if (llvm::is_contained({48, 64, 128}, weights)) add(tile.over({{"blocks_per_sm", 2}}), 17, 2048);
      if (llvm::is_contained({32, 64, 96, 128}, weights))
        add(tile.over({{"split_k", 2}}).over(fewProducers()), 33, 256);
      if (weights == 64) addStreamK(tile.over(deep()).over(fewProducers()), 17, 128);
      if (llvm::is_contained({32, 64}, weights)) add(tile.over({{"split_k", 4}}).over(fewProducers()), 33, 128);
    }
    for (int64_t weights = 32; weights <= 256; weights += 16) {
      const Choices tile = unswapped(128, weights);
      // Over a long k, multicast saves enough power to raise the clock; and one producer falls behind.
      const bool isLong = problem().k > 3072;
      const bool mayPair = weights >= 192 && weights % 64 == 0 && problem().k > 1024;
      add(tile, 65, !mayPair ? kAnyRows : isLong ? 2047 : 4095);
      if (mayPair) add(tile.over({{"multicast_b", 1}}), 1024, kAnyRows);
      if (weights <= 128 && !isLong) add(tile.over(fewProducers()), 65, 1024);
      if (weights <= 64 && isLong) add(tile.over(deep()), 65, 1024);
    }
    for (const int64_t weights : {48, 64, 96, 128}) add(unswapped(192, weights).over({{"warpgroups", 3}}), 129, 4096);
  }

  /// Longer runs of each row make up for the shorter k that a pair of blocks reads. And routing decides how many waves
  /// there are, so only the last is split.
  void adaptWidePair(Choices& choices) const {
    choices["tile_k"] = deepK();
    if (problem().layout == GroupLayout::Offsets && problem().groups <= kGroupsInBatch)
      choices["stream_k"] = std::exchange(choices["split_k"], 1);
  }

  void addGroupedSwapped() {
    // The stage before a layer's GEMM is short, and leaves memory idle.
    const Choices early = {{"prefetch", problem().followsGrouping ? 6 : 0}};
    for (int64_t weights = narrowest(); weights <= std::max<int64_t>(narrowest(), 256); weights *= 2) {
      // Constant weights fill the stages ahead of the wait, so the more of those the better.
      if (problem().hasConstantWeights() && weights < 256 && 8 * weights <= problem().n) continue;
      const bool mayShare = weights <= 128;
      const Choices tile = early.over({{"tile_k", weights == 64 ? deepK() : 128}});
      for (const auto [tokens, mostRows] : {std::pair(8, 2), {16, 8}}) {
        const size_t first = all().size();
        addSplits(swapped(weights, tokens).over(tile), 1, mostRows, mayShare);
        for (Candidate& each : llvm::drop_begin(all(), first))
          if (weights == 256 && each.choices["split_k"] == 2) adaptWidePair(each.choices);
      }
      for (const int64_t tokens : {32, 64}) {
        const Choices fitting = swapped(weights, tokens).over(tile).over({{"narrowest", 8}});
        const int64_t mostRows = problem().layout == GroupLayout::Offsets ? tokens * 3 / 4 : tokens;
        const int64_t leastRows = problem().hasConstantWeights() ? 2 : 1;
        add(fitting, leastRows, mostRows);
        if (weights == 256) addSlabs(fitting, 8, mostRows);
        if (mayShare) add(fitting.over({{"blocks_per_sm", 2}}), leastRows, mostRows);
      }
    }
  }

  void addGroupedUnswapped() {
    // With a short k the epilogue takes as long as the product, and two consumers hide each other's.
    const bool takesTurns = problem().layout == GroupLayout::Offsets && problem().k <= 384 &&
                            problem().stripWidth * problem().bands == 1 && problem().elementInputs == 0;
    if (takesTurns) add(unswapped(128, 128).over({{"pingpong", 1}}), 49, kAnyRows);
    for (const int64_t weights : {32, 64, 96, 128, 192, 256}) {
      if (weights == 96 && problem().hasExtremeScales()) continue;
      // Routing makes many groups too large for these.
      if ((problem().layout != GroupLayout::Offsets || problem().groups <= 8) &&
          weights < std::max<int64_t>(narrowest() + 1, 256)) {
        addSplits(unswapped(64, weights), 33, 128, /*mayShare=*/weights <= 128 && problem().k <= 2048);
        // Scales that pass through registers hold a deep stage up for too long.
        if ((weights == 64 || weights == 96) && onlyCopies())
          add(unswapped(64, weights).over(deep()).over(fewProducers()), 33, 128);
      }
      // Blocks that share weights drift apart over a long k, and then each reads them from memory.
      const bool pairs = weights > 128 && problem().k > (problem().layout == GroupLayout::Contiguous ? 1024 : 2048);
      const int64_t leastPaired = problem().layout == GroupLayout::Offsets ? 97 : 129;
      add(unswapped(128, weights), 33, takesTurns ? 48 : pairs ? leastPaired - 1 : kAnyRows);
      if (pairs) add(unswapped(128, weights).over({{"multicast_b", 1}}), leastPaired, kAnyRows);
      if (weights == 128) addSlabs(unswapped(128, weights), 33, kAnyRows);
      if (weights % 128 == 0 && problem().layout == GroupLayout::Offsets)
        add(unswapped(128, weights).over({{"narrowest", 16}}), 9, 48);
    }
  }

  /// Scales for 32 or 64 k, which take promoting so often that wide tiles do better to dequantise.
  void addShortSums() {
    for (const int64_t tokens : {8, 16, 32}) {
      const Choices tile =
          swapped(narrowest(), tokens).over({{"tile_k", narrowest() == 64 && tokens <= 16 ? deepK() : 128}});
      const int64_t least = tokens == 8 ? 1 : tokens / 2 + 1;
      addSplits(tile, least, tokens, /*mayShare=*/false);
      // Rows of scales are read a word at a time, from an L1 cache that has what shared memory leaves.
      const Choices sharing = tile.over({{"blocks_per_sm", 2}});
      addSplits(tokens <= 16 ? sharing.over({{"stages", 4}}) : sharing, least, tokens, /*mayShare=*/false);
    }
    if (canDequantise(problem())) return addDequantised();
    for (const int64_t weights : {32, 64, 128, 192, 256}) {
      addSplits(unswapped(64, weights), 33, kAnyRows, /*mayShare=*/true);
      add(unswapped(128, weights), 65, kAnyRows);
    }
  }

  void addDequantised() {
    // A small product does not win back two more launches.
    addSplits(unswapped(64, 32), 33, kAnyRows, /*mayShare=*/true);
    const Choices wide = {{"widen", 1}, {"multicast_a", problem().groups * problem().n * problem().k > 1 << 24}};
    const int64_t fewest = problem().stripWidth * problem().bands <= 128 ? 128 : 256;
    // With 64 tokens memory is the limit, and deep stages read it best.
    addSplits(swapped(fewest, 64).over(wide).over({{"tile_k", fewest == 128 ? deepK() : 128}}), 33, 64,
              /*mayShare=*/false);
    for (const int64_t tokens : {256, 128})
      for (const int64_t weights : {128, 256})
        addSplits(swapped(weights, tokens).over(wide), tokens / 2 + 1, kAnyRows, /*mayShare=*/false);
  }
};

}  // namespace

SmallVector<Candidate, 0> fp8Candidates(const Problem& problem) { return Fp8Candidates(problem).take(); }

}  // namespace warpsmith::matmul
