// Integer arithmetic.
#include <algorithm>
#include <limits>

#include "runtime/simulator/instructions/lanewise.h"

namespace warpsmith::sim {
namespace {

template <class T>
using Doubled = std::conditional_t<sizeof(T) == 8, std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>,
                                   std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;

const Type& takeIntegerType(Decoder& d) { return d.takeType({"u16", "u32", "u64", "s16", "s32", "s64"}); }

bool isPacked(Decoder& d) { return d.peekType() != nullptr && d.peekType()->elements == 2; }

Operation decodePacked(Decoder& d, int32_t (*function)(int32_t, int32_t)) {
  d.requireSm(90);
  const Type* type = &d.takeType({"u16x2", "s16x2"});
  return uniform<2>(d, *type, [=](uint32_t a, uint32_t b) {
    const auto half = [&](int shift) {
      return static_cast<uint32_t>(function(extend(a >> shift, *type), extend(b >> shift, *type)) & 0xFFFF) << shift;
    };
    return half(0) | half(16);
  });
}

Operation decodeAddOrSubtract(Decoder& d) {
  const bool add = d.name() == "add";
  if (add && isPacked(d)) return decodePacked(d, [](int32_t a, int32_t b) { return a + b; });
  if (d.take("sat")) {
    return uniform<2>(d, d.takeType({"s32"}), [=](int32_t a, int32_t b) {
      return static_cast<int32_t>(std::clamp<int64_t>(add ? int64_t{a} + b : int64_t{a} - b, INT32_MIN, INT32_MAX));
    });
  }
  const Type& type = takeIntegerType(d);
  return withStorage(type, [&]<class T>() {
    return add ? uniform<2>(d, type, [](T a, T b) { return a + b; })
               : uniform<2>(d, type, [](T a, T b) { return a - b; });
  });
}

/// mul is mad with an addend of zero.
Operation decodeMultiply(Decoder& d) {
  const std::string_view part = d.takeOne({"lo", "hi", "wide"});
  const Type& type = part == "wide" ? d.takeType({"u16", "u32", "s16", "s32"}) : takeIntegerType(d);
  const int bits = part == "wide" ? 2 * type.bits : type.bits;
  const Register to = d.destination(bits);
  const Register x = d.source(type);
  const Register y = d.source(type);
  const Register z = d.name() == "mad" ? d.source(bits) : d.constant(0, bits);
  if (part == "lo") {
    return withStorage(type, [&]<class T>() { return lanewise([](T a, T b, T c) { return a * b + c; }, to, x, y, z); });
  }
  return withInteger(type, [&]<class T>() {
    if (part == "hi") {
      return lanewise(
          [](T a, T b, Storage<T> c) { return static_cast<Storage<T>>(Doubled<T>{a} * b >> 8 * sizeof(T)) + c; }, to, x,
          y, z);
    }
    using Wide = std::conditional_t<sizeof(T) == 2, uint32_t, uint64_t>;
    return lanewise([](T a, T b, Wide c) { return static_cast<Wide>(a) * static_cast<Wide>(b) + c; }, to, x, y, z);
  });
}

// The ISA leaves division by zero to the machine. It gives all ones here.
Operation decodeDivide(Decoder& d) {
  const bool remainder = d.name() == "rem";
  const Type& type = takeIntegerType(d);
  return withInteger(type, [&]<class T>() {
    return uniform<2>(d, type, [=](T a, T b) -> T {
      if (b == 0) return static_cast<T>(-1);
      if (std::is_signed_v<T> && b == static_cast<T>(-1)) return remainder ? 0 : 0 - static_cast<Storage<T>>(a);
      return remainder ? a % b : a / b;
    });
  });
}

Operation decodeMinOrMax(Decoder& d) {
  const bool min = d.name() == "min";
  if (isPacked(d)) {
    return decodePacked(
        d, min ? +[](int32_t a, int32_t b) { return std::min(a, b); }
               : +[](int32_t a, int32_t b) { return std::max(a, b); });
  }
  const bool relu = d.take("relu");
  if (relu) d.requireSm(90);
  const Type& type = relu ? d.takeType({"s32"}) : takeIntegerType(d);
  return withInteger(type, [&]<class T>() {
    const T floor = relu ? 0 : std::numeric_limits<T>::min();
    return uniform<2>(d, type, [=](T a, T b) { return std::max((a < b) == min ? a : b, floor); });
  });
}

Operation decodeNegateOrAbsolute(Decoder& d) {
  const bool always = d.name() == "neg";
  const Type& type = d.takeType({"s16", "s32", "s64"});
  return withStorage(type, [&]<class T>() {
    return uniform<1>(d, type,
                      [always, sign = type.bits - 1](T a) { return always || (a >> sign & 1) != 0 ? 0 - a : a; });
  });
}

/// dp2a takes the two halves of `a`, and the two low or high bytes of `b`.
Operation decodeDotProduct(Decoder& d) {
  const int bits = d.name() == "dp2a" ? 16 : 8;
  const int first = bits == 16 && d.takeOne({"lo", "hi"}) == "hi" ? 2 : 0;
  const bool signedA = d.takeType({"u32", "s32"}).isSigned();
  const bool signedB = d.takeType({"u32", "s32"}).isSigned();
  return uniform<3>(d, bitsType(32), [=](uint32_t a, uint32_t b, uint32_t c) {
    const auto part = [](uint32_t word, int index, int width, bool isSigned) {
      const uint32_t value = word >> index * width & ((1U << width) - 1);
      return value - (isSigned ? (value >> (width - 1)) << width : 0);
    };
    for (int i = 0; i < 32 / bits; ++i) c += part(a, i, bits, signedA) * part(b, first + i, 8, signedB);
    return c;
  });
}

}  // namespace

void addIntegerArithmetic(InstructionSet& set) {
  set.any.insert({{"add", decodeAddOrSubtract},
                  {"sub", decodeAddOrSubtract},
                  {"mul", decodeMultiply},
                  {"mad", decodeMultiply},
                  {"div", decodeDivide},
                  {"rem", decodeDivide},
                  {"min", decodeMinOrMax},
                  {"max", decodeMinOrMax},
                  {"neg", decodeNegateOrAbsolute},
                  {"abs", decodeNegateOrAbsolute},
                  {"dp2a", decodeDotProduct},
                  {"dp4a", decodeDotProduct}});
}

}  // namespace warpsmith::sim
