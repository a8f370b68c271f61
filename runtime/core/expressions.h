// Evaluates a kernel's expression table in stages, so that a launch computes only what its variant needs.
#pragma once

#include <bitset>
#include <span>
#include <vector>

#include "runtime/core/frame.h"
#include "runtime/schema/bundle_generated.h"

namespace warpsmith {

/// The earlier entries that an expression combines.
class Operands {
 public:
  explicit Operands(const fb::Expr& expr);
  const int32_t* begin() const { return entries_.data(); }
  const int32_t* end() const { return entries_.data() + count_; }

 private:
  std::array<int32_t, 3> entries_;
  size_t count_ = 0;
};

using ExpressionSet = std::bitset<kMaxExpressions>;

/// `results`, and every entry that they are computed from.
ExpressionSet entriesBehind(const fb::Kernel& kernel, std::span<const int32_t> results);

class Stage {
 public:
  Stage() = default;
  /// Computes `results`, given that the entries in `known` have been computed. Adds its own to `known`.
  Stage(const fb::Kernel& kernel, std::span<const int32_t> results, ExpressionSet& known);

  /// The frame must already hold the constants.
  void evaluate(Frame& frame) const;

 private:
  struct Step {
    uint16_t result, a, b, c;
  };
  /// So many steps in a row have this operation.
  struct Run {
    fb::ExprOp op;
    uint32_t count;
  };
  std::vector<Run> runs_;
  std::vector<Step> steps_;
};

/// Whether this runtime has the `fb::Feature` with that number.
bool hasFeature(int32_t feature);

/// What a frame's values start as: the constants, and 0 for the rest.
std::vector<int64_t> constantValues(const fb::Kernel& kernel);

}  // namespace warpsmith
