#include "lowering/schedule/matmul/loaders/bf16_operands.h"

#include "lowering/schedule/matmul/loaders/scales.h"
#include "lowering/schedule/matmul/repair_flags.h"
#include "lowering/schedule/matmul/tile_scheduler.h"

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

/// One instruction takes 16 k. A lane holds 4 neighbouring weights of them, and passes 2 in each half. So the tokens
/// are stored with the first pair of every 4 in the first half of their 16, and the second pair in the second.
constexpr int64_t kChunk = 16;
constexpr int64_t kChunksAWarp = kLanes / 2;

/// One warp dequantises each row.
constexpr int64_t kPrepassRows = 8;

/// 2^(byte - 127 + shift) in bf16, where that is a normal number.
Value asBf16(fuse::Builder& b, Value bytes, int64_t shift) {
  const Value bits = b.select(b.equal(bytes, kNanByte), 0x7FFF, b.shiftLeft(b.max(b.add(bytes, shift), 1), 7));
  return b.bitcast(b.convert(bits, b.getI16Type()), b.getBF16Type());
}

/// Dequantises tiles of a few rows. A lane makes half a chunk at a time, so that a warp stores whole lines.
class TokenDequantiser {
 public:
  explicit TokenDequantiser(const Context& context)
      : c_(&context),
        b_(&context.b),
        chunks_(kChunksAWarp * std::min<int64_t>(llvm::divideCeilSigned(context.problem.k, kChunksAWarp * kChunk), 4)),
        layout_({{Axis::Register, kChunk / 2, 3},
                 {Axis::Lane, 2, 2},
                 {Axis::Lane, kChunksAWarp, 1},
                 {Axis::Register, chunks_ / kChunksAWarp, 1},
                 {Axis::Warp, kPrepassRows, 0}}) {}

  void run() {
    fuse::Builder& b = *b_;
    const int64_t across = llvm::divideCeilSigned(c_->problem.k, chunks_ * kChunk);
    const bool masked = c_->problem.layout == GroupLayout::Masked;
    const int64_t groups = masked ? c_->problem.groups : 1;
    const Value tiles = b.mul(b.ceilDiv(c_->rowCount(), kPrepassRows), across * groups);
    const auto flags = RankedTensorType::get({kPrepassRows, chunks_, 2}, b.getI32Type());
    const tile::Layout ofFlags = layout_.keep({0, 1, 2});
    const Values end = loopWhile(
        b, {blockIndex(b), c_->laidOut(b.as(0, flags), ofFlags)}, [&](ValueRange now) { return b.less(now[0], tiles); },
        [&](ValueRange now) {
          // Groups come before rows, so that the tiles beyond their counts are spread evenly over the blocks.
          const Value strip = b.divUnsigned(now[0], across);
          const Value group = b.remUnsigned(strip, groups);
          const Value row = b.mul(b.divUnsigned(strip, groups), kPrepassRows);
          const Value rows = masked ? rowsOfGroup(*c_, group).count : c_->rowCount();
          const Values inexact = when(b, b.less(row, rows), now[1], [&] {
            const Value k = b.mul(b.remUnsigned(now[0], across), chunks_ * kChunk);
            return Values{b.bitOr(now[1], c_->laidOut(dequantise(group, row, rows, k), ofFlags))};
          });
          return Values{b.add(now[0], kFlagCount), inexact.front()};
        });
    Value any = tile::RelayoutOp::create(b, flags, end[1]);
    while (fuse::rankOf(any) > 0) any = b.reduce(Combiner::Max, any);
    storeFlag(*c_, any, Value());
  }

 private:
  /// Padding may hold anything, and must not call for a repair. Null if there is none.
  Value areInGroups(Value rows) {
    fuse::Builder& b = *b_;
    auto bound = [&](int64_t index) { return loadGrouping(*c_, b.i32(index), index + 1); };
    if (c_->problem.layout == GroupLayout::Contiguous)
      return b.lessUnsigned(loadGrouping(*c_, rows, c_->rowCount()), c_->problem.groups);
    if (c_->problem.layout != GroupLayout::Offsets) return {};
    return b.both(b.lessEqual(bound(0), rows), b.less(rows, bound(c_->problem.groups)));
  }

