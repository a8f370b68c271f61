// tile.histogram, counted in shared memory.
#include "lowering/threads/rules.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace warpsmith {
namespace {

/// Integers add up alike in any order, so atomics in shared memory give the same result on every run.
LogicalResult emitHistogram(ThreadEmitter& b, tile::HistogramOp op) {
  constexpr int64_t kWord = 4;
  const int64_t bins = op.getType().getNumElements();
  const int64_t threads = b.team().warps * tile::kLanes;
  const bool acrossWarps = b.team().warps > 1;
  const Value base = b.scratch(op, llvm::alignTo(bins, threads) * kWord, acrossWarps);
  const auto at = [&](Value bin) { return b.advance(base, b.mul(bin, kWord)); };
  for (int64_t first = 0; first < bins; first += threads) b.store(b.i32(0), at(b.add(b.team().thread, first)), kWord);
  b.synchronize(acrossWarps);

  const Value firstCopy = b.holdsFirstCopy(tile::layoutOf(op.getKeys()));
  const Registers keys = b.registersOf(op.getKeys());
  const Registers weights = op.getWeights() ? b.registersOf(op.getWeights()) : Registers(keys.size());
  for (auto [key, weight, isElement] : llvm::zip(keys, weights, b.elementPredicates(op.getKeys())))
    addToShared(b, at(key), b.both(b.lessUnsigned(key, bins), b.both(isElement, firstCopy)), weight);
  b.synchronize(acrossWarps);

  const tile::Layout layout = tile::layoutOf(op);
  const SmallVector<int64_t> strides = computeSuffixProduct(op.getType().getShape());
  Value own = b.i32(0);
  for (auto [dim, stride] : llvm::enumerate(strides))
    own = b.add(own, b.mul(b.threadOffset(layout, static_cast<int64_t>(dim)), stride));
  b.bind(op, llvm::map_to_vector(layout.registerOffsets(std::ssize(strides)), [&](const tile::Coordinates& offset) {
           const Value bin = b.add(own, offset.empty() ? 0 : linearize(offset, strides));
           return b.load(b.getI32Type(), at(b.minUnsigned(bin, bins - 1)), kWord);
         }));
  return success();
}

}  // namespace

void addToShared(PtxBuilder& builder, Value pointer, Value predicate, Value amount) {
  Registers operands = {pointer, predicate, amount};
  llvm::erase(operands, Value());
  // A literal 1 becomes ATOMS.POPC.INC, which takes the lanes that hit one word together.
  builder.ptx(Twine(predicate ? "@$1 " : "") + "red.shared.add.u32 [$0], " +
                  (amount ? "$" + std::to_string(operands.size() - 1) : "1") + ";",
              {}, operands, Effects::Memory);
}

void addHistogramRules(ThreadEmitter& emitter) { emitter.addRule(emitHistogram); }

}  // namespace warpsmith
