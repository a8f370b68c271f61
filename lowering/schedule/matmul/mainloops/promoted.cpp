// The promoted mainloop: the tensor cores make the sum over one block of k, and the scales multiply it into an f32
// total. While one warpgroup promotes, another keeps the tensor cores busy.
#include "lowering/schedule/matmul/mainloops/promoted.h"

#include "llvm/ADT/SetVector.h"
#include "lowering/schedule/matmul/issuer.h"
#include "lowering/schedule/matmul/loaders/scales.h"
#include "lowering/schedule/matmul/mainloops/stage_mma.h"

namespace warpsmith::matmul {
namespace {

constexpr int64_t kLargeTile = int64_t{128} * 192;
constexpr double kLanesAClock = 128;
constexpr double kThirdWarpgroup = 0.85;

/// The columns of a pass that share their scales.
int64_t columnsOfAScale(const Problem& problem, const Plan& plan) {
  if (plan.swapped) return 1;
  return problem.scalesWeightsLast() ? plan.passN : ScaleGrid::ofWeights(problem, plan).rows;
}

bool scalesEachColumn(const Problem& problem, const Plan& plan) { return columnsOfAScale(problem, plan) < 8; }

/// How promotion is woven around an asynchronous atom. The compiler schedules any other.
struct Tuning {
  Tuning(const Problem& problem, const Plan& plan) : depth(std::min(problem.sumDepth(), plan.tileK)) {
    if (!plan.atom.isAsync()) return;
    const int64_t sums = plan.passes() * (plan.tileK / depth);
    const bool isExtreme = problem.hasExtremeScales();
    inFlight = plan.inFlight;
    readsScalesFirst = sums <= 2 && !scalesEachColumn(problem, plan);
    if (plan.hasIssuer()) return;
    const bool isOneWideSum = sums == 1 && plan.passN > 128;
    // Deferring promotes a zero before the first stage, which a short k with a short epilogue does not win back.
    const bool isLongPair =
        plan.passes() == 2 && plan.passN == 128 && inFlight == 1 && (plan.steps >= 32 || plan.bands > 1);
    defers = readsScalesFirst && !isExtreme && (isOneWideSum || isLongPair);
    multipliesScalesFirst = isExtreme && !plan.swapped && plan.passes() == 1 && plan.passN <= 32 &&
                            plan.blocksPerSm <= 2 && plan.threads() <= 256;
    loop.probes = !defers || isLongPair;
    loop.peels = readsScalesFirst && !isExtreme && plan.tileM * plan.tileN >= kLargeTile;
  }

