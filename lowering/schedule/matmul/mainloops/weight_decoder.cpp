#include "lowering/schedule/matmul/mainloops/weight_decoder.h"

#include <cmath>

#include "lowering/schedule/matmul/dequantiser.h"
#include "lowering/schedule/matmul/loaders/scales.h"
#include "lowering/schedule/matmul/mainloops/paired_bands.h"

namespace warpsmith::matmul {

using tile::Axis;
using tile::MmaSide;

constexpr int64_t kNibblesInWord = 8;

int64_t depthOfLastStage(const Problem& problem, const Plan& plan) {
  constexpr int64_t kLeastShare = 48;
  const int64_t unused = plan.steps * plan.tileK - problem.k;
  const bool gains = plan.atom.isAsync() && plan.splitK == 1 && unused * kLeastShare >= problem.k;
  return gains ? plan.tileK - unused : plan.tileK;
}

/// A thread's registers hold `runsInRow` runs of one row before they go on to its other row.
RankedTensorType WeightDecoder::tileOf(Type element, int64_t columns, int64_t run, int64_t runsInRow) const {
  return tile::withLayout(RankedTensorType::get({c_->plan.passM(), columns}, element),
                          tile::Layout({{Axis::Register, run, 1},
                                        {Axis::Lane, 4, 1},
                                        {Axis::Register, runsInRow, 1},
                                        {Axis::Lane, 8, 0},
                                        {Axis::Register, 2, 0},
                                        {Axis::Warp, c_->plan.warpgroups * tile::kWarpgroupWarps, 0},
                                        {Axis::Register, columns / (4 * run * runsInRow), 1}}));
}

Value WeightDecoder::readFactor(function_ref<Value(int64_t)> bufferOf, const Operand& table, RankedTensorType codes,
                                const Pass& pass, int64_t k) const {
  const ScaleGrid grid = ScaleGrid::ofWeights(c_->problem, c_->plan, table);
  const Type element = cast<tile::BufferType>(bufferOf(0).getType()).getContents().getElementType();
  const Type type = fuse::withElement(codes, element);
  // Permuting stays within a word, whose codes are of one block.
  const Type stored = c_->plan.permutesK ? tileOf(element, codes.getDimSize(1), kNibblesInWord) : type;
  const Value read = readWeightRows(*c_, stored, pass, k, bufferOf, {grid.rows, grid.depth});
  return stored == type ? read : tile::ReinterpretOp::create(c_->b, type, read, ArrayRef<int64_t>{0});
}

Value WeightDecoder::readCodes(RankedTensorType codes, const Pass& pass, int64_t k) const {
  fuse::Builder& b = c_->b;
  const Plan& plan = c_->plan;
  const int64_t columns = stagedColumns(plan, MmaSide::A, codes.getDimSize(1));
  const auto read = [&](Type words) {
    return readWeightRows(*c_, words, pass, stagedColumns(plan, MmaSide::A, k),
                          [&](int64_t band) { return stage_->weights[band]; });
  };
  if (plan.permutesK || !plan.readsWeightWords())
    return tile::UnpackOp::create(b, codes, read(tileOf(stagedElement(plan, MmaSide::A), columns, 1)),
                                  plan.permutesK && plan.tokenBytes() == 2);
  // A lane needs one byte of every word. Whole rows to each quad take half the clocks of shared memory that bytes do.
  const tile::Layout rows({{Axis::Lane, 4, tile::Factor::kCopy},
                           {Axis::Lane, 8, 0},
                           {Axis::Register, 2, 0},
                           {Axis::Warp, plan.warpgroups * tile::kWarpgroupWarps, 0},
                           {Axis::Register, columns, 1}});
  return tile::DealOp::create(
      b, codes, read(tile::withLayout(RankedTensorType::get({plan.passM(), columns}, b.getI32Type()), rows)));
}

WeightDecoder::Piece& WeightDecoder::read(const Pass& pass, int64_t k, int64_t depth) {
  Piece& piece = pieces_[{pass.band, pass.m, k}];
  if (piece.codes) return piece;
  const Plan& plan = c_->plan;
  const Problem& problem = c_->problem;
  const int64_t run = 32 / fuse::elementBits(problem.weights.decodedType);
  const RankedTensorType codes = tileOf(plan.packedWeights, depth, run, plan.permutesK ? kNibblesInWord / run : 1);
  piece.codes = readCodes(codes, pass, k);
  for (const size_t index : llvm::seq(problem.factors.size())) {
    const auto bufferOf = [&](int64_t band) { return stage_->weightScales[band * problem.factors.size() + index]; };
    piece.factors.push_back(readFactor(bufferOf, problem.factors[index].table, codes, pass, k));
  }
  const auto tablesOf = [&](int64_t band) { return RebiasedScales(*stage_, band).tables; };
  if (problem.isScaled() && way_ == Way::Folded)
    piece.factors.push_back(readFactor(tablesOf, problem.weights, codes, pass, k));
  return piece;
}

Value WeightDecoder::decodeFolded(const Piece& piece) const {
  fuse::Builder& b = c_->b;
  const Problem& problem = c_->problem;
  const Type type = fuse::withElement(piece.codes.getType(), problem.weights.decodedType);
  if (!problem.folding) return tile::RebiasOp::create(b, type, piece.codes, piece.factors.front());
  const Folding& folding = *problem.folding;
  const Value embedded = tile::EmbedOp::create(b, type, piece.codes);
  const Value scale = piece.factors[folding.scale];
  if (folding.zeroPoint) return b.mul(b.sub(embedded, piece.factors[*folding.zeroPoint]), scale);
  if (folding.offset == 0) return b.mul(embedded, scale);
  const double offset = folding.offset * std::exp2(-problem.factors[folding.scale].foldedExponent);
  return b.fma(embedded, scale, b.mul(scale, -offset));
}

Value WeightDecoder::fragment(const Pass& pass, int64_t k, int64_t depth) {
  Piece& piece = read(pass, k, depth);
  if (piece.decoded) return piece.decoded;
  const Problem& problem = c_->problem;
  const auto given = [&](Value value) -> Value {
    for (const auto [factor, tile] : llvm::zip(problem.factors, piece.factors))
      if (factor.value == value) return tile;
    return value == problem.weights.codeValue ? piece.codes : Value();
  };
  if (way_ == Way::Folded)
    piece.decoded = decodeFolded(piece);
  else if (problem.isScaled())
    piece.decoded = c_->b.convert(piece.codes, problem.weights.decodedType);
  else
    piece.decoded = evaluateOnTiles(c_->b, fuse::ProductOp(problem.op).getB(),
                                    cast<RankedTensorType>(piece.codes.getType()), given);
  return piece.decoded;
}

}  // namespace warpsmith::matmul
