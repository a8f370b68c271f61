#include "lowering/prepare/partial_results.h"

#include <cmath>

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace warpsmith {
namespace {

using fuse::Combiner;
using fuse::shapeOf;

/// What one warp takes in four 16-byte loads of f32, with no barrier. Very long lines have longer chunks.
constexpr int64_t kShortestChunk = 512;
constexpr int64_t kLongestChunk = 8192;
constexpr int64_t kUsualChunks = 512;
/// What a dynamic line is planned for: a vocabulary, or a long context.
constexpr int64_t kUsualLength = 131072;

int64_t plannedLength(Value lines) {
  return ShapedType::isStatic(shapeOf(lines).back()) ? shapeOf(lines).back() : kUsualLength;
}

class Splitter {
 public:
  explicit Splitter(Operation* first)
      : b_(first->getLoc(), first),
        chunk_(std::clamp(static_cast<int64_t>(llvm::PowerOf2Ceil(plannedLength(first->getOperand(0)) / kUsualChunks)),
                          kShortestChunk, kLongestChunk)) {}

  /// What takes the place of the op's results.
  SmallVector<Value> split(Operation* op) {
    b_.setInsertionPoint(op);
    b_.setLoc(op->getLoc());
    if (auto topK = dyn_cast<fuse::TopKOp>(op)) return splitTopK(topK);
    auto reduce = cast<fuse::ReduceOp>(op);
    if (const fuse::ReduceOp maximum = maximumOfSoftmax(op); maximum && maxima_.contains(maximum))
      return {splitSoftmaxSum(reduce, maximum)};
    const Combiner combiner = reduce.getCombiner();
    const Value chunks =
        b_.chunk(reduce.getSource(), chunk_, fuse::identityOf(combiner, reduce.getType().getElementType()));
    const Value partial = kept(b_.reduce(combiner, chunks));
    const Value whole = combined(b_.reduce(combiner, partial));
    maxima_[op] = {chunks, partial, whole};
    return {whole};
  }

  [[nodiscard]] ArrayRef<Value> partialResults() const { return partialResults_; }

 private:
  struct Steps {
    Value chunks, partial, whole;
  };

  Value kept(Value partial) { return partialResults_.emplace_back(partial); }

  Value combined(Value result) {
    result.getDefiningOp()->setAttr(kCombines, b_.getUnitAttr());
    return result;
  }

  /// The indices of a top-k, which is split in its turn if it still has too many keys.
  Value ranked(fuse::TopKOp op) {
    return shapeOf(op.getKeys()).back() > kMostKeysOfOneBlock ? op.getIndices() : combined(op.getIndices());
  }

  /// Online softmax: a chunk sums against its own maximum, and is rescaled to that of the line.
  Value splitSoftmaxSum(fuse::ReduceOp sum, fuse::ReduceOp maximum) {
    const Steps& peaks = maxima_.at(maximum);
    const arith::FastMathFlags flags = sum.getSource().getDefiningOp<math::ExpOp>().getFastmath();
    // A chunk of nothing but -inf adds 0, and not NaN.
    const Value shift = b_.select(b_.equal(peaks.partial, -HUGE_VAL), 0.0, peaks.partial);
    // The term exp(0) is in every sum, so those that the hardware's exp flushes to zero do not count.
    const Value terms = math::ExpOp::create(b_, b_.sub(peaks.chunks, shift), flags | arith::FastMathFlags::afn);
    const Value sums = kept(b_.reduce(Combiner::Add, terms));
    return combined(b_.reduce(Combiner::Add, b_.mul(sums, b_.exp(b_.sub(peaks.partial, peaks.whole)))));
  }

  /// The power of two that makes the groups and the keys in k of them the fewest.
  [[nodiscard]] int64_t groupSize(int64_t length, int64_t k) const {
    const auto keysRanked = [&](int64_t size) { return length / size + k * size; };
    int64_t size = 4;
    // If the groups are split again, so are their keys: that puts a stage between the two selections.
    const auto splitsGroupsAlone = [&] {
      return llvm::divideCeilSigned(length, chunk_) * (chunk_ / size) > kMostKeysOfOneBlock &&
             k * size <= kMostKeysOfOneBlock;
    };
    while (size < chunk_ && (keysRanked(2 * size) < keysRanked(size) || splitsGroupsAlone())) size *= 2;
    return size;
  }

  /// The largest key of each group of a line. With `hasGaps` NaN marks a key that is not eligible, or a group of those.
  Value groupMaxima(Value keys, Value length, int64_t group, bool hasGaps) {
    Value groups = b_.toF32(b_.chunk(keys, chunk_, fillOf(hasGaps), length));
    if (group < chunk_) groups = b_.split(groups, group);
    Value maxima = b_.reduce(Combiner::Max, b_.max(groups, -HUGE_VAL));
    if (hasGaps) {
      const Value eligible = b_.reduce(Combiner::Max, b_.convert(b_.equal(groups, groups), b_.getI32Type()));
      maxima = b_.select(b_.less(0, eligible), maxima, fillOf(hasGaps));
    }
    maxima = kept(b_.convert(maxima, getElementTypeOrSelf(keys)));
    return group < chunk_ ? b_.unchunk(maxima) : maxima;
  }

  static double fillOf(bool hasGaps) { return hasGaps ? std::nan("") : -HUGE_VAL; }

  /// The k best keys lie in the k groups with the best maxima, since a key of any other group loses to each of those.
  /// These groups keep their order, so that ties still go to the lowest index.
  SmallVector<Value> splitTopK(fuse::TopKOp op) {
    const int64_t k = shapeOf(op.getValues()).back();
    const int64_t group = groupSize(plannedLength(op.getKeys()), k);
    const Value length = op.getLength() ? b_.max(op.getLength(), 0) : Value();
    const bool hasGaps = static_cast<bool>(op.getEligible());
    const Value keys =
        hasGaps ? b_.select(op.getEligible(), b_.max(op.getKeys(), -HUGE_VAL), fillOf(hasGaps)) : op.getKeys();
    const auto eligible = [&](Value marked) { return hasGaps ? b_.equal(marked, marked) : Value(); };

    const Value maxima = groupMaxima(keys, length, group, hasGaps);
    const Value groups = length ? b_.divUnsigned(b_.add(length, group - 1), group) : Value();
    const Value picks = ranked(b_.topK(maxima, k, eligible(maxima), groups, op.getCount(), /*unordered=*/true));

    // What fills up the groups comes last and loses every tie, so it is enough not to ask for too many.
    Value count = op.getCount();
    if (length) count = count ? b_.min(length, count) : length;
    // A line whose keys all win is its own candidates, and its length then spares the selection.
    const Value shortLength = length ? b_.select(b_.lessEqual(length, b_.min(count, k)), length, INT32_MAX) : Value();
    const Value candidates = b_.flatten(b_.chunk(keys, group, fillOf(hasGaps), length, picks));
    fuse::TopKOp best = b_.topK(candidates, k, eligible(candidates), shortLength, count, op.getUnordered());
    const Value places = ranked(best);
    const Value indices =
        b_.add(b_.mul(b_.take(picks, b_.divUnsigned(places, group)), group), b_.remUnsigned(places, group));
    return {best.getValues(), count ? b_.select(b_.less(places, 0), -1, indices) : indices};
  }

  fuse::Builder b_;
  int64_t chunk_;
  DenseMap<Operation*, Steps> maxima_;
  SmallVector<Value> partialResults_;
};

}  // namespace

fuse::ReduceOp maximumOfSoftmax(Operation* sum) {
  const auto reduces = [](fuse::ReduceOp op, Combiner combiner) {
    return op && op.getCombiner() == combiner && op.getDimAttr().getInt() == fuse::rankOf(op);
  };
  if (!reduces(dyn_cast<fuse::ReduceOp>(sum), Combiner::Add)) return nullptr;
  auto terms = sum->getOperand(0).getDefiningOp<math::ExpOp>();
  auto shifted = terms ? terms.getOperand().getDefiningOp<arith::SubFOp>() : nullptr;
  auto spread = shifted ? shifted.getRhs().getDefiningOp<fuse::BroadcastOp>() : nullptr;
  auto maximum = spread ? spread.getSource().getDefiningOp<fuse::ReduceOp>() : nullptr;
  const bool matches = reduces(maximum, Combiner::Max) && maximum.getSource() == shifted.getLhs() &&
                       llvm::equal(spread.getDims(), llvm::seq(fuse::rankOf(maximum)));
  return matches ? maximum : nullptr;
}

SmallVector<Value> replaceByPartialResults(ArrayRef<Operation*> ops) {
  Splitter splitter(ops.front());
  const auto results = llvm::map_to_vector(ops, [&](Operation* op) { return splitter.split(op); });
  for (const auto& [op, values] : llvm::zip(ops, results)) {
    op->replaceAllUsesWith(values);
    op->erase();
  }
  return SmallVector<Value>(splitter.partialResults());
}

}  // namespace warpsmith
