#pragma once

#include "lowering/schedule/rows/row_work.h"

namespace warpsmith {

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
