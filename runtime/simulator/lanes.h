// One value for each lane of a warp, and sets of lanes.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

// Compiles a hot loop a second time for AVX2 and FMA. The loader picks the version.
#if defined(__x86_64__) && defined(__clang__)
#define WARPSMITH_SIM_VECTORISED [[gnu::target_clones("arch=x86-64-v3", "default")]]
#else
#define WARPSMITH_SIM_VECTORISED
#endif

namespace warpsmith::sim {

inline constexpr int kLanes = 32;
inline constexpr uint32_t kWarpsInGroup = 4;
using Mask = uint32_t;
inline constexpr Mask kAllLanes = ~Mask{0};

template <class T>
using Lanes = std::array<T, kLanes>;

constexpr Mask bitOf(int lane) { return Mask{1} << lane; }
constexpr bool holds(Mask mask, int lane) { return (mask & bitOf(lane)) != 0; }
constexpr int firstLane(Mask mask) { return std::countr_zero(mask); }

/// `bitOf` as a table, which lets loops between masks and lanes vectorise.
inline constexpr Lanes<uint32_t> kLaneBits = [] {
  Lanes<uint32_t> bits{};
  for (int lane = 0; lane < kLanes; ++lane) bits[lane] = bitOf(lane);
  return bits;
}();

/// The lanes of a mask, lowest first: `for (int lane : LanesOf(mask))`.
class LanesOf {
 public:
  explicit LanesOf(Mask mask) : mask_(mask) {}
  LanesOf begin() const { return *this; }
  static LanesOf end() { return LanesOf(0); }
  int operator*() const { return firstLane(mask_); }
  void operator++() { mask_ &= mask_ - 1; }
  bool operator==(const LanesOf&) const = default;

 private:
  Mask mask_;
};

constexpr uint64_t lowBits(unsigned count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }
constexpr uint64_t roundUp(uint64_t value, uint64_t multiple) { return (value + multiple - 1) / multiple * multiple; }

}  // namespace warpsmith::sim
