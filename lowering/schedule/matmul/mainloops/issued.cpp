// Mainloops whose totals stay in tensor memory. The issuer runs the MMAs of the next tile while the consumers run the
// epilogue of this one, unless they have to decode its weights.
#include "lowering/schedule/matmul/issuer.h"
#include "lowering/schedule/matmul/loaders/operand_tiler.h"
#include "lowering/schedule/matmul/mainloops/weight_decoder.h"

namespace warpsmith::matmul {
namespace {

/// The k that a thread decodes before it stores them, and what it holds meanwhile.
constexpr int64_t kPieceDepth = 64;
constexpr int64_t kDecodingRegisters = 48;
/// For biases, gates and quantising, beyond the planner's usual spare ones.
constexpr int64_t kEpilogueRegisters = 16;

void decodeStage(const Context& c, const WorkItem& item, Value step, const Stage& stage, WeightDecoder::Way way) {
  WeightDecoder decoder(c, stage, way);
  const int64_t depth = decodedDepth(c.plan);
  const int64_t piece = std::min(depth, kPieceDepth);
  for (int64_t k = 0; k < c.plan.tileK; k += depth) {
    const Value cursor = decodedCursor(c, item, step, k);
    const ValueRange buffers = acquire(c.b, tile::Side::Fill, c.rings.decoded, cursor);
    for (int64_t ahead = 0; ahead < depth; ahead += piece)
      for (const auto [pass, buffer] : llvm::zip(passesOf(c.plan), buffers))
        tile::TensorStoreOp::create(c.b, decoder.fragment(pass, k + ahead, piece), buffer, ahead);
    tile::ReleaseOp::create(c.b, tile::Side::Fill, c.rings.decoded, cursor);
  }
}

/// Returns the next cursor.
Value decodeTile(const Context& c, const WorkItem& item, Value cursor) {
  const auto rule = [&](Value step, const Stage& stage, MutableArrayRef<Value>, function_ref<void()> release) {
    const auto plainly = [&] { decodeStage(c, item, step, stage, WeightDecoder::Way::Plain); };
    const auto folded = [&] { decodeStage(c, item, step, stage, WeightDecoder::Way::Folded); };
    if (stage.extreme)
      emitIf(c.b, c.b.equal(tile::ReadOp::create(c.b, c.b.getI32Type(), stage.extreme), 0), folded, plainly);
    else
      plainly();
    release();
  };
  return drainStages(c, cursor, {.isRolled = true}, rule).back();
}

/// The one scale of each of a pass's rows or columns, repeated along the other.
Value lineScales(const Context& c, const WorkItem& item, const Pass& pass, tile::MmaSide side) {
  fuse::Builder& b = c.b;
  const int64_t dim = side == tile::MmaSide::A ? 0 : 1;
  const int64_t first = dim == 0 ? pass.m : pass.n;
  const RankedTensorType type = passType(c);
  const int64_t count = type.getDimSize(dim);
  const auto ofWeights = [&] {
    const Value inBand = b.add(b.iota({count}, 0, b.getI32Type()), b.add(item.column, first));
    return OperandTiler(c, c.problem.weights, item.group,
                        c.problem.weights.scaleRow(b, c.problem.weightRow(b, pass.band, inBand)),
                        b.less(inBand, c.problem.bandWidth()))
        .scales(b.i32(0), c.plan.tileK, 1);
  };
  const Value scales = side == c.plan.tokenSide()
                           ? OperandTiler(c, item, b.i32(first), count).scales(b.i32(0), c.plan.tileK, 1)
                           : ofWeights();
  return c.laidOut(b.broadcast(scalesAsF32(b, b.reshape(scales, {count})), type.getShape(), {dim}),
                   c.plan.atom.getAccumulatorLayout(c.plan.warpgroups, c.plan.passN));
}

/// It has the operands of the mainloop that does the same in registers.
class Issued : public Mainloop {
 public:
  [[nodiscard]] Type atomScale(const Problem& problem) const override { return like(problem).atomScale(problem); }

  [[nodiscard]] SmallVector<const Loader*, 4> loaders(const Problem& problem) const override {
    return like(problem).loaders(problem);
  }

  [[nodiscard]] int64_t leastTileK(const Problem& problem, tile::MmaAtom atom) const override {
    return like(problem).leastTileK(problem, atom);
  }

  [[nodiscard]] int64_t registers(const Problem& /*problem*/, const Plan& plan) const override {
    return plan.packedWeights ? std::max<int64_t>(kDecodingRegisters - plan.accumulators(), 0) : kEpilogueRegisters;
  }

  /// The epilogue's stores hold up no MMA.
  [[nodiscard]] SmallVector<int64_t, 2> wantedStages(const Problem& /*problem*/, const Plan& /*plan*/) const override {
    return {6, 4};
  }

  [[nodiscard]] Values multiply(const Context& c, const WorkItem& item, Value cursor) const override {
    if (c.plan.packedWeights) cursor = decodeTile(c, item, cursor);
    Values totals = takeTotals(c, item);
    totals.push_back(cursor);
    return totals;
  }

 private:
  static const Mainloop& like(const Problem& problem) {
    return problem.isScaled() ? directMainloop() : unscaledMainloop();
  }
};

class ScaledLast : public Issued {
 public:
  [[nodiscard]] Type atomScale(const Problem& /*problem*/) const override { return {}; }

  [[nodiscard]] SmallVector<const Loader*, 4> loaders(const Problem& problem) const override {
    return codeLoaders(problem);
  }

  [[nodiscard]] int64_t registers(const Problem& /*problem*/, const Plan& plan) const override {
    return plan.passN / 4;
  }

  [[nodiscard]] Values multiply(const Context& c, const WorkItem& item, Value cursor) const override {
    Values totals = Issued::multiply(c, item, cursor);
    for (auto [total, pass] : llvm::zip(totals, passesOf(c.plan)))
      for (const tile::MmaSide side : {c.plan.tokenSide(), c.plan.weightSide()})
        total = c.b.mul(total, lineScales(c, item, pass, side));
    return totals;
  }
};

}  // namespace

bool canScaleLast(const Problem& problem) {
  // The producers would evaluate such scales with the codes, and only they get the statistics.
  const Prologue& prologue = problem.tokens.prologue;
  return problem.scalesWeightsLast() && problem.tokens.blockK == 0 && !prologue.chunksScales &&
         prologue.statistics.empty();
}

const Mainloop& issuedMainloop() { return instanceOf<Issued>(); }
const Mainloop& scaledLastMainloop() { return instanceOf<ScaledLast>(); }

}  // namespace warpsmith::matmul
