#include "runtime/commands/comparison.h"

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
  size_t finite = 0, far = 0;
  double errorSquares = 0, expectedSquares = 0, maxError = 0;
  std::optional<size_t> firstFar, firstSpecial;

  void add(size_t index, double actual, double expected, const Tolerance& tolerance) {
    if (!std::isfinite(actual) || !std::isfinite(expected)) {
      const bool same = actual == expected || (std::isnan(actual) && std::isnan(expected));
      if (!same && !firstSpecial) firstSpecial = index;
      return;
    }
    const double error = std::abs(actual - expected);
    ++finite;
    errorSquares += error * error;
    expectedSquares += expected * expected;
    maxError = std::max(maxError, error);
    if (error > tolerance.absolute + (tolerance.relative * std::abs(expected)) && far++ == 0) firstFar = index;
  }
};

}  // namespace

Comparison compareTensors(const HostTensor& actual, const HostTensor& expected, const Tolerance& tolerance) {
  if (actual.shape != expected.shape || actual.bytes.size() != expected.bytes.size()) {
    return {.failure = absl::StrFormat("it has shape [%s] and %d bytes, expected [%s] and %d",
                                       absl::StrJoin(actual.shape, ", "), actual.bytes.size(),
                                       absl::StrJoin(expected.shape, ", "), expected.bytes.size())};
  }
  const std::vector<double> got = HostTensor{expected.dtype, {}, actual.bytes}.values();
  const std::vector<double> want = expected.values();
  Tally tally;
  for (size_t i = 0; i < want.size(); ++i) tally.add(i, got[i], want[i], tolerance);

  Comparison result{tally.maxError,
                    tally.errorSquares == 0 ? 0 : std::sqrt(tally.errorSquares / tally.expectedSquares)};
  const auto describe = [&](size_t index) {
    const size_t stored = std::min(want.size(), expected.bytes.size());
    return absl::StrFormat("%s is %.9g, expected %.9g", positionText(index, expected.shape, want.size(), stored),
                           got[index], want[index]);
  };
  if (tally.firstSpecial) {
    result.failure = describe(*tally.firstSpecial);
  } else if (tally.firstFar &&
             static_cast<double>(tally.far) > tolerance.outliers * static_cast<double>(tally.finite)) {
    result.failure = absl::StrFormat("%s (%d of %d differ)", describe(*tally.firstFar), tally.far, want.size());
  } else if (tolerance.frobenius > 0 && result.frobeniusError > tolerance.frobenius) {
    result.failure =
        absl::StrFormat("its relative Frobenius error is %.3g, above %.3g", result.frobeniusError, tolerance.frobenius);
  }
  return result;
}

}  // namespace warpsmith
