#pragma once

#include <cstdint>

namespace warpsmith::reference {

/// An element type.
struct Format {
  enum class Kind : uint8_t {
    Integer,
    /// With infinities and NaNs, as IEEE 754 has them.
    Ieee,
    /// All ones is NaN, and there is no infinity.
    NanOnly,
    Finite,
    /// Unsigned, with no mantissa and no zero. All ones is NaN.
    PowerOfTwo,
  };

  bool isFloat() const { return kind != Kind::Integer; }
  double largest() const;
  /// As `fuse.convert` does.
  double round(double value) const;
  /// Of a value that the format holds.
  uint64_t encode(double value) const;
  double decode(uint64_t pattern) const;
  /// The low bits, sign-extended. A truth value is 0 or 1.
  int64_t wrap(int64_t value) const;

  Kind kind = Kind::Ieee;
  int bits = 32;
  int mantissaBits = 23;
};

}  // namespace warpsmith::reference
