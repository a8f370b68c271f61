#pragma once

#include "lowering/analysis/aliasing.h"
#include "lowering/analysis/column_split.h"
#include "lowering/tiling/program_builder.h"

namespace warpsmith {

/// What a schedule needs to know of the work on one row, to spread it over threads.
struct RowWork {
  struct Scope {
    /// Outputs, or values that the schedule itself moves.
    ArrayRef<Value> results;
    /// What the schedule computes itself, and those of them that it can only have strip by strip.
    ArrayRef<Value> given, inStrips;
    /// Whether a block may loop over a dimension of a result.
    bool loopsOverResults = false;
  };

  RowWork(const ProgramBuilder& program, const Scope& scope);

  /// What the dimensions of one of the results run along.
  [[nodiscard]] Use useOf(Value result) const;

  /// Where strips of a row are independent.
  std::optional<ColumnSplit> split;
  LoopAxes axes{{}};
  SmallVector<Overwrite> overwrites;
  /// The elements in a row of its largest tile.
  int64_t width = 1;
  /// The bits that it reads for each of them.
  int64_t inputBits = 0;
  /// About how many instructions of arithmetic it takes for each of them.
  int64_t instructions = 0;
  /// The elements in 16 bytes of its widest tensor in memory.
  int64_t vector = 1;
  /// The bits of a top-k's keys, or 0 if it has none.
  int64_t keyBits = 0;
  /// The most keys that a selection by radix takes at a time, or 0 if it has none.
  int64_t radixKeys = 0;
  /// How many of a result's static dimensions count as rows too, because a block should take less than all of them.
  int64_t staticRowDims = 0;
  /// Strips are taken in multiples of this, which keeps every access as wide as it is in a whole row.
  int64_t stripMultiple = 1;
  bool hasLoops = false;
  /// How many coordinates a loop takes at a time, so that narrow items still give every thread some work.
  int64_t loopStep = 1;

 private:
  void divide(const ProgramBuilder& program, const Scope& scope);
  /// What a block has that it should share with others: 1 at best.
  [[nodiscard]] int64_t crowding() const;
  void analyse(const ProgramBuilder& program, const Scope& scope);
  void measure(ArrayRef<Value> results);

  bool loopsOverResults_;
  /// The dynamic dimensions of each result that a reduction behind it also runs over. Were they rows, each would repeat
  /// that reduction.
  DenseMap<Value, SmallVector<int64_t>> reducedDims_;
};

}  // namespace warpsmith
