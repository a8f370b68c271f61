// Hopper's wgmma: its formats, mainloops and candidate plans. It applies no scales.
#include <numeric>

#include "lowering/schedule/matmul/targets/instruction_planner.h"

namespace warpsmith::matmul {
namespace {

constexpr int64_t kAnyRows = std::numeric_limits<int64_t>::max();
/// With more than this on its way to each multiprocessor, a short product's first stages arrive later.
constexpr int64_t kBytesInFlight = 110 << 10;

Choices swapped(int64_t weights, int64_t tokens) { return {{"swap_ab", 1}, {"tile_m", weights}, {"tile_n", tokens}}; }
Choices unswapped(int64_t tokens, int64_t weights) { return {{"swap_ab", 0}, {"tile_m", tokens}, {"tile_n", weights}}; }

/// Lists what the cost model chooses from, and settles by rule what it cannot tell apart.
class Candidates {
 public:
  explicit Candidates(const Problem& problem)
      : problem_(&problem), narrowest_(llvm::divideCeilSigned(problem.stripWidth, 64) * 64 * problem.bands) {
    if (problem.weights.decodedType) {
      addDecoded();
    } else if (!problem.isScaled()) {
      addSixteenBit();
    } else if (problem.sumDepth() < kLongestSum) {
      addShortSums();
    } else if (problem.grouping) {
      addGroupedSwapped();
      addGroupedUnswapped();
    } else {
      addDenseSwapped();
      addDenseUnswapped();
    }
    // No usual tile holds whole strips of an odd width.
    if (const int64_t width = std::lcm<int64_t>(problem.stripWidth, 8); 256 % width != 0 && 192 % width != 0)
      for (const int64_t tokens : {64, 128}) add(unswapped(tokens, width * problem.bands), 1, kAnyRows);
  }

  [[nodiscard]] SmallVector<Candidate, 0> all() const { return all_; }

 private:
  void add(const Choices& choices, int64_t leastRows, int64_t mostRows) {
    all_.push_back({choices, leastRows, mostRows});
  }

  /// With each split that leaves a block enough of k, and a second block on each multiprocessor if `mayShare`.
  void addSplits(const Choices& choices, int64_t leastRows, int64_t mostRows, bool mayShare) {
    for (int64_t split = 1; split <= 4 && (split == 1 || problem_->k >= 512 * split); split *= 2) {
      const Choices own = choices.over({{"split_k", split}});
      add(own, leastRows, mostRows);
      if (mayShare) add(Choices{{"blocks_per_sm", 2}}.over(own), leastRows, mostRows);
    }
  }

  /// Half of a short k saves less than its reduction takes. Beyond a few tokens, a tile width that fills the waves is
  /// mostly faster than the cost model would have it.
  void addStreamK(const Choices& choices, int64_t leastRows, int64_t mostRows) {
    if (problem_->k >= 2048)
      all_.push_back({choices.over({{"stream_k", 2}}), leastRows, mostRows, /*needsTiming=*/leastRows > 1});
  }

  /// These gain only where memory is much slower than L2, which a tuner finds out.
  void addSlabs(const Choices& choices, int64_t leastRows, int64_t mostRows) {
    all_.push_back({choices.over({{"slab", 1024}}), leastRows, mostRows, /*needsTiming=*/true});
  }

  /// Two sums of a deep stage run before either is waited for, which a lone warpgroup needs.
  [[nodiscard]] int64_t deepK() const { return problem_->k % 256 == 0 || problem_->k > 2048 ? 256 : 128; }
  [[nodiscard]] Choices deep() const { return {{"tile_k", deepK()}, {"in_flight", 2}}; }
  /// One producer issues its loads in order. Others are needed only where it does more than start copies.
  [[nodiscard]] Choices fewProducers() const {
    return onlyCopies() ? Choices{{"loaders", problem_->hasConstantWeights() ? 2 : 1}} : Choices();
  }
  [[nodiscard]] bool onlyCopies() const {
    return problem_->tokens.isPlain() && problem_->weights.isPlain() && problem_->tokens.scaleType().isF32() &&
           problem_->weights.scaleType().isF32();
  }

