#include "lowering/threads/cluster_sum.h"

#include <numeric>

#include "llvm/Support/FormatVariadic.h"

namespace warpsmith {
namespace {

Value rankInCluster(ThreadEmitter& e) { return e.remUnsigned(e.blockIndex(0), clusterOf(e)); }

Value inBlock(PtxBuilder& builder, Value pointer, Value rank) {
  return builder.compute("mapa.shared::cluster.u32", pointer.getType(), {pointer, rank});
}

/// Each row goes to the block that adds it up, into the sender's share of that block's buffer. st.async is as slow
/// within a block as between two, so a block's own rows take st.shared.
void sendRows(ThreadEmitter& e, Value part, tile::BufferType type, Value buffer, Value full) {
  const tile::Layout layout = tile::layoutOf(part);
  const int64_t rows = fuse::shapeOf(part).front();
  const int64_t share = rows / clusterOf(e);
  const int64_t run = layout.run(1) % 2 == 0 ? 2 : 1;
  const Value rank = rankInCluster(e);
  const Value ownRows = e.mul(e.add(e.mul(rank, type.rows() / rows), e.team().number), share);
  const Registers values = e.registersOf(part);
  DenseMap<int64_t, Registers> destinations;
  for (auto [value, offset] : llvm::zip(values, layout.registerOffsets(2))) {
    if (offset[1] % run != 0) continue;
    Registers& destination = destinations[offset[0]];
    if (destination.empty()) {
      const Value row = e.add(e.threadOffset(layout, 0), offset[0]);
      const Value owner = e.divUnsigned(row, share);
      const Value element =
          e.add(e.mul(e.add(ownRows, e.remUnsigned(row, share)), type.columns()), e.threadOffset(layout, 1));
      const Value local = e.advance(buffer, e.mul(element, 4));
      destination = {e.equal(owner, rank), local, inBlock(e, local, owner), inBlock(e, full, owner)};
    }
    Registers operands = destination;
    operands.push_back(value);
    if (run == 2) operands.push_back(values[*layout.registerAt({offset[0], offset[1] + 1})]);
    e.ptx(llvm::formatv("@$0 st.shared{0}.f32 [$1+{1}], {2}; "
                        "@!$0 st.async.weak.shared::cluster.mbarrier::complete_tx::bytes{0}.f32 [$2+{1}], {2}, [$3];",
                        PtxBuilder::vectorSuffix(run), offset[1] * 4, PtxBuilder::dataOperands(4, run)),
          {}, operands, Effects::Memory);
  }
}

Registers addRows(ThreadEmitter& e, Value sum, tile::BufferType type, Value buffer) {
  BufferAccess access(e, type, buffer, tile::layoutOf(sum));
  const int64_t teams = sum.getDefiningOp()->getParentOfType<tile::RoleOp>().getTeamsAttr().getInt();
  const int64_t rows = fuse::shapeOf(sum).front();
  if (teams > 1) access.moveDown(e.mul(e.team().number, rows));
  Registers sums = access.read(matrixOffsets(sum, {0, 0}));
  for (int64_t sender = 1; sender < clusterOf(e) * teams; ++sender)
    for (auto [total, term] : llvm::zip(sums, access.read(matrixOffsets(sum, {sender * teams * rows, 0}))))
      total = e.add(total, term);
  return sums;
}

/// One tile of a sum by thread. The buffer has a slot for each other block, in which the threads' vectors lie side by
/// side, so st.async and ld.shared take 512 bytes a warp.
class ThreadShares {
 public:
  ThreadShares(ThreadEmitter& emitter, Value part, Value sum, Value buffer)
      : emitter_(&emitter),
        part_(part),
        sum_(sum),
        rank_(rankInCluster(emitter)),
        width_(std::gcd<int64_t>(tile::layoutOf(sum).count(tile::Axis::Register), 4)),
        own_(emitter.advance(buffer, emitter.mul(emitter.team().thread, width_ * sizeof(float)))) {}

