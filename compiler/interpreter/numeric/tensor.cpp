#include "compiler/interpreter/numeric/tensor.h"

#include <algorithm>
#include <numeric>

namespace warpsmith::reference {
namespace {

/// Orders -0 before +0, which a division or a copysign can tell apart.
bool isBelow(double a, double b) { return a < b || (a == b && std::signbit(a) && !std::signbit(b)); }

}  // namespace

Number Number::ofBits(uint64_t pattern, const Format& format) {
  return format.isFloat() ? exactly(format.decode(pattern)) : ofInteger(format.wrap(static_cast<int64_t>(pattern)));
}

uint64_t Number::bits(const Format& format) const {
  return format.isFloat() ? format.encode(value)
                          : static_cast<uint64_t>(integer()) & (~uint64_t{0} >> (64 - format.bits));
}

void Number::admit(double candidate) {
  if (std::isnan(candidate) != std::isnan(low)) *this = undecided(value);
  if (isBelow(candidate, low)) low = candidate;
  if (isBelow(high, candidate)) high = candidate;
}

double Number::radius() const {
  if (isExact() || low == high) return 0;
  return std::isinf(low) || std::isinf(high) ? kInfinity : std::max(value - low, high - value);
}

int64_t elementCount(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

Shape rowMajorStrides(const Shape& shape) {
  Shape strides(shape.size());
  for (size_t dim = 0; dim < shape.size(); ++dim) strides[dim] = elementCount(std::span(shape).subspan(dim + 1));
  return strides;
}

Tensor::Tensor(Format format, Shape shape)
    : format(format), shape(std::move(shape)), elements(elementCount(this->shape), Number::ofBits(0, format)) {}

Tensor gatherStrided(const Tensor& source, Shape shape, int64_t offset, const Shape& strides) {
  Tensor result(source.format, std::move(shape));
  Shape index(result.shape.size());
  for (Number& element : result.elements) {
    element = source.elements[offset];
    for (size_t dim = index.size(); dim-- > 0;) {
      offset += strides[dim];
      if (++index[dim] < result.shape[dim]) break;
      offset -= strides[dim] * index[dim];
      index[dim] = 0;
    }
  }
  return result;
}

Tensor storedOver(Tensor before, const Tensor& written) {
  for (size_t i = 0; i < before.elements.size(); ++i)
    if (!written.elements[i].isUnwritten()) before.elements[i] = written.elements[i];
  return before;
}

Tensor iota(Format format, Shape shape, size_t dim) {
  Tensor result(format, std::move(shape));
  const int64_t stride = rowMajorStrides(result.shape)[dim];
  for (int64_t i = 0; i < std::ssize(result.elements); ++i) {
    result.elements[i] = Number::ofInteger(i / stride % result.shape[dim]);
  }
  return result;
}

Tensor concat(const std::vector<const Tensor*>& parts, Shape shape, size_t dim) {
  Tensor result(parts.front()->format, std::move(shape));
  const int64_t line = elementCount(std::span(result.shape).subspan(dim));
  int64_t start = 0;
  for (const Tensor* part : parts) {
    const int64_t length = elementCount(std::span(part->shape).subspan(dim));
    for (int64_t i = 0; i < std::ssize(part->elements); ++i) {
      result.elements[(i / length * line) + start + (i % length)] = part->elements[i];
    }
    start += length;
  }
  return result;
}

Tensor take(const Tensor& source, const Tensor& indices) {
  Tensor result(source.format, indices.shape);
  const int64_t width = source.shape.back();
  for (int64_t i = 0; i < std::ssize(indices.elements); ++i) {
    const int64_t row = source.shape.size() == 1 ? 0 : i / indices.shape.back();
    const int64_t column = indices.elements[i].integer();
    Number& element = result.elements[i];
    if (column >= 0 && column < width) element = source.elements[(row * width) + column];
    if (indices.elements[i].isUndecided()) element = Number::undecided(element.value);
  }
  return result;
}

}  // namespace warpsmith::reference