  /// Few tokens: the weights stream through the instruction's M side.
  void addDenseSwapped() {
    for (const int64_t weights : {narrowest_, 2 * narrowest_})
      for (const int64_t tokens : {8, 16, 24, 32, 48}) {
        const int64_t tileK = weights == 64 ? deepK() : 128;
        Choices choices = swapped(weights, tokens).over({{"tile_k", tileK}}).over(fewProducers());
        // The narrowest leave room for a block of the next launch, which PDL then starts at once. For 24 tokens that
        // takes a stage which a long k misses.
        const bool leavesRoom = tokens <= 16 || (tokens <= 24 && problem_->k <= 4096);
        const int64_t stageRows = weights + (leavesRoom ? tokens : 0);
        const int64_t splitSums = leavesRoom ? tokens * weights * 4 : 0;
        if (!problem_->hasConstantWeights())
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
      const bool isLong = problem_->k > 3072;
      const bool mayPair = weights >= 192 && weights % 64 == 0 && problem_->k > 1024;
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
    if (problem_->layout == GroupLayout::Offsets && problem_->groups <= kGroupsInBatch)
      choices["stream_k"] = std::exchange(choices["split_k"], 1);
  }

  void addGroupedSwapped() {
    // The stage before a layer's GEMM is short, and leaves memory idle.
    const Choices early = {{"prefetch", problem_->followsGrouping ? 6 : 0}};
    for (int64_t weights = narrowest_; weights <= std::max<int64_t>(narrowest_, 256); weights *= 2) {
      // Constant weights fill the stages ahead of the wait, so the more of those the better.
      if (problem_->hasConstantWeights() && weights < 256 && 8 * weights <= problem_->n) continue;
      const bool mayShare = weights <= 128;
      const Choices tile = early.over({{"tile_k", weights == 64 ? deepK() : 128}});
      for (const auto [tokens, mostRows] : {std::pair(8, 2), {16, 8}}) {
        const size_t first = all_.size();
        addSplits(swapped(weights, tokens).over(tile), 1, mostRows, mayShare);
        for (Candidate& each : llvm::drop_begin(all_, first))
          if (weights == 256 && each.choices["split_k"] == 2) adaptWidePair(each.choices);
      }
      for (const int64_t tokens : {32, 64}) {
        const Choices fitting = swapped(weights, tokens).over(tile).over({{"narrowest", 8}});
        const int64_t mostRows = problem_->layout == GroupLayout::Offsets ? tokens * 3 / 4 : tokens;
        const int64_t leastRows = problem_->hasConstantWeights() ? 2 : 1;
        add(fitting, leastRows, mostRows);
        if (weights == 256) addSlabs(fitting, 8, mostRows);
        if (mayShare) add(fitting.over({{"blocks_per_sm", 2}}), leastRows, mostRows);
      }
    }
  }

  void addGroupedUnswapped() {
    // With a short k the epilogue takes as long as the product, and two consumers hide each other's.
    const bool takesTurns = problem_->layout == GroupLayout::Offsets && problem_->k <= 384 &&
                            problem_->stripWidth * problem_->bands == 1 && problem_->elementInputs == 0;
    if (takesTurns) add(unswapped(128, 128).over({{"pingpong", 1}}), 49, kAnyRows);
    for (const int64_t weights : {32, 64, 96, 128, 192, 256}) {
      if (weights == 96 && problem_->hasExtremeScales()) continue;
      // Routing makes many groups too large for these.
      if ((problem_->layout != GroupLayout::Offsets || problem_->groups <= 8) &&
          weights < std::max<int64_t>(narrowest_ + 1, 256)) {
        addSplits(unswapped(64, weights), 33, 128, /*mayShare=*/weights <= 128 && problem_->k <= 2048);
        // Scales that pass through registers hold a deep stage up for too long.
        if ((weights == 64 || weights == 96) && onlyCopies())
          add(unswapped(64, weights).over(deep()).over(fewProducers()), 33, 128);
      }
      // Blocks that share weights drift apart over a long k, and then each reads them from memory.
      const bool pairs = weights > 128 && problem_->k > (problem_->layout == GroupLayout::Contiguous ? 1024 : 2048);
      const int64_t leastPaired = problem_->layout == GroupLayout::Offsets ? 97 : 129;
      add(unswapped(128, weights), 33, takesTurns ? 48 : pairs ? leastPaired - 1 : kAnyRows);
      if (pairs) add(unswapped(128, weights).over({{"multicast_b", 1}}), leastPaired, kAnyRows);
      if (weights == 128) addSlabs(unswapped(128, weights), 33, kAnyRows);
      if (weights % 128 == 0 && problem_->layout == GroupLayout::Offsets)
        add(unswapped(128, weights).over({{"narrowest", 16}}), 9, 48);
    }
  }

  /// Groups that routing sizes take the narrowest MMA that holds them.
  [[nodiscard]] Choices fittingGroups(int64_t tokens) const {
    const bool fits = problem_->layout == GroupLayout::Offsets && tokens > 16;
    return fits ? Choices{{"narrowest", tokens > 64 ? 32 : 8}} : Choices();
  }

  /// Decoding is the limit, so what counts is an even share of the weights for each multiprocessor.
  void addDecoded() {
    for (const int64_t tokens : {8, 16, 32, 64, 128, 256})
      for (int64_t weights = narrowest_; weights <= std::max<int64_t>(narrowest_, 256); weights += narrowest_)
        for (const int64_t tileK : {tokens <= 32 ? 256 : 128, tokens <= 32 ? 128 : 64}) {
          Choices tile = swapped(weights, tokens).over({{"tile_k", tileK}});
          if (weights == 192 * problem_->bands) tile["warpgroups"] = 3;
          const int64_t leastRows = problem_->grouping ? tokens / 8 : tokens / 2 - 3;
          const int64_t mostRows = tokens < 64 ? 4 * tokens : kAnyRows;
          if (problem_->grouping && tokens > 16)
            add(tile.over(fittingGroups(tokens)), leastRows, mostRows);
          else
            addSplits(tile, leastRows, mostRows, /*mayShare=*/weights <= 128 && tokens <= 32);
        }
  }

  void addSixteenBit() {
    const Choices few = problem_->tokens.isPlain() && problem_->weights.isPlain() && !problem_->hasConstantWeights()
                            ? Choices{{"loaders", 1}}
                            : Choices();
    for (const int64_t tokens : {8, 16, 32, 64})
      for (const int64_t weights : {narrowest_, 2 * narrowest_}) {
        const Choices tile = swapped(weights, tokens).over({{"tile_k", weights <= 128 ? 128 : 64}}).over(few);
        if (problem_->grouping && tokens > 16) add(tile.over(fittingGroups(tokens)), tokens / 8, 2 * tokens);
        addSplits(tile, tokens / 2 - 3, 4 * tokens, /*mayShare=*/false);
        // A router has so few weights that only a split can spread them.
        if (problem_->k >= 2048) add(tile.over({{"split_k", 8}}), tokens / 2 - 3, 16 * tokens);
      }
    for (const int64_t weights : {32, 48, 64, 96, 128, 160, 192, 224, 256}) {
      const Choices tile = Choices{{"tile_k", weights <= 64 ? 128 : 64}}.over(few);
      if (weights <= 128) addSplits(unswapped(64, weights).over(tile), 33, 1024, /*mayShare=*/false);
      add(unswapped(128, weights).over(tile), 49, weights == 256 ? 2047 : kAnyRows);
      if (weights >= 192) add(unswapped(128, weights).over({{"multicast_b", 1}}).over(tile), 512, kAnyRows);
    }
  }

  /// Scales for 32 or 64 k, which take promoting so often that wide tiles do better to dequantise.
  void addShortSums() {
    for (const int64_t tokens : {8, 16, 32}) {
      const Choices tile =
          swapped(narrowest_, tokens).over({{"tile_k", narrowest_ == 64 && tokens <= 16 ? deepK() : 128}});
      const int64_t least = tokens == 8 ? 1 : tokens / 2 + 1;
      addSplits(tile, least, tokens, /*mayShare=*/false);
      // Rows of scales are read a word at a time, from an L1 cache that has what shared memory leaves.
      const Choices sharing = tile.over({{"blocks_per_sm", 2}});
      addSplits(tokens <= 16 ? sharing.over({{"stages", 4}}) : sharing, least, tokens, /*mayShare=*/false);
    }
    if (canDequantise(*problem_)) return addDequantised();
    for (const int64_t weights : {32, 64, 128, 192, 256}) {
      addSplits(unswapped(64, weights), 33, kAnyRows, /*mayShare=*/true);
      add(unswapped(128, weights), 65, kAnyRows);
    }
  }

  void addDequantised() {
    // A small product does not win back two more launches.
    addSplits(unswapped(64, 32), 33, kAnyRows, /*mayShare=*/true);
    const Choices wide = {{"widen", 1}, {"multicast_a", problem_->groups * problem_->n * problem_->k > 1 << 24}};
    const int64_t narrowest = problem_->stripWidth * problem_->bands <= 128 ? 128 : 256;
    // With 64 tokens memory is the limit, and deep stages read it best.
    addSplits(swapped(narrowest, 64).over(wide).over({{"tile_k", narrowest == 128 ? deepK() : 128}}), 33, 64,
              /*mayShare=*/false);
    for (const int64_t tokens : {256, 128})
      for (const int64_t weights : {128, 256})
        addSplits(swapped(weights, tokens).over(wide), tokens / 2 + 1, kAnyRows, /*mayShare=*/false);
  }

  const Problem* problem_;
  /// The fewest weights of a swapped tile.
  int64_t narrowest_;
  SmallVector<Candidate, 0> all_;
};

class WgmmaPlanner : public InstructionPlanner {
 public:
  [[nodiscard]] StringRef codeNames() const override { return "bf16, f16, e4m3, e5m2"; }

