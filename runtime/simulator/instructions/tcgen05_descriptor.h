// The instruction descriptor of tcgen05.mma: its types and its shape, checked against what its kind allows.
#pragma once

#include <cstdint>

#include "runtime/simulator/ptx/type.h"

namespace warpsmith::sim {

/// What the modifiers of a tcgen05.mma say.
struct MmaKind {
  enum Family { F16, F8F6F4, MxF8F6F4, MxF4, MxF4NvF4 };

  Family family;
  uint32_t ctaGroup;
  /// For each row of A and column of B, or 0 without block scales.
  uint32_t scales;

  bool hasNibbles() const { return family == MxF4 || family == MxF4NvF4; }
};

struct InstructionDescriptor {
  struct Operand {
    const Type* type;
    bool negated;
    bool mnMajor;
    /// Where its first scale lies in a word of tensor memory.
    uint32_t scaleByte;
  };

  /// Faults on whatever the ISA does not allow.
  InstructionDescriptor(uint32_t bits, const MmaKind& kind);

  uint32_t m, n;
  Operand a, b;
  /// ue8m0, and not ue4m3.
  bool scalesArePowersOfTwo;
};

}  // namespace warpsmith::sim
