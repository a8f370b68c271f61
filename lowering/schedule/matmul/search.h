// The plan search. One list of candidates serves a kernel's default variants, its `schedule` keys and the tuner.
#pragma once

#include "lowering/schedule/matmul/cost.h"

namespace warpsmith::matmul {

struct ScheduleKey {
  StringRef name;
  bool isBoolean = false;
};
ArrayRef<ScheduleKey> scheduleKeys();

/// The calls that a config is for. The last of a table takes all that are left.
struct Condition {
  /// The most rows of a group.
  int64_t rows = 0;
  /// If not 0, the most groups that can have rows.
  int64_t groups = 0;
  /// Every tile can copy its token scales in bulk.
  bool copiesScales = false;

  /// Calls of the same size may fail it, and go on to the next config.
  [[nodiscard]] bool isSpecialCase() const { return groups != 0 || copiesScales; }
};

/// The plans that compete for some calls.
struct SizeClass {
  Condition condition;
  /// The call at which their times are estimated.
  Load load;
  /// On a card that has no rates, the first that fits wins.
  SmallVector<Choices> candidates;
};

struct Config {
  Plan plan;
  Condition condition;

  bool operator==(const Config& other) const { return plan == other.plan; }
};

/// A kernel's variants. A call takes the first whose condition it meets.
using DispatchTable = SmallVector<Config, 0>;

/// Within what `pins` decide.
llvm::Expected<DispatchTable> searchPlans(const Problem& problem, const Choices& pins);

/// What the kernel's `schedule` pins. Reports a key that it does not know.
FailureOr<Choices> pinsOf(const ProgramBuilder& program);

/// What to add to `pins` for each distinct plan that is worth timing at so many rows of a group.
SmallVector<Choices> tuningCandidates(const Problem& problem, const Choices& pins, int64_t rows);

}  // namespace warpsmith::matmul
