#include "lowering/schedule/matmul/widening.h"

#include "lowering/schedule/matmul/work.h"

namespace warpsmith::matmul {
namespace {

using fuse::Combiner;
using tile::Axis;
using tile::kLanes;

/// Weights are raised by so many powers of two, and tokens lowered. That makes the weights exact down to byte 0, so
/// nobody has to look at their codes to tell a block of zeros from one that bf16 cannot hold.
constexpr int64_t kShift = 3;
constexpr int64_t kLargestWeightByte = 243;
constexpr int64_t kSmallestTokenByte = 6;
constexpr int64_t kLargestTokenByte = 249;
constexpr int64_t kNanByte = 255;

/// One instruction takes 16 k. A lane holds 4 neighbours of them, and passes them as 2 from each half.
constexpr int64_t kChunk = 16;
constexpr auto kTokenOrder = std::to_array<int64_t>({0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15});

constexpr int64_t kPrepassWarps = 8;
constexpr int64_t kPrepassRows = 2 * kPrepassWarps;
constexpr int64_t kWorkspaceAlignment = 256;

/// 2^(byte - 127 + shift) in bf16, where that is a normal number.
Value factorsOf(fuse::Builder& b, Value bytes, int64_t shift) {
  const Value bits = b.select(b.equal(bytes, kNanByte), 0x7FFF, b.shiftLeft(b.max(b.add(bytes, shift), 1), 7));
  return b.bitcast(b.convert(bits, b.getI16Type()), b.getBF16Type());
}

void storeFlag(const Context& c, Value value, Value mask) {
  const Value address = c.b.add(c.space.flags, c.i64(c.b.remUnsigned(blockIndex(c.b), WideningSpace::kFlags)));
  const SmallVector<int64_t> strides(fuse::rankOf(value), 0);
  tile::StoreOp::create(c.b, c.b.convert(value, c.b.getI8Type()), address, ValueRange(), strides, Value(), mask);
}

/// Widens tiles of `kPrepassRows` tokens, each lane a chunk of a row at a time.
class TokenWidener {
 public:
  explicit TokenWidener(const Context& context)
      : c_(&context),
        b_(&context.b),
        layout_({{Axis::Register, kChunk, 2},
                 {Axis::Lane, kLanes, 1},
                 {Axis::Warp, kPrepassWarps, 0},
                 {Axis::Register, 2, 0}}) {}

  void run() {
    fuse::Builder& b = *b_;
    const int64_t across = llvm::divideCeilSigned(c_->problem.k, kLanes * kChunk);
    const Value down = b.ceilDiv(c_->rowCount(), kPrepassRows);
    const bool masked = c_->problem.layout == GroupLayout::Masked;
    const Value tiles = b.mul(down, across * (masked ? c_->problem.groups : 1));
    const Value none =
        c_->laidOut(b.as(0, RankedTensorType::get({kPrepassRows, kLanes}, b.getI32Type())), layout_.keep({0, 1}));
    const Values end = loopWhile(
        b, {blockIndex(b), none}, [&](ValueRange now) { return b.less(now[0], tiles); },
        [&](ValueRange now) {
          // Groups come before rows, so that the tiles beyond their counts are spread evenly over the blocks.
          const int64_t groups = masked ? c_->problem.groups : 1;
          const Value strip = b.divUnsigned(now[0], across);
          const Value inexact = widen(b.remUnsigned(strip, groups), b.mul(b.divUnsigned(strip, groups), kPrepassRows),
                                      b.mul(b.remUnsigned(now[0], across), kLanes * kChunk));
          return Values{b.add(now[0], WideningSpace::kFlags),
                        b.bitOr(now[1], c_->laidOut(inexact, layout_.keep({0, 1})))};
        });
    const Value any =
        tile::RelayoutOp::create(b, RankedTensorType::get({kPrepassRows, kLanes}, b.getI32Type()), end[1]);
    storeFlag(*c_, b.reduce(Combiner::Max, b.reduce(Combiner::Max, any)), Value());
  }

