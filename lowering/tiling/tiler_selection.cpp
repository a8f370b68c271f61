// Selection by radix, from lines of any length. Keys become ranks: unsigned integers in the order of fuse.topk, where
// 0 stands for no key at all and 1 for one that is not eligible.
#include <cmath>

#include "dialects/tile/pipeline_ops.h"
#include "llvm/Support/SaveAndRestore.h"
#include "lowering/analysis/tiling_rules.h"
#include "lowering/tiling/operand_placement.h"
#include "lowering/tiling/tiler.h"

namespace warpsmith {
namespace {

using fuse::Combiner;
using fuse::shapeOf;

/// Each line is a copy of the code.
constexpr int64_t kMostLines = 16;
constexpr int64_t kIneligible = 1;

Value signBit(fuse::Builder& b, Value bits) {
  return b.as(llvm::minIntN(fuse::elementBits(bits.getType())), bits.getType());
}

/// A maximum with -inf removes NaN, and adding +0 removes -0. Then a positive float has its sign flipped, and a
/// negative one every bit.
Value rankOfKey(fuse::Builder& b, Value key) {
  const int64_t width = fuse::elementBits(key.getType());
  const Value bits = b.bitcast(b.add(b.max(key, -HUGE_VAL), 0.0), b.getIntegerType(width));
  return b.zeroExtend(b.bitXor(bits, b.bitOr(b.shiftRight(bits, width - 1), signBit(b, bits))), b.getI32Type());
}

Value keyOfRank(fuse::Builder& b, Value rank, Type element) {
  const int64_t width = fuse::elementBits(element);
  const Value bits = b.convert(rank, b.getIntegerType(width));
  const Value flips = b.bitOr(b.bitXor(b.shiftRight(bits, width - 1), -1), signBit(b, bits));
  return b.select(b.lessUnsigned(kIneligible, rank), b.bitcast(b.bitXor(bits, flips), element), -HUGE_VAL);
}

}  // namespace

/// The lines of one op's keys, a step at a time. Its tiles have a row for each line.
class Tiler::LineReader {
 public:
  /// `at` has the step as its last tile dimension. `length` may be null.
  LineReader(Tiler& tiler, Value keys, Value length, Placement at)
      : tiler_(tiler), b_(*tiler.device_), keys_(keys), at_(std::move(at)), dim_(fuse::rankOf(keys) - 1) {
    length_ = b_.as(tiler.program_->tripCount(keys, dim_), type({lines()}));
    if (length) length_ = b_.min(b_.max(perLine(length), 0), length_);
    isWhole_ = !length && ShapedType::isStatic(size()) && size() % step() == 0;
    if (!isWhole_) shortest_ = extreme(Combiner::Min, length_);
  }

  [[nodiscard]] int64_t lines() const { return ShapedType::getNumElements(ArrayRef(at_.shape).drop_back()); }
  [[nodiscard]] int64_t step() const { return at_.shape.back(); }
  [[nodiscard]] bool takesOneStep() const { return size() == step(); }
  [[nodiscard]] Value length() const { return length_; }
  [[nodiscard]] RankedTensorType type(ArrayRef<int64_t> shape) const {
    return RankedTensorType::get(shape, b_.getI32Type());
  }

  /// Of one number for each line, as a scalar.
  Value largest(Value numbers) { return extreme(Combiner::Max, numbers); }

  Value perLine(Value operand) {
    const Placement from = at_.withRanges(ArrayRef(at_.ranges).drop_back());
    const Dims dims(llvm::drop_end(from.allDims()));
    const Value tile = TileBuilder(b_, at_.shape).expand(tiler_.get(operand, from), dims);
    return dims.empty() ? b_.as(tile, type({1})) : b_.reshape(tile, {lines()});
  }

  /// Takes `carried` through the steps that reach `longest`.
  Values forEachStep(Value longest, ValueRange carried, function_ref<Values(ValueRange)> body) {
    if (takesOneStep()) return body(carried);
    return tiler_.loop({.value = keys_, .dim = dim_, .limit = longest}, at_, step(), carried,
                       [&](const Placement& inner, ValueRange before) {
                         const llvm::SaveAndRestore current(at_, inner);
                         return body(before);
                       });
  }

