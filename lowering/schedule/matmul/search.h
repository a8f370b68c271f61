// The plan search. One list of candidates serves a kernel's default variants, its `schedule` keys and the tuner.
#pragma once

#include "lowering/schedule/matmul/cost.h"

namespace warpsmith::matmul {

struct ScheduleKey {
  StringRef name;
  bool isBoolean = false;
};
ArrayRef<ScheduleKey> scheduleKeys();

/// What the kernel's `schedule` pins. Reports a key that it does not know.
FailureOr<Choices> pinsOf(const ProgramBuilder& program);

/// A plan that competes for the calls with so many rows in a group.
struct Candidate {
  Choices choices;
  int64_t leastRows = 1, mostRows = std::numeric_limits<int64_t>::max();
  /// The cost model cannot tell when it wins, so only a tuner takes it.
  bool needsTiming = false;

  [[nodiscard]] bool serves(int64_t rows) const { return leastRows <= rows && rows <= mostRows; }
};

/// A kernel's variants, and which of them a call takes.
struct DispatchTable {
  /// A call takes the first that has room for its `expectedTokens`, or else the last.
  struct Range {
    int64_t mostTokens;
    size_t plan;
  };
  /// A launch takes the first for which it has the multiprocessors, or else the last.
  struct Column {
    int64_t sms;
    SmallVector<Range> ranges;
  };

  /// The plan of a call on the target's own card.
  [[nodiscard]] const Plan& planFor(int64_t tokens) const;

  SmallVector<Plan, 0> plans;
  SmallVector<Column, 3> columns;
};

/// Within what `pins` decide.
llvm::Expected<DispatchTable> searchPlans(const Problem& problem, const Choices& pins);
/// One plan for every call, however slow.
llvm::Expected<DispatchTable> firstPlan(const Problem& problem, const Choices& pins);

/// The numbers of tokens at which the search tells plans apart, rising.
SmallVector<int64_t> searchedSizes(const Problem& problem);

/// For each of `sizes` tokens: what to add to `pins` for each distinct plan that is worth timing there.
SmallVector<SmallVector<Choices, 0>> tuningCandidates(const Problem& problem, const Choices& pins,
                                                      ArrayRef<int64_t> sizes);

}  // namespace warpsmith::matmul
