#include "lowering/schedule/collective/phase.h"

#include "dialects/fuse/collective.h"

namespace warpsmith {

Phase::Phase(ProgramBuilder& program, ArrayRef<Value> results, ArrayRef<Value> given, ArrayRef<Value> exchanged)
    : program_(&program),
      results_(results),
      given_(given),
      exchanged_(exchanged),
      work_(program, {.results = results, .given = given, .inStrips = exchanged}) {}

void Phase::allowSharedReduction() {
  for (const Value value : llvm::to_vector(work_.axes.values())) {
    auto reduce = value.getDefiningOp<fuse::ReduceOp>();
    if (canSplit() || !reduce || rowRank(value) != 1 || fuse::rankOf(reduce.getSource()) != 2 ||
        rowShape(reduce.getSource()).empty() || !reduce.getType().getElementType().isF32())
      continue;
    // Each piece makes its terms, and is then given the total.
    SmallVector<Value> results = results_;
    SmallVector<Value> given = given_;
    results.push_back(reduce.getSource());
    given.push_back(value);
    const RowWork apart(*program_, {.results = results, .given = given, .inStrips = exchanged_});
    const auto isOwnRow = [](const Use& use) { return use.front().axis == LoopAxis::Row; };
    if (!apart.split || !llvm::all_of(apart.axes.usesOf(value), isOwnRow)) continue;
    work_ = apart;
    shared_ = reduce;
  }
}

void Phase::cut(int64_t elements) {
  strips_ = stripsFor(work_, elements);
  auto travels = [&](Value value) {
    const int64_t bits = strips_ * work_.split->columnsPerStrip(value) * fuse::elementBits(value.getType());
    return bits % (8 * fuse::kExchangeBytes) == 0;
  };
  if (strips_ != 0 && !llvm::all_of(exchanged_, travels)) strips_ = 0;
}

int64_t Phase::piecesPerRow() const {
  return strips_ == 0 ? 1 : llvm::divideCeilSigned(work_.split->strips(), strips_);
}

int64_t Phase::pieceWidth() const { return strips_ == 0 ? work_.width : work_.width / work_.split->strips() * strips_; }

RowTiler Phase::open(fuse::Builder& device, TensorAccess& access, Value row, Value piece) const {
  const Type i64 = device.getI64Type();
  BlockShare share{.indices = {device.zeroExtend(row, i64)}};
  if (strips_ != 0) {
    share.split = work_.split;
    share.strips = strips_;
    share.firstStrip = device.mul(device.zeroExtend(piece, i64), strips_);
  }
  const bool streams = program_->pinned("streaming").value_or(0) != 0;
  return {*program_, access, device, share, {streams ? tile::Access::Streaming : tile::Access::Plain, work_.loopStep}};
}

void Phase::loadInputs(RowTiler& tiles) const {
  // The tiler does not look behind an all_gather, but a phase that starts from the sum computes what lies there.
  for (const Value value : work_.axes.values())
    if (auto gather = value.getDefiningOp<fuse::AllGatherOp>(); gather && !work_.axes.isGiven(value))
      tiles.loadInputs(gather->getOperands());
  tiles.loadInputs(results_);
}

void Phase::compute(fuse::Builder& device, RowTiler& tiles, bool alwaysSynchronize) const {
  for (const Value result : results_) tiles.compute(result);
  // What is only copied is written by the thread that read it.
  if (alwaysSynchronize || (work_.axes.values().size() > 1 && worstHazard(work_.overwrites) != Hazard::None))
    tile::BarrierOp::create(device, /*warp=*/false);
}

}  // namespace warpsmith
