// The dequantised mainloop: both operands become bf16 with their ue8m0 scales folded in. A launch before the product
// dequantises the tokens into the workspace, and the consumers dequantise the weights in their registers.
//
// That is exact unless a scale byte is within about ten of either end. Whoever meets such a byte sets a flag, and a
// launch after the product, which otherwise ends at once, repairs all of it by promotion.
#include "lowering/schedule/matmul/loaders/bf16_operands.h"
#include "lowering/schedule/matmul/loaders/scales.h"
#include "lowering/schedule/matmul/mainloops/mainloop.h"
#include "lowering/schedule/matmul/repair_flags.h"
#include "lowering/schedule/matmul/warp_specialisation.h"

namespace warpsmith::matmul {
namespace {

using tile::Axis;

void addStage(const Context& c, const Stage& stage, MutableArrayRef<Value> totals) {
  fuse::Builder& b = c.b;
  const Plan& plan = c.plan;
  const ScaleGrid grid = ScaleGrid::ofWeights(c.problem, plan);
  const int64_t warps = plan.warpgroups * tile::kWarpgroupWarps;
  const auto wide = RankedTensorType::get({plan.passM(), plan.tileK}, b.getBF16Type());
  // A lane reads 4 neighbouring codes, which the atom takes for other k. The tokens are permuted to match.
  const auto withRuns = [&](std::initializer_list<tile::Factor> alongK) -> Type {
    SmallVector<tile::Factor> factors(alongK);
    factors.append({{Axis::Lane, 8, 0},
                    {Axis::Register, 2, 0},
                    {Axis::Warp, warps, 0},
                    {Axis::Register, plan.tileK / plan.atom.getDepth(), 1}});
    return tile::withLayout(wide, tile::Layout(factors));
  };
  const Type held = withRuns({{Axis::Register, 4, 1}, {Axis::Lane, 4, 1}});
  const Type fragment = withRuns({{Axis::Register, 2, 1}, {Axis::Lane, 4, 1}, {Axis::Register, 2, 1}});

  Value weights;
  for (auto [total, addend, pass] : llvm::zip(totals, addendsOf(plan, totals), passesOf(plan))) {
    if (pass.n == 0) {
      const std::array<int64_t, 2> origin = {pass.m, 0};
      const Value codes = tile::ReadOp::create(b, fuse::withElement(held, c.problem.weights.codeType()),
                                               stage.weights[pass.band], origin);
      const Value scales = tile::ReadOp::create(b, held, stage.weightScales[pass.band], origin,
                                                ArrayRef<int64_t>{grid.rows, grid.depth});
      weights = tile::ReinterpretOp::create(b, fragment, Value(tile::WidenOp::create(b, held, codes, scales)),
                                            ArrayRef<int64_t>{0});
    }
    total = plan.atom.issue(b, passType(c), {weights}, {.codes = stage.tokens, .row = pass.n}, addend, plan.tileK);
  }
  for (Value& total : llvm::reverse(totals)) total = plan.atom.wait(b, total);
}

Values sumStages(const Context& c, Value cursor) {
  return drainStages(
      c, cursor, {.tiles = c.plan.passes(), .probes = true},
      [&](Value /*step*/, const Stage& stage, MutableArrayRef<Value> totals, function_ref<void()> release) {
        addStage(c, stage, totals);
        release();
      });
}

/// The same, for a tile whose second half of tokens is empty.
Values sumHalfOfStages(const Context& c, Value cursor) {
  Plan plan = c.plan;
  plan.tileN = plan.passN = c.plan.tileN / 2;
  Values totals = sumStages(c.with(plan), cursor);
  for (Value& total : llvm::drop_end(totals))
    total = tile::ReinterpretOp::create(c.b, passType(c), ValueRange{total, c.b.as(0.0, total.getType())},
                                        ArrayRef<int64_t>{0});
  return totals;
}

class Dequantised : public Mainloop {
 public:
  [[nodiscard]] Type atomElement(const Operand& operand) const override {
    return BFloat16Type::get(operand.codeType().getContext());
  }

