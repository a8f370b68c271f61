// Logic, shifts, bit fields and byte permutes.
#include <algorithm>

#include "runtime/simulator/instructions/lanewise.h"

namespace warpsmith::sim {
namespace {

Operation decodeLogic(Decoder& d) {
  const Type& type = d.takeType({"pred", "b16", "b32", "b64"});
  return withStorage(type, [&]<class T>() {
    if (d.name() == "and") return uniform<2>(d, type, [](T a, T b) { return a & b; });
    if (d.name() == "or") return uniform<2>(d, type, [](T a, T b) { return a | b; });
    if (d.name() == "xor") return uniform<2>(d, type, [](T a, T b) { return a ^ b; });
    return uniform<1>(d, type, [](T a) { return ~a; });
  });
}

Operation decodeLookupLogic(Decoder& d) {
  d.takeType({"b32"});
  const Register to = d.destination(32);
  const Register from[] = {d.source(32), d.source(32), d.source(32)};
  const auto table = static_cast<uint32_t>(d.immediate());
  const auto lookUp = [table](uint32_t a, uint32_t b, uint32_t c) {
    const auto choose = [](uint32_t by, uint32_t one, uint32_t zero) { return (by & one) | (~by & zero); };
    const auto byC = [&](int row) { return choose(c, 0 - (table >> (row + 1) & 1), 0 - (table >> row & 1)); };
    return choose(a, choose(b, byC(6), byC(4)), choose(b, byC(2), byC(0)));
  };
  return lanewise(lookUp, to, from[0], from[1], from[2]);
}

template <class T>
T shiftLeft(T value, uint32_t count) {
  return count < 8 * sizeof(T) ? value << count : 0;
}

template <class T>
T shiftRight(T value, uint32_t count) {
  constexpr uint32_t kBits = 8 * sizeof(T);
  return count < kBits || std::is_signed_v<T> ? value >> std::min(count, kBits - 1) : 0;
}

/// A constant count gets a loop of its own, which vectorises on every host.
template <class T, T (*kShift)(T, uint32_t)>
Operation bindShift(Decoder& d, const Type& type) {
  const Register to = d.destination(type.bits);
  const Register value = d.source(type);
  if (d.peek().terms[0].kind == Term::Kind::Integer) {
    return lanewise([count = static_cast<uint32_t>(d.immediate())](T a) { return kShift(a, count); }, to, value);
  }
  return lanewise([](T a, uint32_t count) { return kShift(a, count); }, to, value, d.source(32));
}

Operation decodeShiftLeft(Decoder& d) {
  const Type& type = d.takeType({"b16", "b32", "b64"});
  return withStorage(type, [&]<class T>() { return bindShift<T, shiftLeft<T>>(d, type); });
}

Operation decodeShiftRight(Decoder& d) {
  const Type& type = d.takeType({"b16", "b32", "b64", "u16", "u32", "u64", "s16", "s32", "s64"});
  return withInteger(type, [&]<class T>() { return bindShift<T, shiftRight<T>>(d, type); });
}

uint32_t limitCount(uint32_t count, bool clamp) { return clamp ? std::min(count, 32U) : count % 32; }

Operation decodeFunnelShift(Decoder& d) {
  const bool left = d.takeOne({"l", "r"}) == "l";
  const bool clamp = d.takeOne({"clamp", "wrap"}) == "clamp";
  return uniform<3>(d, d.takeType({"b32"}), [=](uint32_t low, uint32_t high, uint32_t count) {
    count = limitCount(count, clamp);
    return static_cast<uint32_t>((uint64_t{high} << 32 | low) >> (left ? 32 - count : count));
  });
}

Operation decodeExtractField(Decoder& d) {
  const Type& type = d.takeType({"u32", "u64", "s32", "s64"});
  const Register to = d.destination(type.bits);
  const Register from[] = {d.source(type), d.source(32), d.source(32)};
  return withInteger(type, [&]<class T>() {
    const auto extract = [](T value, uint8_t start, uint8_t length) -> T {
      const auto field = static_cast<uint64_t>(shiftRight(value, start));
      const bool negative = std::is_signed_v<T> && length != 0 && (field >> std::min(length - 1, 63) & 1) != 0;
      return negative ? field | ~lowBits(length) : field & lowBits(length);
    };
    return lanewise(extract, to, from[0], from[1], from[2]);
  });
}

Operation decodeInsertField(Decoder& d) {
  const Type& type = d.takeType({"b32", "b64"});
  const Register to = d.destination(type.bits);
  const Register from[] = {d.source(type), d.source(type), d.source(32), d.source(32)};
  return withStorage(type, [&]<class T>() {
    const auto insert = [](T field, T base, uint8_t start, uint8_t length) {
      const T place = shiftLeft<T>(lowBits(length), start);
      return (base & ~place) | (shiftLeft(field, start) & place);
    };
    return lanewise(insert, to, from[0], from[1], from[2], from[3]);
  });
}

Operation decodeMask(Decoder& d) {
  const bool clamp = d.takeOne({"clamp", "wrap"}) == "clamp";
  return uniform<2>(d, d.takeType({"b32"}), [=](uint32_t start, uint32_t length) {
    return static_cast<uint32_t>(lowBits(limitCount(length, clamp)) << limitCount(start, clamp));
  });
}

Operation decodeExtend(Decoder& d) {
  const bool clamp = d.takeOne({"clamp", "wrap"}) == "clamp";
  const Type& type = d.takeType({"u32", "s32"});
  return uniform<2>(d, type, [clamp, isSigned = type.isSigned()](uint32_t value, uint32_t length) {
    const auto kept = static_cast<uint32_t>(lowBits(limitCount(length, clamp)));
    return isSigned && (value & kept & ~(kept >> 1)) != 0 ? value | ~kept : value & kept;
  });
}

uint32_t permuteBytes(uint32_t low, uint32_t high, uint32_t selectors) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const uint32_t byte = bytes >> 8 * (selectors & 7) & 0xFF;
    result |= ((selectors & 8) != 0 ? (byte >> 7) * 0xFF : byte) << 8 * i;
  }
  return result;
}

