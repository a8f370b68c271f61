// The steps of a mixture-of-experts layer, which are recipes of their own too.
#pragma once

#include "kernels_spec/recipes/row_steps.h"

namespace warpsmith {

/// With the shared ones, which routing may append.
inline constexpr int64_t kMostExperts = 1056;
inline constexpr int64_t kMostExpertsPerToken = 64;

/// `experts`, `top_k` and `index_type`.
std::vector<Key> expertIdKeys();

/// Declares `ids`, and returns them as i32.
Value addExpertIds(fuse::KernelBuilder& kernel, const Entry& entry);

/// The key `local_experts`.
Key localExpertsKey();

/// The order of the rows once they are grouped by expert.
class ExpertOrder {
 public:
  /// With `local_experts`, declares `expert_map`. Each group starts at a multiple of `align`.
  static FailureOr<ExpertOrder> add(fuse::KernelBuilder& kernel, Value ids, int64_t experts, int64_t align,
                                    const Entry& entry);

  /// Copies each token's row of `x` to all of its places.
  [[nodiscard]] Value scatter(fuse::Builder& builder, Value x) const;
  /// The `dims` of a port that has these rows.
  [[nodiscard]] NamedAttribute dims(fuse::KernelBuilder& kernel) const;

  int64_t groups = 0;
  Value places, offsets, counts;

 private:
  /// Enough for any routing.
  std::string rows_;
};

/// Declares `shared`, and adds to it each token's rows of `y` times their weights.
Value addCombination(fuse::KernelBuilder& kernel, Value y, Value places, Value weights, Type dtype);

}  // namespace warpsmith
