#include "kernels_spec/recipes/route_steps.h"

#include <cmath>

#include "kernels_spec/recipes/quantize_steps.h"
#include "kernels_spec/recipes/row_steps.h"

namespace warpsmith {
namespace {

using fuse::Combiner;

constexpr double kLargest = std::numeric_limits<float>::max();

class Router : public fuse::Builder {
 public:
  Router(fuse::KernelBuilder& kernel, const Entry& entry)
      : Builder(kernel),
        kernel_(kernel),
        entry_(entry),
        experts_(entry.integer("experts")),
        k_(entry.integer("top_k")),
        scoring_(entry.text("scoring")),
        biasSelects_(entry.text("bias") == "select") {}

  Routing build(Value computed) {
    const Value given = computed ? computed : kernel_.input("logits", {kRows, experts_}, entry_.type("dtype"));
    const Value bias = entry_.text("bias") == "none"
                           ? Value()
                           : broadcastTrailing(kernel_.input("bias", {experts_}, getF32Type()), given);
    const Value validRows = kernel_.input("valid_rows", {1}, getI32Type(),
                                          {{"default", getI32IntegerAttr(INT32_MAX)}, sampleRange(*this, 0, "T")});
    const Value scale = kernel_.scalar("scale", entry_.number("scale"));

    Value logits = finite(toF32(given));
    const double softcap = entry_.number("softcap");
    if (softcap != 0) logits = mul(tanh(div(logits, softcap)), softcap);
    if (bias && !biasSelects_) logits = finite(add(logits, bias));
    // Untouched 16-bit logits rank as they are, in half the registers.
    const bool rankGiven = softcap == 0 && !bias && !getElementTypeOrSelf(given).isF32();

    auto [weights, ids] = entry_.has("vocabulary") ? lookUp(logits) : choose(rankGiven ? given : logits, logits, bias);
    if (scoring_ == "none") weights = select(less(-HUGE_VAL, reduce(Combiner::Max, logits)), weights, 0.0);
    if (entry_.boolean("renormalize")) weights = renormalize(weights);
    if (entry_.has("expert_scale") && entry_.boolean("expert_scale"))
      weights = mul(weights, fuse::GatherOp::create(*this, weights.getType(),
                                                    kernel_.input("expert_scale", {experts_}, getF32Type()), ids));
    return complete(mul(weights, scale), ids, reshape(validRows, {}));
  }

 private:
  Routing choose(Value ranked, Value logits, Value bias) {
    const Value scores = biasSelects_ ? score(logits, logits) : Value();
    const Value keys = biasSelects_ ? add(scores, bias) : ranked;
    fuse::TopKOp best = topK(keys, k_, inBestGroups(keys));
    return {biasSelects_ ? take(scores, best.getIndices()) : score(min(toF32(best.getValues()), kLargest), logits),
            best.getIndices()};
  }

  /// A token or an expert that is out of range makes the id -1 and the weight 0.
  Routing lookUp(Value logits) {
    const int64_t vocabulary = entry_.integer("vocabulary");
    const Value tokens = kernel_.input("token_ids", {kRows}, getI32Type(), sampleRange(*this, 0, vocabulary - 1));
    const Value table =
        kernel_.input("expert_table", {vocabulary, k_}, getI32Type(), sampleRange(*this, 0, experts_ - 1));
    const Value ids = fuse::GatherOp::create(*this, RankedTensorType::get({kRows, k_}, getI32Type()), table, tokens);
    const Value exists = both(lessUnsigned(ids, experts_), lessUnsigned(tokens, vocabulary));
    return {select(exists, take(score(logits, logits), ids), 0.0), select(exists, ids, -1)};
  }

  /// NaN becomes -inf, and +inf the largest finite number.
  Value finite(Value x) { return min(max(x, -HUGE_VAL), kLargest); }

  /// The scores of `some` of a row's logits, among which is the largest.
  Value score(Value some, Value all) {
    if (scoring_ == "sigmoid") return sigmoid(some);
    if (scoring_ == "sqrt_softplus") return sqrt(add(max(some, 0.0), log1p(exp(neg(abs(some))))));
    if (scoring_ == "none") return some;
    // In a row of -inf every power is then 0, not NaN.
    const Value largest = max(reduce(Combiner::Max, some), -kLargest);
    auto powers = [&](Value logits) { return approximate(exp(sub(logits, largest))); };
    // Renormalising would cancel the softmax's own sum, so only the winners need an exponential.
    if (!biasSelects_ && entry_.boolean("renormalize") && entry_.number("renormalize_eps") == 0) return powers(some);
    const Value own = powers(some);
    return mul(own, approximate(div(1.0, max(reduce(Combiner::Add, some == all ? own : powers(all)), 1.0))));
  }