  llvm::Error checkFormats(const Problem& problem, StringRef machine) const override {
    if (!problem.isScaled()) return llvm::Error::success();
    for (const Operand* operand : {&problem.tokens, &problem.weights}) {
      const StringRef name = operand->name;
      if (fuse::elementBits(operand->codeType()) != 8 && (operand != &problem.weights || !decodedWeights(problem)))
        return refuse(
            "{0}: {1} multiplies e4m3 and e5m2, not {2}, and takes e2m1 only as weights; FP6 and FP4 activations need "
            "sm_120a or sm_121a",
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
    if (choices.isOn("widen")) return &dequantisedMainloop();
    return problem.isScaled() ? &promotedMainloop() : &unscaledMainloop();
  }

  [[nodiscard]] tile::MmaAtom atom(Type a, Type b, Type /*scale*/) const override {
    return tile::WgmmaAttr::get(a.getContext(), a, b);
  }

  [[nodiscard]] SmallVector<Candidate, 0> candidates(const Problem& problem, const Choices& pins) const override {
    if (pins.contains("swap_ab") || pins.contains("tile_m") || pins.contains("tile_n")) return {};
    return Candidates(problem).all();
  }
};

}  // namespace

const InstructionPlanner& wgmmaPlanner() { return instanceOf<WgmmaPlanner>(); }

}  // namespace warpsmith::matmul
