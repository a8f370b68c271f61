// tile.warp_mma: one block-scaled mma.sync for each 8 columns.
#include "lowering/threads/warp_mma.h"

#include "llvm/Support/FormatVariadic.h"
#include "lowering/threads/rules.h"

namespace warpsmith {
namespace {

/// Scales are always taken from the first byte and the first lanes of a quad, as in the kernels known to work.
Registers multiply(ThreadEmitter& e, tile::WarpMmaAttr atom, const WarpMmaOperands& operands) {
  const std::string opcode =
      llvm::formatv("mma.sync.aligned.m16n8k{0}.row.col.kind::{1}.block_scale.scale_vec::{2}X.f32.{3}.{4}.f32.{5}",
                    atom.getDepth(), atom.takesNibbles() ? "mxf4nvf4" : "mxf8f6f4", atom.scaleCount(),
                    fuse::codeName(atom.getA()), fuse::codeName(atom.getB()), tile::scaleName(atom.getScale()));
  Registers inputs(operands.a);
  llvm::append_range(inputs, operands.b);
  llvm::append_range(inputs, operands.addend);
  inputs.append({operands.aScales, operands.bScales});
  return e.ptx(
      opcode + " {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13}, $14, {0, 0}, $15, {0, 0};",
      SmallVector<Type>(4, e.getF32Type()), inputs, Effects::Ordered);
}

LogicalResult emitWarpMma(ThreadEmitter& e, tile::WarpMmaOp op) {
  if (!e.target().hasFp8Conversions())
    return op.emitOpError() << "needs FP8 tensor cores, which " << e.target().name << " lacks";
  const auto instruction = e.target().hasAtom(tile::WarpMmaAttr::getMnemonic()) ? multiply : emulateWarpMma;
  const Registers a = e.registersOf(op.getA());
  const Registers b = e.registersOf(op.getB());
  const Registers addend = e.registersOf(op.getAddend());
  const Registers ofRows = e.registersOf(op.getAScales());
  const Value aScales = e.select(e.equal(e.bitAnd(e.lane(), 1), 0), ofRows[0], ofRows[1]);
  Registers result;
  for (auto [i, bScales] : llvm::enumerate(e.registersOf(op.getBScales())))
    result.append(instruction(e, op.getAtom(),
                              {a, ArrayRef(b).slice(2 * i, 2), ArrayRef(addend).slice(4 * i, 4), aScales, bScales}));
  e.bind(op, result);
  return success();
}

}  // namespace

void addWarpMmaRules(ThreadEmitter& emitter) { emitter.addRule(emitWarpMma); }

}  // namespace warpsmith
