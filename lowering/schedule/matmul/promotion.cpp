// Scales by promotion: the tensor cores make the sum over one block of k, and the scales multiply it into an f32 total.
// While one warpgroup promotes, another keeps the tensor cores busy.
#include "llvm/ADT/SetVector.h"
#include "lowering/schedule/matmul/product.h"

namespace warpsmith::matmul {
namespace {

/// One sum on its way into a total.
struct Term {
  size_t pass;
  int64_t k;
  Value sum;
  /// The weights' are null if they are applied last.
  Value tokenScales, weightScales;
  /// Their product, if it has been made ahead.
  Value scales;
};

/// Two powers of two whose product is `scale`, with the exponent's odd step in the second. A NaN gives NaNs.
std::pair<Value, Value> splitScale(fuse::Builder& b, Value scale) {
  constexpr int64_t kMantissaBits = 23;
  const Value byte = b.shiftRightUnsigned(b.bitcast(scale, b.getI32Type()), kMantissaBits);
  auto root = [&](int64_t bias) {
    return b.bitcast(b.shiftLeft(b.shiftRightUnsigned(b.add(byte, bias), 1), kMantissaBits), b.getF32Type());
  };
  return {b.fma(scale, 0.0, root(127)), root(128)};
}

/// The product of two scales can be as large as 2^254 or as small as 2^-254, so it is applied in two equal steps.
Value addWithExtremeScales(fuse::Builder& b, const Term& term, Value total) {
  auto [tokenLow, tokenHigh] = splitScale(b, term.tokenScales);
  auto [weightLow, weightHigh] = splitScale(b, term.weightScales);
  return b.fma(b.mul(term.sum, b.mul(tokenLow, weightHigh)), b.mul(tokenHigh, weightLow), total);
}

Value scalesOf(fuse::Builder& b, const Term& term) {
  if (term.scales) return term.scales;
  return term.weightScales ? b.mul(term.tokenScales, term.weightScales) : term.tokenScales;
}

Value add(fuse::Builder& b, const Term& term, Value total) { return b.fma(term.sum, scalesOf(b, term), total); }

void readTermScales(const Context& c, const Stage& stage, MutableArrayRef<Term> terms) {
  const SmallVector<Pass> passes = passesOf(c.plan);
  const int64_t tokenSide = c.plan.swapped ? 1 : 0;
  for (Term& term : terms) {
    const Pass& pass = passes[term.pass];
    term.tokenScales =
        readScales(c, stage.tokenScales, ScaleGrid::ofTokens(c.problem, c.plan), tokenSide, pass, term.k);
    if (!stage.weightScales.empty())
      term.weightScales = readScales(c, stage.weightScales[pass.band], ScaleGrid::ofWeights(c.problem, c.plan),
                                     1 - tokenSide, pass, term.k, stage.scaleColumn);
  }
}

void startSums(const Context& c, const Stage& stage, MutableArrayRef<Term> terms) {
  const SmallVector<Pass> passes = passesOf(c.plan);
  const bool swapped = c.plan.swapped;
  for (Term& term : terms) {
    const Pass& pass = passes[term.pass];
    const Value weights = stage.weights[pass.band];
    term.sum = tile::MmaOp::create(c.b, c.b.getType<tile::InFlightType>(passType(c)), swapped ? weights : stage.tokens,
                                   swapped ? stage.tokens : weights, Value(), ArrayRef<int64_t>{pass.m, term.k},
                                   ArrayRef<int64_t>{pass.n, term.k}, c.problem.sumDepth());
  }
}

/// `isExtreme` is null where no scales are.
void promote(fuse::Builder& b, ArrayRef<Term> terms, Value isExtreme, MutableArrayRef<Value> totals) {
  SetVector<size_t> touched;
  for (const Term& term : terms) touched.insert(term.pass);
  auto addAll = [&](Value (*addOne)(fuse::Builder&, const Term&, Value)) {
    Values sums(totals);
    for (const Term& term : terms) sums[term.pass] = addOne(b, term, sums[term.pass]);
    // Unpinned, the multiply-adds sink below the next sum, which then needs registers of its own.
    return llvm::map_to_vector<6>(
        touched, [&](size_t pass) -> Value { return tile::PinOp::create(b, sums[pass].getType(), sums[pass]); });
  };
  const Values sums = isExtreme
                          ? branch(
                                b, isExtreme, [&] { return addAll(addWithExtremeScales); }, [&] { return addAll(add); })
                          : addAll(add);
  for (auto [pass, sum] : llvm::zip(touched, sums)) totals[pass] = sum;
}

}  // namespace

Value promoteDeferred(const Context& c, ValueRange state) {
  return tile::PinOp::create(c.b, passType(c), c.b.fma(state[1], state[2], state[0]));
}

void promoteStep(const Context& c, const Stage& stage, MutableArrayRef<Value> totals, function_ref<void()> release) {
  fuse::Builder& b = c.b;
  if (c.plan.defers) totals[0] = promoteDeferred(c, totals);
  SmallVector<Term> all;
  for (int64_t k = 0; k < c.plan.tileK; k += c.problem.sumDepth())
    for (int64_t pass = 0; pass < c.plan.passes(); ++pass) all.push_back({static_cast<size_t>(pass), k});

  // Wide sums keep shared memory busy, so a few scales are read once and first. Many hide behind their sums.
  const bool readsFirst = c.plan.hasFewScales;
  if (readsFirst) readTermScales(c, stage, all);
  Value isExtreme;
  for (int64_t first = 0; first < std::ssize(all); first += c.plan.inFlight) {
    const MutableArrayRef<Term> terms = MutableArrayRef(all).slice(first, c.plan.inFlight);
    startSums(c, stage, terms);
    if (!readsFirst) readTermScales(c, stage, terms);
    if (stage.extreme && !isExtreme) isExtreme = b.notEqual(tile::ReadOp::create(b, b.getI32Type(), stage.extreme), 0);
    if (c.plan.multipliesScalesFirst)
      for (Term& term : terms) term.scales = tile::PinOp::create(b, passType(c), scalesOf(b, term));
    for (Term& term : llvm::reverse(terms)) term.sum = tile::MmaWaitOp::create(b, passType(c), term.sum);
    if (terms.end() == all.end()) release();
    if (c.plan.defers)
      llvm::copy(Values{terms[0].sum, scalesOf(b, terms[0])}, totals.begin() + 1);
    else
      promote(b, terms, isExtreme, totals);
  }
}

}  // namespace warpsmith::matmul
