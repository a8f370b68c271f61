// Verifiers and indexing of the ops along the last dimension.
#include "dialects/fuse/verifiers.h"

namespace warpsmith::fuse {
namespace {

/// The winners and their indices must fit shared memory.
constexpr int64_t kMostChosen = 4096;
/// A mask is found in registers, where an index shares 32 bits with a 16-bit key.
constexpr int64_t kMostMaskedKeys = 32768;
constexpr int64_t kLongestLine = 2'000'000'000;
constexpr int64_t kMostChunked = 65536;

/// `value` has a last dimension, which an i32 can count through.
LogicalResult verifyLines(Operation* op, Value value) {
  if (rankOf(value) == 0) return op->emitOpError() << "needs a last dimension, but has " << value.getType();
  if (shapeOf(value).back() <= kLongestLine) return success();
  return op->emitOpError() << "takes lines of at most " << kLongestLine << " elements, not " << shapeOf(value).back();
}

/// `result` is `source` with its last `dropped` dimensions replaced by `sizes`.
LogicalResult verifyTail(Operation* op, Value source, Value result, int64_t dropped, ArrayRef<int64_t> sizes) {
  SmallVector<int64_t> expected(shapeOf(source).drop_back(dropped));
  llvm::append_range(expected, sizes);
  return verifyShape(op, result, expected);
}

LogicalResult verifyStaticLines(Operation* op, Value value) {
  if (rankOf(value) > 0 && ShapedType::isStatic(shapeOf(value).back())) return success();
  return op->emitOpError() << "needs a static last dimension, but has " << value.getType();
}

/// Lines of any length become lines of a static one.
LogicalResult verifyPicked(Operation* op, Value source, Value result) {
  return failure(failed(verifyLines(op, source)) || failed(verifyStaticLines(op, result)) ||
                 failed(verifyTail(op, source, result, 1, shapeOf(result).back())));
}

LogicalResult verifyChoice(Operation* op, Value keys, int64_t k, int64_t most) {
  const int64_t count = shapeOf(keys).back();
  const bool isKnown = ShapedType::isStatic(count);
  if (isKnown) most = std::min(count, most);
  if (k >= 1 && k <= most) return success();
  return op->emitOpError() << "can choose 1 to " << most << (isKnown ? " of " + std::to_string(count) : "")
                           << " keys, not " << k;
}

/// An operand with as many dimensions as the op's first runs along its lines. The others have one element for each.
Indexing alongLines(Operation* op, unsigned operand, DimUse use) {
  const Value value = op->getOperand(operand);
  return rankOf(value) == rankOf(op->getOperand(0)) ? sameDimsBut(value, rankOf(value) - 1, use) : sameDims(value);
}

Indexing wholeLines(Operation* op, unsigned operand) {
  return alongLines(op, operand, {DimUse::Whole, rankOf(op->getOperand(0)) - 1});
}

Indexing lookedUpInLines(Operation* op, unsigned operand) {
  return operand == 0 ? alongLines(op, operand, {DimUse::Indirect}) : sameDims(op->getOperand(operand));
}

}  // namespace

LogicalResult TopKOp::verify() {
  if (failed(verifyPicked(*this, getKeys(), getValues()))) return failure();
  return verifyChoice(*this, getKeys(), shapeOf(getValues()).back(), kMostChosen);
}

Indexing TopKOp::getIndexing(unsigned operand) { return wholeLines(*this, operand); }

LogicalResult TopKMaskOp::verify() {
  if (failed(verifyStaticLines(*this, getKeys()))) return failure();
  if (const int64_t count = shapeOf(getKeys()).back(); count > kMostMaskedKeys)
    return emitOpError() << "ranks at most " << kMostMaskedKeys << " keys, not " << count
                         << "; compare them with a fuse.cutoff";
  return verifyChoice(*this, getKeys(), getKAttr().getInt(), kMostMaskedKeys);
}

Indexing TopKMaskOp::getIndexing(unsigned operand) { return wholeLines(*this, operand); }

LogicalResult CutoffOp::verify() { return verifyLines(*this, getKeys()); }

Indexing CutoffOp::getIndexing(unsigned operand) { return alongLines(*this, operand, {DimUse::Whole}); }

LogicalResult TakeOp::verify() { return verifyPicked(*this, getSource(), getResult()); }

Indexing TakeOp::getIndexing(unsigned operand) { return lookedUpInLines(*this, operand); }

LogicalResult ScanOp::verify() {
  if (getCombiner() != Combiner::Add) return emitOpError() << "can only add";
  return verifyLines(*this, getSource());
}

Indexing ScanOp::getIndexing(unsigned operand) { return wholeLines(*this, operand); }

LogicalResult ChunkOp::verify() {
  if (failed(verifyLines(*this, getSource())) || failed(verifyStaticLines(*this, getResult()))) return failure();
  const int64_t size = getType().getShape().back();
  if (size < 1 || size > kMostChunked)
    return emitOpError() << "makes chunks of 1 to " << kMostChunked << " elements, not " << size;
  int64_t chunks = shapeOf(getSource()).back();
  if (ShapedType::isStatic(chunks)) chunks = llvm::divideCeilSigned(chunks, size);
  if (getPicks() && rankOf(getPicks()) > 0) chunks = shapeOf(getPicks()).back();
  return verifyTail(*this, getSource(), getResult(), 1, {chunks, size});
}

Indexing ChunkOp::getIndexing(unsigned operand) { return lookedUpInLines(*this, operand); }

LogicalResult UnchunkOp::verify() {
  const ArrayRef<int64_t> shape = shapeOf(getSource());
  if (shape.size() < 2 || ShapedType::isStatic(shape.end()[-2]) || ShapedType::isDynamic(shape.back()))
    return emitOpError() << "needs a dynamic number of static chunks, but has " << getSource().getType()
                         << "; fuse.reshape joins static dimensions";
  return verifyTail(*this, getSource(), getResult(), 2, ShapedType::kDynamic);
}

Indexing UnchunkOp::getIndexing(unsigned operand) {
  Indexing indexing = lookedUpInLines(*this, operand);
  indexing.end()[-2] = indexing.back();
  return indexing;
}

}  // namespace warpsmith::fuse
