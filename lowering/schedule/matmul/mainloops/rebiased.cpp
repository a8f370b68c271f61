// The rebiased mainloop, for MXFP4 weights under FP8. The weights' scales go into the exponents of their e4m3 codes, so
// 128 k make one sum. If a token has one scale, that waits for the end, and promoting is one FFMA an element.
//
// From the first stage on whose scales are too far apart for that, or too far from 1, a tile promotes every 32 k.
#include "lowering/schedule/matmul/mainloops/decoding_cost.h"
#include "lowering/schedule/matmul/mainloops/paired_bands.h"
#include "lowering/schedule/matmul/mainloops/stage_mma.h"

namespace warpsmith::matmul {
namespace {

using Way = WeightDecoder::Way;

/// So few leave registers for the codes of the next sum.
constexpr int64_t kFewAccumulators = 64;
constexpr int64_t kWidestExtremePass = 64;

bool scalesTokensLast(const Problem& problem) { return problem.tokens.blockK == 0; }

int64_t sumsInFlight(const Plan& plan) { return std::min<int64_t>(plan.inFlight, 2); }

Value tokenScales(const Context& c, const Stage& stage, const Pass& pass, int64_t k) {
  return readScales(c, stage.tokenScales, ScaleGrid::ofTokens(c.problem, c.plan), c.plan.tokenSide(), pass, k);
}

Value scalesOfWeights(const Context& c, const Stage& stage, const Pass& pass, int64_t k, Way way) {
  fuse::Builder& b = c.b;
  const auto read = [&](Value RebiasedScales::* buffer, Type element, int64_t depth) {
    const Type column = tile::withLayout(RankedTensorType::get({c.plan.passM()}, element),
                                         c.plan.atom.getAccumulatorLayout(c.plan.warpgroups, c.plan.passN).keep(0));
    return readWeightRows(c, column, pass, k, [&](int64_t band) { return RebiasedScales(stage, band).*buffer; },
                          {1, depth});
  };
  Value scales = read(&RebiasedScales::rest, b.getF32Type(), kLongestSum);
  if (way == Way::Plain) {
    const Value tables = read(&RebiasedScales::tables, b.getI32Type(), c.problem.weights.blockK);
    scales = scalesAsF32(b, b.bitcast(RebiasedScales::byteOf(b, tables, scales), c.problem.weights.scaleType()));
  }
  return fuse::BroadcastOp::create(b, passType(c), scales, ArrayRef<int64_t>{0});
}

/// Whether there are registers to decode the next weights while a lone sum runs.
bool decodesAhead(const Plan& plan) { return plan.accumulators() <= (plan.warpgroups > 2 ? 48 : 128); }

bool readsAhead(const Plan& plan) { return decodesAhead(plan) && plan.accumulators() <= kFewAccumulators; }

/// With two sums in flight, one is promoted while the next runs. The next weights are decoded meanwhile, too.
/// The stage's k from `end` on are zeros.
Values addStage(const Context& c, const Stage& stage, Values totals, Way way, int64_t end) {
  StageMma mma(c, stage, /*appliesScales=*/false, way);
  const SmallVector<Pass> passes = passesOf(c.plan);
  const bool isFolded = way == Way::Folded;
  const int64_t longest = isFolded ? kLongestSum : c.problem.weights.blockK;
  struct Sum {
    size_t pass;
    int64_t k, depth;
    Value issued;
  };
  SmallVector<Sum> sums;
  for (int64_t k = 0; k < end; k += longest)
    for (const size_t pass : mma.passOrder())
      sums.push_back({pass, k, std::min<int64_t>(longest, llvm::PowerOf2Ceil(end - k))});
  const size_t inFlight = isFolded ? sumsInFlight(c.plan) : 1;
  Value weightScales;
  for (size_t i = 0; i < sums.size(); ++i) {
    const MutableArrayRef<Sum> ahead = MutableArrayRef(sums).drop_front(i);
    if (isFolded && readsAhead(c.plan))
      for (const Sum& sum : ahead.take_front(inFlight + 1)) mma.decoder().readAhead(passes[sum.pass], sum.k, sum.depth);
    for (Sum& sum : ahead.take_front(inFlight))
      if (!sum.issued) sum.issued = mma.issue(sum.pass, sum.k, sum.depth, Value());
    if (isFolded && inFlight == 1 && ahead.size() > 1 && decodesAhead(c.plan))
      mma.decoder().fragment(passes[ahead[1].pass], ahead[1].k, ahead[1].depth);
    const auto [pass, k, depth, issued] = sums[i];
    // The passes over the same weights follow each other.
    if (passes[pass].n == 0) weightScales = scalesOfWeights(c, stage, passes[pass], k, way);
    const Value done = c.plan.atom.wait(c.b, issued);
    const Value scales = isFolded && scalesTokensLast(c.problem)
                             ? weightScales
                             : c.b.mul(tokenScales(c, stage, passes[pass], k), weightScales);
    // Unpinned, the multiply-adds sink below the next sum, which then needs registers of its own.
    totals[pass] = tile::PinOp::create(c.b, passType(c), c.b.fma(done, scales, totals[pass]));
  }
  return totals;
}

/// This way holds the tokens' scales too. In wide passes it would run out of registers, and ptxas would then work out
/// addresses anew in every stage, whichever way that goes.
Values addExtremeStage(const Context& c, const Stage& stage, const Values& totals) {
  fuse::Builder& b = c.b;
  Plan narrow = c.plan;
  while (narrow.passN > kWidestExtremePass && narrow.passN % 16 == 0) narrow.passN /= 2;
  const int64_t parts = c.plan.passN / narrow.passN;
  if (parts == 1) return addStage(c, stage, totals, Way::Plain, c.plan.tileK);
  const Context inParts = c.with(narrow);
  Values pieces;
  for (const Value total : totals)
    for (const int64_t part : llvm::seq(parts))
      pieces.push_back(c.laidOut(b.slice(hideLayout(b, total), part * narrow.passN, narrow.passN),
                                 c.plan.atom.getAccumulatorLayout(c.plan.warpgroups, narrow.passN)));
  pieces = addStage(inParts, stage, pieces, Way::Plain, c.plan.tileK);
  return llvm::map_to_vector<6>(llvm::seq(c.plan.passes()), [&](int64_t pass) -> Value {
    return tile::ReinterpretOp::create(b, passType(c), ArrayRef(pieces).slice(pass * parts, parts),
                                       ArrayRef<int64_t>{0});
  });
}

Values withTokenScalesIf(const Context& c, Value condition, const Stage& stage, const Values& totals) {
  if (!scalesTokensLast(c.problem)) return totals;
  return when(c.b, condition, totals, [&] {
    Values scaled;
    for (const auto [total, pass] : llvm::zip(totals, passesOf(c.plan)))
      scaled.push_back(tile::PinOp::create(c.b, passType(c), c.b.mul(total, tokenScales(c, stage, pass, 0))));
    return scaled;
  });
}

/// `state` has the totals, and then whether a stage before was extreme.
void addStep(const Context& c, Value step, const Stage& stage, MutableArrayRef<Value> state) {
  fuse::Builder& b = c.b;
  const Values totals(state.drop_back());
  const Value wasExtreme = state.back();
  Value excess = b.i32(0);
  for (const int64_t share : llvm::seq(c.plan.factorShares))
    excess = b.bitOr(excess, tile::ReadOp::create(b, b.getI32Type(), stage.extreme, ArrayRef<int64_t>{0, share}));
  state.back() = b.bitOr(wasExtreme, b.less(0, excess));
  const Value isLast = b.equal(step, c.plan.steps - 1);
  const auto folded = [&](int64_t end) { return addStage(c, stage, totals, Way::Folded, end); };
  const auto finishedIf = [&](Value condition, const Values& sums) {
    return c.plan.tokenScales == ScaleSpan::Tile ? sums : withTokenScalesIf(c, condition, stage, sums);
  };
  const auto plainly = [&] {
    tile::PinThreadOp::create(b);
    return addExtremeStage(c, stage, withTokenScalesIf(c, b.bitXor(wasExtreme, 1), stage, totals));
  };
  // An ordinary stage meets one branch, which takes a warp as long as decoding a word does.
  const int64_t end = depthOfLastStage(c.problem, c.plan);
  const bool endsShort = end != c.plan.tileK;
  const auto ordinary = [&] { return endsShort ? folded(c.plan.tileK) : finishedIf(isLast, folded(end)); };
  const auto last = [&] { return finishedIf(b.truth(true), folded(end)); };
  const auto other = [&] { return endsShort ? branch(b, state.back(), plainly, last) : plainly(); };
  const Value isOther = endsShort ? b.bitOr(state.back(), isLast) : state.back();
  llvm::copy(branch(b, b.bitXor(isOther, 1), ordinary, other), state.begin());
}

class Rebiased : public Mainloop {
 public:
  [[nodiscard]] SmallVector<const Loader*, 4> loaders(const Problem& problem) const override {
    SmallVector<const Loader*, 4> all = codeLoaders(problem);
    all.append({&tokenFloatScales(), &weightExponents()});
    return all;
  }

