#include "compiler/interpreter/numeric/lines.h"

#include <algorithm>
#include <tuple>

#include "compiler/interpreter/numeric/reduction.h"

namespace warpsmith::reference {
namespace {

constexpr Format kI32{Format::Kind::Integer, 32};

int64_t lineCount(const Tensor& tensor) { return elementCount(std::span(tensor.shape).first(tensor.shape.size() - 1)); }

/// A line's own number, between 0 and `most`.
int64_t limitOf(const Tensor* limits, int64_t line, int64_t most) {
  return limits != nullptr ? std::clamp<int64_t>(limits->elements[line].integer(), 0, most) : most;
}

bool isUndecided(const Tensor* numbers, int64_t index) {
  return numbers != nullptr && numbers->elements[index].isUndecided();
}

Tensor startOfLine(const Tensor& tensor, int64_t line, int64_t length) {
  return gatherStrided(tensor, {length}, line * tensor.shape.back(), {1});
}

void putInIndexOrder(Ranking& ranking, const Tensor& keys, const Tensor* eligible) {
  const bool isDecided = std::ranges::none_of(ranking.chosen.elements, &Number::isUndecided);
  for (int64_t index = 0, place = 0; index < std::ssize(keys.elements); ++index) {
    if (ranking.chosen.elements[index].integer() == 0) continue;
    const Tensor own = eligible != nullptr ? gatherStrided(*eligible, {1}, index, {1}) : Tensor();
    const Number key =
        topK(gatherStrided(keys, {1}, index, {1}), eligible != nullptr ? &own : nullptr, 1).values.elements.front();
    ranking.values.elements[place] = isDecided ? key : Number::undecided(key.value);
    ranking.indices.elements[place++] = Number::ofInteger(index, isDecided);
  }
}

}  // namespace

Chosen chooseFromLines(const Tensor& keys, const Choice& choice) {
  Shape shape = keys.shape;
  shape.back() = choice.k;
  Chosen all{{keys.format, shape}, {kI32, shape}};
  for (int64_t line = 0; line < lineCount(keys); ++line) {
    const int64_t length = limitOf(choice.lengths, line, keys.shape.back());
    const int64_t count = limitOf(choice.counts, line, std::min(choice.k, length));
    const Tensor own = startOfLine(keys, line, length);
    const Tensor mask = choice.eligible != nullptr ? startOfLine(*choice.eligible, line, length) : Tensor();
    const Tensor* eligible = choice.eligible != nullptr ? &mask : nullptr;
    Ranking ranking = topK(own, eligible, count);
    if (choice.byIndex) putInIndexOrder(ranking, own, eligible);
    ranking.values.elements.resize(choice.k, Number::exactly(-kInfinity));
    ranking.indices.elements.resize(choice.k, Number::ofInteger(-1));
    if (isUndecided(choice.lengths, line) || isUndecided(choice.counts, line))
      for (Tensor* result : {&ranking.values, &ranking.indices})
        for (Number& number : result->elements) number = Number::undecided(number.value);
    std::ranges::copy(ranking.values.elements, all.keys.elements.begin() + (line * choice.k));
    std::ranges::copy(ranking.indices.elements, all.indices.elements.begin() + (line * choice.k));
  }
  return all;
}

Chosen cutoff(const Tensor& keys, const Tensor* weights, const Tensor& budgets, const Tensor* lengths) {
  Chosen all{{keys.format, budgets.shape}, {kI32, budgets.shape}};
  for (int64_t line = 0; line < lineCount(keys); ++line) {
    const int64_t length = limitOf(lengths, line, keys.shape.back());
    const Ranking ranking = topK(startOfLine(keys, line, length), nullptr, length);
    Number key = Number::exactly(-kInfinity);
    Number index = Number::ofInteger(INT32_MAX);
    bool isDecided = !isUndecided(lengths, line) && !isUndecided(&budgets, line);
    const int64_t budget = std::max<int64_t>(budgets.elements[line].integer(), 1);
    int64_t total = 0;
    for (int64_t rank = 0; rank < length; ++rank) {
      const Number& place = ranking.indices.elements[rank];
      const int64_t at = (line * keys.shape.back()) + place.integer();
      const int64_t weight = weights != nullptr ? std::max<int64_t>(weights->elements[at].integer(), 0) : 1;
      // A near-tie before the cutoff may change which key that is, unless all weigh the same.
      isDecided &= weights == nullptr || !(isUndecided(weights, at) || (total < budget && place.isUndecided()));
      if (total < budget && total + weight >= budget)
        std::tie(key, index) = std::pair(ranking.values.elements[rank], place);
      total += weight;
    }
    isDecided &= total <= INT32_MAX;
    all.keys.elements[line] = isDecided ? key : Number::undecided(key.value);
    all.indices.elements[line] = isDecided ? index : Number::undecided(index.value);
  }
  return all;
}

Tensor cumulativeSums(const Tensor& source) {
  Tensor sums = source;
  const int64_t length = source.shape.back();
  for (int64_t line = 0; line < lineCount(source); ++line) {
    const std::span<Number> terms = std::span(sums.elements).subspan(line * length, length);
    RunningSum running;
    for (int64_t i = 0; i < length; ++i) {
      if (source.format.isFloat())
        terms[i] = running.add(terms[i]).result();
      else if (i > 0)
        terms[i] = combine(Reduction::Add, terms.subspan(i - 1, 2), source.format);
    }
  }
  return sums;
}

Tensor chunk(const Tensor& source, Shape shape, Number fill, const Tensor* picks, const Tensor* lengths) {
  const int64_t size = shape.back();
  const int64_t chunks = shape[shape.size() - 2];
  Tensor result(source.format, std::move(shape));
  for (int64_t i = 0; i < std::ssize(result.elements); ++i) {
    const int64_t line = i / size / chunks;
    const int64_t position =
        ((picks != nullptr ? picks->elements[i / size].integer() : i / size % chunks) * size) + (i % size);
    const bool exists = position >= 0 && position < limitOf(lengths, line, source.shape.back());
    const Number element = exists ? source.elements[(line * source.shape.back()) + position] : fill;
    const bool isDecided = !isUndecided(picks, i / size) && !isUndecided(lengths, line);
    result.elements[i] = isDecided ? element : Number::undecided(element.value);
  }
  return result;
}

}  // namespace warpsmith::reference
