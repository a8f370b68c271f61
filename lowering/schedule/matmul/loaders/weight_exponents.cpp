// Stages the ue8m0 scales of MXFP4 weights under FP8. e4m3 holds an e2m1 times any of 12 powers of two, so the four
// scales in 128 k of a row become exponent fields for their codes, and one f32 for their sum.
#include "lowering/default_layout.h"
#include "lowering/schedule/matmul/loaders/loader.h"
#include "lowering/schedule/matmul/loaders/scales.h"

namespace warpsmith::matmul {
namespace {

using fuse::Combiner;
using tile::RebiasOp;

constexpr int64_t kExponentBias = 127, kMantissaBits = 23;
/// Beyond so many binades from 1, a total that still lacks its token's scale might leave the range of f32.
constexpr int64_t kWidestExponent = 64;

/// The codes beyond the weights are zeros, so any scale that does not look extreme serves for them.
Value fillGaps(fuse::Builder& b, Value bytes, Value present) {
  const Value largest = b.reduce(Combiner::Max, bytes);
  return b.select(present, bytes, b.select(b.equal(largest, 0), kExponentBias, largest));
}

/// Rows of one band of a tile.
struct Rows {
  [[nodiscard]] FactorTable table(const Context& c) const { return {c, c.problem.weights, count}; }
  [[nodiscard]] WorkItem of(fuse::Builder& b, WorkItem item) const {
    item.column = b.add(item.column, first);
    return item;
  }

  int64_t band, first, count;
};

/// What one producer stages: whole bands, or a part of one.
SmallVector<Rows, 2> ownRows(const Context& c) {
  const int64_t weights = c.plan.weights();
  const int64_t share = weights * c.plan.bands / c.plan.factorShares;
  const int64_t first = c.factorShare.value_or(0) * share;
  SmallVector<Rows, 2> own;
  for (int64_t row = first; row < first + share; row += weights)
    own.push_back({row / weights, row % weights, std::min(share, weights)});
  return own;
}

void writeExtreme(const Context& c, Value excess, const Stage& stage) {
  tile::WriteOp::create(c.b, excess, stage.extreme, ArrayRef<int64_t>{0, c.factorShare.value_or(0)});
}

/// Returns an i32 that is positive if the scales are extreme.
Value writeRows(const Context& c, const Rows& rows, Value words, const Stage& stage) {
  fuse::Builder& b = c.b;
  const RebiasedScales buffers(stage, rows.band);
  const auto write = [&](Value tile, Value buffer) {
    tile::WriteOp::create(b, tile, buffer, ArrayRef<int64_t>{rows.first, 0});
  };
  const ArrayRef<int64_t> shape = fuse::shapeOf(words);
  const Value shifts = b.mul(b.iota({shape[0], shape[1], kScalesInWord}, 2, b.getI32Type()), 8);
  const Value bytes = inLayout(b, b.bitAnd(b.shiftRightUnsigned(hideLayout(b, words), shifts), UINT8_MAX),
                               withParts(tile::layoutOf(words), kScalesInWord));
  const Value largest = b.reduce(Combiner::Max, bytes);
  const Value smallest = b.reduce(Combiner::Min, bytes);
  const Value tables = b.flatten(RebiasedScales::tablesOf(b, bytes, b.sub(RebiasOp::kLargestField, largest)));
  write(c.laidOut(tables, rows.table(c).entryLayout()), buffers.tables);
  const auto likeWords = [&](Value x) { return c.laidOut(x, tile::layoutOf(words)); };
  write(likeWords(RebiasedScales::restOf(b, largest)), buffers.rest);

  const Value tooFar =
      b.max(b.sub(largest, kExponentBias + kWidestExponent), b.sub(kExponentBias - kWidestExponent, smallest));
  return extremeOf(b, Combiner::Max,
                   likeWords(b.max(b.sub(b.sub(largest, smallest), RebiasOp::kLargestField - 1), tooFar)));
}

void stageWords(const Context& c, ArrayRef<FactorTable::Load> loads, const Stage& stage) {
  Value excess = c.b.i32(0);
  for (const auto [rows, load] : llvm::zip(ownRows(c), loads))
    excess = c.b.max(excess, writeRows(c, rows, load(), stage));
  writeExtreme(c, excess, stage);
}

void stageSlowly(const Context& c, const WorkItem& item, Value k, const Stage& stage) {
  fuse::Builder& b = c.b;
  tile::PinThreadOp::create(b);
  const auto asTables = [&](Value scales) {
    return RebiasedScales::tablesOf(b, Scales{scales}.bytes(b), b.i32(RebiasOp::kPlainField));
  };
  for (const Rows& rows : ownRows(c)) {
    const RebiasedScales buffers(stage, rows.band);
    rows.table(c).stageSlowly(rows.of(b, item), rows.band, k, asTables, buffers.tables, rows.first);
    const auto rests = RankedTensorType::get({rows.count, c.plan.tileK / kLongestSum}, b.getF32Type());
    tile::WriteOp::create(b, c.laidOut(b.as(0.0, rests), defaultLayout(rests.getShape(), {tile::kLanes, 1})),
                          buffers.rest, ArrayRef<int64_t>{rows.first, 0});
  }
  writeExtreme(c, c.b.i32(1), stage);
}

class WeightExponents : public FactorLoader {
 public:
  void addBuffers(const Problem& problem, const Plan& plan, StageTypes& stage) const override {
    Builder types(plan.atom.getContext());
    const ScaleGrid grid = ScaleGrid::ofWeights(problem, plan);
    for (int64_t band = 0; band < plan.bands; ++band)
      stage.weightScales.append(
          {grid.buffer(types.getI32Type()), plainBuffer(plan.weights(), plan.tileK / kLongestSum, types.getF32Type())});
    stage.extreme = plainBuffer(1, plan.factorShares, types.getI32Type());
  }

