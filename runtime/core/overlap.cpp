#include "runtime/core/overlap.h"

#include <algorithm>
#include <numeric>

namespace warpsmith {
namespace {

/// The numbers that are a sum of `step * i` over some terms, with each i from 0 to `last`.
class SumSet {
 public:
  void add(int64_t step, int64_t last) {
    if (step == 0 || last == 0) return;
    Term* const end = terms_.data() + count_;
    Term* const place = std::find_if(terms_.data(), end, [&](const Term& term) { return term.step <= step; });
    if (place != end && place->step == step) {
      place->last += last;
      return;
    }
    std::move_backward(place, end, end + 1);
    *place = {step, last};
    ++count_;
  }

  /// Adds the byte offsets within a view.
  void add(const BoundArgument& view) {
    add(1, view.elementBytes - 1);
    for (size_t axis = 0; axis < view.rank; ++axis) add(view.strides[axis] * view.elementBytes, view.sizes[axis] - 1);
  }

  bool mayContain(int64_t target) {
    for (size_t i = count_; i-- > 0;) {
      const Term& rest = terms_[i + 1];
      terms_[i].reach = (terms_[i].step * terms_[i].last) + rest.reach;
      terms_[i].divisor = std::gcd(terms_[i].step, rest.divisor);
    }
    return search(0, target);
  }

 private:
  struct Term {
    int64_t step = 0, last = 0;
    /// The largest sum of this term and the later ones, and what divides all of their sums.
    int64_t reach = 0, divisor = 0;
  };

  // The largest step goes first. When views nest, as slices of one tensor do, that leaves at most two choices a level.
  bool search(size_t level, int64_t target) {
    if (level == count_) return target == 0;
    if (--budget_ < 0) return true;
    const Term& term = terms_[level];
    if (target % term.divisor != 0) return false;
    for (int64_t i = std::min(term.last, target / term.step); i >= 0; --i) {
      const int64_t rest = target - (i * term.step);
      if (rest > terms_[level + 1].reach) break;
      if (search(level + 1, rest)) return true;
    }
    return false;
  }

  /// By descending step, and then one that is empty.
  std::array<Term, (2 * kMaxRank) + 2> terms_{};
  size_t count_ = 0;
  int budget_ = 4096;
};

}  // namespace

bool overlap(const BoundArgument& a, const BoundArgument& b) {
  if (a.spanBytes == 0 || b.spanBytes == 0 || !spansIntersect(a, b)) return false;
  // Walking forwards from a's first byte and backwards from b's last, the two meet if the steps add up to the distance.
  SumSet steps;
  steps.add(a);
  steps.add(b);
  return steps.mayContain(b.word + b.spanBytes - 1 - a.word);
}

bool sameView(const BoundArgument& a, const BoundArgument& b) {
  return a.word == b.word && a.rank == b.rank && a.elementBytes == b.elementBytes &&
         std::equal(a.sizes.begin(), a.sizes.begin() + a.rank, b.sizes.begin()) &&
         std::equal(a.strides.begin(), a.strides.begin() + a.rank, b.strides.begin());
}

bool hasDistinctElements(const BoundArgument& tensor) {
  for (size_t axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.sizes[axis] <= 1) continue;
    int64_t inner = 0;
    for (size_t other = 0; other < tensor.rank; ++other) {
      if (other != axis && tensor.strides[other] <= tensor.strides[axis]) {
        inner += (tensor.sizes[other] - 1) * tensor.strides[other];
      }
    }
    if (inner >= tensor.strides[axis]) return false;
  }
  return true;
}

}  // namespace warpsmith
