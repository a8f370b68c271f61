// A prefix sum follows from the layout. Each digit of the dimension, lowest first, adds the totals of its earlier
// values.
#include "lowering/threads/rules.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace warpsmith {
namespace {

using tile::Axis;
using tile::Digit;

class PrefixSum {
 public:
  PrefixSum(ThreadEmitter& emitter, tile::PrefixSumOp op)
      : emitter_(&emitter),
        op_(op),
        layout_(tile::layoutOf(op)),
        offsets_(layout_.registerOffsets(fuse::rankOf(op))),
        totals_(emitter.registersOf(op.getSource())),
        sums_(op.getInclusive() ? totals_ : Registers(totals_.size(), emitter.i32(0))) {
    for (auto [total, isElement] : llvm::zip(totals_, emitter.elementPredicates(op.getSource())))
      if (isElement) total = emitter.select(isElement, total, 0);
  }

  void add(const Digit& digit) {
    // A register leads the elements that the lower digits span, and alone holds their total.
    const auto leaders = llvm::filter_to_vector(llvm::seq(std::ssize(totals_)),
                                                [&](int64_t i) { return offsets_[i].back() % digit.dimStride == 0; });
    earlier_.assign(totals_.size(), emitter_->i32(0));
    if (digit.axis == Axis::Register) overRegisters(digit, leaders);
    if (digit.axis == Axis::Lane) overLanes(digit, leaders);
    if (digit.axis == Axis::Warp) overWarps(digit, leaders);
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
    const Registers own = llvm::map_to_vector(leaders, [&](int64_t i) { return std::exchange(totals_[i], b.i32(0)); });
    for (auto [warp, theirs] : llvm::enumerate(gatherAcrossWarps(b, op_, layout_, digit.dim, own)))
      for (auto [i, other] : llvm::zip(leaders, theirs)) {
        earlier_[i] = b.add(earlier_[i], b.select(b.less(warp, b.digitValue(digit)), other, 0));
        totals_[i] = b.add(totals_[i], other);
      }
  }

  ThreadEmitter* emitter_;
  tile::PrefixSumOp op_;
  tile::Layout layout_;
  SmallVector<tile::Coordinates> offsets_;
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
  Value throughLane = sums.back();
  for (int64_t distance = 1; distance < tile::kLanes; distance *= 2) {
    const Value below = e.shuffleFrom(throughLane, e.bitAnd(e.sub(e.lane(), distance), tile::kLanes - 1));
    throughLane = e.add(throughLane, e.select(e.less(e.lane(), distance), 0, below));
  }
  const Value beforeLane = e.sub(throughLane, sums.back());
  for (Value& sum : sums) sum = e.add(sum, beforeLane);
  return sums;
}

bool isRunInEachLane(Value tile) {
  const int64_t run = tile::layoutOf(tile).count(Axis::Register);
  return llvm::equal(fuse::shapeOf(tile), std::array{run * tile::kLanes}) &&
         tile::layoutOf(tile) == tile::Layout({{Axis::Register, run, 0}, {Axis::Lane, tile::kLanes, 0}});
}

LogicalResult emitPrefixSum(ThreadEmitter& emitter, tile::PrefixSumOp op) {
  if (op.getInclusive() && isRunInEachLane(op)) {
    emitter.bind(op, sumsThrough(emitter, emitter.registersOf(op.getSource())));
    return success();
  }
  PrefixSum sum(emitter, op);
  bool afterWarps = false;
  for (const Digit& digit : tile::layoutOf(op).digits()) {
    if (digit.dim != fuse::rankOf(op) - 1 || digit.dim == tile::Factor::kCopy) continue;
    if (afterWarps && digit.axis != Axis::Register)
      return op.emitOpError() << "needs a layout in which only registers come after the warps of its last dimension";
    afterWarps |= digit.axis == Axis::Warp;
    sum.add(digit);
  }
  emitter.bind(op, sum.sums());
  return success();
}

}  // namespace

void addPrefixSumRules(ThreadEmitter& emitter) { emitter.addRule(emitPrefixSum); }

}  // namespace warpsmith
