// Stages the ue8m0 scales of MXFP4 weights under FP8. e4m3 holds an e2m1 times any of 12 powers of two, so the four
// scales in 128 k of a row become exponent fields for their codes, and one f32 for their sum.
#include "lowering/schedule/matmul/loaders/loader.h"
#include "lowering/schedule/matmul/loaders/scales.h"

namespace warpsmith::matmul {
namespace {

using fuse::Combiner;
using tile::RebiasOp;

constexpr int64_t kExponentBias = 127;
/// Beyond so many binades from 1, a total that still lacks its token's scale might leave the range of f32.
constexpr int64_t kWidestExponent = 64;

/// The codes beyond the weights are zeros, so any scale that does not look extreme serves for them.
Value fillGaps(fuse::Builder& b, Value bytes, Value present) {
  const Value largest = b.reduce(Combiner::Max, bytes);
  return b.select(present, bytes, b.select(b.equal(largest, 0), kExponentBias, largest));
}

/// Writes one band's buffers. Returns an i32 that is positive if its scales are extreme.
Value writeBand(const Context& c, Value words, const RebiasedScales& buffers) {
  fuse::Builder& b = c.b;
  const Value stored = FactorTable(c, c.problem.weights).unpack(words, b.getI8Type());
  tile::WriteOp::create(b, stored, buffers.bytes);

  const ArrayRef<int64_t> shape = fuse::shapeOf(words);
  const Value shifts = b.mul(b.iota({shape[0], shape[1], kScalesInWord}, 2, b.getI32Type()), 8);
  const Value bytes = inLayout(b, b.bitAnd(b.shiftRightUnsigned(hideLayout(b, words), shifts), UINT8_MAX),
                               withParts(tile::layoutOf(words), kScalesInWord));
  const Value largest = b.reduce(Combiner::Max, bytes);
  const Value smallest = b.reduce(Combiner::Min, bytes);
  const Value ofZero = b.add(b.mul(b.sub(RebiasOp::kLargestField, largest), RebiasOp::kTableStep), RebiasOp::kTable);
  const Value tables = b.flatten(b.add(b.mul(bytes, RebiasOp::kTableStep), ofZero));
  tile::WriteOp::create(b, c.laidOut(tables, tile::layoutOf(stored)), buffers.tables);
  const auto likeWords = [&](Value x) { return c.laidOut(x, tile::layoutOf(words)); };
  const Value rest = b.shiftLeft(b.sub(largest, RebiasOp::kLargestField - RebiasOp::kPlainField), 23);
  tile::WriteOp::create(b, likeWords(b.bitcast(rest, b.getF32Type())), buffers.rest);

  const Value tooFar =
      b.max(b.sub(largest, kExponentBias + kWidestExponent), b.sub(kExponentBias - kWidestExponent, smallest));
  return extremeOf(b, Combiner::Max,
                   likeWords(b.max(b.sub(b.sub(largest, smallest), RebiasOp::kLargestField - 1), tooFar)));
}

void stageWords(const Context& c, ArrayRef<FactorTable::Load> bands, const Stage& stage) {
  Value excess = c.b.i32(0);
  for (const int64_t band : llvm::seq(c.plan.bands))
    excess = c.b.max(excess, writeBand(c, bands[band](), RebiasedScales(stage, band)));
  tile::WriteOp::create(c.b, excess, stage.extreme);
}

void stageSlowly(const Context& c, const WorkItem& item, Value k, const Stage& stage) {
  const auto asBytes = [&](Value scales) { return c.b.bitcast(scales, c.b.getI8Type()); };
  for (const int64_t band : llvm::seq(c.plan.bands))
    FactorTable(c, c.problem.weights).stageSlowly(item, band, k, asBytes, RebiasedScales(stage, band).bytes);
  tile::WriteOp::create(c.b, c.b.i32(1), stage.extreme);
}

class WeightExponents : public FactorLoader {
 public:
  void addBuffers(const Problem& problem, const Plan& plan, StageTypes& stage) const override {
    Builder types(plan.atom.getContext());
    const ScaleGrid grid = ScaleGrid::ofWeights(problem, plan);
    for (int64_t band = 0; band < plan.bands; ++band)
      stage.weightScales.append({grid.buffer(types.getI8Type()), grid.buffer(types.getI32Type()),
                                 plainBuffer(plan.weights(), plan.tileK / kLongestSum, types.getF32Type())});
    stage.extreme = plainBuffer(1, 1, types.getI32Type());
  }

  [[nodiscard]] Fill startStage(const Context& c, const WorkItem& item, Value k) const override {
    const FactorTable table(c, c.problem.weights);
    const auto bands = llvm::map_to_vector(llvm::seq(c.plan.bands), [&](int64_t band) {
      return table.startWords(item, band, k, [&](Value bytes, Value present) { return fillGaps(c.b, bytes, present); });
    });
    return [=, &c](Value at, const Stage& stage) {
      emitIf(c.b, table.takesVectors(), [&] { stageWords(c, bands, stage); }, [&] { stageSlowly(c, item, at, stage); });
    };
  }

 private:
  [[nodiscard]] int64_t entryRegisters(const Problem& problem, const Plan& plan) const override {
    return FactorTable::registers(problem, plan, problem.weights) + (plan.tileK > kLongestSum ? 8 : 0);
  }
};

}  // namespace

const Loader& weightExponents() { return instanceOf<WeightExponents>(); }

}  // namespace warpsmith::matmul
