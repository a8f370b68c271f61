#include "runtime/harness/comparison.h"

#include <cmath>
#include <optional>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace warpsmith {
namespace {

/// A packed tensor has more `elements` than `storedElements`, all of them along its last axis.
std::string positionText(size_t flat, std::vector<int64_t> shape, size_t elements, size_t storedElements) {
  if (!shape.empty()) shape.back() = static_cast<int64_t>(shape.back() * elements / storedElements);
  for (size_t axis = shape.size(); axis-- > 0;) {
    const size_t size = shape[axis];
    shape[axis] = static_cast<int64_t>(flat % size);
    flat /= size;
  }
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

struct Tally {
  size_t unchecked = 0, far = 0;
  double errorSquares = 0, expectedSquares = 0, maxError = 0;
  std::optional<size_t> firstFar;

  void add(size_t index, double actual, double expected, double bound) {
    if (std::isinf(bound)) {
      ++unchecked;
      return;
    }
    bool near = actual == expected || (std::isnan(actual) && std::isnan(expected));
    if (std::isfinite(actual) && std::isfinite(expected)) {
      const double error = std::abs(actual - expected);
      errorSquares += error * error;
      expectedSquares += expected * expected;
      maxError = std::max(maxError, error);
      near = error <= bound;
    }
    if (!near && far++ == 0) firstFar = index;
  }
};

}  // namespace

Comparison compareTensors(const HostTensor& actual, const HostTensor& expected, const HostTensor& bounds) {
  if (actual.shape != expected.shape || actual.bytes.size() != expected.bytes.size()) {
    return {.failure = absl::StrFormat("it has shape [%s] and %d bytes, expected [%s] and %d",
                                       absl::StrJoin(actual.shape, ", "), actual.bytes.size(),
                                       absl::StrJoin(expected.shape, ", "), expected.bytes.size())};
  }
  const std::vector<double> got = HostTensor{expected.dtype, {}, actual.bytes}.values();
  const std::vector<double> want = expected.values();
  const std::vector<double> bound = bounds.values();
  if (bound.size() != want.size()) return {.failure = "there is not one bound for each element"};
  Tally tally;
  for (size_t i = 0; i < want.size(); ++i) tally.add(i, got[i], want[i], bound[i]);

  Comparison result{tally.maxError, tally.errorSquares == 0 ? 0 : std::sqrt(tally.errorSquares / tally.expectedSquares),
                    static_cast<double>(tally.unchecked) / static_cast<double>(std::max<size_t>(want.size(), 1))};
  if (tally.firstFar) {
    const size_t first = *tally.firstFar;
    const size_t stored = std::min(want.size(), expected.bytes.size());
    result.failure = absl::StrFormat("%s is %.9g, expected %.9g within %.2g (%d of %d differ)",
                                     positionText(first, expected.shape, want.size(), stored), got[first], want[first],
                                     bound[first], tally.far, want.size());
  }
  return result;
}

}  // namespace warpsmith
