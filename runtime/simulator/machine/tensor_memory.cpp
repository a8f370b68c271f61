#include "runtime/simulator/machine/tensor_memory.h"

#include "runtime/simulator/machine/address_space.h"

namespace warpsmith::sim {

uint32_t TensorMemory::allocate(uint32_t columns) {
  if (columns < 32 || columns > kColumns || !std::has_single_bit(columns)) {
    misuse("it allocates ", columns, " columns of tensor memory, which is not a power of two from 32 to 512");
  }
  if (relinquished_) misuse("it allocates after tcgen05.relinquish_alloc_permit");
  if (columns > lastSize_) misuse("it allocates ", columns, " columns after ", lastSize_, ": the sizes may not grow");
  uint32_t first = 0;
  for (const auto& [start, size] : allocations_) {
    if (first + columns <= start) break;
    first = start + size;
  }
  if (first + columns > kColumns) misuse("it waits for ", columns, " columns, but the block itself holds too many");
  allocations_[first] = lastSize_ = columns;

  const uint32_t end = first + columns;
  columns_.resize(std::max<size_t>(columns_.size(), end));
  cells_.resize(std::max(cells_.size(), cellOf({0, end})));
  for (uint32_t column = first; column < end; ++column) columns_[column].fill(kPoison * 0x01010101U);
  std::fill(&cells_[cellOf({0, first})], cells_.data() + cellOf({0, end}), Cell{});
  return first;
}

void TensorMemory::free(uint32_t first, uint32_t columns) {
  const auto found = allocations_.find(first);
  if (found == allocations_.end() || found->second != columns) {
    misuse("it frees ", columns, " columns at ", hex(first), ", which is not what a tcgen05.alloc gave");
  }
  allocations_.erase(found);
}

void TensorMemory::requireIdle(uint32_t first, uint32_t columns, TensorOrder& order, const Effect& effect) const {
  for (uint32_t column = first; column < first + columns; ++column) {
    for (uint32_t lane = 0; lane < kLanes; lane += kBand) requireOrdered({lane, column}, true, order, effect);
  }
}

void TensorMemory::requireAllFreed() const {
  if (allocations_.empty()) return;
  const auto [first, columns] = *allocations_.begin();
  misuse("the block exits and leaks ", columns, " columns of tensor memory from column ", first);
}

void TensorMemory::requireAllocated(TensorAddress corner, uint32_t lanes, uint32_t columns) const {
  if (corner.lane + lanes > kLanes) misuse("tensor memory has no lanes ", corner.lane, " to ", corner.lane + lanes - 1);
  uint32_t reached = corner.column;
  for (const auto& [first, size] : allocations_) {
    if (first <= reached) reached = std::max(reached, first + size);
  }
  if (reached < corner.column + columns) misuse("column ", reached, " of tensor memory is not allocated");
}

void TensorMemory::requireOrdered(TensorAddress place, bool writes, TensorOrder& order, const Effect& effect) const {
  const Cell& cell = cells_[cellOf(place)];
  try {
    order.requireOrdered(cell.write, effect);
    if (!writes) return;
    for (const Effect& read : cell.reads) order.requireOrdered(read, effect);
  } catch (const Fault& fault) {
    misuse("it ",
           effect.kind == Effect::Kind::Free ? "frees"
           : writes                          ? "writes"
                                             : "reads",
           " lane ", place.lane, ", column ", place.column, " of tensor memory, but ", fault.message);
  }
}

const TensorMemory::Column* TensorMemory::read(TensorAddress corner, uint32_t lanes, uint32_t columns,
                                               TensorOrder& order, const Effect& effect) {
  requireAllocated(corner, lanes, columns);
  for (uint32_t column = corner.column; column < corner.column + columns; ++column) {
    for (uint32_t lane = corner.lane; lane < corner.lane + lanes; lane += kBand) {
      requireOrdered({lane, column}, false, order, effect);
      std::vector<Effect>& reads = cells_[cellOf({lane, column})].reads;
      std::erase_if(reads, [&](const Effect& read) { return read.event.sequence == effect.event.sequence; });
      reads.push_back(effect);
    }
  }
  return &columns_[corner.column];
}

TensorMemory::Column* TensorMemory::write(TensorAddress corner, uint32_t lanes, uint32_t columns, TensorOrder& order,
                                          const Effect& effect) {
  requireAllocated(corner, lanes, columns);
  for (uint32_t column = corner.column; column < corner.column + columns; ++column) {
    for (uint32_t lane = corner.lane; lane < corner.lane + lanes; lane += kBand) {
      requireOrdered({lane, column}, true, order, effect);
      Cell& cell = cells_[cellOf({lane, column})];
      cell.write = effect;
      cell.reads.clear();
    }
  }
  return &columns_[corner.column];
}

}  // namespace warpsmith::sim
