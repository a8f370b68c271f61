#include "lowering/schedule/collective/row_sweep.h"

#include "dialects/fuse/collective.h"

namespace warpsmith {

RowSweep::RowSweep(ProgramBuilder& program, ArrayRef<Value> results, ArrayRef<Value> given, ArrayRef<Value> exchanged)
    : program_(&program),
      results_(results),
      values_(valuesBehind(results, given)),
      exchanged_(exchanged),
      work_(program, values_) {}

void RowSweep::allowSharedReduction() {
  for (const Value value : values_) {
    auto reduce = value.getDefiningOp<fuse::ReduceOp>();
    if (canSplit() || !reduce || rowRank(value) != 1 || fuse::rankOf(reduce.getSource()) != 2 ||
        !reduce.getType().getElementType().isF32())
      continue;
    const RowWork apart(*program_, values_, value);
    if (!apart.split) continue;
    work_ = apart;
    shared_ = reduce;
  }
}

void RowSweep::cut(int64_t elements) {
  strips_ = stripsFor(work_, elements);
  auto travels = [&](Value value) {
    const int64_t bits = strips_ * work_.split->columnsPerStrip(value) * fuse::elementBits(value.getType());
    return bits % (8 * fuse::kExchangeBytes) == 0;
  };
  if (strips_ != 0 && !llvm::all_of(exchanged_, travels)) strips_ = 0;
}

int64_t RowSweep::piecesPerRow() const {
  return strips_ == 0 ? 1 : llvm::divideCeilSigned(work_.split->strips(), strips_);
}

int64_t RowSweep::pieceWidth() const {
  return strips_ == 0 ? work_.width : work_.width / work_.split->strips() * strips_;
}

TileBody RowSweep::open(fuse::Builder& device, TensorAccess& access, Value row, Value piece) const {
  const Type i64 = device.getI64Type();
  BlockShare share;
  share.indices[program_->sizes().nameOf(exchanged_.front(), 0).symbol] = device.zeroExtend(row, i64);
  if (program_->pinned("streaming").value_or(0) != 0) share.access = tile::Access::Streaming;
  if (strips_ != 0) {
    share.split = work_.split;
    share.strips = strips_;
    share.firstStrip = device.mul(device.zeroExtend(piece, i64), strips_);
  }
  return {*program_, access, device, std::move(share)};
}

void RowSweep::loadInputs(TileBody& body) const { body.loadInputs(values_); }

void RowSweep::compute(fuse::Builder& device, TileBody& body, bool alwaysSynchronize) const {
  for (const Value result : results_) body.tileOf(result);
  auto isOverwritten = [&](Value value) {
    const Value input = inputOf(value);
    return input && llvm::any_of(program_->ports(), [&](const fuse::Port& output) {
             return output.mayOverwrite(program_->inputPort(input));
           });
  };
  // What is only copied is written by the thread that read it.
  if (alwaysSynchronize || (values_.size() > 1 && llvm::any_of(values_, isOverwritten)))
    tile::BarrierOp::create(device, /*warp=*/false);
}

}  // namespace warpsmith