  /// Rows by chunks by halves by 8.
  Value loadCodes(Value group, Value row, Value k, Value mask) {
    fuse::Builder& b = *b_;
    const fuse::Port& port = *c_->problem.tokens.codes;
    const int64_t rank = fuse::rankOf(port.value);
    const Value rowBytes = c_->host.strideBytes(port, rank - 2);
    Value address = b.add(c_->host.address(port), b.add(b.mul(c_->i64(row), rowBytes), c_->i64(k)));
    if (rank == 3) address = b.add(address, b.mul(c_->i64(group), c_->host.strideBytes(port, 0)));
    const auto pairs = RankedTensorType::get({kPrepassRows, chunks_, 2, 4, 2}, c_->problem.tokens.codeType());
    const Value codes =
        tile::LoadOp::create(b, pairs, address, rowBytes, ArrayRef<int64_t>{ShapedType::kDynamic, kChunk, 2, 4, 1},
                             Value(), b.broadcast(mask, pairs.getShape(), {0, 1}), /*alignment=*/2);
    return inLayout(b, b.flatten(codes), layout_);
  }

  /// Returns, for each half of a chunk, 1 if it is not exact.
  Value dequantise(Value group, Value row, Value rows, Value k) {
    fuse::Builder& b = *b_;
    const Operand& tokens = c_->problem.tokens;
    const Value places = b.add(b.iota({kPrepassRows}, 0, b.getI32Type()), row);
    const Value starts = b.add(b.mul(b.iota({kPrepassRows, chunks_}, 1, b.getI32Type()), kChunk), k);
    const Value exist = b.both(b.less(starts, c_->problem.k), b.less(places, rows));
    const Value live = b.both(exist, areInGroups(places));

    const Subscript block =
        tokens.blockK == 0 ? Subscript() : Subscript{.index = c_->i64(b.divUnsigned(starts, tokens.blockK))};
    Window window{{kPrepassRows, chunks_}, {{0, c_->i64(row)}, block}, exist};
    if (fuse::rankOf(tokens.scaleValue) == 3)
      window.subscripts.insert(window.subscripts.begin(), {.index = c_->i64(group)});
    const Value scales = TensorAccess(c_->host, TensorAccess::Strides::Any).load(b, *tokens.scales, window);
    const Value codes = loadCodes(group, row, k, exist);
    const Value bytes =
        inLayout(b, b.zeroExtend(b.bitcast(scales, b.getI8Type()), b.getI32Type()), layout_.keep({0, 1}));

    auto spread = [&](Value x) { return c_->laidOut(b.broadcast(x, fuse::shapeOf(codes), {0, 1}), layout_); };
    const Value multipliers = spread(asBf16(b, bytes, -kShift));
    const Value wide = tile::WidenOp::create(b, multipliers.getType(), c_->laidOut(codes, layout_), multipliers);
    const int64_t rowBytes = 2 * c_->problem.k;
    const Value first = b.add(b.mul(c_->i64(group), c_->i64(c_->rowCount())), c_->i64(row));
    tile::StoreOp::create(b, wide, b.add(c_->workspace.back(), b.add(b.mul(first, rowBytes), c_->i64(b.mul(k, 2)))),
                          ValueRange(), ArrayRef<int64_t>{rowBytes, 2 * kChunk, kChunk, 2}, Value(), spread(live),
                          /*alignment=*/16);

    const Value magnitudes = b.bitAnd(b.zeroExtend(b.bitcast(codes, b.getI8Type()), b.getI32Type()), 0x7F);
    const Value tooSmall =
        b.both(b.notEqual(b.reduce(Combiner::Max, magnitudes), 0), b.less(bytes, kSmallestTokenByte));
    const Value tooLarge = b.both(b.less(kLargestTokenByte, bytes), b.notEqual(bytes, kNanByte));
    return b.convert(b.both(b.bitOr(tooSmall, tooLarge), live), b.getI32Type());
  }

