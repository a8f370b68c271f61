#include "runtime/simulator/ptx/type.h"

namespace warpsmith::sim {

const Type* findType(std::string_view name) {
  using enum Type::Kind;
  static constexpr Type kTypes[] = {
      {"b32", Bits, 32},
      {"b64", Bits, 64},
      {"b16", Bits, 16},
      {"b8", Bits, 8},
      {"pred", Predicate, 1},
      {"u8", Unsigned, 8},
      {"u16", Unsigned, 16},
      {"u32", Unsigned, 32},
      {"u64", Unsigned, 64},
      {"u16x2", Unsigned, 32, 2},
      {"s8", Signed, 8},
      {"s16", Signed, 16},
      {"s32", Signed, 32},
      {"s64", Signed, 64},
      {"s16x2", Signed, 32, 2},
      {"f32", Float, 32, 1, &kF32},
      {"f32x2", Float, 64, 2, &kF32},
      {"f64", Float, 64},
      {"tf32", Float, 32, 1, &kTf32},
      {"f16", Float, 16, 1, &kF16},
      {"f16x2", Float, 32, 2, &kF16},
      {"bf16", Float, 16, 1, &kBf16},
      {"bf16x2", Float, 32, 2, &kBf16},
      {"e4m3", Float, 8, 1, &kE4m3},
      {"e4m3x2", Float, 16, 2, &kE4m3},
      {"e5m2", Float, 8, 1, &kE5m2},
      {"e5m2x2", Float, 16, 2, &kE5m2},
      {"e3m2", Float, 8, 1, &kE3m2},
      {"e3m2x2", Float, 16, 2, &kE3m2},
      {"e2m3", Float, 8, 1, &kE2m3},
      {"e2m3x2", Float, 16, 2, &kE2m3},
      {"e2m1", Float, 4, 1, &kE2m1},
      {"e2m1x2", Float, 8, 2, &kE2m1},
      {"ue8m0x2", Float, 16, 2},
  };
  for (const Type& type : kTypes) {
    if (type.name == name) return &type;
  }
  return nullptr;
}

}  // namespace warpsmith::sim