 private:
  /// Padding may hold anything, and must not call for a repair.
  Value liveRows(Value group, Value rows) {
    fuse::Builder& b = *b_;
    const Value exists = b.less(rows, c_->rowCount());
    auto bound = [&](int64_t index) { return loadGrouping(*c_, b.i32(index), index + 1); };
    switch (c_->problem.layout) {
      case GroupLayout::Dense: return exists;
      case GroupLayout::Contiguous:
        return b.both(exists, b.lessUnsigned(loadGrouping(*c_, rows, c_->rowCount()), c_->problem.groups));
      case GroupLayout::Masked: return b.less(rows, segmentOfGroup(*c_, group).count);
      case GroupLayout::Offsets:
        return b.both(exists, b.both(b.lessEqual(bound(0), rows), b.less(rows, bound(c_->problem.groups))));
    }
    return exists;
  }

  /// Returns, for each chunk, 1 if it is not exact.
  Value widen(Value group, Value row, Value k) {
    fuse::Builder& b = *b_;
    const Factor& tokens = c_->problem.tokens;
    const int64_t rank = fuse::rankOf(tokens.codes->value);
    const Value chunks = b.add(b.mul(b.iota({kPrepassRows, kLanes}, 1, b.getI32Type()), kChunk), k);
    const Value mask =
        b.both(b.less(chunks, c_->problem.k), liveRows(group, b.add(b.iota({kPrepassRows}, 0, b.getI32Type()), row)));
    auto window = [&](SmallVector<int64_t> shape, Subscript columns) {
      Window result{std::move(shape), {{0, c_->i64(row)}, columns}, mask};
      if (rank == 3) result.subscripts.insert(result.subscripts.begin(), {.index = c_->i64(group)});
      return result;
    };
    const Subscript block =
        tokens.blockK == 0 ? Subscript() : Subscript{.index = c_->i64(b.divUnsigned(chunks, tokens.blockK))};
    const Value scales = TensorAccess(c_->host, TensorAccess::Strides::Any)
                             .load(b, *tokens.scales, window({kPrepassRows, kLanes}, block));
    const Value bytes = pinned(b.zeroExtend(b.bitcast(scales, b.getI8Type()), b.getI32Type()), layout_.keep({0, 1}));
    const Value codes =
        pinned(TensorAccess(c_->host, TensorAccess::Strides::Aligned)
                   .load(b, *tokens.codes, window({kPrepassRows, kLanes, kChunk}, {2, c_->i64(chunks)})),
               layout_);

    const Value factors = c_->laidOut(b.broadcast(factorsOf(b, bytes, -kShift), fuse::shapeOf(codes), {0, 1}), layout_);
    const Value wide = tile::WidenOp::create(b, factors.getType(), c_->laidOut(codes, layout_), factors);
    const int64_t rowBytes = 2 * c_->problem.k;
    const Value first = b.add(b.mul(c_->i64(group), c_->i64(c_->rowCount())), c_->i64(row));
    tile::StoreOp::create(b, tile::ReinterpretOp::create(b, wide.getType(), wide, kTokenOrder),
                          b.add(c_->space.tokens, b.add(b.mul(first, rowBytes), c_->i64(b.mul(k, 2)))), ValueRange(),
                          ArrayRef<int64_t>{rowBytes, 2 * kChunk, 2}, Value(),
                          c_->laidOut(b.broadcast(mask, fuse::shapeOf(codes), {0, 1}), layout_), /*alignment=*/16);

    const Value magnitudes = b.bitAnd(b.zeroExtend(b.bitcast(codes, b.getI8Type()), b.getI32Type()), 0x7F);
    const Value tooSmall =
        b.both(b.less(bytes, kSmallestTokenByte), b.notEqual(b.reduce(Combiner::Max, magnitudes), 0));
    const Value tooLarge = b.both(b.less(kLargestTokenByte, bytes), b.notEqual(bytes, kNanByte));
    return b.convert(b.bitOr(tooSmall, tooLarge), b.getI32Type());
  }

  /// The same tile, which is then made once and in this layout.
  Value pinned(Value tile, const tile::Layout& layout) {
    return tile::RelayoutOp::create(*b_, tile.getType(), c_->laidOut(tile, layout));
  }

