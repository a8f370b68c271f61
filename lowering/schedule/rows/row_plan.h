#pragma once

#include "lowering/analysis/column_split.h"
#include "lowering/tiling/program_builder.h"

namespace warpsmith {

/// The names of a value's dynamic dimensions.
SmallVector<fuse::NamedSize> rowSizesOf(const ProgramBuilder& program, Value value);
/// Reports a value whose rows do not come first, or that is made from several rows.
LogicalResult verifyRowsAreIndependent(const ProgramBuilder& program, ArrayRef<Value> values);

/// What the rows schedule needs to know of a kernel.
struct RowWork {
  /// `values` are all that its outputs depend on. The ops that define those in `given` do not hold strips together.
  RowWork(const ProgramBuilder& program, ArrayRef<Value> values, ArrayRef<Value> given = {});

  /// The elements in a row of its largest value.
  int64_t width = 1;
  /// The bits that it reads for each of them.
  int64_t inputBits = 0;
  /// The elements in 16 bytes of its widest tensor in memory.
  int64_t vector = 1;
  /// The bits of a top-k's keys, or 0 if it has none.
  int64_t keyBits = 0;
  /// Where strips of a row are independent.
  std::optional<ColumnSplit> split;
  /// Strips are taken in multiples of this, which keeps every access as wide as it is in a whole row.
  int64_t stripMultiple = 1;
};

/// The strips that cut a row into equal pieces of at most about `elements`; 0 for whole rows.
int64_t stripsFor(const RowWork& work, int64_t elements);

/// How one variant spreads rows over threads.
struct RowPlan {
  /// Threads that share a row: a power of two up to 32, or whole warps.
  int64_t rowThreads = 1;
  /// Neighbouring elements that a thread takes at a time.
  int64_t run = 1;
  /// Rows of one block.
  int64_t rows = 1;
  /// Strips of each row that a block takes; 0 for whole rows.
  int64_t strips = 0;
  bool streaming = false;

  bool operator==(const RowPlan&) const = default;
  [[nodiscard]] int64_t threads() const;
  [[nodiscard]] int64_t blocksPerRow(const RowWork& work) const;
  /// The elements of the largest value that one thread holds.
  [[nodiscard]] int64_t elementsPerThread(const RowWork& work) const;
};

enum class RowGoal : uint8_t {
  /// Few rows: as many threads for each as can help.
  Latency,
  /// Enough rows to fill the GPU: as little work for each as can be.
  Throughput,
};

/// The keys of the kernel's `schedule` take the place of the choices that they name.
FailureOr<RowPlan> planRows(const ProgramBuilder& program, const RowWork& work, RowGoal goal);

/// How many rows for each multiprocessor make the throughput plan the faster one.
int64_t rowsToFillMultiprocessor(const RowWork& work, const RowPlan& latency);

}  // namespace warpsmith
