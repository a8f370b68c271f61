#include "compiler/interpreter/numeric/segments.h"

#include <algorithm>

namespace warpsmith::reference {
namespace {

constexpr Format kI32{Format::Kind::Integer, 32};
constexpr int64_t kNoRow = -1;

}  // namespace

std::vector<Segment> segmentsOf(const Tensor& indptr, int64_t rows) {
  std::vector<Segment> segments;
  for (size_t i = 1; i < indptr.elements.size(); ++i) {
    const int64_t start = std::clamp<int64_t>(indptr.elements[i - 1].integer(), 0, rows);
    segments.push_back({start, std::clamp(indptr.elements[i].integer(), start, rows)});
  }
  return segments;
}

Tensor reduceSegments(Reduction reduction, const Tensor& source, std::span<const Segment> segments) {
  Shape shape = source.shape;
  shape.front() = std::ssize(segments);
  Tensor result(source.format, shape);
  const Shape strides = rowMajorStrides(shape);
  auto next = result.elements.begin();
  for (const Segment& segment : segments) {
    shape.front() = segment.end - segment.start;
    const Tensor rows = gatherStrided(source, shape, segment.start * strides.front(), strides);
    next = std::ranges::copy(reduce(reduction, rows, 0).elements, next).out;
  }
  return result;
}

Tensor broadcastSegments(const Tensor& source, std::span<const Segment> segments, int64_t rows) {
  Tensor owners(kI32, {rows});
  std::ranges::fill(owners.elements, Number::ofInteger(kNoRow, /*decided=*/false));
  for (int64_t owner = 0; owner < std::ssize(segments); ++owner)
    for (int64_t row = segments[owner].start; row < segments[owner].end; ++row)
      owners.elements[row] = Number::ofInteger(owner, owners.elements[row].integer() == kNoRow);
  return gatherRows(source, owners);
}

Tensor segmentLengths(std::span<const Segment> segments) {
  Tensor lengths(kI32, {std::ssize(segments)});
  std::ranges::transform(segments, lengths.elements.begin(),
                         [](const Segment& segment) { return Number::ofInteger(segment.end - segment.start); });
  return lengths;
}

Tensor gatherRows(const Tensor& table, const Tensor& indices) {
  Shape shape = indices.shape;
  shape.insert(shape.end(), table.shape.begin() + 1, table.shape.end());
  Tensor result(table.format, shape);
  const int64_t width = rowMajorStrides(table.shape).front();
  for (int64_t i = 0; i < std::ssize(result.elements); ++i) {
    const Number& index = indices.elements[i / width];
    Number& element = result.elements[i];
    if (index.integer() >= 0 && index.integer() < table.shape.front())
      element = table.elements[(index.integer() * width) + (i % width)];
    if (index.isUndecided()) element = Number::undecided(element.value);
    if (index.isUnwritten()) element = index;
  }
  return result;
}

Tensor keepRows(const Tensor& source, const Tensor& mask) {
  Tensor rows(kI32, mask.shape);
  for (int64_t row = 0; const Number& keep : mask.elements) {
    const bool mayBeWritten = keep.integer() != 0 || keep.isUndecided();
    rows.elements[row] = mayBeWritten ? Number::ofInteger(row, !keep.isUndecided()) : Number::unwritten();
    ++row;
  }
  return gatherRows(source, rows);
}

}  // namespace warpsmith::reference