  // Of the current step.
  Value get(Value operand) { return asLines(tiler_.get(operand, at_)); }
  Value indices() { return asLines(TileBuilder(b_, at_.shape).coordinates(at_.ranges.back(), b_.getI32Type())); }
  /// Zero past a line's end. Most steps do not reach that, and skip the comparisons.
  Value masked(Value tile) {
    if (isWhole_) return tile;
    const Value trip = at_.ranges.back().index ? b_.convert(at_.ranges.back().index.value, b_.getI32Type()) : b_.i32(0);
    return when(b_, b_.less(shortest_, b_.mul(b_.add(trip, 1), step())), tile,
                [&] { return Values{b_.select(b_.less(indices(), length_), tile, 0)}; })
        .front();
  }

 private:
  Value extreme(Combiner combiner, Value numbers) {
    return tile::ExtremeOp::create(b_, b_.getI32Type(), combiner, numbers);
  }
  [[nodiscard]] int64_t size() const { return shapeOf(keys_).back(); }
  Value asLines(const Tile& tile) { return b_.reshape(TileBuilder(b_, at_.shape).expand(tile), {lines(), step()}); }

  Tiler& tiler_;
  fuse::Builder& b_;
  Value keys_;
  Placement at_;
  int64_t dim_;
  Value length_, shortest_;
  bool isWhole_ = false;
};

Tile Tiler::selectByRadix(OpResult result, const Placement& at) {
  Operation* op = result.getOwner();
  auto topK = dyn_cast<fuse::TopKOp>(op);
  Placement from = operandPlacement(op->getOpOperand(0), at);
  if (!topK) from.shape.emplace_back();
  from.shape.back() = selectionStep(op);
  from.ranges.back().tileDim = std::ssize(from.shape) - 1;
  LineReader reader(*this, op->getOperand(0), topK ? topK.getLength() : cast<fuse::CutoffOp>(op).getLength(), from);
  if (reader.lines() > kMostLines)
    return refuse(result, "is found by a whole block for one line after another, but a block needs " +
                              Twine(reader.lines()) + " of them; keep it in a fuse.stage");

  const Values made = topK ? selectTopK(topK, reader) : findCutoff(cast<fuse::CutoffOp>(op), reader);
  for (const auto [value, tile] : llvm::zip(op->getResults(), made))
    bind(value, at, {device_->reshape(tile, at.shape), at.allDims()});
  return lookUp(result, at);
}

/// The winners so far compete with each further step's keys.
Values Tiler::selectTopK(fuse::TopKOp op, LineReader& reader) {
  fuse::Builder& b = *device_;
  const int64_t k = shapeOf(op.getValues()).back();
  const Type element = getElementTypeOrSelf(op.getKeys());
  const RankedTensorType winners = reader.type({reader.lines(), k});
  Value count = b.min(reader.length(), k);
  if (op.getCount()) count = b.min(b.max(reader.perLine(op.getCount()), 0), count);
  const auto select = [&](ValueRange ranks, ValueRange tags, bool sorted) -> Values {
    return tile::RadixSelectOp::create(b, winners, winners, count, ranks, tags, fuse::elementBits(element), sorted)
        .getResults();
  };
  const bool sortsInStep = !op.getUnordered() && reader.takesOneStep();
  const bool mayBeShort = !sortsInStep && (op.getLength() || ShapedType::isDynamic(shapeOf(op.getKeys()).back()));
  const Value allWin = mayBeShort ? b.lessEqual(reader.largest(b.sub(reader.length(), count)), 0) : Value();
  const auto selectInStep = [&](ValueRange before) {
    Value ranks = rankOfKey(b, reader.get(op.getKeys()));
    ranks = reader.masked(op.getEligible() ? b.select(reader.get(op.getEligible()), ranks, kIneligible) : ranks);
    const auto compete = [&] {
      return before.empty() ? select(ranks, reader.indices(), sortsInStep)
                            : select({before[0], ranks}, {before[1], reader.indices()}, /*sorted=*/false);
    };
    const auto takeAll = [&] {
      const Value places = b.iota(winners.getShape(), 1, b.getI32Type());
      return Values{b.slice(ranks, 0, k), b.select(b.less(places, count), places, -1)};
    };
    return allWin ? branch(b, allWin, takeAll, compete) : compete();
  };

  const Values none = reader.takesOneStep() ? Values() : Values{b.as(0, winners), b.as(-1, winners)};
  Values best = reader.forEachStep(reader.largest(reader.length()), none, selectInStep);
  if (!op.getUnordered() && !sortsInStep) best = select(best[0], best[1], /*sorted=*/true);
  return {keyOfRank(b, best[0], element), best[1]};
}

/// Each round reads the lines again, and weighs one digit of the ranks that agree with the digits before. One more
/// pass finds the index among the ties.
Values Tiler::findCutoff(fuse::CutoffOp op, LineReader& reader) {
  fuse::Builder& b = *device_;
  const int64_t bits = fuse::elementBits(op.getKeys().getType());
  const int64_t digitBits = bits == 32 && reader.lines() == 1 && reader.step() >= 4096 ? 11 : 8;
  const int64_t bins = int64_t{1} << digitBits;
  const RankedTensorType perBin = reader.type({reader.lines(), bins});
  const RankedTensorType perLine = reader.type({reader.lines()});
  const Value budget = b.max(reader.perLine(op.getBudget()), 1);
  const Value longest = reader.largest(reader.length());
  const auto weightsOfStep = [&] {
    return reader.masked(op.getWeights() ? b.max(reader.get(op.getWeights()), 0)
                                         : b.as(1, reader.type({reader.lines(), reader.step()})));
  };

  const auto narrow = [&](Value round, ValueRange known) {
    const llvm::SaveAndRestore loops(loops_);
    loops_.push_back(b.getInsertionBlock()->getParentOp());
    const Value open = b.sub(bits, b.mul(round, digitBits));
    const Value shift = b.max(b.sub(open, digitBits), 0);
    const Value digits = b.shiftLeft(1, b.sub(open, shift));
    // The highest digit has the first bin.
    const Value weights =
        reader
            .forEachStep(
                longest, b.as(0, perBin),
                [&](ValueRange before) {
                  const Value digit =
                      b.shiftRightUnsigned(b.sub(rankOfKey(b, reader.get(op.getKeys())), known[0]), shift);
                  const Value lastBins = b.add(b.mul(b.iota({reader.lines()}, 0, b.getI32Type()), bins), bins - 1);
                  const Value bin = b.select(b.lessUnsigned(digit, digits), b.sub(lastBins, digit), -1);
                  return Values{b.add(before.front(), tile::HistogramOp::create(b, perBin, bin, weightsOfStep()))};
                })
            .front();
    const Value fits = b.less(b.scan(weights), known[1]);
    const Value digit = b.max(b.sub(bins - 1, b.reduce(Combiner::Add, b.convert(fits, b.getI32Type()))), 0);
    return Values{b.add(known[0], b.shiftLeft(digit, shift)),
                  b.sub(known[1], b.reduce(Combiner::Add, b.select(fits, weights, 0)))};
  };
  const Value rounds = b.select(b.less(0, longest), llvm::divideCeilSigned(bits, digitBits), 0);
  // Weights that fall short leave the rank 0, which no key has.
  const Values found = loopFor(b, rounds, {b.as(0, perLine), budget}, narrow);

  const Values last = reader.forEachStep(longest, {found[1], b.as(INT32_MAX, perLine)}, [&](ValueRange before) {
    const Value ties = b.select(b.equal(rankOfKey(b, reader.get(op.getKeys())), found[0]), weightsOfStep(), 0);
    const Value reached = b.select(b.less(b.scan(ties), before[0]), INT32_MAX, reader.indices());
    return Values{b.sub(before[0], b.reduce(Combiner::Add, ties)), b.min(before[1], b.reduce(Combiner::Min, reached))};
  });
  return {keyOfRank(b, found[0], getElementTypeOrSelf(op.getKeys())), last[1]};
}

}  // namespace warpsmith
