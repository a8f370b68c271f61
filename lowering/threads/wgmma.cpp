// tile.mma as Hopper's warpgroup instructions. Each op is one commit group.
//
// The fence and the wait name no registers, so the accumulators are pinned on both sides to keep their uses outside.
#include "llvm/Support/FormatVariadic.h"
#include "lowering/threads/mma_operands.h"

namespace warpsmith {
namespace {

MatrixDescriptors descriptorsOf(ThreadEmitter& e, Value buffer, Value firstRow) {
  const int64_t swizzle = 8 - llvm::Log2_64(cast<tile::BufferType>(buffer.getType()).panelBytes());
  return {e, buffer, firstRow, swizzle << 30};
}

/// `a` is one descriptor or four words. Without `sums`, the result starts from zero.
Registers multiply(ThreadEmitter& e, StringRef opcode, size_t count, ValueRange sums, ValueRange a, Value b) {
  const std::string text =
      llvm::formatv("{0} {{{1}}, {2}, ${3}, {4}, 1, 1{5};", opcode, PtxBuilder::operandList(0, count),
                    PtxBuilder::dataOperands(count, a.size()), count + a.size(), sums.empty() ? 0 : 1,
                    !opcode.ends_with("f16") ? ""
                    : a.size() > 1           ? ", 0"
                                             : ", 0, 0");
  Registers operands(sums);
  llvm::append_range(operands, a);
  operands.push_back(b);
  return e.ptx(text, SmallVector<Type>(count, e.getF32Type()), operands, Effects::Memory, sums.size());
}

bool followsPin(Operation* op) {
  do op = op->getPrevNode();
  while (op && !isa<tile::MmaOp, tile::PinOp, tile::MmaWaitOp>(op));
  return isa_and_present<tile::PinOp>(op);
}

LogicalResult emitMma(ThreadEmitter& e, tile::MmaOp op) {
  const RankedTensorType product = op.getType().getTile();
  if (!e.target().hasAtom(tile::WgmmaAttr::getMnemonic()))
    return op.emitOpError() << "needs wgmma, which " << e.target().name << " lacks";
  if (!e.team().uniformWarp || product.getDimSize(0) * tile::kWarpgroupWarps != e.team().warps * tile::kWarpgroupRows)
    return op.emitOpError() << "needs a role with a warpgroup for each 64 rows";

  const tile::WgmmaAttr atom = op.getAtom();
  const auto left = dyn_cast<tile::BufferType>(op.getA().getType());
  const int64_t step = atom.getDepth();
  const std::string opcode =
      llvm::formatv("wgmma.mma_async.sync.aligned.m64n{0}k{1}.f32.{2}.{3}", product.getDimSize(1), step,
                    fuse::codeName(atom.getA()), fuse::codeName(atom.getB()));
  // ptxas would start this product while the last is still being used, in other registers, and then spill.
  if (followsPin(op)) fenceScheduling(e);
  std::optional<MatrixDescriptors> a;
  if (left)
    a = descriptorsOf(e, op.getA(),
                      e.mul(e.divUnsigned(e.team().uniformWarp, tile::kWarpgroupWarps), tile::kWarpgroupRows));
  MatrixDescriptors b = descriptorsOf(e, op.getB(), e.i32(0));
  const Registers words =
      left ? Registers() : pin(e, fragmentWords(e, op.getA(), op.getAOrigin(), op.getDepthAttr().getInt()));
  const int64_t bytes = op.getB().getType().elementBytes();

  Registers sums = op.getAddend() ? pin(e, e.registersOf(op.getAddend())) : Registers();
  e.ptx("wgmma.fence.sync.aligned;", {}, {}, Effects::Memory);
  for (int64_t k = 0; k < op.getDepthAttr().getInt(); k += step) {
    const Registers first = a ? Registers{a->at(op.getAOrigin()[0], (op.getAOrigin()[1] + k) * bytes)}
                              : Registers(ArrayRef(words).slice(k / step * 4, 4));
    sums = multiply(e, opcode, product.getDimSize(1) / 2, sums, first,
                    b.at(op.getBOrigin()[0], (op.getBOrigin()[1] + k) * bytes));
  }
  e.ptx("wgmma.commit_group.sync.aligned;", {}, {}, Effects::Memory);
  e.bind(op, sums);
  return success();
}

LogicalResult emitWait(ThreadEmitter& e, tile::MmaWaitOp op) {
  Operation* own = op.getPending().getDefiningOp();
  int64_t later = 0;
  bool isDone = false;
  for (Operation* between = own->getNextNode(); between != op; between = between->getNextNode()) {
    if (isa<tile::MmaOp>(between)) ++later;
    if (auto wait = dyn_cast<tile::MmaWaitOp>(between))
      isDone |= own->isBeforeInBlock(wait.getPending().getDefiningOp());
  }
  if (!isDone) e.ptx("wgmma.wait_group.sync.aligned " + Twine(later) + ";", {}, {}, Effects::Memory);
  e.bind(op, pin(e, e.registersOf(op.getPending())));
  return success();
}

}  // namespace

void addWgmmaRules(ThreadEmitter& emitter) {
  emitter.addRule(emitMma);
  emitter.addRule(emitWait);
}

}  // namespace warpsmith
