#pragma once

#include "lowering/schedule/matmul/mainloops/mainloop.h"

namespace warpsmith::matmul {

/// `promotedMainloop`, for the mainloops that put launches around it.
class Promoted : public Mainloop {
 public:
  [[nodiscard]] SmallVector<const Loader*, 4> loaders(const Problem& problem) const override;
  [[nodiscard]] int64_t leastTileK(const Problem& problem, tile::MmaAtom atom) const override;
  [[nodiscard]] int64_t registers(const Problem& problem, const Plan& plan) const override;
  [[nodiscard]] SmallVector<int64_t, 2> wantedStages(const Problem& problem, const Plan& plan) const override;
  [[nodiscard]] bool promotes() const override { return true; }
  [[nodiscard]] StepClocks clocks(const Problem& problem, const Plan& plan) const override;
  [[nodiscard]] Values multiply(const Context& context, const WorkItem& item, Value cursor) const override;
};

}  // namespace warpsmith::matmul
