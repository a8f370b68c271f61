// Each filter keeps the logits down to some last one. Mostly that is among the few best, which are sorted once. Only
// the rows where it is not give fuse.cutoff a length, and so pay for its passes.
#include <cmath>

#include "kernels_spec/recipe.h"
#include "kernels_spec/recipes/row_steps.h"

namespace warpsmith {
namespace {

using fuse::Combiner;
using fuse::shapeOf;

constexpr int64_t kSorted = 512;
/// Beyond this, more blocks write the result than the one that finds the cut.
constexpr int64_t kMostInOneLaunch = 8192;
/// A probability of 1 as a weight. Integers add up alike in any order.
constexpr double kCertain = 1 << 30;

/// Logits and their tokens: all of a row, the best few, or the last that a filter keeps.
struct Tokens {
  Value logits, ids;
};

Value comesBy(fuse::Builder& b, const Tokens& tokens, const Tokens& last) {
  return b.bitOr(b.less(last.logits, tokens.logits),
                 b.both(b.equal(tokens.logits, last.logits), b.lessEqual(tokens.ids, last.ids)));
}

/// Of `best` if that has this place, and otherwise what `search` found.
Tokens lastKept(fuse::Builder& b, const Tokens& best, Value place, fuse::CutoffOp search) {
  const auto at = [&](Value lines) { return b.reshape(b.take(lines, b.reshape(place, {kRows, 1})), {kRows}); };
  const Value isSorted = b.less(place, shapeOf(best.logits).back());
  return {b.select(isSorted, at(best.logits), search.getKey()), b.select(isSorted, at(best.ids), search.getIndex())};
}

LogicalResult build(const Entry& entry, ImplicitLocOpBuilder& builder) {
  fuse::KernelBuilder b(builder, builder.getLoc(), entry.text("name"));
  const int64_t vocabulary = entry.integer("vocabulary");
  const int64_t sorted = std::min(vocabulary, kSorted);
  const Type i32 = b.getI32Type();
  const auto perRow = [&](StringRef name, Type type, int64_t disabled, int64_t highest) {
    return b.input(name, {kRows}, type, {{"default", b.getI64IntegerAttr(disabled)}, sampleRange(b, 0, highest)});
  };
  const Value logits = b.input("logits", {kRows, vocabulary}, entry.type("dtype"));
  const Value givenK = perRow("top_k", i32, 0, std::min(vocabulary, 2 * kSorted));
  const Value topP = perRow("top_p", b.getF32Type(), 1, 1);
  const Value minP = perRow("min_p", b.getF32Type(), 0, 1);

  const Tokens all{b.toF32(logits), b.iota(shapeOf(logits), 1, i32)};
  fuse::TopKOp ranking = b.topK(logits, sorted);
  const Tokens best{b.toF32(ranking.getValues()), ranking.getIndices()};
  const Value peak = b.reshape(b.slice(best.logits, 0, 1), {kRows});
  const Value floor = b.select(b.less(0.0, minP), b.add(peak, b.log(b.min(minP, 1.0))), -HUGE_VAL);

  const Value k = b.select(b.both(b.less(0, givenK), b.less(givenK, vocabulary)), givenK, INT32_MAX);
  const Value searchesK = b.both(b.less(sorted, k), b.less(k, vocabulary));
  const Tokens kth = lastKept(b, best, b.sub(k, 1), b.cutoff(all.logits, {}, k, b.select(searchesK, vocabulary, 0)));
  const auto isLeft = [&](const Tokens& each) {
    return b.both(b.lessEqual(floor, each.logits), comesBy(b, each, kth));
  };
  const auto massOf = [&](const Tokens& each) {
    return b.select(isLeft(each), fuse::Builder::approximate(b.exp(b.sub(each.logits, peak))), 0.0);
  };

  const Value mass = massOf(all);
  const Value total = b.reduce(Combiner::Add, mass);
  const Value shortOfP = b.reduce(Combiner::Add, b.convert(b.less(b.scan(massOf(best)), b.mul(topP, total)), i32));
  const Value place = b.select(b.less(topP, 1.0), shortOfP, INT32_MAX);
  const Value weights = b.convert(b.max(b.fma(mass, b.div(kCertain, total), 0.5), 0.0), i32);
  const Value budget = b.convert(b.mul(b.min(b.max(topP, 0.0), 1.0), kCertain), i32);
  const Tokens pth =
      lastKept(b, best, place, b.cutoff(all.logits, weights, budget, b.select(b.equal(place, sorted), vocabulary, 0)));

  // The three filters keep the tokens down to the best of their last ones.
  SmallVector<Value> last = {floor, b.as(INT32_MAX, k.getType())};
  for (const Tokens& other : {kth, pth}) {
    const Value isEarlier = comesBy(b, other, {last[0], last[1]});
    last = {b.select(isEarlier, other.logits, last[0]), b.select(isEarlier, other.ids, last[1])};
  }
  if (vocabulary > kMostInOneLaunch) last = addStage(b, "cut", last);
  b.output("out", b.select(comesBy(b, all, {last[0], last[1]}), logits, -HUGE_VAL), b.mayAlias({"logits"}));
  b.finish();
  return success();
}

const RecipeRegistration kRegistration([] {
  return Recipe{.op = "sampling_filter",
                .doc = "Sets the logits that min-p, top-k and top-p rule out to -inf.",
                .keys = {Key::integer("vocabulary", 1, 1 << 20, "The logits of a row."),
                         Key::type("dtype", {"f32", "bf16", "f16"}, "The type of `logits` and `out`.").orElse("f32")},
                .build = build};
});

}  // namespace
}  // namespace warpsmith
