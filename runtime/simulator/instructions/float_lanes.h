// Moves floats of 32 bits or fewer between registers and host floats, which hold all of them exactly.
#pragma once

#include "runtime/simulator/instructions/lanewise.h"

namespace warpsmith::sim {

using Floats = Lanes<float>;

/// What an instruction's modifiers do to its results.
struct FloatMode {
  Rounding rounding = Rounding::NearestEven;
  /// .ftz
  bool flush = false;
  /// .sat: clamp to [0, 1].
  bool unit = false;
  bool relu = false;
  /// .satfinite
  bool finite = false;
};

FloatMode takeFloatMode(Decoder& decoder);

/// One packed element of each lane. `flush` turns subnormals into zeros.
void readFloats(Warp& warp, Register from, const Type& type, int element, bool flush, Floats& values);

uint32_t encodeFloat(double value, const Type& type, const FloatMode& mode);
/// Replaces each value by the bits of its rounding.
void encodeFloats(const Floats& values, const Type& type, const FloatMode& mode, Lanes<uint32_t>& codes);

/// Packs the codes of `type.elements` elements, lowest first.
void writeElements(Warp& warp, Register to, const Type& type, const std::array<Lanes<uint32_t>, 2>& codes, Mask mask);

}  // namespace warpsmith::sim