  /// The k of one sum, and how many are started before the first is waited for.
  int64_t depth, inFlight = 1;
  /// Wide sums keep shared memory busy, so a few scales are read once and first. Many hide behind their sums.
  bool readsScalesFirst = false;
  /// A stage's last sum is promoted once the next stage has arrived, which hides the work of starting the next sum. The
  /// loop then carries the totals, that sum and its scales.
  bool defers = false;
  /// The products of the scales are made before it is known whether they are extreme, which takes many registers.
  bool multipliesScalesFirst = false;
  LoopStyle loop;
};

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

/// Where the weights' scales are those of the whole tile, `column` is the stage's first in them.
void readTermScales(const Context& c, const Stage& stage, Value column, MutableArrayRef<Term> terms) {
  const SmallVector<Pass> passes = passesOf(c.plan);
  for (Term& term : terms) {
    const Pass& pass = passes[term.pass];
    term.tokenScales =
        readScales(c, stage.tokenScales, ScaleGrid::ofTokens(c.problem, c.plan), c.plan.tokenSide(), pass, term.k);
    if (!stage.weightScales.empty())
      term.weightScales = readScales(c, stage.weightScales[pass.band], ScaleGrid::ofWeights(c.problem, c.plan),
                                     c.plan.weightSide(), pass, term.k, column);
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

Value promoteDeferred(const Context& c, ValueRange tiles) {
  const ValueRange last = tiles.drop_front(c.plan.passes() - 1);
  return tile::PinOp::create(c.b, passType(c), c.b.fma(last[1], last[2], last[0]));
}

void promoteStep(const Context& c, const WorkItem& item, Value step, const Stage& stage, Value scaleColumn,
                 MutableArrayRef<Value> totals, function_ref<void()> release) {
  fuse::Builder& b = c.b;
  const Tuning tuning(c.problem, c.plan);
  const tile::MmaAtom atom = c.plan.atom;
  StageMma mma(c, stage, /*appliesScales=*/false);
  if (tuning.defers) totals[c.plan.passes() - 1] = promoteDeferred(c, totals);
  SmallVector<Term> all;
  for (int64_t k = 0; k < c.plan.tileK; k += tuning.depth)
    for (const size_t pass : mma.passOrder()) all.push_back({pass, k});

  if (tuning.readsScalesFirst) readTermScales(c, stage, scaleColumn, all);
  Value isExtreme;
  for (int64_t first = 0; first < std::ssize(all); first += tuning.inFlight) {
    const MutableArrayRef<Term> terms = MutableArrayRef(all).slice(first, tuning.inFlight);
    for (Term& term : terms)
      term.sum = c.plan.hasIssuer() ? takeSum(c, item, step, term.k, term.pass)
                                    : mma.issue(term.pass, term.k, tuning.depth, Value());
    if (!tuning.readsScalesFirst) readTermScales(c, stage, scaleColumn, terms);
    if (stage.extreme && !isExtreme) isExtreme = b.notEqual(tile::ReadOp::create(b, b.getI32Type(), stage.extreme), 0);
    if (tuning.multipliesScalesFirst)
      for (Term& term : terms) term.scales = tile::PinOp::create(b, passType(c), scalesOf(b, term));
    for (Term& term : llvm::reverse(terms)) term.sum = atom.wait(b, term.sum);
    if (terms.end() == all.end() && atom.isAsync()) release();
    if (tuning.defers && terms.end() == all.end())
      llvm::copy(Values{terms[0].sum, scalesOf(b, terms[0])}, totals.end() - 2);
    else
      promote(b, terms, isExtreme, totals);
  }
  if (!atom.isAsync()) release();
}

/// `tileScales` stand in for the stages' weight scales.
Values sumStages(const Context& c, const WorkItem& item, Value cursor, ValueRange tileScales = {}) {
  Tuning tuning(c.problem, c.plan);
  tuning.loop.tiles = c.plan.passes() + (tuning.defers ? 2 : 0);
  Values state = drainStages(c, cursor, tuning.loop,
                             [&](Value step, Stage stage, MutableArrayRef<Value> totals, function_ref<void()> release) {
                               Value column;
                               if (!tileScales.empty()) {
                                 stage.weightScales = tileScales;
                                 column = c.b.mul(step, ScaleGrid::ofWeights(c.problem, c.plan).shape[1]);
                               }
                               promoteStep(c, item, step, stage, column, totals, release);
                             });
  if (!tuning.defers) return state;
  state[c.plan.passes() - 1] = promoteDeferred(c, state);
  state.erase(state.end() - 3, state.end() - 1);
  return state;
}

}  // namespace

SmallVector<const Loader*, 4> Promoted::loaders(const Problem& problem) const {
  SmallVector<const Loader*, 4> all = codeLoaders(problem);
  all.push_back(&floatScales());
  return all;
}

/// A shallower stage cuts the sums short, and batch_invariant needs all plans to promote the same ones.
int64_t Promoted::leastTileK(const Problem& problem, tile::MmaAtom atom) const {
  return atom.isAsync() || problem.batchInvariant ? kLongestSum : 64;
}

int64_t Promoted::registers(const Problem& problem, const Plan& plan) const {
  if (!plan.atom.isAsync()) return 16 + plan.accumulators() / 2;
  const int64_t sum = plan.passN / 2 + 2 + (plan.packedWeights ? problem.sumDepth() / 4 : 0);
  if (!scalesEachColumn(problem, plan)) return plan.inFlight * (sum + 2 * plan.passN / columnsOfAScale(problem, plan));
  const int64_t scales = plan.passN / 4;
  return problem.hasExtremeScales() ? plan.inFlight * (sum + 2 * scales) + 16 : plan.inFlight * (sum + scales);
}

SmallVector<int64_t, 2> Promoted::wantedStages(const Problem& problem, const Plan& plan) const {
  // A long tile stores seldom, and with one wide pass it uses a stage up quickly.
  const bool isOnePass = plan.passes() == 1;
  const bool isLong = plan.steps >= (isOnePass && plan.multicast != Multicast::None ? 24 : 32);
  if (Tuning(problem, plan).defers && plan.warpgroups > 1 && isLong) return {isOnePass ? 5 : 4, 3};
  if (plan.hasIssuer()) return {6, 4};
  return {plan.atom.isAsync() ? 3 : 4};
}

StepClocks Promoted::clocks(const Problem& problem, const Plan& plan) const {
  const Rates& rates = *problem.target.card.rates;
  const double passes = real(plan.passes() * plan.warpgroups);
  const double reads = passes * real(tile::kWarpgroupRows + plan.passN) * rates.sharedRead;
  const double sums = real(kLongestSum / problem.sumDepth());
  // In clocks of one scheduler, which has a warp of each warpgroup.
  const double promotion = real(plan.tileM * plan.tileN) * sums / kLanesAClock;
  const double scales = real(plan.passN) / real(std::max<int64_t>(columnsOfAScale(problem, plan), 4));
  const double scaling = passes * sums * scales * (plan.swapped ? rates.swappedScale : 3);
  const double multiply = fp8Clocks(problem, plan);
  // A third warpgroup finds the tensor cores idle less often.
  const double unhidden = plan.warpgroups > 2 ? kThirdWarpgroup : 1;
  return {
      .busy = std::max(multiply, reads + real(plan.tileM + plan.tileN) * rates.sharedFill) +
              (promotion * (sums > 1 ? rates.shortPromotion : rates.promotion) + scaling * rates.scaling) * unhidden,
      .chain = (std::max(multiply, reads) + (promotion + scaling) * rates.arithmetic) / real(plan.warpgroups) +
               real(plan.passes()) * sums / real(plan.inFlight) * rates.sumLatency};
}

Values Promoted::multiply(const Context& c, const WorkItem& item, Value cursor) const {
  if (c.plan.weightScales == ScaleSpan::Stage) return sumStages(c, item, cursor);
  const auto tileScales = [&] { return acquire(c.b, tile::Side::Drain, c.rings.tileScales, item.cursor); };
  const bool scalesLast = c.problem.scalesWeightsLast();
  Values totals = sumStages(c, item, cursor, scalesLast ? ValueRange() : tileScales());
  if (scalesLast) {
    const ValueRange bands = tileScales();
    const ScaleGrid grid = ScaleGrid::ofWeights(c.problem, c.plan);
    for (auto [total, pass] : llvm::zip(totals, passesOf(c.plan)))
      total = c.b.mul(total, readScales(c, bands[pass.band], grid, c.plan.weightSide(), pass, 0));
  }
  tile::ReleaseOp::create(c.b, tile::Side::Drain, c.rings.tileScales, item.cursor);
  return totals;
}

const Mainloop& promotedMainloop() { return instanceOf<Promoted>(); }

}  // namespace warpsmith::matmul
