#include "lowering/schedule/matmul/issuer.h"

#include "dialects/tile/tensor_memory.h"
#include "lowering/schedule/matmul/mainloops/mainloop.h"
#include "lowering/schedule/matmul/tile_scheduler.h"

namespace warpsmith::matmul {
namespace {

using tile::BufferType;
using tile::MmaSide;
using tile::Side;

/// Totals are double-buffered. A promoted sum is soon done, so more of them even out the consumers' pace.
constexpr int64_t kTotalStages = 2, kSumStages = 4;
constexpr int64_t kLeastDecodedStages = 2, kMostDecodedStages = 4;

BufferType tensorBuffer(const Plan& plan, int64_t columns, Type element) {
  return BufferType::get(element.getContext(), RankedTensorType::get({plan.passM(), columns}, element), 0,
                         tile::Arrangement::TensorMemory);
}

int64_t promotionDepth(const Problem& problem, const Plan& plan) {
  return plan.mainloop->promotes() ? std::min(problem.sumDepth(), plan.tileK) : 0;
}

int64_t allocatedColumns(const Problem& problem, const Plan& plan) {
  tile::TensorMemory memory;
  for (const RingDeclaration& ring : tensorRings(plan))
    for (const BufferType buffer : ring.type.getBuffers()) memory.allocate(buffer, ring.type.getStages());
  if (plan.atom.getScaleDepth() != 0) {
    const StageTypes stage = stageTypes(problem, plan);
    memory.allocate(stage.tokenScales.in(tile::Arrangement::TensorScales));
    memory.allocate(stage.weightScales.front().in(tile::Arrangement::TensorScales), plan.bands);
  }
  return memory.allocatedColumns();
}

llvm::Error checkShape(const Plan& plan) {
  const bool isScaled = plan.atom.getScaleDepth() != 0;
  const int64_t width = plan.swapped ? plan.tokens() : plan.weights();
  if (plan.warpgroups > 2 || (plan.warpgroups == 1 && (isScaled || plan.isPaired())))
    return refuse("tcgen05 takes 128 rows at a time, on 2 warpgroups; or 64 on one, without block scales or a pair");
  if (plan.passN != width && (isScaled || plan.isPaired() || plan.packedWeights))
    return refuse("block scales, decoded weights and pairs need the whole N side in one pass, not {0} of {1}",
                  plan.passN, width);
  // CUTLASS asks this of an A in tensor memory, though the PTX ISA does not.
  const int64_t step = plan.packedWeights ? 8 * plan.warpgroups * (plan.isPaired() ? 2 : 1) : 8;
  if (width % step != 0) return refuse("with decoded weights this tile needs a multiple of {0} tokens", step);
  return llvm::Error::success();
}

/// Counts on from the tiles and the steps before, each step having `inStep`.
Value cursorOf(const Context& c, Value ring, const WorkItem& item, Value step, int64_t inStep, int64_t index) {
  fuse::Builder& b = c.b;
  const Value steps = b.add(b.mul(item.number, c.plan.steps), step);
  return tile::SeekOp::create(b, b.getType<tile::CursorType>(), ring, b.add(b.mul(steps, inStep), index));
}

Value totalsCursor(const Context& c, const WorkItem& item) {
  return tile::SeekOp::create(c.b, c.b.getType<tile::CursorType>(), c.rings.accumulators, item.number);
}

Value sumCursor(const Context& c, const WorkItem& item, Value step, int64_t k, size_t pass) {
  const int64_t depth = promotionDepth(c.problem, c.plan);
  return cursorOf(c, c.rings.accumulators, item, step, c.plan.tileK / depth * c.plan.passes(),
                  k / depth * c.plan.passes() + static_cast<int64_t>(pass));
}

Values take(const Context& c, Value cursor) {
  const Values sums = llvm::map_to_vector<6>(
      acquire(c.b, Side::Drain, c.rings.accumulators, cursor),
      [&](Value buffer) -> Value { return tile::TensorLoadOp::create(c.b, passType(c), buffer); });
  tile::ReleaseOp::create(c.b, Side::Drain, c.rings.accumulators, cursor);
  return sums;
}

/// Holds one stage of a tile, and starts its MMAs.
class StageIssuer {
 public:
  StageIssuer(const Context& context, const WorkItem& item, Value step, Value cursor)
      : c_(&context),
        item_(&item),
        step_(step),
        cursor_(cursor),
        stage_(nameBuffers(context.problem, context.plan,
                           acquire(context.b, Side::Drain, context.rings.stages, cursor))) {}

  void addToTotals(ValueRange totals) {
    fuse::Builder& b = c_->b;
    const Plan& plan = c_->plan;
    if (plan.atom.getScaleDepth() != 0) copyScales();
    const int64_t depth = plan.packedWeights ? decodedDepth(plan) : plan.tileK;
    for (int64_t k = 0; k < plan.tileK; k += depth) {
      const Value cursor = plan.packedWeights ? decodedCursor(*c_, *item_, step_, k) : Value();
      const ValueRange decoded = cursor ? acquire(b, Side::Drain, c_->rings.decoded, cursor) : ValueRange();
      const Value keep = k == 0 ? b.notEqual(step_, 0) : b.truth(true);
      for (const auto [index, pass] : llvm::enumerate(passesOf(plan)))
        plan.atom.accumulate(b, totals[index], keep,
                             cursor ? tile::MmaOperand{decoded[index]} : operand(MmaSide::A, pass, k),
                             operand(MmaSide::B, pass, k), depth);
      if (cursor) tile::ReleaseOp::create(b, Side::Drain, c_->rings.decoded, cursor);
    }
    release();
  }

