#include "compiler/interpreter/numeric/reduction.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace warpsmith::reference {
namespace {

constexpr Format kF32;

Number negated(const Number& number) { return {-number.value, -number.high, -number.low}; }

double maximum(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return a + b;
  return a > b || (a == b && std::signbit(b)) ? a : b;
}

Number combineIntegers(Reduction reduction, std::span<const Number> terms, const Format& format) {
  int64_t result = 0;
  if (reduction != Reduction::Add) result = reduction == Reduction::Max ? INT32_MIN : INT32_MAX;
  for (const Number& term : terms) {
    if (reduction == Reduction::Add) result = format.wrap(result + term.integer());
    if (reduction == Reduction::Max) result = std::max(result, term.integer());
    if (reduction == Reduction::Min) result = std::min(result, term.integer());
  }
  return Number::ofInteger(result, std::ranges::none_of(terms, &Number::isUndecided));
}

/// A larger one ranks earlier: by eligibility, then by key, then by the lower index.
using Standing = std::tuple<bool, double, int64_t>;

struct Candidate {
  Standing nominal;
  Standing worst;
  Standing best;
};

Candidate candidateOf(const Number& key, const Number& eligible, int64_t index) {
  const auto standing = [&](bool isEligible, double value) {
    return Standing{isEligible, !isEligible || std::isnan(value) ? -kInfinity : value + 0.0, -index};
  };
  const bool isEligible = eligible.integer() != 0;
  return {standing(isEligible, key.value), standing(isEligible && !eligible.isUndecided(), key.low),
          standing(isEligible || eligible.isUndecided(), key.high)};
}

std::vector<Standing> descending(const std::vector<Candidate>& candidates, Standing Candidate::* member) {
  std::vector<Standing> standings;
  standings.reserve(candidates.size());
  for (const Candidate& candidate : candidates) standings.push_back(candidate.*member);
  std::ranges::sort(standings, std::greater());
  return standings;
}

int64_t countAbove(const std::vector<Standing>& standings, const Standing& standing) {
  return std::ranges::lower_bound(standings, standing, std::greater()) - standings.begin();
}

void rankRow(const std::vector<Candidate>& candidates, int64_t row, int64_t k, Ranking& ranking) {
  const std::vector<Standing> nominal = descending(candidates, &Candidate::nominal);
  const std::vector<Standing> worst = descending(candidates, &Candidate::worst);
  const std::vector<Standing> best = descending(candidates, &Candidate::best);
  for (int64_t rank = 0; rank < std::ssize(candidates); ++rank) {
    const int64_t index = -std::get<2>(nominal[rank]);
    const Candidate& candidate = candidates[index];
    const int64_t earliest = countAbove(worst, candidate.best);
    const int64_t latest = countAbove(best, candidate.worst) - (candidate.best > candidate.worst ? 1 : 0);
    ranking.chosen.elements[(row * std::ssize(candidates)) + index] =
        Number::ofInteger(rank < k ? 1 : 0, latest < k || earliest >= k);
    if (rank >= k) continue;
    ranking.indices.elements[(row * k) + rank] = Number::ofInteger(index, earliest == latest);
    // Whichever key takes this rank, its value lies between these.
    ranking.values.elements[(row * k) + rank] = {std::get<1>(nominal[rank]), std::get<1>(worst[rank]),
                                                 std::get<1>(best[rank])};
  }
}

}  // namespace

RunningSum& RunningSum::add(const Number& term) {
  sum_ = {sum_.value + term.value, sum_.low + term.low, sum_.high + term.high};
  if (const double bound = std::max(std::abs(term.low), std::abs(term.high)); std::isfinite(bound)) size_ += bound;
  isUndecided_ |= term.isUndecided();
  ++count_;
  return *this;
}

Number RunningSum::result() const {
  Number result = Number::exactly(kF32.round(sum_.value));
  if (size_ > kF32.largest() || isUndecided_) return Number::undecided(result.value);
  // Rounding errors grow as the root of their number, and no schedule chains even that many additions.
  const double error = size_ * 0x1p-24 * std::min(count_ - 1, 16 + (2 * std::sqrt(count_)));
  result.admit(kF32.round(sum_.low - error));
  result.admit(kF32.round(sum_.high + error));
  if (sum_.low == 0) result.admit(-0.0);
  return result;
}

Number sumOf(std::span<const Number> terms) {
  RunningSum sum;
  for (const Number& term : terms) sum.add(term);
  return sum.result();
}

Number largestOf(std::span<const Number> terms) {
  Number result = Number::exactly(-kInfinity);
  for (const Number& term : terms) {
    result = {maximum(result.value, term.value), maximum(result.low, term.low), maximum(result.high, term.high)};
  }
  return std::ranges::any_of(terms, &Number::isUndecided) ? Number::undecided(result.value) : result;
}

Number smallestOf(std::span<const Number> terms) {
  std::vector<Number> opposites(terms.size());
  std::ranges::transform(terms, opposites.begin(), negated);
  return negated(largestOf(opposites));
}

Number combine(Reduction reduction, std::span<const Number> terms, const Format& format) {
  if (!format.isFloat()) return combineIntegers(reduction, terms, format);
  if (reduction == Reduction::Add) return sumOf(terms);
  return reduction == Reduction::Max ? largestOf(terms) : smallestOf(terms);
}

Tensor reduce(Reduction reduction, const Tensor& source, size_t dim) {
  Shape shape = source.shape;
  shape.erase(shape.begin() + static_cast<ptrdiff_t>(dim));
  Tensor result(source.format, shape);
  const int64_t stride = rowMajorStrides(source.shape)[dim];
  const int64_t length = source.shape[dim];
  std::vector<Number> terms(length);
  for (int64_t i = 0; i < std::ssize(result.elements); ++i) {
    for (int64_t j = 0; j < length; ++j)
      terms[j] = source.elements[(((i / stride * length) + j) * stride) + (i % stride)];
    result.elements[i] = combine(reduction, terms, source.format);
  }
  return result;
}

Ranking topK(const Tensor& keys, const Tensor* eligible, int64_t k) {
  const int64_t width = keys.shape.back();
  Shape shape = keys.shape;
  shape.back() = k;
  Ranking ranking{{keys.format, shape}, {{Format::Kind::Integer, 32}, shape}, {{Format::Kind::Integer, 1}, keys.shape}};
  std::vector<Candidate> candidates(width);
  for (int64_t row = 0; row * width < std::ssize(keys.elements); ++row) {
    for (int64_t i = 0; i < width; ++i) {
      const int64_t at = (row * width) + i;
      candidates[i] =
          candidateOf(keys.elements[at], eligible != nullptr ? eligible->elements[at] : Number::ofInteger(1), i);
    }
    rankRow(candidates, row, k, ranking);
  }
  return ranking;
}

}  // namespace warpsmith::reference
