// chunk-scans. No block holds a long line, so its scan is three launches: each chunk's own sums, the sum of the chunks
// before each one, and whatever reads the two added together.
#include "dialects/fuse/builder.h"
#include "lowering/passes.h"
#include "lowering/prepare/stage_editing.h"

namespace warpsmith {

#define GEN_PASS_DEF_CHUNKSCANS
#include "lowering/passes.pass-decls.inc"

namespace {

using fuse::shapeOf;

/// A scan holds a sum and a total beside each element.
constexpr int64_t kLongestInOneBlock = 16384;
constexpr int64_t kChunk = 2048;

bool isLongScan(Operation* op) {
  if (!isa<fuse::ScanOp>(op)) return false;
  const int64_t length = shapeOf(op->getOperand(0)).back();
  return ShapedType::isDynamic(length) || length > kLongestInOneBlock;
}

/// For each of the totals, the sum of those before it. Their number may be dynamic, so each has a reduction of its own.
Value sumsBefore(fuse::Builder& b, Value totals) {
  SmallVector<int64_t> shape(shapeOf(totals));
  const int64_t own = std::ssize(shape) - 1;
  shape.push_back(shape.back());
  SmallVector<int64_t> dims = llvm::to_vector(llvm::seq(own));
  dims.push_back(own + 1);
  const Value isBefore = b.less(b.iota(shape, own + 1, b.getI32Type()), b.iota(shape, own, b.getI32Type()));
  return b.reduce(fuse::Combiner::Add, b.select(isBefore, b.broadcast(totals, shape, dims), 0));
}

/// The two stages come ahead of that which has `stagesAfter` after it.
void chunkScan(fuse::ScanOp scan, int64_t stagesAfter) {
  constexpr StringLiteral kOffsets = "offsets";
  auto kernel = scan->getParentOfType<fuse::KernelOp>();
  fuse::Builder b(scan.getLoc(), scan);
  const Value chunks = b.chunk(scan.getSource(), kChunk, 0);
  const Value local = b.scan(chunks);
  const Value totals = b.reduce(fuse::Combiner::Add, chunks);
  const Value offsets = sumsBefore(b, totals);
  const int64_t length = shapeOf(scan).back();
  const Value sums = b.unchunk(b.add(local, offsets));
  scan.replaceAllUsesWith(ShapedType::isStatic(length) ? b.slice(sums, 0, length) : sums);
  scan.erase();

  // The first stage replaces the ops after it by copies.
  offsets.getDefiningOp()->setAttr(kOffsets, b.getUnitAttr());
  const auto end = [&] { return stageEnds(kernel).rbegin()[stagesAfter]; };
  storeBefore(end(), {local, totals}, "scan");
  const SmallVector<Operation*> ops = opsBehind(end()->getOperands());
  Operation* copy = *llvm::find_if(ops, [&](Operation* op) { return op->removeAttr(kOffsets); });
  storeBefore(end(), copy->getResult(0), kOffsets);
}

struct ChunkScans : impl::ChunkScansBase<ChunkScans> {
  void runOnOperation() override {
    const fuse::KernelOp kernel = getOperation();
    for (const int64_t stagesAfter : llvm::reverse(llvm::seq(std::ssize(stageEnds(kernel)))))
      while (true) {
        const SmallVector<Operation*> ops = opsBehind(stageEnds(kernel).rbegin()[stagesAfter]->getOperands());
        const auto* scan = llvm::find_if(ops, isLongScan);
        if (scan == ops.end()) break;
        chunkScan(cast<fuse::ScanOp>(*scan), stagesAfter);
      }
  }
};

}  // namespace
}  // namespace warpsmith
