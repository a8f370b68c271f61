#pragma once

#include "lowering/schedule/sort/sort_plan.h"
#include "lowering/tiling/seeds.h"
#include "lowering/tiling/tensor_access.h"

namespace warpsmith {

/// Every thread holds all of a tile of one row.
tile::Layout heldByAll(int64_t columns, int64_t threads);

/// The threads share out a tile of one row, each taking one run.
tile::Layout sharedOut(int64_t columns, int64_t threads);

/// From the counts of the buckets, as a tile of one row, to where each starts.
Value bucketStarts(fuse::Builder& device, Value counts, int64_t align, int64_t threads);

/// The keys of the few rows that one block sorts, a warp to a row.
class KeyChunk {
 public:
  /// Computes the keys of `rows` rows from `firstRow` (an i32) on, and can write the outputs that go with them.
  KeyChunk(fuse::Builder& device, ProgramBuilder& program, TensorAccess& access, const SortPlan& plan, int64_t rows,
           Value firstRow, bool storesOutputs);

  /// A tile of one row, with one more bucket at the end, which is empty.
  Value counts();

  struct Ranked {
    /// -1 where there is no bucket.
    Value keys;
    /// How many of the chunk's keys come first.
    Value ranks;
  };
  enum class Among : uint8_t { Equal, All };
  /// Of `count` keys in row-major order, from `first` (an i32) on. Each is compared with all, as they are few.
  Ranked rank(Value first, int64_t count, Among among);

 private:
  fuse::Builder* device_;
  const SortPlan* plan_;
  int64_t rows_;
  Value keys_;
};

}  // namespace warpsmith