  const Context* c_;
  fuse::Builder* b_;
  tile::Layout layout_;
};

}  // namespace

Value weightFactors(const Context& c, Value bytes) {
  fuse::Builder& b = c.b;
  // Adding 1 takes the NaN byte out of the way.
  const Value largest = extremeOf(b, Combiner::Max, b.bitAnd(b.add(bytes, 1), 0xFF));
  storeFlag(c, b.i32(1), b.less(kLargestWeightByte + 1, largest));
  return factorsOf(b, bytes, kShift);
}

void widenStep(const Context& c, const Stage& stage, MutableArrayRef<Value> totals, function_ref<void()> release) {
  fuse::Builder& b = c.b;
  const Plan& plan = c.plan;
  const ScaleGrid grid = ScaleGrid::ofWeights(c.problem, plan);
  auto typeOf = [&](Type element, SmallVector<tile::Factor> inChunk) {
    inChunk.append({{Axis::Lane, 8, 0},
                    {Axis::Register, 2, 0},
                    {Axis::Warp, plan.warpgroups * tile::kWarpgroupWarps, 0},
                    {Axis::Register, plan.tileK / kChunk, 1}});
    return tile::withLayout(RankedTensorType::get({plan.passM(), plan.tileK}, element), tile::Layout(inChunk));
  };
  const Type held = typeOf(b.getBF16Type(), {{Axis::Register, 4, 1}, {Axis::Lane, 4, 1}});
  const Type passed = typeOf(b.getBF16Type(), {{Axis::Register, 2, 1}, {Axis::Lane, 4, 1}, {Axis::Register, 2, 1}});

  Value weights;
  for (auto [total, pass] : llvm::zip(totals, passesOf(plan))) {
    if (pass.n == 0) {
      const std::array<int64_t, 2> origin = {pass.m, 0};
      const Value codes = tile::ReadOp::create(b, fuse::withElement(held, c.problem.weights.codeType()),
                                               stage.weights[pass.band], origin);
      const Value factors = tile::ReadOp::create(b, held, stage.weightScales[pass.band], origin,
                                                 ArrayRef<int64_t>{grid.rows, grid.depth});
      weights = tile::ReinterpretOp::create(b, passed, Value(tile::WidenOp::create(b, held, codes, factors)),
                                            ArrayRef<int64_t>{0});
    }
    total = tile::MmaOp::create(b, b.getType<tile::InFlightType>(passType(c)), weights, stage.tokens, total,
                                ArrayRef<int64_t>{0, 0}, ArrayRef<int64_t>{pass.n, 0}, plan.tileK);
  }
  for (Value& total : llvm::reverse(totals)) total = tile::MmaWaitOp::create(b, passType(c), total);
  release();
}

Value wideningBytes(ProgramBuilder& host, const Problem& problem) {
  const Value tokens = problem.tokens.codes->value;
  Value bytes = host.i64(2);
  for (int64_t dim = 0; dim < fuse::rankOf(tokens); ++dim) bytes = host.mul(bytes, host.size(tokens, dim));
  return host.add(bytes, WideningSpace::kFlags + kWorkspaceAlignment);
}

WideningSpace wideningSpace(ProgramBuilder& host) {
  const Value flags = host.mul(host.ceilDiv(host.workspace(), kWorkspaceAlignment), kWorkspaceAlignment);
  return {flags, host.add(flags, WideningSpace::kFlags)};
}

LogicalResult addWideningLaunch(ProgramBuilder& host, const Problem& problem, const Plan& plan) {
  return host.addLaunch({.grid = {host.i64(WideningSpace::kFlags)}, .threads = kPrepassWarps * kLanes},
                        [&](fuse::Builder& b) {
                          tile::WaitForPredecessorOp::create(b);
                          tile::StartSuccessorOp::create(b);
                          const Context context{host, problem, plan, b, wideningSpace(host)};
                          TokenWidener(context).run();
                          return success();
                        });
}

}  // namespace warpsmith::matmul
