// The source of every scheduling choice. It gives the same numbers on every host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace warpsmith::sim {

class Random {
 public:
  explicit Random(uint64_t seed = 0) : state_(seed) {}

  /// SplitMix64.
  uint64_t next() {
    uint64_t z = state_ += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
  }
  uint64_t below(uint64_t bound) { return static_cast<uint64_t>(static_cast<__uint128_t>(next()) * bound >> 64); }
  bool oneIn(uint64_t count) { return below(count) == 0; }

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (size_t left = items.size(); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

  /// Removes any one item.
  template <class T>
  T takeFrom(std::vector<T>& items) {
    std::swap(items[below(items.size())], items.back());
    T item = std::move(items.back());
    items.pop_back();
    return item;
  }

 private:
  uint64_t state_;
};

}  // namespace warpsmith::sim
