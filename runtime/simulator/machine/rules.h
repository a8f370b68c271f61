// The rules that kernels of other libraries break, and that a test may therefore waive. See docs/simulator.md.
#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <string_view>

#include "runtime/simulator/fault.h"

namespace warpsmith::sim {

enum class Rule {
  FenceBefore,
  FenceAfter,
  FenceAfterOperands,
  IssueOrder,
  WaitBeforeUse,
  OwnLanes,
  FenceAfterLoads,
  WaitBeforeExit
};

class Rules {
 public:
  /// False if no rule has that name.
  bool waive(std::string_view name) {
    const size_t index = std::ranges::find(kNames, name) - kNames.begin();
    if (index < kNames.size()) waived_.set(index);
    return index < kNames.size();
  }
  bool enforces(Rule rule) const { return !waived_[static_cast<size_t>(rule)]; }

  /// A fault that ends with the rule's name.
  template <class... Parts>
  [[noreturn]] static void broken(Rule rule, const Parts&... parts) {
    misuse(parts..., " [", kNames[static_cast<size_t>(rule)], "]");
  }

 private:
  static constexpr std::array<std::string_view, 8> kNames = {
      "fence-before",    "fence-after", "fence-after-operands", "issue-order",
      "wait-before-use", "own-lanes",   "fence-after-loads",    "wait-before-exit"};

  std::bitset<kNames.size()> waived_;
};

}  // namespace warpsmith::sim