  const Context* c_;
  fuse::Builder* b_;
  int64_t chunks_;
  tile::Layout layout_;
};

/// What the weights are multiplied by, from their scale bytes. Sets a flag if one is too large.
Value weightMultipliers(const Context& c, Value bytes) {
  fuse::Builder& b = c.b;
  // Adding 1 takes the NaN byte out of the way.
  const Value largest = extremeOf(b, Combiner::Max, b.bitAnd(b.add(bytes, 1), 0xFF));
  storeFlag(c, b.i32(1), b.less(kLargestWeightByte + 1, largest));
  return asBf16(b, bytes, kShift);
}

class Bf16Operands : public Loader {
 public:
  void addBuffers(const Problem& problem, const Plan& plan, StageTypes& stage) const override {
    stage.weights.assign(plan.bands, swizzledBuffer(plan.weights(), plan.tileK, problem.weights.codeType()));
    stage.weightScales.assign(plan.bands,
                              ScaleGrid::ofWeights(problem, plan).buffer(BFloat16Type::get(plan.atom.getContext())));
  }

  [[nodiscard]] int64_t registers(const Problem& problem, const Plan& plan) const override {
    return registersForScales(plan.bands * ScaleGrid::ofWeights(problem, plan).count());
  }

  [[nodiscard]] Fill startTile(const Context& c, const WorkItem& item) const override {
    return [&c, item](Value k, const Stage& stage) {
      const Value tokens = c.problem.tokens.codeValue;
      Values strides = {c.host.i64(2 * c.problem.k)};
      if (fuse::rankOf(tokens) == 3) strides.push_back(c.host.mul(strides.front(), c.host.size(tokens, 1)));
      const Value map = c.tensorMap(c.workspace.back(), tokens, strides, c.problem.k,
                                    cast<tile::BufferType>(stage.tokens.getType()), tokenBoxRows(c.plan));
      loadTokens(c, item, map, k, stage.tokens);

      // All loads start before the first is used.
      const auto bands = llvm::map_to_vector(llvm::seq(c.plan.bands), [&](int64_t band) {
        return loadWeightScales(c, ScaleGrid::ofWeights(c.problem, c.plan), item, band, k);
      });
      for (auto [scales, buffer] : llvm::zip(bands, stage.weightScales))
        tile::WriteOp::create(c.b, weightMultipliers(c, scales.bytes(c.b)), buffer);
    };
  }
};

}  // namespace

const Loader& bf16Operands() { return instanceOf<Bf16Operands>(); }

Value bf16WorkspaceBytes(ProgramBuilder& host, const Problem& problem) {
  const Value tokens = problem.tokens.codeValue;
  Value bytes = host.i64(2);
  for (int64_t dim = 0; dim < fuse::rankOf(tokens); ++dim) bytes = host.mul(bytes, host.size(tokens, dim));
  return workspaceWithFlags(host, bytes);
}

Values bf16Workspace(ProgramBuilder& host) {
  const Value flags = flagsInWorkspace(host);
  return {flags, host.add(flags, kFlagCount)};
}

LogicalResult addDequantisingLaunch(ProgramBuilder& host, const Problem& problem, const Plan& plan) {
  return host.addLaunch({.grid = {host.i64(kFlagCount)}, .threads = kPrepassRows * kLanes}, [&](fuse::Builder& b) {
    tile::WaitForPredecessorOp::create(b);
    tile::StartSuccessorOp::create(b);
    const Context context{host, problem, plan, b, bf16Workspace(host)};
    TokenDequantiser(context).run();
    return success();
  });
}

}  // namespace warpsmith::matmul