  [[nodiscard]] int64_t leastTileK(const Problem& /*problem*/, tile::MmaAtom /*atom*/) const override {
    return kLongestSum;
  }

  [[nodiscard]] int64_t registers(const Problem& problem, const Plan& plan) const override {
    const bool holdsTwo =
        plan.tileM / plan.passM() * plan.tileK > kLongestSum && (decodesAhead(plan) || sumsInFlight(plan) > 1);
    // A lone set of fragments is decoded while the sum's registers are free, and so fits those that a plan spares.
    const int64_t fragments = holdsTwo ? 32 : plan.sparesRegisters && scalesTokensLast(problem) ? 0 : 16;
    const int64_t ahead = readsAhead(plan) ? 16 : 0;
    // A sum that is promoted frees its registers as it goes, for what the plan would otherwise spare.
    const int64_t sums = sumsInFlight(plan) == 2 ? 3 * plan.passN / 4 : plan.passN / 2;
    return sums + fragments + ahead + (scalesTokensLast(problem) ? 0 : plan.passN / 4);
  }

  [[nodiscard]] SmallVector<int64_t, 2> wantedStages(const Problem& /*problem*/, const Plan& plan) const override {
    return {plan.steps > 16 ? 4 : 3, 3};
  }

  [[nodiscard]] StepClocks clocks(const Problem& problem, const Plan& plan) const override {
    // A thread has 64 weights and half a token's sum for each of a pass's tokens. An FFMA that shares the register
    // file with a wgmma counts for one and a half.
    const double promotion = real(plan.tokens()) / 16 * (scalesTokensLast(problem) ? 1.5 : 3);
    return decodingClocks(problem, plan, (plan.permutesK ? 13 : 19) + promotion);
  }

  [[nodiscard]] Values multiply(const Context& c, const WorkItem& item, Value cursor) const override {
    const Value ofTile = c.plan.tokenScales == ScaleSpan::Tile
                             ? acquire(c.b, tile::Side::Drain, c.rings.tileScales, item.cursor).front()
                             : Value();
    Values totals = drainStages(c, cursor, {.tiles = c.plan.passes(), .carriesFlag = true, .isRolled = true},
                                [&](Value step, Stage stage, MutableArrayRef<Value> now, function_ref<void()> release) {
                                  if (ofTile) stage.tokenScales = ofTile;
                                  addStep(c, step, stage, now);
                                  release();
                                });
    cursor = totals.pop_back_val();
    const Value wasExtreme = totals.pop_back_val();
    if (ofTile) {
      totals = withTokenScalesIf(c, c.b.bitXor(wasExtreme, 1), {.tokenScales = ofTile}, totals);
      tile::ReleaseOp::create(c.b, tile::Side::Drain, c.rings.tileScales, item.cursor);
    }
    totals.push_back(cursor);
    return totals;
  }
};

}  // namespace

const Mainloop& rebiasedMainloop() { return instanceOf<Rebiased>(); }

}  // namespace warpsmith::matmul
