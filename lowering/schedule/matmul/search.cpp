#include "lowering/schedule/matmul/search.h"

#include "lowering/schedule/matmul/targets/instruction_planner.h"

namespace warpsmith::matmul {
namespace {

std::optional<Plan> bestPlan(const Problem& problem, const Choices& pins, const SizeClass& size) {
  std::optional<Plan> best;
  for (Choices candidate : size.candidates) {
    if (candidate.contains("tile_k")) candidate["tile_k"] = std::max(candidate["tile_k"], problem.tokens.prologue.line);
    std::optional<Plan> plan = llvm::expectedToStdOptional(Plan::make(problem, pins.over(candidate)));
    if (plan && !problem.target.card.rates) return plan;
    if (plan && (!best || estimateClocks(problem, *plan, size.load) < estimateClocks(problem, *best, size.load)))
      best = plan;
  }
  return best;
}

/// Tiles that no estimate ranks yet, so that only a timing can choose them.
SmallVector<Choices> unrankedCandidates(int64_t rows) {
  SmallVector<Choices> all;
  if (rows <= 128)
    for (const int64_t weights : {64, 128})
      for (const int64_t split : {1, 2, 4, 8})
        all.push_back({{"swap_ab", 1}, {"tile_n", rows}, {"tile_m", weights}, {"split_k", split}});
  for (const auto [m, n] : {std::pair(64, 128), {128, 64}, {128, 128}, {128, 192}, {128, 256}, {256, 64}, {256, 128}}) {
    if (m > rows) continue;
    const Choices tile = {{"swap_ab", 0}, {"tile_m", m}, {"tile_n", n}};
    all.append({tile, tile.over({{"multicast_a", 1}}), tile.over({{"multicast_b", 1}})});
  }
  return all;
}

}  // namespace

ArrayRef<ScheduleKey> scheduleKeys() {
  static constexpr auto kKeys = std::to_array<ScheduleKey>({{"swap_ab", true},
                                                            {"tile_m"},
                                                            {"tile_n"},
                                                            {"tile_k"},
                                                            {"stages"},
                                                            {"split_k"},
                                                            {"pingpong", true},
                                                            {"widen", true},
                                                            {"warpgroups"},
                                                            {"pass_n"},
                                                            {"in_flight"},
                                                            {"loaders"},
                                                            {"blocks_per_sm"},
                                                            {"multicast_a", true},
                                                            {"multicast_b", true},
                                                            {"raster"},
                                                            {"streaming", true},
                                                            {"tma_store", true},
                                                            {"narrowest"}, {"weight_loader", true}, {"prefetch"}, {"emulate_sm120", true}});
  return kKeys;
}

FailureOr<Choices> pinsOf(const ProgramBuilder& program) {
  const auto names = llvm::map_to_vector(scheduleKeys(), [](const ScheduleKey& key) { return key.name; });
  if (failed(program.verifyScheduleKeys(names))) return failure();
  Choices pins;
  for (const StringRef name : names)
    if (const std::optional<int64_t> value = program.pinned(name)) pins[name.str()] = *value;
  return pins;
}

llvm::Expected<DispatchTable> searchPlans(const Problem& problem, const Choices& pins) {
  DispatchTable table;
  for (const SizeClass& size : problem.instruction->sizeClasses(problem, pins)) {
    const std::optional<Plan> plan = bestPlan(problem, pins, size);
    if (!plan) continue;
    // A config takes over the calls of those before it that have its plan.
    while (!size.condition.isSpecialCase() && !table.empty() && table.back().plan == *plan) table.pop_back();
    table.push_back({*plan, size.condition});
  }
  while (!table.empty() && table.back().condition.isSpecialCase()) table.pop_back();
  if (!table.empty()) return table;
  llvm::Expected<Plan> plan = Plan::make(problem, pins);
  if (!plan) return plan.takeError();
  return DispatchTable{{*plan}};
}

SmallVector<Choices> tuningCandidates(const Problem& problem, const Choices& pins, int64_t rows) {
  const SmallVector<SizeClass> sizes = problem.instruction->sizeClasses(problem, pins);
  const auto* own = llvm::find_if(
      sizes, [&](const SizeClass& size) { return !size.condition.isSpecialCase() && rows <= size.condition.rows; });
  SmallVector<Choices> all =
      sizes.empty() ? SmallVector<Choices>() : (own == sizes.end() ? sizes.back() : *own).candidates;
  all.append(unrankedCandidates(rows));

  SmallVector<Choices> distinct;
  SmallVector<DispatchTable> seen;
  for (Choices& candidate : all) {
    std::erase_if(candidate, [&](const auto& choice) { return pins.contains(choice.first); });
    const std::optional<DispatchTable> table = llvm::expectedToStdOptional(searchPlans(problem, pins.over(candidate)));
    if (candidate.empty() || !table || llvm::is_contained(seen, *table)) continue;
    seen.push_back(*table);
    distinct.push_back(candidate);
  }
  return distinct;
}

}  // namespace warpsmith::matmul
