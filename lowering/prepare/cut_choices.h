// Where to cut one stage in two.
#pragma once

#include "lowering/prepare/stage_trial.h"

namespace warpsmith {

struct Cut {
  /// What the new, earlier stage stores.
  SmallVector<Value> values;
  StringRef name;
  /// For the report.
  Location location;
  std::string reason;
};

/// A cut that the stage's ops call for by themselves: between two products, or where one launch would repeat much work
/// or leave most SMs idle. It may have split a reduction in two for that, so the cut must be made.
std::optional<Cut> findEvidentCut(Operation* end);

/// A cut near what the schedule refused. Nothing if the stage cannot be made smaller.
std::optional<Cut> findCutFor(const Refusal& refusal, Operation* end);

}  // namespace warpsmith
