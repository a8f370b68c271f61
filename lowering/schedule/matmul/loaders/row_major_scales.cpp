#include "lowering/schedule/matmul/loaders/row_major_scales.h"

#include <numeric>

namespace warpsmith::matmul {
namespace {

using tile::kLanes;

constexpr int64_t kWordBytes = sizeof(float);
constexpr int64_t kWidestVector = 4;
/// A producer that has so many registers can hold a second chunk.
constexpr int64_t kRoomyRegisters = 72;

int64_t columnsOf(const Problem& problem) { return fuse::shapeOf(problem.tokens.scaleValue).back(); }

}  // namespace

RowMajorScales::RowMajorScales(const Context& context)
    : c_(&context),
      grid_(ScaleGrid::ofTokens(context.problem, context.plan)),
      vector_(std::gcd(columnsOf(context.problem), kWidestVector)),
      chunkSteps_(std::max<int64_t>((grid_.shape[0] > 2 * kLanes ? 1 : 2) * kWidestVector / grid_.shape[1], 1)) {}

std::optional<RowMajorScales> RowMajorScales::of(const Context& c) {
  const Plan& plan = c.plan;
  const Operand& tokens = c.problem.tokens;
  if (!c.problem.isScaled() || c.problem.grouping || !tokens.isPlain() || !c.problem.weights.isPlain() ||
      !plan.atom.isAsync() || plan.swapped || plan.splitK > 1 || !plan.lastWave.empty() || plan.tokens() > 6 * kLanes ||
      tokens.blockK != kLongestSum || plan.tileK > kWidestVector * kLongestSum || !tokens.scaleType().isF32() ||
      columnsOf(c.problem) % 2 != 0)
    return std::nullopt;
  return RowMajorScales(c);
}

Value RowMajorScales::applies() const {
  ProgramBuilder& host = c_->host;
  const fuse::Port& port = *c_->problem.tokens.scales;
  const Value lowBits =
      host.bitAnd(host.bitOr(host.address(port), host.strideBytes(port, 0)), vector_ * kWordBytes - 1);
  const Value fault = host.bitOr(lowBits, host.sub(host.strideBytes(port, 1), kWordBytes));
  return c_->b.equal(host.select(host.equal(fault, 0), host.i32(0), 1), 0);
}

Value RowMajorScales::laidOut(Value scales) const {
  using enum tile::Axis;
  return c_->laidOut(scales, tile::Layout({{Register, fuse::shapeOf(scales)[1], 1},
                                           {Lane, kLanes, 0},
                                           {Register, grid_.shape[0] / kLanes, 0}}));
}

Value RowMajorScales::loadChunk(const WorkItem& item, Value firstStep) const {
  fuse::Builder& b = c_->b;
  const fuse::Port& port = *c_->problem.tokens.scales;
  const std::array shape = {grid_.shape[0], chunkSteps_ * grid_.shape[1]};
  const Value stride = c_->host.strideBytes(port, 0);
  const Value first = b.mul(firstStep, grid_.shape[1]);
  const Value corner = b.add(b.mul(c_->i64(item.row), stride), c_->i64(b.mul(first, kWordBytes)));
  const Value exists = b.both(b.less(b.iota(shape, 0, b.getI32Type()), item.rows),
                              b.less(b.iota(shape, 1, b.getI32Type()), b.sub(columnsOf(c_->problem), first)));
  return laidOut(tile::LoadOp::create(b, RankedTensorType::get(shape, b.getF32Type()),
                                      b.add(c_->host.address(port), corner), stride,
                                      ArrayRef<int64_t>{ShapedType::kDynamic, kWordBytes}, /*offsets=*/Value(), exists,
                                      vector_ * kWordBytes, tile::Access::Plain));
}

Value RowMajorScales::fillTile(const WorkItem& item, Value cursor, FillStage fill) const {
  fuse::Builder& b = c_->b;
  const Plan& plan = c_->plan;
  // Registers are moved to the consumers of wide tiles, whose stages take longer than a load does.
  const bool loadsAhead = (plan.otherRegisters == 0 ? plan.evenRegisters() : plan.otherRegisters) >= kRoomyRegisters;
  // The first stages copy their scales like any others, so that their loads do not wait for a chunk.
  const int64_t head = loadsAhead ? std::min(kWidestVector / grid_.shape[1], plan.steps) : 0;
  const int64_t rest = plan.steps - head;
  Values start = {cursor};
  if (loadsAhead) start.push_back(loadChunk(item, b.i32(head)));
  start[0] = rolledLoop(b, head, cursor, [&](Value step, ValueRange at) { return Values{fill(at[0], step, {})}; })[0];
  return rolledLoop(
             b, llvm::divideCeilSigned(rest, chunkSteps_), start,
             [&](Value chunk, ValueRange state) {
               const Value first = b.add(b.mul(chunk, chunkSteps_), head);
               Values next = {state[0], loadChunk(item, b.add(first, loadsAhead ? chunkSteps_ : 0))};
               const Value scales = hideLayout(b, loadsAhead ? state[1] : next.pop_back_val());
               for (const int64_t i : llvm::seq(chunkSteps_)) {
                 const Value step = b.add(first, i);
                 const auto fillStep = [&] {
                   return Values{fill(next[0], step, laidOut(b.slice(scales, i * grid_.shape[1], grid_.shape[1])))};
                 };
                 const bool mayBeBeyond = rest % chunkSteps_ != 0 && i >= rest % chunkSteps_;
                 next[0] = (mayBeBeyond ? when(b, b.less(step, plan.steps), next[0], fillStep) : fillStep()).front();
               }
               return next;
             })
      .front();
}

}  // namespace warpsmith::matmul
