// A block's tensor memory: 128 lanes by 512 columns of 32 bits, its allocations, and who last touched each part.
#pragma once

#include "runtime/simulator/machine/tensor_order.h"

namespace warpsmith::sim {

struct TensorAddress {
  uint32_t lane;
  uint32_t column;

  static TensorAddress of(uint32_t bits) { return {bits >> 16, bits & 0xFFFF}; }
};

class TensorMemory {
 public:
  static constexpr uint32_t kLanes = 128, kColumns = 512;
  /// The lanes that one warp of a warpgroup can reach.
  static constexpr uint32_t kQuarter = 32;
  /// No access has fewer lanes.
  static constexpr uint32_t kBand = 16;
  using Column = std::array<uint32_t, kLanes>;

  /// Returns the first column.
  uint32_t allocate(uint32_t columns);
  void free(uint32_t first, uint32_t columns);
  /// Faults unless every access to these columns so far is ordered before `effect`.
  void requireIdle(uint32_t first, uint32_t columns, TensorOrder& order, const Effect& effect) const;
  void relinquish() { relinquished_ = true; }
  /// For a block that exits.
  void requireAllFreed() const;

  /// Check and record an access to `lanes` by `columns` from `corner`, and return its first column.
  const Column* read(TensorAddress corner, uint32_t lanes, uint32_t columns, TensorOrder& order, const Effect& effect);
  Column* write(TensorAddress corner, uint32_t lanes, uint32_t columns, TensorOrder& order, const Effect& effect);

 private:
  struct Cell {
    Effect write;
    /// Since that write, the last of each sequence.
    std::vector<Effect> reads;
  };

  void requireAllocated(TensorAddress corner, uint32_t lanes, uint32_t columns) const;
  void requireOrdered(TensorAddress place, bool writes, TensorOrder& order, const Effect& effect) const;
  static size_t cellOf(TensorAddress place) { return place.column * (kLanes / kBand) + place.lane / kBand; }

  /// Both grow with the allocations.
  std::vector<Column> columns_;
  std::vector<Cell> cells_;
  /// From the first column to the number of columns.
  std::map<uint32_t, uint32_t> allocations_;
  uint32_t lastSize_ = kColumns;
  bool relinquished_ = false;
};

}  // namespace warpsmith::sim
