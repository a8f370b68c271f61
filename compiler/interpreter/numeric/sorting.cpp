#include "compiler/interpreter/numeric/sorting.h"

#include <algorithm>

#include "compiler/interpreter/numeric/segments.h"

namespace warpsmith::reference {
namespace {

bool isDecided(const Tensor& tensor) { return std::ranges::none_of(tensor.elements, &Number::isUndecided); }

}  // namespace

Sorted countingSort(const Tensor& keys, int64_t buckets, int64_t align) {
  const bool decided = isDecided(keys);
  Sorted sorted{keys, Tensor(keys.format, {buckets + 1}), Tensor(keys.format, {buckets})};
  std::ranges::fill(sorted.places.elements, Number::ofInteger(-1, decided));
  int64_t start = 0;
  for (int64_t bucket = 0; bucket < buckets; ++bucket) {
    int64_t count = 0;
    for (size_t i = 0; i < keys.elements.size(); ++i)
      if (keys.elements[i].integer() == bucket) sorted.places.elements[i] = Number::ofInteger(start + count++, decided);
    sorted.offsets.elements[bucket] = Number::ofInteger(start, decided);
    sorted.counts.elements[bucket] = Number::ofInteger(count, decided);
    start += (count + align - 1) / align * align;
  }
  sorted.offsets.elements.back() = Number::ofInteger(start, decided);
  return sorted;
}

Tensor scatterRows(const Tensor& source, const Tensor& places, int64_t rows) {
  Tensor origins(places.format, {rows});
  std::ranges::fill(origins.elements, Number::ofInteger(-1, isDecided(places)));
  for (int64_t i = 0; i < std::ssize(places.elements); ++i) {
    const int64_t place = places.elements[i].integer();
    if (place < 0 || place >= rows) continue;
    const int64_t row = i / places.shape.back();
    Number& origin = origins.elements[place];
    origin = Number::ofInteger(row, !origin.isUndecided() && (origin.integer() == -1 || origin.integer() == row));
  }
  for (Number& origin : origins.elements)
    if (origin.integer() == -1 && !origin.isUndecided()) origin = Number::unwritten();
  return gatherRows(source, origins);
}

}  // namespace warpsmith::reference
