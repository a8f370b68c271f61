#include "runtime/simulator/numerics/nibbles.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "runtime/simulator/lanes.h"

namespace warpsmith::sim {
namespace {

constexpr int kRows = RowBlock::kRows, kGroups = NibbleLine::kGroups;
constexpr Precision kPrecision{35, 23};

using Groups = NibbleBlock::ByRow<double, kGroups>;
using Exponents = NibbleBlock::ByRow<int32_t, kGroups>;

WARPSMITH_SIM_VECTORISED void sumGroups(const NibbleBlock::ByRow<int16_t, NibbleLine::kDepth>& rows,
                                        const Groups& scales, const NibbleLine& column, Groups& __restrict groups) {
  using ShortRows = int16_t __attribute__((vector_size(2 * kRows)));
  for (int group = 0, k = 0; group < kGroups; ++group) {
    ShortRows sums{};
    for (int i = 0; i < NibbleLine::kGroupSize; ++i, ++k) {
      ShortRows left;
      std::memcpy(&left, &rows[k], sizeof left);
      sums += left * column.doubled[k];
    }
    std::array<int16_t, kRows> each;
    std::memcpy(&each, &sums, sizeof sums);
    for (int row = 0; row < kRows; ++row)
      groups[group][row] = each[row] * scales[group][row] * column.scales[group].value;
  }
}

/// `fusedSum` of all rows at once, but for its last conversion. Doubles hold every integer that occurs.
WARPSMITH_SIM_VECTORISED void sumAligned(const Groups& groups, const Exponents& exponents, const NibbleLine& column,
                                         const RowBlock::Sums& addends, std::array<double, kRows>& __restrict sums) {
  for (int row = 0; row < kRows; ++row) {
    const int32_t field = std::bit_cast<int32_t>(addends[row]) >> 23 & 0xFF;
    int32_t largest = addends[row] == 0 ? -900 : std::max(field, 1) - 127;
    for (int group = 0; group < kGroups; ++group) {
      largest = std::max(largest, exponents[group][row] + column.scales[group].exponent);
    }
    const int64_t shift = kPrecision.fractionBits - largest;
    const auto scale = std::bit_cast<double>((1023 + shift) << 52);
    double total = 0.0 + std::trunc(addends[row] * scale);
    for (int group = 0; group < kGroups; ++group) total += std::trunc(groups[group][row] * scale);
    const int64_t cut = std::bit_cast<int64_t>(total) & -(int64_t{1} << (52 - kPrecision.resultBits));
    sums[row] = std::bit_cast<double>(cut) * std::bit_cast<double>((1023 - shift) << 52);
  }
}

}  // namespace

NibbleLine::NibbleLine(std::span<const uint8_t, kDepth / 2> bytes, uint32_t scaleBytes, int scaleCount,
                       bool powersOfTwo) {
  static constexpr int16_t kDoubled[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  for (size_t k = 0; k < doubled.size(); ++k) doubled[k] = kDoubled[bytes[k / 2] >> 4 * (k % 2) & 15];
  for (int group = 0; group < kGroups; ++group) {
    const uint8_t code = scaleBytes >> 8 * (group * scaleCount / kGroups);
    const Factor scale =
        powersOfTwo ? Factor::of(decodeUe8m0(code), -127) : Factor::of(kE4m3.decode(code & 0x7F), kE4m3.minExponent());
    scales[group] = {scale.exact() / 2, scale.exponent};
  }
}

void NibbleBlock::set(int row, const NibbleLine& line) {
  for (int k = 0; k < NibbleLine::kDepth; ++k) doubled_[k][row] = line.doubled[k];
  for (int group = 0; group < kGroups; ++group) {
    scales_[group][row] = line.scales[group].value;
    exponents_[group][row] = line.scales[group].exponent;
  }
}

void NibbleBlock::multiplyAdd(const NibbleLine& column, RowBlock::Sums& sums) const {
  Groups groups;
  sumGroups(doubled_, scales_, column, groups);
  std::array<double, kRows> totals;
  sumAligned(groups, exponents_, column, sums, totals);
  for (int row = 0; row < kRows; ++row) {
    if (const double size = std::fabs(totals[row]); size == 0 || (size >= 0x1p-126 && size < 0x1p128)) {
      sums[row] = static_cast<float>(totals[row]);
      continue;
    }
    std::array<Addend, kGroups> addends;
    for (int group = 0; group < kGroups; ++group) {
      addends[group] = {groups[group][row], exponents_[group][row] + column.scales[group].exponent};
    }
    sums[row] = fusedSum(addends, sums[row], kPrecision);
  }
}

}  // namespace warpsmith::sim
