// A prefix sum follows from the layout. Each digit of the dimension, lowest first, adds the totals of its earlier
// values.
#include "lowering/control_flow.h"
#include "lowering/threads/rules.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace warpsmith {
namespace {

using tile::Axis;
using tile::Digit;

class PrefixSum {
 public:
  PrefixSum(ThreadEmitter& emitter, Value source, Value result, bool inclusive)
      : emitter_(&emitter),
        op_(result.getDefiningOp()),
        layout_(tile::layoutOf(result)),
        offsets_(layout_.registerOffsets(fuse::rankOf(result))),
        zero_(emitter.as(0, getElementTypeOrSelf(result))),
        totals_(emitter.registersOf(source)),
        sums_(inclusive ? totals_ : Registers(totals_.size(), zero_)) {
    for (auto [total, isElement] : llvm::zip(totals_, emitter.elementPredicates(source)))
      if (isElement) total = emitter.select(isElement, total, 0);
  }

  void add(const Digit& digit) {
    // A register leads the elements that the lower digits span, and alone holds their total.
    const auto leaders = llvm::filter_to_vector(llvm::seq(std::ssize(totals_)),
                                                [&](int64_t i) { return offsets_[i].back() % digit.dimStride == 0; });
    earlier_.assign(totals_.size(), zero_);
    if (digit.axis == Axis::Register) overRegisters(digit, leaders);
    if (digit.axis == Axis::Lane) overLanes(digit, leaders);
    if (digit.axis == Axis::Warp) takesLaneForEachWarp(digit) ? overWarpsByLanes(leaders) : overWarps(digit, leaders);
    for (int64_t i = 0; i < std::ssize(sums_); ++i)
      sums_[i] = emitter_->add(sums_[i], earlier_[neighbour(i, -(offsets_[i].back() % digit.dimStride))]);
  }

  [[nodiscard]] const Registers& sums() const { return sums_; }

 private:
  [[nodiscard]] int64_t neighbour(int64_t index, int64_t distance) const {
    tile::Coordinates offset = offsets_[index];
    offset.back() += distance;
    return layout_.registerAt(offset).value_or(index);
  }

  void overRegisters(const Digit& digit, ArrayRef<int64_t> leaders) {
    for (const int64_t first : leaders) {
      if (offsets_[first].back() % (digit.dimStride * digit.size) != 0) continue;
      for (int64_t step = 1; step < digit.size; ++step) {
        const int64_t next = neighbour(first, step * digit.dimStride);
        earlier_[next] = totals_[first];
        totals_[first] = emitter_->add(totals_[first], totals_[next]);
      }
    }
  }

  void overLanes(const Digit& digit, ArrayRef<int64_t> leaders) {
    ThreadEmitter& b = *emitter_;
    for (int64_t bit = digit.axisStride; bit < digit.axisStride * digit.size; bit *= 2)
      for (const int64_t i : leaders) {
        const Value other = b.shuffleXor(totals_[i], bit);
        earlier_[i] = b.add(earlier_[i], b.select(b.equal(b.bitAnd(b.lane(), bit), 0), 0, other));
        totals_[i] = b.add(totals_[i], other);
      }
  }

  void overWarps(const Digit& digit, ArrayRef<int64_t> leaders) {
    ThreadEmitter& b = *emitter_;
    const Registers own = llvm::map_to_vector(leaders, [&](int64_t i) { return std::exchange(totals_[i], zero_); });
    for (auto [warp, theirs] : llvm::enumerate(gatherAcrossWarps(b, op_, layout_, digit.dim, own)))
      for (auto [i, other] : llvm::zip(leaders, theirs)) {
        earlier_[i] = b.add(earlier_[i], b.select(b.less(warp, b.digitValue(digit)), other, 0));
        totals_[i] = b.add(totals_[i], other);
      }
  }

  /// With many warps, every thread reading every total takes too many registers. redux.sync adds only integers.
  [[nodiscard]] bool takesLaneForEachWarp(const Digit& digit) const {
    constexpr int64_t kFewWarps = 8;
    return isa<fuse::ScanOp>(op_) && zero_.getType().isInteger() && digit.size > kFewWarps &&
           digit.size == emitter_->team().warps && layout_.count(Axis::Lane, digit.dim) == tile::kLanes;
  }

