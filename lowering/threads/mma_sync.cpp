// tile.mma_sync: one instruction for each 8 columns.
#include "llvm/Support/FormatVariadic.h"
#include "lowering/threads/pipeline.h"

namespace warpsmith {
namespace {

LogicalResult emitMmaSync(ThreadEmitter& e, tile::MmaSyncOp op) {
  const tile::MmaSyncAttr atom = op.getAtom();
  if (fuse::isNarrowFloat(atom.getA()) && !e.target().hasFp8Conversions())
    return op.emitOpError() << "needs FP8 tensor cores, which " << e.target().name << " lacks";
  const std::string text = llvm::formatv("mma.sync.aligned.m16n8k{0}.row.col.f32.{1}.{2}.f32 ", atom.getDepth(),
                                         fuse::codeName(atom.getA()), fuse::codeName(atom.getB()))
                               .str() +
                           "{$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};";
  const Registers a = e.pack(e.registersOf(op.getA()), 32);
  const Registers b = e.pack(e.registersOf(op.getB()), 32);
  const Registers addend = e.registersOf(op.getAddend());
  Registers result;
  for (size_t i = 0; i < b.size() / 2; ++i) {
    Registers inputs = a;
    llvm::append_range(inputs, ArrayRef(b).slice(2 * i, 2));
    llvm::append_range(inputs, ArrayRef(addend).slice(4 * i, 4));
    result.append(e.ptx(text, SmallVector<Type>(4, e.getF32Type()), inputs, Effects::Ordered));
  }
  e.bind(op, result);
  return success();
}

}  // namespace

void addMmaSyncRules(ThreadEmitter& emitter) { emitter.addRule(emitMmaSync); }

}  // namespace warpsmith
