// The requantised mainloop, for MXFP4 weights under many FP8 tokens, where every tile of tokens would decode them anew.
// A launch before the product decodes them once, into the workspace, and the product is that of FP8 with a scale for
// each row of weights.
//
// That is exact unless a row's scales are more than 2^11 apart. The plan's fallback then decodes in registers, as it
// does for a caller that brings no workspace.
#include "lowering/schedule/matmul/loaders/e4m3_weights.h"
#include "lowering/schedule/matmul/mainloops/promoted.h"
#include "lowering/schedule/matmul/repair_flags.h"
#include "lowering/schedule/matmul/warp_specialisation.h"

namespace warpsmith::matmul {
namespace {

Values flags(ProgramBuilder& host) { return {flagsInWorkspace(host)}; }

Value isExact(const Context& c) { return c.b.bitXor(needsRepair(c), 1); }

Value isLeftUndone(const Context& c) {
  return when(c.b, c.b.notEqual(c.workspace.front(), 0), c.b.truth(true), [&] { return Values{needsRepair(c)}; })
      .front();
}

Value hasWorkspace(ProgramBuilder& host) { return host.lessEqual(1, host.workspace()); }

/// The promoted mainloop, on `Problem::requantised`.
class Requantised : public Promoted {
 public:
  [[nodiscard]] StepClocks clocks(const Problem& problem, const Plan& plan) const override {
    return Promoted::clocks(problem.requantised(), plan);
  }

  [[nodiscard]] double otherClocks(const Problem& problem, int64_t /*tokens*/) const override {
    return wideningClocks(problem, problem.n * problem.k * 3 / 2);
  }

  [[nodiscard]] bool isOneLaunch() const override { return false; }

  [[nodiscard]] Value workspaceBytes(ProgramBuilder& host, const Problem& problem) const override {
    return host.select(hasWorkspace(host), workspaceWithFlags(host, host.i64(requantisedBytes(problem))), 0);
  }

  LogicalResult addLaunches(ProgramBuilder& host, const Problem& problem, const Plan& plan) const override {
    const auto inWorkspace = [&] {
      return success(
          succeeded(host.addLaunchOnce("requantise", [&] { return addRequantisingLaunch(host, problem, plan); })) &&
          succeeded(addProductLaunch(host, problem.requantised(), plan, {.workspace = flags, .onlyIf = isExact})));
    };
    if (failed(host.choose({{"in_workspace", hasWorkspace(host), inWorkspace}}))) return failure();
    return host.addLaunchOnce("fallback", [&] {
      return addProductLaunch(host, problem, plan.fallback.front(), {.workspace = flags, .onlyIf = isLeftUndone});
    });
  }
};

}  // namespace

const Mainloop& requantisedMainloop() { return instanceOf<Requantised>(); }

}  // namespace warpsmith::matmul
