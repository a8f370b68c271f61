// The plans that the cost model chooses from on Hopper. What it cannot tell apart, they settle by rule.
#pragma once

#include "lowering/schedule/matmul/mainloops/mainloop.h"
#include "lowering/schedule/matmul/search.h"

namespace warpsmith::matmul {

SmallVector<Candidate, 0> fp8Candidates(const Problem& problem);
SmallVector<Candidate, 0> sixteenBitCandidates(const Problem& problem);
/// For weights that the consumers decode.
SmallVector<Candidate, 0> decodingCandidates(const Problem& problem);

/// What the three lists are written with.
class CandidateList {
 public:
  /// Adds the tiles that an unusual epilogue needs.
  SmallVector<Candidate, 0> take();

 protected:
  static constexpr int64_t kAnyRows = std::numeric_limits<int64_t>::max();

  explicit CandidateList(const Problem& problem) : problem_(&problem) {}

  static Choices swapped(int64_t weights, int64_t tokens) {
    return {{"swap_ab", 1}, {"tile_m", weights}, {"tile_n", tokens}};
  }
  static Choices unswapped(int64_t tokens, int64_t weights) {
    return {{"swap_ab", 0}, {"tile_m", tokens}, {"tile_n", weights}};
  }

  [[nodiscard]] const Problem& problem() const { return *problem_; }
  SmallVector<Candidate, 0>& all() { return all_; }
  /// The fewest weights of a swapped tile.
  [[nodiscard]] int64_t narrowest() const;
  /// Groups that routing sizes take the narrowest MMA that holds them.
  [[nodiscard]] Choices fittingGroups(int64_t tokens) const;

  void add(const Choices& choices, int64_t leastRows, int64_t mostRows) {
    all_.push_back({choices, leastRows, mostRows});
  }
  /// With each split that leaves a block enough of k, and a second block on each multiprocessor if `mayShare`.
  void addSplits(const Choices& choices, int64_t leastRows, int64_t mostRows, bool mayShare);

 private:
  const Problem* problem_;
  SmallVector<Candidate, 0> all_;
};

}  // namespace warpsmith::matmul
