#include "compiler/interpreter/numeric/random.h"

#include <algorithm>
#include <tuple>
#include <unordered_map>

namespace warpsmith::reference {
namespace {

/// Neighbours share a magnitude, so that a block that meets another's scale is far off.
constexpr size_t kSharedMagnitude = 16;

double uniform(double low, double high, std::mt19937_64& generator) {
  return low + ((high - low) * std::ldexp(static_cast<double>(generator() >> 11), -53));
}

/// The start of a Fisher-Yates shuffle, which stores only the places that it has swapped.
std::vector<double> drawDistinct(size_t count, int64_t low, int64_t high, std::mt19937_64& generator) {
  std::vector<double> values(count, static_cast<double>(low) - 1);
  std::unordered_map<uint64_t, uint64_t> swapped;
  const auto at = [&](uint64_t place) { return swapped.try_emplace(place, place).first->second; };
  const uint64_t choices = static_cast<uint64_t>(high) - low + 1;
  for (uint64_t i = 0; i < std::min<uint64_t>(count, choices); ++i) {
    const uint64_t place = i + (generator() % (choices - i));
    values[i] = static_cast<double>(low) + static_cast<double>(at(place));
    swapped[place] = at(i);
  }
  return values;
}

std::vector<double> draw(const Format& format, size_t count, const Distribution& distribution,
                         std::mt19937_64& generator) {
  if (distribution.distinct && distribution.range && !format.isFloat()) {
    return drawDistinct(count, std::llround(distribution.range->first), std::llround(distribution.range->second),
                        generator);
  }
  std::vector<double> values(count);
  std::normal_distribution normal;
  double magnitude = 1;
  for (size_t i = 0; i < count; ++i) {
    if (i % kSharedMagnitude == 0) magnitude = std::exp2(uniform(-2, 1, generator));
    if (!format.isFloat()) {
      const auto [low, high] = distribution.range.value_or(std::pair(0, 7));
      values[i] = std::floor(uniform(low, high + 1, generator));
    } else if (distribution.range) {
      values[i] = uniform(distribution.range->first, distribution.range->second, generator);
    } else {
      values[i] = format.kind == Format::Kind::PowerOfTwo ? std::exp2(uniform(-4, 2, generator))
                                                          : magnitude * normal(generator);
    }
  }
  return values;
}

}  // namespace

Tensor randomTensor(Format format, Shape shape, const Distribution& distribution, std::mt19937_64& generator) {
  Tensor tensor(format, std::move(shape));
  std::vector<double> values = draw(format, tensor.elements.size(), distribution, generator);
  const int64_t width = tensor.shape.empty() ? 1 : tensor.shape.back();
  for (auto row = values.begin(); distribution.sorted && row != values.end(); row += width) {
    std::sort(row, row + width);
    if (distribution.range) std::tie(row[0], row[width - 1]) = *distribution.range;
  }
  // Most rows stay free of rare values, or a reduction would leave nothing else to check.
  const uint64_t odds = std::max<int64_t>(2 * width, 8);
  double value = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (i % distribution.run == 0) value = values[i];
    if (!distribution.rare.empty() && generator() % odds == 0)
      value = distribution.rare[generator() % distribution.rare.size()];
    tensor.elements[i] =
        format.isFloat() ? Number::exactly(format.round(value)) : Number::ofInteger(format.wrap(std::llround(value)));
  }
  return tensor;
}

}  // namespace warpsmith::reference
