// The numbers of one call. It lives on the stack, and only the parts that a kernel uses are ever written.
#pragma once

#include <dlpack/dlpack.h>

#include <array>
#include <cstdint>

#include "runtime/core/limits.h"
#include "runtime/schema/bundle_generated.h"

namespace warpsmith {

struct BoundArgument {
  /// A tensor's address, which is 0 if it is absent or empty; or a scalar's bits.
  int64_t word;
  /// From the tensor's first byte to just past its last. 0 for a scalar, and for an absent or empty tensor.
  int64_t spanBytes;
  uint8_t rank;
  uint8_t elementBytes;
  bool present;
  std::array<int64_t, kMaxRank> sizes;
  std::array<int64_t, kMaxRank> strides;
};

/// What expressions can ask about a group of ranks.
struct GroupNumbers {
  std::array<int64_t, static_cast<size_t>(fb::GroupField::MAX) + 1> fields{};
  std::array<int64_t, kMaxWorld> peers{};

  int64_t& operator[](fb::GroupField field) { return fields[static_cast<size_t>(field)]; }
  int64_t operator[](fb::GroupField field) const { return fields[static_cast<size_t>(field)]; }
};

struct Frame {
  std::array<BoundArgument, kMaxArguments> arguments;
  DLDevice device;
  int64_t smCount;
  int64_t workspace;
  /// Set only for a collective.
  const GroupNumbers* group;
  /// By expression.
  std::array<int64_t, kMaxExpressions> values;
};

}  // namespace warpsmith