Operation decodePermute(Decoder& d) {
  // The selectors that each mode uses for the four values of the low bits of its last operand.
  static constexpr std::pair<std::string_view, std::array<uint16_t, 4>> kModes[] = {
      {"f4e", {0x3210, 0x4321, 0x5432, 0x6543}}, {"b4e", {0x5670, 0x6701, 0x7012, 0x0123}},
      {"rc8", {0x0000, 0x1111, 0x2222, 0x3333}}, {"ecl", {0x3210, 0x3211, 0x3222, 0x3333}},
      {"ecr", {0x0000, 0x1110, 0x2210, 0x3210}}, {"rc16", {0x1010, 0x3232, 0x1010, 0x3232}}};
  const Type& type = d.takeType({"b32"});
  for (const auto& mode : kModes) {
    if (!d.take(mode.first)) continue;
    return uniform<3>(d, type, [table = mode.second](uint32_t a, uint32_t b, uint32_t c) {
      return permuteBytes(a, b, table[c % 4]);
    });
  }
  return uniform<3>(d, type, [](uint32_t a, uint32_t b, uint32_t c) { return permuteBytes(a, b, c); });
}

Operation decodeCount(Decoder& d) {
  const Type& type = d.takeType({"b32", "b64"});
  const Register to = d.destination(32);
  const bool ones = d.name() == "popc";
  return withStorage(type, [&]<class T>() {
    return lanewise([=](T a) { return ones ? std::popcount(a) : std::countl_zero(a); }, to, d.source(type));
  });
}

Operation decodeFindTop(Decoder& d) {
  const bool asShift = d.take("shiftamt");
  const Type& type = d.takeType({"u32", "u64", "s32", "s64"});
  const Register to = d.destination(32);
  return withStorage(type, [&]<class T>() {
    const auto find = [asShift, isSigned = type.isSigned()](T a) -> int {
      if (isSigned && std::countl_one(a) != 0) a = ~a;
      return asShift && a != 0 ? std::countl_zero(a) : static_cast<int>(std::bit_width(a)) - 1;
    };
    return lanewise(find, to, d.source(type));
  });
}

Operation decodeReverse(Decoder& d) {
  const Type& type = d.takeType({"b32", "b64"});
  return withStorage(type, [&]<class T>() {
    return uniform<1>(d, type, [](T a) {
      T reversed = 0;
      for (size_t bit = 0; bit < 8 * sizeof(T); ++bit) reversed = reversed << 1 | (a >> bit & 1);
      return reversed;
    });
  });
}

}  // namespace

void addBitOperations(InstructionSet& set) {
  set.any.insert({{"and", decodeLogic},
                  {"or", decodeLogic},
                  {"xor", decodeLogic},
                  {"not", decodeLogic},
                  {"lop3", decodeLookupLogic},
                  {"shl", decodeShiftLeft},
                  {"shr", decodeShiftRight},
                  {"shf", decodeFunnelShift},
                  {"bfe", decodeExtractField},
                  {"bfi", decodeInsertField},
                  {"bmsk", decodeMask},
                  {"szext", decodeExtend},
                  {"prmt", decodePermute},
                  {"popc", decodeCount},
                  {"clz", decodeCount},
                  {"bfind", decodeFindTop},
                  {"brev", decodeReverse}});
}

}  // namespace warpsmith::sim