  void makeSums() {
    fuse::Builder& b = c_->b;
    const Plan& plan = c_->plan;
    const int64_t depth = promotionDepth(c_->problem, plan);
    const SmallVector<Pass> passes = passesOf(plan);
    for (int64_t k = 0; k < plan.tileK; k += depth)
      for (const auto [index, pass] : llvm::enumerate(passes)) {
        const Value cursor = sumCursor(*c_, *item_, step_, k, index);
        const Value sum = acquire(b, Side::Fill, c_->rings.accumulators, cursor).front();
        plan.atom.accumulate(b, sum, b.truth(false), operand(MmaSide::A, pass, k), operand(MmaSide::B, pass, k), depth);
        // The block's last commit must be one that is waited for, or it might arrive after the block has ended.
        if (k + depth == plan.tileK && index + 1 == passes.size()) release();
        tile::ReleaseOp::create(b, Side::Fill, c_->rings.accumulators, cursor);
      }
  }

 private:
  void release() const { tile::ReleaseOp::create(c_->b, Side::Drain, c_->rings.stages, cursor_); }

  void copyScales() {
    const auto copy = [&](Value buffer) -> Value {
      return tile::CopyScalesOp::create(c_->b, cast<BufferType>(buffer.getType()).in(tile::Arrangement::TensorScales),
                                        buffer);
    };
    tokenScales_ = copy(stage_.tokenScales);
    weightScales_ = llvm::map_to_vector<6>(stage_.weightScales, copy);
  }

  [[nodiscard]] tile::MmaOperand operand(MmaSide side, const Pass& pass, int64_t k) const {
    const int64_t row = side == MmaSide::A ? pass.m : pass.n;
    if (side == c_->plan.tokenSide()) return {stage_.tokens, tokenScales_, row, k};
    return {stage_.weights[pass.band], tokenScales_ ? weightScales_[pass.band] : Value(), row, k};
  }

  const Context* c_;
  const WorkItem* item_;
  Value step_, cursor_;
  Stage stage_;
  /// In tensor memory, if the atom applies them.
  Value tokenScales_;
  Values weightScales_;
};

/// Returns the next cursor of the stages.
Value issueTile(const Context& c, const WorkItem& item, Value start) {
  const auto forEachStage = [&](function_ref<void(StageIssuer)> body) {
    return rolledLoop(c.b, c.plan.steps, start, [&](Value step, ValueRange cursor) {
      body(StageIssuer(c, item, step, cursor.front()));
      return Values{advance(c.b, c.rings.stages, cursor.front(), 1)};
    })[0];
  };
  if (c.plan.mainloop->promotes()) return forEachStage([](StageIssuer stage) { stage.makeSums(); });
  const Value cursor = totalsCursor(c, item);
  const ValueRange totals = acquire(c.b, Side::Fill, c.rings.accumulators, cursor);
  const Value next = forEachStage([&](StageIssuer stage) { stage.addToTotals(totals); });
  tile::ReleaseOp::create(c.b, Side::Fill, c.rings.accumulators, cursor);
  return next;
}

}  // namespace

llvm::Error fitTensorMemory(const Problem& problem, Plan& plan) {
  if (llvm::Error error = checkShape(plan)) return error;
  // Consumers that decode have taken a tile's totals before they let the next tile start.
  const int64_t most = plan.mainloop->promotes() ? kSumStages : plan.packedWeights ? 1 : kTotalStages;
  for (plan.accumulatorStages = most; plan.accumulatorStages >= 1; plan.accumulatorStages /= 2)
    for (plan.decodedStages = kMostDecodedStages; plan.decodedStages >= kLeastDecodedStages; --plan.decodedStages)
      if (allocatedColumns(problem, plan) * plan.blocksPerSm <= tile::kTensorColumns) return llvm::Error::success();
  return refuse("{0} blocks with tiles of {1} x {2} x {3} need more than the {4} columns of tensor memory",
                plan.blocksPerSm, plan.tileM, plan.tileN, plan.tileK, tile::kTensorColumns);
}

SmallVector<RingDeclaration> tensorRings(const Plan& plan) {
  Builder types(plan.atom.getContext());
  const auto ring = [&](int64_t stages, int64_t count, BufferType buffer) {
    return types.getType<tile::RingType>(stages, SmallVector<BufferType>(count, buffer));
  };
  SmallVector<RingDeclaration> rings = {
      {&Rings::accumulators, ring(plan.accumulatorStages, plan.mainloop->promotes() ? 1 : plan.passes(),
                                  tensorBuffer(plan, plan.passN, types.getF32Type()))}};
  if (plan.packedWeights)
    rings.push_back({&Rings::decoded, ring(plan.decodedStages, plan.passes(),
                                           tensorBuffer(plan, decodedDepth(plan), plan.atom.getElement(MmaSide::A)))});
  return rings;
}

int64_t decodedDepth(const Plan& plan) { return std::min<int64_t>(plan.tileK, plan.passes() == 1 ? 128 : 64); }

Value decodedCursor(const Context& c, const WorkItem& item, Value step, int64_t k) {
  const int64_t depth = decodedDepth(c.plan);
  return cursorOf(c, c.rings.decoded, item, step, c.plan.tileK / depth, k / depth);
}

void issueTiles(const Context& c) {
  forEachWorkItem(c, cursorAt(c.b, 0),
                  [&](const WorkItem& item, ValueRange cursor) { return Values{issueTile(c, item, cursor.front())}; });
}

Values takeTotals(const Context& c, const WorkItem& item) { return take(c, totalsCursor(c, item)); }

Value takeSum(const Context& c, const WorkItem& item, Value step, int64_t k, size_t pass) {
  return take(c, sumCursor(c, item, step, k, pass)).front();
}

}  // namespace warpsmith::matmul
