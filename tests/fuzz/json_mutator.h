// Edits a JSON file value by value. Most edits of its bytes would only break its syntax.
#pragma once

#include <array>
#include <random>

#include "tests/fuzz/json_input.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t maxSize);

namespace warpsmith {

/// The value itself, and all that it holds.
inline void collectValues(Json& value, std::vector<Json*>& values) {
  values.push_back(&value);
  for (Json& item : value.items) collectValues(item, values);
  for (JsonMember& member : value.members) collectValues(member.value, values);
}

/// `words` serve as keys and as strings.
inline size_t mutateJson(uint8_t* data, size_t size, size_t maxSize, unsigned seed, llvm::ArrayRef<std::string> words) {
  static constexpr auto kNumbers = std::to_array<double>(
      {-1, 0, 0.5, 1, 2, 3, 7, 16, 32, 96, 128, 1024, 65536, 0x1p24, 0x1p31, 0x1p53, 1e-45, 3e38, 1e300});
  std::mt19937 random(seed);
  const auto any = [&](const auto& choices) { return choices[random() % choices.size()]; };
  JsonInput input(data, size);
  if (!input.value || random() % 4 == 0) return LLVMFuzzerMutate(data, size, maxSize);

  std::vector<Json*> values;
  collectValues(*input.value, values);
  Json& target = *any(values);
  const Json other = any(std::array<Json, 5>{any(kNumbers), random() % 2 == 0, any(words), *any(values), Json()});
  if (target.is(Json::Kind::Object) && random() % 4 != 0) {
    target.set(any(words), other);
  } else if (target.is(Json::Kind::Number) && random() % 4 != 0) {
    target = any(std::array{any(kNumbers), target.number * 2, target.number / 2, target.number + 1});
  } else {
    target = other;
  }
  const std::string text = input.value->compact();
  if (text.size() > maxSize) return LLVMFuzzerMutate(data, size, maxSize);
  std::ranges::copy(text, data);
  return text.size();
}

}  // namespace warpsmith
