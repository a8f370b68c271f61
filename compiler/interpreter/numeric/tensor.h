// The interpreter's values. Each element is the result that exact rounding gives, together with the range of results
// that a correct kernel may give: it may add in any order and approximate functions such as exp. Ranges pass through
// every op, so a near-tie or a value close to a rounding boundary excuses only the elements that depend on it.
//
// This folder knows nothing of MLIR, and is the only part of the compiler that is built with optimisation.
#pragma once

#include <bit>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "compiler/interpreter/numeric/format.h"

namespace warpsmith::reference {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Number {
  static Number exactly(double value) { return {value, value, value}; }
  /// Any result is right, a NaN too.
  static Number undecided(double value = 0) { return {value, -kInfinity, kInfinity}; }
  /// Memory keeps what it held. Only a value that is stored, and never computed with, has such elements.
  static Number unwritten() { return {0, kInfinity, -kInfinity}; }
  /// An integer keeps its bits in `value`, and is either exact or undecided.
  static Number ofInteger(int64_t integer, bool decided = true) {
    const auto bits = std::bit_cast<double>(integer);
    return decided ? Number{bits, 0, 0} : undecided(bits);
  }
  static Number ofBits(uint64_t pattern, const Format& format);

  int64_t integer() const { return std::bit_cast<int64_t>(value); }
  uint64_t bits(const Format& format) const;
  bool isUndecided() const { return low == -kInfinity && high == kInfinity; }
  bool isUnwritten() const { return low == kInfinity && high == -kInfinity; }
  bool isExact() const { return std::isnan(low) || std::bit_cast<uint64_t>(low) == std::bit_cast<uint64_t>(high); }
  /// Widens the range to hold `candidate`.
  void admit(double candidate);
  /// How far from `value` a correct result may be.
  double radius() const;

  double value = 0;
  double low = 0;
  double high = 0;
};

using Shape = std::vector<int64_t>;

int64_t elementCount(std::span<const int64_t> shape);
Shape rowMajorStrides(const Shape& shape);

/// Row-major. A scalar has an empty shape.
struct Tensor {
  Tensor() = default;
  /// Filled with zero bits.
  Tensor(Format format, Shape shape);

  Format format;
  Shape shape;
  std::vector<Number> elements;
};

/// A tensor of `shape` whose element at index i is `source.elements[offset + i . strides]`.
Tensor gatherStrided(const Tensor& source, Shape shape, int64_t offset, const Shape& strides);

/// What memory holds once `written` is stored over `before`.
Tensor storedOver(Tensor before, const Tensor& written);

Tensor iota(Format format, Shape shape, size_t dim);
/// The parts one after another along `dim`, and then zero bits.
Tensor concat(const std::vector<const Tensor*>& parts, Shape shape, size_t dim);
/// Along the last dimension.
Tensor take(const Tensor& source, const Tensor& indices);

}  // namespace warpsmith::reference
