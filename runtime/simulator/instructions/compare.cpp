// Comparisons and selection.
#include <cmath>

#include "runtime/simulator/instructions/float_lanes.h"

namespace warpsmith::sim {
namespace {

/// A comparison is the set of relations for which it holds.
enum Relation : uint32_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

uint32_t takeComparison(Decoder& d, const Type& type) {
  struct Comparison {
    std::string_view ordered, unordered, unsignedName;
    uint32_t relations;
  };
  static constexpr Comparison kComparisons[] = {{"eq", "equ", "eq", kEqual},   {"ne", "neu", "ne", kLess | kGreater},
                                                {"lt", "ltu", "lo", kLess},    {"le", "leu", "ls", kLess | kEqual},
                                                {"gt", "gtu", "hi", kGreater}, {"ge", "geu", "hs", kGreater | kEqual}};
  for (const Comparison& comparison : kComparisons) {
    if (d.take(comparison.ordered)) return comparison.relations;
    if (type.isFloat() && d.take(comparison.unordered)) return comparison.relations | kUnordered;
    if (type.kind == Type::Kind::Unsigned && d.take(comparison.unsignedName)) return comparison.relations;
  }
  return d.takeOne({"num", "nan"}) == "nan" ? kUnordered : kLess | kEqual | kGreater;
}

template <class T>
Mask compare(const Lanes<T>& a, const Lanes<T>& b, uint32_t relations) {
  Mask mask = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    const T x = a[lane], y = b[lane];
    const uint32_t relation = x < y ? kLess : x == y ? kEqual : x > y ? kGreater : kUnordered;
    mask |= (relation & relations) != 0 ? kLaneBits[lane] : 0;
  }
  return mask;
}

/// The lanes in which the comparison holds for one packed element.
using Test = std::function<Mask(Warp&, int element)>;

template <class T>
Test testAs(Register a, Register b, uint32_t relations) {
  return [=](Warp& warp, int) {
    Lanes<T> x, y;
    for (int lane = 0; lane < kLanes; ++lane) {
      x[lane] = fromStorage<T>(warp.lanes<Storage<T>>(a)[lane]);
      y[lane] = fromStorage<T>(warp.lanes<Storage<T>>(b)[lane]);
    }
    return compare(x, y, relations);
  };
}

const Type& takeComparedType(Decoder& d) {
  const Type& type = d.takeType(
      {"b16", "b32", "b64", "u16", "u32", "u64", "s16", "s32", "s64", "f16", "f16x2", "bf16", "bf16x2", "f32", "f64"});
  if (type.format == &kBf16) d.requireSm(90);
  return type;
}

Test takeTest(Decoder& d, const Type& type) {
  const uint32_t relations = takeComparison(d, type);
  const Register a = d.source(type);
  const Register b = d.source(type);
  if (!type.isFloat()) return withInteger(type, [&]<class T>() { return testAs<T>(a, b, relations); });
  if (type.format == nullptr) return testAs<double>(a, b, relations);
  return [=, &type, flush = d.take("ftz")](Warp& warp, int element) {
    Floats x, y;
    readFloats(warp, a, type, element, flush, x);
    readFloats(warp, b, type, element, flush, y);
    return compare(x, y, relations);
  };
}

/// The optional `.and`, `.or` or `.xor` with a last predicate.
class Combiner {
 public:
  explicit Combiner(Decoder& d) : operation_(d.takeAny({"and", "or", "xor"})) {
    if (!operation_.empty()) other_ = d.predicate();
  }

  Mask operator()(const Warp& warp, Mask mask) const {
    if (operation_.empty()) return mask;
    const Mask other = warp.test(other_);
    return operation_ == "and" ? mask & other : operation_ == "or" ? mask | other : mask ^ other;
  }

 private:
  std::string_view operation_;
  Predicate other_;
};

Operation decodeSetPredicate(Decoder& d) {
  const Type& type = takeComparedType(d);
  const bool both = d.peek().kind == Operand::Kind::Pair;
  const auto to = d.destinationAndPredicate(1);
  Test test = takeTest(d, type);
  return [to, both, packed = type.elements == 2, test = std::move(test), combine = Combiner(d)](Warp& warp, Mask mask) {
    const Mask first = test(warp, 0);
    const Mask result = combine(warp, first);
    if (both) warp.writePredicate(to.second, combine(warp, packed ? test(warp, 1) : ~first), mask);
    warp.writePredicate(to.first, result, mask);
  };
}

Operation decodeSet(Decoder& d) {
  const Type& result = d.takeType({"u16", "s16", "u32", "s32", "f16", "f16x2", "bf16", "bf16x2", "f32"});
  const Type& type = takeComparedType(d);
  const Register to = d.destination(result.bits);
  const int width = result.bits / type.elements;
  const uint32_t truth = result.isFloat() ? result.format->encode(1) : lowBits(width);
  Test test = takeTest(d, type);
  return [=, elements = type.elements, test = std::move(test), combine = Combiner(d)](Warp& warp, Mask mask) {
    Lanes<uint32_t> values{};
    for (int element = 0; element < elements; ++element) {
      for (const int lane : LanesOf(combine(warp, test(warp, element)))) values[lane] |= truth << element * width;
    }
    warp.write(to, values, mask);
  };
}

Operation decodeSelect(Decoder& d) {
  const Type& type = d.takeType({"b16", "b32", "b64", "u16", "u32", "u64", "s16", "s32", "s64", "f32", "f64"});
  const Register to = d.destination(type.bits);
  const Register from[] = {d.source(type), d.source(type), d.source(1)};
  return withStorage(type, [&]<class T>() {
    return lanewise([](T a, T b, uint32_t first) { return (first & 1) != 0 ? a : b; }, to, from[0], from[1], from[2]);
  });
}

Operation decodeClassify(Decoder& d) {
  const std::string_view property = d.takeOne({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const Type& type = d.takeType({"f32"});
  const Register to = d.destination(1);
  const auto has = [property](float a) {
    if (property == "finite") return std::isfinite(a);
    if (property == "infinite") return std::isinf(a);
    if (property == "normal") return std::isnormal(a) || a == 0;
    if (property == "subnormal") return std::fpclassify(a) == FP_SUBNORMAL;
    return std::isnan(a) == (property == "notanumber");
  };
  return lanewise(has, to, d.source(type));
}

}  // namespace

void addComparisons(InstructionSet& set) {
  set.any.insert({{"setp", decodeSetPredicate}, {"set", decodeSet}, {"selp", decodeSelect}, {"testp", decodeClassify}});
}

}  // namespace warpsmith::sim
