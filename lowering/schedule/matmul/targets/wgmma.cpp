// Hopper's wgmma: its formats, mainloops and candidate plans. It applies no scales.
#include "lowering/schedule/matmul/targets/instruction_planner.h"

namespace warpsmith::matmul {
namespace {

constexpr auto kClassRows = std::to_array<int64_t>({8, 16, 32, 64, 128, 256, 1024, 4096});
/// What one token sent to a few experts looks like, and the most groups for which that plan is used.
constexpr Load kOneToken = {1, 8};
constexpr int64_t kFewGroups = 16;

class Candidates {
 public:
  Candidates(const Problem& problem, Load load) : problem_(&problem), load_(load) {
    const bool dequantises = problem.sumDepth() < kLongestSum && canDequantise(problem);
    if (load.rows <= 32)
      addSwapped();
    else if (dequantises)
      addDequantised();
    else
      addUnswapped();
  }

  [[nodiscard]] SmallVector<Choices> all() const { return all_; }

 private:
  /// Adds each split that leaves a block enough of k.
  void add(Choices choices, int64_t tokens, int64_t weights) {
    const int64_t tokenTiles = llvm::divideCeilSigned(load_.rows, tokens);
    const int64_t tiles = load_.groups * tokenTiles * llvm::divideCeilSigned(problem_->n, weights);
    for (int64_t split = 1; split <= 4; split *= 2) {
      if (split > 1 && (problem_->k < 512 * split || tiles * split > 2 * problem_->target.card.usableSms(split))) break;
      choices["split_k"] = split;
      // Two blocks a multiprocessor hide each other's waits, if there are enough to go round.
      if (tokens <= 64 && tiles * split > problem_->target.card.usableSms(split) && !choices.contains("widen")) {
        all_.push_back(choices);
        all_.back()["blocks_per_sm"] = 2;
        // Rows of scales are read a word at a time, from an L1 cache that has what shared memory leaves.
        if (problem_->sumDepth() < kLongestSum && tokens <= 16) all_.back()["stages"] = 4;
      }
      all_.push_back(choices);
    }
  }

  /// Few tokens: the weights stream through the instruction's M side.
  void addSwapped() {
    // Groups differ in size, and spare columns cost little unless each needs promoting often.
    const bool hasShortSums = problem_->sumDepth() < kLongestSum;
    const int64_t tokens =
        std::clamp<int64_t>(load_.rows * (problem_->grouping && !hasShortSums ? 2 : 1), 8, hasShortSums ? 32 : 64);
    const int64_t narrowest = llvm::divideCeilSigned(problem_->stripWidth, 64) * 64 * problem_->bands;
    const bool deepens = narrowest == 64 && tokens <= (hasShortSums ? 16 : 32) && problem_->k % 256 == 0;
    add({{"swap_ab", 1}, {"tile_m", narrowest}, {"tile_n", tokens}, {"tile_k", deepens ? 256 : 128}}, tokens,
        narrowest);
  }

  void addUnswapped() {
    for (const int64_t tokens : {64, 128})
      for (const int64_t weights : {32, 64, 96, 128, 192, 256}) {
        if (tokens > load_.rows || (weights == 96 && problem_->hasExtremeScales())) continue;
        const bool pairs = tokens == 128 && weights > 128 && load_.rows >= 256 && problem_->k > 1024;
        add({{"swap_ab", 0}, {"tile_m", tokens}, {"tile_n", weights}, {"multicast_b", pairs}}, tokens, weights);
      }
  }

  void addDequantised() {
    // A small product does not win back two more launches.
    add({{"swap_ab", 0}, {"tile_m", 64}, {"tile_n", 32}}, 64, 32);
    const bool pairs = load_.groups * problem_->n * problem_->k > 1 << 24;
    const int64_t narrowest = problem_->stripWidth * problem_->bands <= 128 ? 128 : 256;
    // With 64 tokens memory is the limit, and deep stages read it best.
    if (load_.rows == 64)
      return add({{"widen", 1},
                  {"swap_ab", 1},
                  {"tile_m", narrowest},
                  {"tile_n", 64},
                  {"multicast_a", pairs},
                  {"tile_k", narrowest == 128 && problem_->k % 256 == 0 ? 256 : 128}},
                 64, narrowest);
    for (const int64_t tokens : {256, 128})
      for (const int64_t weights : {128, 256})
        if (tokens <= load_.rows)
          add({{"widen", 1}, {"swap_ab", 1}, {"tile_m", weights}, {"tile_n", tokens}, {"multicast_a", pairs}}, tokens,
              weights);
  }

  const Problem* problem_;
  Load load_;
  SmallVector<Choices> all_;
};

class WgmmaPlanner : public InstructionPlanner {
 public:
  [[nodiscard]] StringRef codeNames() const override { return "e4m3, e5m2"; }

  llvm::Error checkFormats(const Problem& problem, StringRef machine) const override {
    for (const Operand* operand : {&problem.tokens, &problem.weights}) {
      const StringRef name = operand->name;
      if (fuse::elementBits(operand->codeType()) != 8)
        return refuse("{0}: {1} multiplies e4m3 and e5m2, not {2}; FP6 and FP4 need sm_120a or sm_121a", name, machine,
                      fuse::codeName(operand->codeType()));
      if (!operand->hasOrdinaryBlock())
        return refuse("{0}: a scale covers 32, 64, a multiple of 128 or all of k, not {1}", name, operand->blockK);
    }
    return llvm::Error::success();
  }

  [[nodiscard]] llvm::Expected<const Mainloop*> mainloop(const Problem& /*problem*/,
                                                         const Choices& choices) const override {
    return choices.isOn("widen") ? &dequantisedMainloop() : &promotedMainloop();
  }

  [[nodiscard]] tile::MmaAtom atom(Type a, Type b, Type /*scale*/) const override {
    return tile::WgmmaAttr::get(a.getContext(), a, b);
  }

  [[nodiscard]] SmallVector<SizeClass> sizeClasses(const Problem& problem, const Choices& pins) const override {
    SmallVector<SizeClass> classes;
    if (pins.contains("swap_ab") || pins.contains("tile_m") || pins.contains("tile_n")) return classes;
    const auto add = [&](Condition condition, Load load) {
      classes.push_back({condition, load, Candidates(problem, load).all()});
    };
    // The host cannot tell how many masked groups are empty.
    if (problem.groups > kFewGroups && problem.layout != GroupLayout::Masked)
      add({kClassRows.front(), kFewGroups}, kOneToken);
    for (const int64_t rows : kClassRows) {
      add({rows}, {rows, problem.groups});
    }
    return classes;
  }
};

}  // namespace

const InstructionPlanner& wgmmaPlanner() { return instanceOf<WgmmaPlanner>(); }

}  // namespace warpsmith::matmul