  void send(Value full) const {
    ThreadEmitter& e = *emitter_;
    for (const int64_t owner : llvm::seq(clusterOf(e)))
      emitIf(e, e.notEqual(rank_, owner), [&] {
        const Registers values = shareOf(owner);
        const Registers to = {inBlock(e, slotOf(rank_, e.i32(owner)), e.i32(owner)), inBlock(e, full, e.i32(owner))};
        for (int64_t first = 0; first < std::ssize(values); first += width_) {
          Registers operands = to;
          llvm::append_range(operands, ArrayRef(values).slice(first, width_));
          e.ptx(llvm::formatv("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes{0}.f32 [$0+{1}], {2}, [$1];",
                              PtxBuilder::vectorSuffix(width_), offsetOf(first), PtxBuilder::dataOperands(2, width_)),
                {}, operands, Effects::Memory);
        }
      });
  }

  /// The block's own term is still in its registers, and the others' replace the shares that it has sent.
  [[nodiscard]] Registers add() const {
    ThreadEmitter& e = *emitter_;
    const SmallVector<Type> types(width_, e.getF32Type());
    Registers sums;
    for (const int64_t sender : llvm::seq(clusterOf(e))) {
      const Registers values = shareOf(sender);
      const Registers from = {slotOf(e.i32(sender), rank_), e.notEqual(rank_, sender)};
      Registers terms;
      for (int64_t first = 0; first < std::ssize(values); first += width_) {
        Registers operands(ArrayRef(values).slice(first, width_));
        operands.append(from);
        terms.append(
            e.ptx(llvm::formatv("@${0} ld.shared{1}.f32 {2}, [${3}+{4}];", width_ + 1, PtxBuilder::vectorSuffix(width_),
                                PtxBuilder::dataOperands(0, width_), width_, offsetOf(first)),
                  types, operands, Effects::Memory, width_));
      }
      for (auto [term, earlier] : llvm::zip(terms, sums)) term = e.add(earlier, term);
      sums = terms;
    }
    return sums;
  }

 private:
  /// In the order of the sum's registers.
  [[nodiscard]] Registers shareOf(int64_t block) const {
    const Registers values = emitter_->registersOf(part_);
    Registers share;
    for (const tile::Coordinates& offset : matrixOffsets(sum_, {block * fuse::shapeOf(sum_).front(), 0}))
      share.push_back(values[*tile::layoutOf(part_).registerAt(offset)]);
    return share;
  }

  [[nodiscard]] Value slotOf(Value sender, Value owner) const {
    ThreadEmitter& e = *emitter_;
    const int64_t bytes = offsetOf(tile::layoutOf(sum_).count(tile::Axis::Register));
    return e.advance(own_, e.mul(e.select(e.less(owner, sender), e.sub(sender, 1), sender), bytes));
  }

  /// Of the vector that starts with a register.
  [[nodiscard]] int64_t offsetOf(int64_t first) const {
    return first * emitter_->team().warps * tile::kLanes * static_cast<int64_t>(sizeof(float));
  }

  ThreadEmitter* emitter_;
  Value part_, sum_, rank_;
  int64_t width_;
  Value own_;
};

}  // namespace

void sendParts(ThreadEmitter& e, tile::ClusterSumOp op, Value full) {
  for (auto [part, sum, type, buffer] :
       llvm::zip(op.getParts(), op.getSums(), op.getRing().getType().getBuffers(), e.registersOf(op.getRing())))
    op.getByThread() ? ThreadShares(e, part, sum, buffer).send(full) : sendRows(e, part, type, buffer, full);
}

void addParts(ThreadEmitter& e, tile::ClusterSumOp op) {
  for (auto [part, sum, type, buffer] :
       llvm::zip(op.getParts(), op.getSums(), op.getRing().getType().getBuffers(), e.registersOf(op.getRing())))
    e.bind(sum, op.getByThread() ? ThreadShares(e, part, sum, buffer).add() : addRows(e, sum, type, buffer));
}

}  // namespace warpsmith
