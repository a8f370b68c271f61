// Which plans a kernel gets. For each of a few sizes of a group, the candidate with the lowest estimated time wins.
#include "lowering/schedule/matmul/cost.h"
#include "lowering/schedule/matmul/warp_mma.h"

namespace warpsmith::matmul {
namespace {

constexpr auto kRungRows = std::to_array<int64_t>({8, 16, 32, 64, 128, 256, 1024, 4096});
/// What one token sent to a few experts looks like, and the most groups for which that plan is used.
constexpr Load kOneToken = {1, 8};
constexpr int64_t kFewGroups = 16;

class Candidates {
 public:
  Candidates(const Problem& problem, Load load) : problem_(&problem), load_(load) {
    const bool widens = problem.sumDepth() < kLongestSum && canWiden(problem);
    if (load.rows <= 32)
      addSwapped();
    else if (widens)
      addWidened();
    else
      addUnswapped();
  }

  [[nodiscard]] ArrayRef<Choices> all() const { return all_; }

 private:
  /// Adds each split that leaves a block enough of k.
  void add(Choices choices, int64_t tokens, int64_t weights) {
    const int64_t tokenTiles = llvm::divideCeilSigned(load_.rows, tokens);
    choices.try_emplace("streaming", tokenTiles == 1 && load_.groups * problem_->n * problem_->k > 1 << 25);
    const int64_t tiles = load_.groups * tokenTiles * llvm::divideCeilSigned(problem_->n, weights);
    for (int64_t split = 1; split <= 4; split *= 2) {
      if (split > 1 && (problem_->k < 512 * split || tiles * split > 2 * usableSms(split))) break;
      choices["split_k"] = split;
      // Two blocks a multiprocessor hide each other's waits, if there are enough to go round.
      if (tokens <= 64 && tiles * split > usableSms(split) && !choices.contains("widen")) {
        all_.push_back(choices);
        all_.back()["blocks_per_sm"] = 2;
        // Rows of scales are read a word at a time, from a first-level cache that has what shared memory leaves.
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

  void addWidened() {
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

std::optional<Plan> bestPlan(const Problem& problem, const Target& target, const Choices& pins, Load load) {
  std::optional<Plan> best;
  const Candidates candidates(problem, load);
  for (const Choices& candidate : candidates.all()) {
    Choices choices = pins;
    choices.insert(candidate.begin(), candidate.end());
    const std::optional<Plan> plan = llvm::expectedToStdOptional(Plan::make(problem, target, choices));
    if (plan && (!best || estimateClocks(problem, *plan, load) < estimateClocks(problem, *best, load))) best = plan;
  }
  return best;
}

SmallVector<Rung> climb(const Problem& problem, const Target& target, const Choices& pins) {
  SmallVector<Rung> ladder;
  for (const int64_t rows : kRungRows)
    if (const std::optional<Plan> plan = bestPlan(problem, target, pins, {rows, problem.groups})) {
      const std::optional<Plan> copying =
          problem.grouping ? plan : bestPlan(problem, target, pins, {rows, 1, /*copiesScales=*/true});
      if (copying && *copying != *plan)
        ladder.push_back({.plan = *copying, .rows = rows, .needsCopies = true});
      else if (!ladder.empty() && ladder.back().plan == *plan)
        ladder.pop_back();
      ladder.push_back({*plan, rows});
    }
  // The host cannot tell how many masked groups are empty.
  if (ladder.empty() || problem.groups <= kFewGroups || problem.layout == GroupLayout::Masked) return ladder;
  if (const std::optional<Plan> plan = bestPlan(problem, target, pins, kOneToken); plan && *plan != ladder.front().plan)
    ladder.insert(ladder.begin(), {*plan, kRungRows.front(), kFewGroups});
  return ladder;
}

}  // namespace

llvm::Expected<Plan> repairPlan(const Problem& problem, const Target& target) {
  return Plan::make(problem, target, {{"swap_ab", 1}, {"tile_n", 8}, {"stages", 3}});
}

FailureOr<SmallVector<Rung>> choosePlans(ProgramBuilder& program, const Problem& problem) {
  if (failed(program.verifyScheduleKeys(Plan::keys()))) return failure();
  Choices pins;
  for (const StringRef key : Plan::keys())
    if (const std::optional<int64_t> value = program.pinned(key)) pins[key.str()] = *value;

  if (problem.warpMma) return chooseWarpMmaPlans(program, problem, pins);
  const bool pinsTile = pins.contains("swap_ab") || pins.contains("tile_m") || pins.contains("tile_n");
  SmallVector<Rung> ladder = pinsTile ? SmallVector<Rung>() : climb(problem, program.target(), pins);
  if (!ladder.empty()) return ladder;
  llvm::Expected<Plan> plan = Plan::make(problem, program.target(), pins);
  if (!plan) return emitError(program.getLoc()) << "schedule: " << llvm::toString(plan.takeError());
  return SmallVector<Rung>{{*plan}};
}

}  // namespace warpsmith::matmul
