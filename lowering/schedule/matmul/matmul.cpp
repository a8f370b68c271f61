// The matmul schedule, on the host: what a call must meet, and which plan it takes.
#include "lowering/schedule/matmul/mainloops/mainloop.h"
#include "lowering/schedule/matmul/search.h"
#include "lowering/schedule/schedules.h"

namespace warpsmith::matmul {
namespace {

constexpr int64_t kMostRows = (int64_t{1} << 31) - (1 << 17);

void requireTmaCanTake(ProgramBuilder& host, const fuse::Port& port) {
  const StringRef name = port.name.getValue();
  const int64_t last = fuse::rankOf(port.value) - 1;
  const Value step = host.div(host.strideBytes(port, last), storedElementBytes(port));
  host.require(host.equal(step, 1), name + " must be contiguous along its last axis, but has the stride {}", step);
  auto requireAligned = [&](Value bytes, const Twine& message) {
    const Value excess = host.rem(bytes, kTmaAlignment);
    host.require(host.equal(excess, 0),
                 name + message + " a multiple of 16 bytes, for " +
                     (host.target().has(CopyEngine::Tma) ? "TMA" : "cp.async") + ", but it is {} past one",
                 excess);
  };
  requireAligned(host.address(port), " must have an address that is");
  for (int64_t axis = 0; axis < last; ++axis)
    requireAligned(tmaStride(host, port, axis), " must have a stride along axis " + Twine(axis) + " that is");
}

void requireRowsCanBeCopied(ProgramBuilder& host, const fuse::Port& port, StringRef why) {
  const Value stride = host.strideBytes(port, fuse::rankOf(port.value) - 2);
  host.require(host.both(host.lessEqual(0, stride), host.less(stride, int64_t{1} << 32)),
               port.name.getValue() + " is " + why + ", so its rows must be 0 to 4 GiB apart, not {} bytes", stride);
}

/// The call is refused and not the kernel, which is right on separate tensors.
void requireNoRacingAlias(ProgramBuilder& host, const Problem& problem, const DispatchTable& table) {
  const bool cutsRows =
      llvm::any_of(table.plans, [&](const Plan& plan) { return plan.weights() < problem.bandWidth(); });
  for (const auto [output, input, hazard] : problem.aliasesAcrossTiles) {
    // Every block reads the groups.
    if (!cutsRows && hazard == Hazard::OtherColumns && input != problem.grouping) continue;
    const Value address = host.address(*output);
    host.require(host.bitOr(host.notEqual(address, host.address(*input)), host.equal(address, 0)),
                 output->name.getValue() + " cannot overwrite " + input->name.getValue() + ", which other blocks read");
  }
}

/// The tokens of all groups together, if each had the rows that the host expects of one.
Value expectedTokens(ProgramBuilder& host, const Problem& problem) {
  const Value expected = expectedRows(host, problem);
  const Value tokens = host.mul(expected, problem.groups);
  if (problem.layout != GroupLayout::Offsets && problem.layout != GroupLayout::Contiguous) return tokens;
  // A few rows cannot reach all groups.
  const Value reached =
      host.ceilDiv(rowsOf(host, problem), problem.layout == GroupLayout::Contiguous ? kUsualGroupAlignment : 1);
  return host.select(host.lessEqual(expected, 1), host.min(reached, tokens), tokens);
}

/// The number of the plan that a call takes.
Value lookUp(ProgramBuilder& host, const DispatchTable& table, Value tokens) {
  Value plan;
  for (const DispatchTable::Column& column : llvm::reverse(table.columns)) {
    Value own;
    for (const auto [mostTokens, index] : llvm::reverse(column.ranges))
      own = own ? host.select(host.lessEqual(tokens, mostTokens), index, own) : host.i64(static_cast<int64_t>(index));
    plan = plan ? host.select(host.lessEqual(column.sms, host.smCount()), own, plan) : own;
  }
  return plan;
}

LogicalResult schedule(ProgramBuilder& program, decltype(searchPlans) search) {
  auto products = program.kernel().getOps<fuse::ProductOp>();
  if (!llvm::hasSingleElement(products)) return program.kernel().emitOpError() << "can hold only one product";
  const FailureOr<Problem> problem = Problem::find(program, *products.begin());
  if (failed(problem)) return failure();
  const FailureOr<Choices> pins = pinsOf(program);
  if (failed(pins)) return failure();
  llvm::Expected<DispatchTable> table = search(*problem, *pins);
  if (!table) return emitError(program.getLoc()) << "schedule: " << llvm::toString(table.takeError());

  for (const fuse::Port* port : {problem->tokens.codes, problem->weights.codes, problem->mainOutput})
    if (port) requireTmaCanTake(program, *port);
  const auto copiesRows = [&](const Loader& loader) {
    return llvm::any_of(table->plans, [&](const Plan& plan) { return llvm::is_contained(plan.loaders, &loader); });
  };
  if (problem->tokens.gatheredRows || copiesRows(copiedTokens()))
    requireRowsCanBeCopied(program, *problem->tokens.codes,
                           problem->tokens.gatheredRows ? "gathered" : "copied by rows");
  if (copiesRows(copiedWeights())) requireRowsCanBeCopied(program, *problem->weights.codes, "copied by rows");
  requireNoRacingAlias(program, *problem, *table);
  const Value rows = rowsOf(program, *problem);
  program.require(program.lessEqual(rows, kMostRows),
                  "{} rows are more than the " + Twine(kMostRows) + " that a launch takes", rows);

  const Value chosen = lookUp(program, *table, expectedTokens(program, *problem));
  for (const auto [index, plan] : llvm::enumerate(table->plans)) {
    const Value preferred = &plan == &table->plans.back() ? Value() : program.equal(chosen, index);
    program.addVariant(plan.name(), Value(), preferred, plan.mainloop->workspaceBytes(program, *problem));
    if (failed(plan.mainloop->addLaunches(program, *problem, plan))) return failure();
  }
  return success();
}

}  // namespace
}  // namespace warpsmith::matmul

namespace warpsmith {

LogicalResult scheduleMatmul(ProgramBuilder& program) { return matmul::schedule(program, matmul::searchPlans); }

LogicalResult scheduleMatmulOnTrial(ProgramBuilder& program) { return matmul::schedule(program, matmul::firstPlan); }

}  // namespace warpsmith