  void overWarpsByLanes(ArrayRef<int64_t> leaders) {
    constexpr int64_t kWord = 4;
    ThreadEmitter& b = *emitter_;
    const Value base = b.scratch(op_, std::ssize(leaders) * tile::kLanes * kWord, /*acrossWarps=*/true);
    const auto at = [&](size_t leader, Value warp) {
      return b.advance(b.advance(base, b.mul(warp, kWord)), leader * tile::kLanes * kWord);
    };
    emitIf(b, b.equal(b.lane(), 0), [&] {
      for (const auto [leader, i] : llvm::enumerate(leaders)) b.store(totals_[i], at(leader, b.warp()), kWord);
    });
    b.synchronize(/*acrossWarps=*/true);
    for (const auto [leader, i] : llvm::enumerate(leaders)) {
      const Value total = b.load(b.getI32Type(), at(leader, b.lane()), kWord);
      const auto sumBelow = [&](fuse::Operand warp) {
        return b.warpReduce("add.s32", b.select(b.less(b.lane(), warp), total, 0));
      };
      earlier_[i] = sumBelow(b.warp());
      totals_[i] = sumBelow(b.team().warps);
    }
  }

  ThreadEmitter* emitter_;
  Operation* op_;
  tile::Layout layout_;
  SmallVector<tile::Coordinates> offsets_;
  Value zero_;
  Registers totals_, sums_, earlier_;
};

/// One vote does for a truth value a lane what five shuffles do for numbers.
Value countThroughLane(ThreadEmitter& e, Value holds) {
  const Value votes =
      e.ptx("vote.sync.ballot.b32 $0, $1, 0xffffffff;", e.getI32Type(), holds, Effects::Ordered).front();
  return e.compute("popc.b32", e.getI32Type(), e.shiftLeft(votes, e.sub(tile::kLanes - 1, e.lane())));
}

/// The sums up to and including each element, where each lane of one warp holds a run. No digit needs a total then.
Registers sumsThrough(ThreadEmitter& e, Registers sums) {
  if (auto count = sums.front().getDefiningOp<arith::ExtUIOp>();
      count && sums.size() == 1 && count.getIn().getType().isInteger(1))
    return {countThroughLane(e, count.getIn())};
  for (size_t i = 1; i < sums.size(); ++i) sums[i] = e.add(sums[i - 1], sums[i]);
  const Value beforeLane = e.sub(sumThroughLane(e, sums.back()), sums.back());
  for (Value& sum : sums) sum = e.add(sum, beforeLane);
  return sums;
}

bool isRunInEachLane(Value tile) {
  const int64_t run = tile::layoutOf(tile).count(Axis::Register);
  return llvm::equal(fuse::shapeOf(tile), std::array{run * tile::kLanes}) &&
         tile::layoutOf(tile) == tile::Layout({{Axis::Register, run, 0}, {Axis::Lane, tile::kLanes, 0}});
}

LogicalResult emitSums(ThreadEmitter& emitter, Value source, Value result, bool inclusive) {
  // That way subtracts, which floats do not survive.
  if (inclusive && getElementTypeOrSelf(result).isInteger() && isRunInEachLane(result)) {
    emitter.bind(result, sumsThrough(emitter, emitter.registersOf(source)));
    return success();
  }
  PrefixSum sum(emitter, source, result, inclusive);
  bool afterWarps = false;
  for (const Digit& digit : tile::layoutOf(result).digits()) {
    if (digit.dim != fuse::rankOf(result) - 1 || digit.dim == tile::Factor::kCopy) continue;
    if (afterWarps && digit.axis != Axis::Register)
      return result.getDefiningOp()->emitOpError()
             << "needs a layout in which only registers come after the warps of its last dimension";
    afterWarps |= digit.axis == Axis::Warp;
    sum.add(digit);
  }
  emitter.bind(result, sum.sums());
  return success();
}

LogicalResult emitPrefixSum(ThreadEmitter& emitter, tile::PrefixSumOp op) {
  return emitSums(emitter, op.getSource(), op, op.getInclusive());
}

LogicalResult emitScan(ThreadEmitter& emitter, fuse::ScanOp op) {
  return emitSums(emitter, op.getSource(), op, /*inclusive=*/true);
}

}  // namespace

Value sumThroughLane(ThreadEmitter& emitter, Value own) {
  for (int64_t distance = 1; distance < tile::kLanes; distance *= 2)
    own = emitter
              .ptx("{ .reg .pred p; .reg .b32 t; shfl.sync.up.b32 t|p, $0, " + Twine(distance) +
                       ", 0, 0xffffffff; @p add.s32 $0, $0, t; }",
                   own.getType(), own, Effects::Ordered, /*tied=*/1)
              .front();
  return own;
}

void addPrefixSumRules(ThreadEmitter& emitter) {
  emitter.addRule(emitPrefixSum);
  emitter.addRule(emitScan);
}

}  // namespace warpsmith