  /// Null when every expert takes part.
  Value inBestGroups(Value keys) {
    const int64_t groups = entry_.integer("groups");
    if (entry_.integer("top_groups") == groups) return {};
    const Value grouped = split(keys, experts_ / groups);
    const Value worth = reduce(Combiner::Add, toF32(topK(grouped, biasSelects_ ? 2 : 1).getValues()));
    const Type mask = fuse::withElement(worth.getType(), getI1Type());
    const Value chosen = fuse::TopKMaskOp::create(*this, mask, entry_.integer("top_groups"), worth);
    return flatten(as(chosen, fuse::withElement(grouped.getType(), getI1Type())));
  }

  Value renormalize(Value weights) {
    const double eps = entry_.number("renormalize_eps");
    const Value sum = eps == 0 ? reduce(Combiner::Add, weights) : add(reduce(Combiner::Add, weights), eps);
    const Value share = div(weights, sum);
    // The quick reciprocal needs a sum well inside the range of f32.
    if (scoring_ != "none" && (eps == 0 || (eps > 1e-30 && eps < 1e30)) &&
        (scoring_ != "softmax" || eps != 0 || !biasSelects_))
      approximate(share);
    return select(equal(sum, 0.0), 0.0, share);
  }

  Routing complete(Value weights, Value ids, Value validRows) {
    if (const int64_t columns = k_ + entry_.integer("shared_experts"); columns > k_) {
      const Value column = iota({kRows, columns}, 1, getI32Type());
      const Value isRouted = less(column, k_);
      weights = select(isRouted, pad(weights, columns), 1.0);
      ids = select(isRouted, pad(ids, columns), add(column, experts_ - k_));
    }
    const Value isPadding = kernel_.input(
        "is_padding", {kRows}, getI8Type(),
        {{"default", getI8IntegerAttr(0)}, trailing(kernel_, Trailing::IsPadding), sampleRange(*this, 0, 1)});
    const Value isValid = both(less(iota({kRows}, 0, getI32Type()), validRows), equal(isPadding, 0));
    return {select(isValid, weights, 0.0), select(isValid, ids, -1)};
  }

  fuse::KernelBuilder& kernel_;
  const Entry& entry_;
  int64_t experts_, k_;
  StringRef scoring_;
  bool biasSelects_;
};

LogicalResult verifyCounts(const Entry& entry) {
  const int64_t experts = entry.integer("experts");
  const int64_t k = entry.integer("top_k");
  const int64_t groups = entry.integer("groups");
  const int64_t topGroups = entry.integer("top_groups");
  if (experts % groups != 0) return entry.error("groups") << groups << " does not divide the " << experts << " experts";
  if (topGroups > groups) return entry.error("top_groups") << topGroups << " is more than the " << groups << " groups";
  if (groups > 1 && experts / groups < 2 && entry.text("bias") == "select")
    return entry.error("groups") << groups
                                 << " leaves one expert in each, but a select bias ranks a group by its best two";
  if (entry.has("vocabulary") && (groups > 1 || entry.text("bias") == "select"))
    return entry.error("vocabulary") << "a table chooses the experts, so neither groups nor a select bias can";
  if (k > experts) return entry.error("top_k") << k << " is more than the " << experts << " experts";
  if (const int64_t left = experts / groups * topGroups; k > left)
    return entry.error("top_k") << k << " is more than the " << left << " experts left after choosing " << topGroups
                                << " of " << groups << " groups";
  return success();
}

}  // namespace

std::vector<Key> routeKeys() {
  return {Key::integer("experts", 1, 1024, "The number of routed experts."),
          Key::integer("top_k", 1, 32, "How many experts a token goes to."),
          Key::type("dtype", {"bf16", "f16", "f32"}, "The type of the logits."),
          Key::choice("scoring", {"softmax", "sigmoid", "sqrt_softplus", "none"}, "Turns logits into scores.")
              .orElse("softmax"),
          Key::choice("bias", {"none", "select", "logit"}, "A bias on the scores for choosing alone, or on the logits.")
              .orElse("none"),
          Key::number("softcap", "Logits become softcap * tanh(x / softcap); 0 is off.").atLeast(0).orElse(0),
          Key::integer("groups", 1, 1024, "The experts form this many equal groups.").orElse(1),
          Key::integer("top_groups", 1, 1024, "Only this many of the best groups take part.").orElse(1),
          Key::boolean("renormalize", "Divide the weights by their sum.").orElse(false),
          Key::number("renormalize_eps", "Added to that sum.").atLeast(0).orElse(0),
          Key::number("scale", "Multiplies the weights. The default of the launch argument.").orElse(1),
          Key::integer("shared_experts", 0, 32, "Experts that every token goes to, with weight 1.").orElse(0),
          Key::type("index_type", {"i32", "i64"}, "The type of `ids`.").orElse("i32"),
          Key::integer("vocabulary", 1, 1 << 24, "The experts are those of `expert_table` for each of `token_ids`.")
              .optional(),
          Key::boolean("expert_scale", "Multiplies each weight by its expert's entry of the input of this name.")
              .optional()};
}

FailureOr<Routing> addRouting(fuse::KernelBuilder& kernel, const Entry& route, Value logits) {
  if (failed(verifyCounts(route))) return failure();
  return Router(kernel, route).build(logits);
}

}  // namespace warpsmith
