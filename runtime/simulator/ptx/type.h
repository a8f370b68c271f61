// The types that PTX instructions and declarations name.
#pragma once

#include <string_view>

#include "runtime/simulator/numerics/float_format.h"

namespace warpsmith::sim {

struct Type {
  enum class Kind { Predicate, Bits, Unsigned, Signed, Float };

  std::string_view name;
  Kind kind;
  /// Of all packed elements together.
  int bits;
  int elements = 1;
  /// Null for integers, f64 and ue8m0.
  const FloatFormat* format = nullptr;

  bool isFloat() const { return kind == Kind::Float; }
  bool isSigned() const { return kind == Kind::Signed; }
  int elementBits() const { return bits / elements; }
  int bytes() const { return (bits + 7) / 8; }
};

/// `name` has no leading dot. Null if there is no such type.
const Type* findType(std::string_view name);

}  // namespace warpsmith::sim
