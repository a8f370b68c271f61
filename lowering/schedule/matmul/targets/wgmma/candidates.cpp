#include "lowering/schedule/matmul/targets/wgmma/candidates.h"

#include <numeric>

namespace warpsmith::matmul {

SmallVector<Candidate, 0> CandidateList::take() {
  // No usual tile holds whole strips of an odd width.
  if (const int64_t width = std::lcm<int64_t>(problem_->stripWidth, 8); 256 % width != 0 && 192 % width != 0)
    for (const int64_t tokens : {64, 128}) add(unswapped(tokens, width * problem_->bands), 1, kAnyRows);
  return std::move(all_);
}

int64_t CandidateList::narrowest() const {
  return llvm::divideCeilSigned(problem_->stripWidth, tile::kWarpgroupRows) * tile::kWarpgroupRows * problem_->bands;
}

Choices CandidateList::fittingGroups(int64_t tokens) const {
  const bool fits = problem_->layout == GroupLayout::Offsets && tokens > 8;
  return fits ? Choices{{"narrowest", tokens > 64 ? 64 : tokens > 32 ? 16 : 8}} : Choices();
}

void CandidateList::addSplits(const Choices& choices, int64_t leastRows, int64_t mostRows, bool mayShare) {
  for (int64_t split = 1; split <= 4 && (split == 1 || problem_->k >= 512 * split); split *= 2) {
    const Choices own = choices.over({{"split_k", split}});
    add(own, leastRows, mostRows);
    if (mayShare) add(Choices{{"blocks_per_sm", 2}}.over(own), leastRows, mostRows);
  }
}

}  // namespace warpsmith::matmul
