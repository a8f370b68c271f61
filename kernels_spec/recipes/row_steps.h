// What every recipe that works on rows needs: their size, their schedules' keys, stages, and ranges for `verify`.
#pragma once

#include "dialects/fuse/builder.h"
#include "kernels_spec/keys/entry.h"

namespace warpsmith {

/// A size that is given at launch.
inline constexpr int64_t kRows = ShapedType::kDynamic;

/// The `schedule` keys of the rows schedule.
std::vector<Key> rowScheduleKeys();

/// The `schedule` keys of the segments schedule.
std::vector<Key> segmentScheduleKeys();

/// Ends a stage of the kernel, and returns the values as later stages read them.
SmallVector<Value> addStage(fuse::Builder& builder, StringRef name, ValueRange values);

/// Tells `warpsmith verify` to draw an input from this range.
NamedAttribute sampleRange(OpBuilder& builder, int64_t low, int64_t high);
/// Up to a size that is given at launch, such as "T" or "T-1".
NamedAttribute sampleRange(OpBuilder& builder, int64_t low, StringRef high);

}  // namespace warpsmith
