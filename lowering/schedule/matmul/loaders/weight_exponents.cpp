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

/// Writes one band's buffers. Returns an i32 that is positive if its scales are extreme.
Value writeBand(const Context& c, const WorkItem& item, Value k, Value scales, const RebiasedScales& buffers) {
  fuse::Builder& b = c.b;
  const tile::Layout layout = tile::layoutOf(scales);
  const ArrayRef<int64_t> shape = fuse::shapeOf(scales);
  const int64_t block = c.problem.weights.blockK;
  const Value loaded = hideLayout(b, Scales{scales}.bytes(b));
  const Value bytes = b.split(loaded, kLongestSum / block);
  const Value largest = b.reduce(Combiner::Max, bytes);
  // The scales beyond k are 0, and so are their codes.
  const Value isBeyond = b.lessEqual(b.sub(c.problem.k, k), b.mul(b.iota(shape, 1, b.getI32Type()), block));
  const Value counted = c.overrunsK() ? b.bitOr(loaded, b.select(isBeyond, b.i32(UINT8_MAX), 0)) : loaded;
  const Value smallest = b.reduce(Combiner::Min, b.split(counted, kLongestSum / block));
  const Value tooFar =
      b.max(b.sub(largest, kExponentBias + kWidestExponent), b.sub(kExponentBias - kWidestExponent, smallest));
  const Value exists = b.less(b.iota({shape[0]}, 0, b.getI32Type()), b.sub(c.problem.bandWidth(), item.column));
  const Value excess = b.select(exists, b.max(b.sub(b.sub(largest, smallest), RebiasOp::kLargestField - 1), tooFar), 0);
  const Value fields = b.convert(b.flatten(b.add(bytes, b.sub(RebiasOp::kLargestField, largest))), b.getI8Type());
  const Value rest = b.max(b.sub(largest, RebiasOp::kLargestField - RebiasOp::kPlainField), 0);

  tile::WriteOp::create(b, b.bitcast(scales, b.getI8Type()), buffers.bytes);
  tile::WriteOp::create(b, c.laidOut(fields, layout), buffers.fields);
  const tile::Layout ofSums =
      layout.reshaped(fuse::shapeOf(fields), fuse::shapeOf(bytes)).value_or(layout).without(2, 3);
  tile::WriteOp::create(b, c.laidOut(b.bitcast(b.shiftLeft(rest, 23), b.getF32Type()), ofSums), buffers.rest);
  return extremeOf(b, Combiner::Max, c.laidOut(excess, ofSums));
}

void stageVectors(const Context& c, const WorkItem& item, Value k, ArrayRef<Value> bands, const Stage& stage) {
  Value excess = c.b.i32(0);
  for (const int64_t band : llvm::seq(c.plan.bands))
    excess = c.b.max(excess, writeBand(c, item, k, bands[band], RebiasedScales(stage, band)));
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
      stage.weightScales.append({grid.buffer(types.getI8Type()), grid.buffer(types.getI8Type()),
                                 plainBuffer(plan.weights(), plan.tileK / kLongestSum, types.getF32Type())});
    stage.extreme = plainBuffer(1, 1, types.getI32Type());
  }

  [[nodiscard]] Fill startStage(const Context& c, const WorkItem& item, Value k) const override {
    const FactorTable table(c, c.problem.weights);
    const auto bands = llvm::map_to_vector(llvm::seq(c.plan.bands), [&](int64_t band) {
      return table.loadVectors(item, band, k, kLongestSum / c.problem.weights.blockK);
    });
    return [=, &c](Value at, const Stage& stage) {
      emitIf(
          c.b, table.takesVectors(), [&] { stageVectors(c, item, at, bands, stage); },
          [&] { stageSlowly(c, item, at, stage); });
    };
  }

 private:
  [[nodiscard]] int64_t entryRegisters(const Problem& problem, const Plan& plan) const override {
    return 3 * FactorTable::registers(problem, plan, problem.weights) / 2 + (plan.tileK > kLongestSum ? 8 : 0);
  }
};

}  // namespace

const Loader& weightExponents() { return instanceOf<WeightExponents>(); }

}  // namespace warpsmith::matmul