  [[nodiscard]] Fill startStage(const Context& c, const WorkItem& item, Value k) const override {
    const auto loads = llvm::map_to_vector(ownRows(c), [&](const Rows& rows) {
      return rows.table(c).startWords(rows.of(c.b, item), rows.band, k,
                                      [&](Value bytes, Value present) { return fillGaps(c.b, bytes, present); });
    });
    return [=, &c](Value at, const Stage& stage) {
      emitIf(
          c.b, FactorTable(c, c.problem.weights).takesVectors(), [&] { stageWords(c, loads, stage); },
          [&] { stageSlowly(c, item, at, stage); });
    };
  }

 private:
  [[nodiscard]] int64_t entryRegisters(const Problem& problem, const Plan& plan) const override {
    return FactorTable::registers(problem, plan, problem.weights) + (plan.tileK > kLongestSum ? 8 : 0);
  }
};

}  // namespace

Value RebiasedScales::tablesOf(fuse::Builder& b, Value bytes, Value offset) {
  return b.add(b.mul(bytes, RebiasOp::kTableStep), b.add(b.mul(offset, RebiasOp::kTableStep), RebiasOp::kTable));
}

Value RebiasedScales::restOf(fuse::Builder& b, Value top) {
  return b.bitcast(b.shiftLeft(b.sub(top, RebiasOp::kLargestField - RebiasOp::kPlainField), kMantissaBits),
                   b.getF32Type());
}

/// A table's step is 8 times a number that is 1 modulo 256, so a field's lowest 8 bits survive in it.
Value RebiasedScales::byteOf(fuse::Builder& b, Value table, Value rest) {
  const Value field = b.shiftRightUnsigned(b.sub(table, RebiasOp::kTable), 3);
  const Value exponent = b.shiftRightUnsigned(b.bitcast(rest, b.getI32Type()), kMantissaBits);
  return b.convert(b.sub(b.add(field, exponent), RebiasOp::kPlainField), b.getI8Type());
}

const Loader& weightExponents() { return instanceOf<WeightExponents>(); }

/// A narrower tile uses a stage up before the loads for the next have returned, and a wider one gains nothing.
bool canShareExponents(const Plan& plan) {
  const int64_t rows = plan.weights() * plan.bands;
  return llvm::is_contained(plan.loaders, &weightExponents()) && plan.tokens() > 64 && plan.tokens() <= 192 &&
         rows % (plan.factorProducers * tile::kLanes) == 0 &&
         (plan.bands % plan.factorProducers == 0 || plan.factorProducers % plan.bands == 0);
}

}  // namespace warpsmith::matmul