  [[nodiscard]] SmallVector<const Loader*, 4> loaders(const Problem& /*problem*/) const override {
    return {&tmaWeights(), &bf16Operands()};
  }

  llvm::Error complete(const Problem& problem, Choices& choices) const override {
    if (!canDequantise(problem))
      return refuse(
          "widen is for e4m3 with ue8m0 scales on both sides, or for a dense product of MXFP4 weights and FP8 with f32 "
          "scales; all inputs, and neither batch_invariant nor in place");
    choices.try_emplace("swap_ab", 1);
    if (!choices.isOn("swap_ab")) return refuse("widen keeps the weights in registers, so it needs swap_ab");
    if (choices.get("tile_n", 0) > 64) choices.try_emplace("tile_k", 64);
    return llvm::Error::success();
  }

  [[nodiscard]] int64_t leastTileK(const Problem& /*problem*/, tile::MmaAtom /*atom*/) const override { return 64; }

  [[nodiscard]] int64_t registers(const Problem& /*problem*/, const Plan& plan) const override {
    return plan.tileM / plan.passM() * plan.tileK / 4;
  }

  [[nodiscard]] SmallVector<int64_t, 2> wantedStages(const Problem& /*problem*/, const Plan& plan) const override {
    return {plan.steps > 16 ? 4 : 3};
  }

  [[nodiscard]] StringRef swappedName() const override { return "widened"; }

  [[nodiscard]] StepClocks clocks(const Problem& problem, const Plan& plan) const override {
    return {.busy = 2 * fp8Clocks(problem, plan) + problem.target.card.rates->dequantise * real(plan.tileM)};
  }

  [[nodiscard]] double otherClocks(const Problem& problem, int64_t tokens) const override {
    return wideningClocks(problem, 3 * tokens * problem.k);
  }

  [[nodiscard]] bool isOneLaunch() const override { return false; }

  [[nodiscard]] Value workspaceBytes(ProgramBuilder& host, const Problem& problem) const override {
    return bf16WorkspaceBytes(host, problem);
  }

  LogicalResult addLaunches(ProgramBuilder& host, const Problem& problem, const Plan& plan) const override {
    llvm::Expected<Plan> repair =
        Plan::make(problem, {{"swap_ab", 1}, {"tile_n", 8}, {"stages", 3}, {"report_groups", 0}, {"await_groups", 0}});
    if (!repair) return emitError(host.getLoc()) << "schedule: " << llvm::toString(repair.takeError());
    return success(
        succeeded(addDequantisingLaunch(host, problem, plan)) &&
        succeeded(addProductLaunch(host, problem, plan, {.followsOwnLaunch = true, .workspace = bf16Workspace})) &&
        succeeded(addProductLaunch(host, problem, *repair, {.workspace = bf16Workspace, .onlyIf = needsRepair})));
  }

  [[nodiscard]] Values multiply(const Context& c, const WorkItem& item, Value cursor) const override {
    if (c.plan.passN <= kUsualGroupAlignment || c.plan.passN % 16 != 0) return sumStages(c, cursor);
    return branch(
        c.b, c.b.less(c.plan.tileN / 2, item.rows), [&] { return sumStages(c, cursor); },
        [&] { return sumHalfOfStages(c, cursor); });
  }
};

}  // namespace

bool canDequantise(const Problem& problem) {
  // A repair runs the epilogue again, and only if some row of the batch needs it.
  return problem.tokens.isPlain() && problem.weights.isPlain() && problem.hasExtremeScales() &&
         isa<Float8E4M3FNType>(problem.tokens.codeType()) && isa<Float8E4M3FNType>(problem.weights.codeType()) &&
         !problem.batchInvariant && !problem.updatesInPlace;
}

const Mainloop& dequantisedMainloop() { return instanceOf<Dequantised>(); }

}  // namespace warpsmith::matmul
