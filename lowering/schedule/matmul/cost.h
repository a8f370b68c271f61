// The cost model: the time of a plan on the target's card, which must have rates.
#pragma once

#include "lowering/schedule/matmul/mainloops/mainloop.h"

namespace warpsmith::matmul {

bool epilogueSpills(const Problem& problem, const Plan& plan);

/// A call, as far as the host can know it.
struct Load {
  /// So many tokens, in groups of equal size where there are enough to go round.
  static Load even(const Problem& problem, int64_t tokens);
  /// Each token goes to a random group. `skew` is the standard deviation of the groups' odds over their mean.
  static Load routed(const Problem& problem, int64_t tokens, double skew);

  /// The mean and the variance of a group's rows.
  double rows = 0, variance = 0;
  int64_t groups = 1, sms = 0;
};

class PlanCost {
 public:
  PlanCost(const Problem& problem, const Plan& plan);

  [[nodiscard]] double clocks(const Load& load) const;

 private:
  /// One way in which the consumers take a tile.
  struct Width {
    int64_t tokens;
    StepClocks step;
    double finish;
  };

  /// For so many blocks at once, each with a tile of so many `rows`, and `dramBytes` for each to read.
  [[nodiscard]] double waveClocks(double blocks, int64_t sms, double rows, double dramBytes, double overlap) const;

  /// For so many blocks' worth of tiles, in as many waves as they take.
  [[nodiscard]] double wavesClocks(double blocks, int64_t sms, double rows, double dramBytes) const;

  const Problem* problem_;
  const Plan* plan_;
  const Rates* rates_;
  /// The narrowest first.
  SmallVector<Width, 5> widths_;
  std::vector<PlanCost> lastWave_;
};

}  // namespace warpsmith::matmul
