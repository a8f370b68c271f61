#include "lowering/schedule/matmul/mainloops/stage_mma.h"

namespace warpsmith::matmul {

using tile::MmaMemory;
using tile::MmaSide;

StageMma::StageMma(const Context& context, const Stage& stage, bool appliesScales, WeightDecoder::Way way)
    : c_(&context),
      stage_(&stage),
      appliesScales_(appliesScales),
      passes_(passesOf(context.plan)),
      decoder_(context, stage, way) {}

SmallVector<size_t> StageMma::passOrder() const {
  SmallVector<size_t> order = llvm::to_vector(llvm::seq(passes_.size()));
  auto place = [&](size_t i) { return std::tuple(c_->plan.swapped ? 0 : passes_[i].band, passes_[i].n, i); };
  if (c_->plan.atom.getMemory(MmaSide::B) == MmaMemory::Registers)
    llvm::sort(order, [&](size_t i, size_t j) { return place(i) < place(j); });
  return order;
}

Value StageMma::issue(size_t pass, int64_t k, int64_t depth, Value addend) {
  const tile::MmaAtom atom = c_->plan.atom;
  const int64_t step = atom.getMemory(MmaSide::A) == MmaMemory::Shared ? depth : atom.getDepth();
  for (int64_t at = k; at < k + depth; at += step) {
    const std::array sides = {operand(MmaSide::A, passes_[pass], at, step),
                              operand(MmaSide::B, passes_[pass], at, step)};
    addend = atom.issue(c_->b, passType(*c_), sides[0], sides[1], addend, step);
  }
  return addend;
}

tile::MmaOperand StageMma::operand(MmaSide side, const Pass& pass, int64_t k, int64_t depth) {
  const Plan& plan = c_->plan;
  const bool isTokens = side == plan.tokenSide();
  const Value buffer = isTokens ? stage_->tokens : stage_->weights[plan.joinsBands ? 0 : pass.band];
  const int64_t row =
      (side == MmaSide::A ? pass.m : pass.n) + (!isTokens && plan.joinsBands ? pass.band * plan.weights() : 0);
  if (!isTokens && plan.packedWeights) return {decoder_.fragment(pass, k, depth)};
  if (plan.atom.getMemory(side) == MmaMemory::Shared) return {buffer, Value(), row, k};

  auto [known, isNew] = read_.try_emplace({buffer, row, k});
  if (isNew)
    known->second = plan.atom.readFragment(c_->b, {side, buffer, plan.warpgroups * tile::kWarpgroupWarps,
                                                   side == MmaSide::A ? plan.passM() : plan.passN, row, k});
  const Value codes = known->second;
  if (!appliesScales_) return {codes};
  return {codes, scales(isTokens ? stage_->tokenScales : stage_->weightScales[pass.band], codes, row, k)};
}

Value StageMma::scales(Value buffer, Value fragment, int64_t row, int64_t k) {
  fuse::Builder& b = c_->b;
  const tile::MmaAtom atom = c_->plan.atom;
  const int64_t byte = k / atom.getScaleDepth();
  const int64_t count = atom.getDepth() / atom.getScaleDepth();
  Value& word = read_[{buffer, row, byte / kScalesInWord}];
  if (!word) {
    const auto rows = RankedTensorType::get(fuse::shapeOf(fragment).front(), b.getI32Type());
    word = tile::ReadOp::create(b, tile::withLayout(rows, tile::layoutOf(fragment).keep(0)), buffer,
                                ArrayRef<int64_t>{row, byte / kScalesInWord});
  }
  if (count == kScalesInWord) return word;
  return b.bitAnd(b.shiftRightUnsigned(word, byte % kScalesInWord * 8), llvm::maxUIntN(8 * count));
}

}  // namespace warpsmith::matmul
