// The matmul schedule: persistent blocks whose warps have three roles.
//
//     dispatcher --queue of tiles--> loaders --ring of stages--> consumers --> epilogue
#include "llvm/Support/FormatVariadic.h"
#include "lowering/schedule/matmul/epilogue.h"
#include "lowering/schedule/matmul/scales.h"
#include "lowering/schedule/matmul/staging.h"
#include "lowering/schedule/matmul/widening.h"
#include "lowering/schedule/matmul/work.h"
#include "lowering/schedule/schedules.h"

namespace warpsmith::matmul {
namespace {

constexpr int64_t kManyWaves = 16;
constexpr int64_t kMostRows = (int64_t{1} << 31) - (1 << 17);

struct Rings {
  Value stages, queue;
  /// Null without a split.
  Value sums;
};

void consumeTogether(const Context& c, const Rings& rings) {
  fuse::Builder& b = c.b;
  const Value start = cursorAt(b, 0);
  forEachWorkItem(c, rings.queue, {start, start}, [&](WorkItem item, ValueRange cursors) {
    Values next(cursors);
    if (rings.sums) tile::InviteOp::create(b, rings.sums, cursors[1]);
    Values bands = multiplyTile(c, rings.stages, next[0], item);
    if (rings.sums) {
      bands = sumOverSplit(c, rings.sums, cursors[1], bands, item);
      next[1] = advance(b, rings.sums, cursors[1], 1);
    }
    finishTile(c, item, bands);
    return next;
  });
}

/// Two teams take alternate tiles. They meet whenever one has drained a tile's stages, so its epilogue overlaps the
/// other's product.
void consumeInTurns(const Context& c, const Rings& rings, Value team) {
  fuse::Builder& b = c.b;
  forEachWorkItem(c, rings.queue, {cursorAt(b, 0), team}, [&](const WorkItem& item, ValueRange state) {
    auto work = [&] {
      Value cursor = state[0];
      const Values bands = multiplyTile(c, rings.stages, cursor, item);
      tile::RoleBarrierOp::create(b);
      finishTile(c, item, bands);
      return Values{cursor};
    };
    auto rest = [&] {
      tile::RoleBarrierOp::create(b);
      return Values{advance(b, rings.stages, state[0], c.plan.steps)};
    };
    return Values{branch(b, b.equal(state[1], 0), work, rest).front(), b.bitXor(state[1], 1)};
  });
}

void addRole(fuse::Builder& b, int64_t teams, int64_t threads, function_ref<void(Value)> body) {
  auto role = tile::RoleOp::create(b, teams, threads);
  const OpBuilder::InsertionGuard guard(b);
  body(b.createBlock(&role.getBodyRegion(), {}, b.getI32Type(), b.getLoc())->getArgument(0));
}

void writeBlock(Context c, bool isRepair) {
  fuse::Builder& b = c.b;
  const Plan& plan = c.plan;
  const Rings rings = {tile::RingOp::create(b, stageRing(c.problem, plan)),
                       tile::RingOp::create(b, queueRing(c.problem, plan)),
                       plan.splitK > 1 ? tile::RingOp::create(b, sumRing(c.problem, plan)) : Value()};
  if (hasTileScalesRing(c.problem, plan)) c.tileScales = tile::RingOp::create(b, tileScalesRing(c.problem, plan));
  const auto registers =
      plan.consumerRegisters == 0 ? nullptr : b.getDenseI64ArrayAttr({plan.consumerRegisters, plan.otherRegisters});
  b.createBlock(&tile::RolesOp::create(b, registers).getBodyRegion());
  addRole(b, plan.teams(), plan.teamThreads(),
          [&](Value team) { plan.pingpong ? consumeInTurns(c, rings, team) : consumeTogether(c, rings); });
  addRole(b, plan.loaders, tile::kLanes, [&](Value loader) { loadStages(c, loader, rings.queue, rings.stages); });
  // No role touches global memory before it has a tile, so only the dispatcher waits for the kernel before.
  addRole(b, 1, tile::kLanes, [&](Value /*team*/) {
    tile::WaitForPredecessorOp::create(b);
    tile::StartSuccessorOp::create(b);
    dispatchWork(c, rings.queue, isRepair);
  });
}

Value countClusters(ProgramBuilder& host, const Problem& problem, const Plan& plan) {
  const Value items = mostWorkItems(host, problem, plan);
  const Value resident = host.max(host.div(host.mul(host.smCount(), plan.blocksPerSm), plan.cluster()), 1);
  const Value most = host.min(items, resident);
  if (plan.blocksPerSm > 1 || (problem.grouping && problem.layout != GroupLayout::Contiguous)) return most;
  // The fewest that need no more waves: full waves share more of the cache, and idle multiprocessors spare power.
  // Padding makes the contiguous layout's count a bound, which matters little only over many waves.
  const Value waves = host.ceilDiv(items, resident);
  const Value fewest = host.ceilDiv(items, host.max(waves, 1));
  return problem.grouping ? host.select(host.less(waves, kManyWaves), most, fewest) : fewest;
}

LogicalResult addProductLaunch(ProgramBuilder& host, const Problem& problem, const Plan& plan, bool isRepair) {
  const Value blocks = host.mul(countClusters(host, problem, plan), plan.cluster());
  FailureOr<tile::KernelOp> entry = host.addLaunch({{blocks}, plan.threads(), plan.cluster()}, [&](fuse::Builder& b) {
    writeBlock({host, problem, plan, b, plan.widens || isRepair ? wideningSpace(host) : WideningSpace()}, isRepair);
    return success();
  });
  if (succeeded(entry)) entry->setMinBlocks(plan.blocksPerSm);
  return entry;
}

LogicalResult addVariant(ProgramBuilder& host, const Problem& problem, const Plan& plan, Value preferred) {
  host.addVariant(plan.name(), Value(), preferred, plan.widens ? wideningBytes(host, problem) : Value());
  if (!plan.widens) return addProductLaunch(host, problem, plan, /*isRepair=*/false);
  llvm::Expected<Plan> repair = repairPlan(problem, host.target());
  if (!repair) return emitError(host.getLoc()) << "schedule: " << llvm::toString(repair.takeError());
  return success(succeeded(addWideningLaunch(host, problem, plan)) &&
                 succeeded(addProductLaunch(host, problem, plan, /*isRepair=*/false)) &&
                 succeeded(addProductLaunch(host, problem, *repair, /*isRepair=*/true)));
}

void requireTmaCanTake(ProgramBuilder& host, const fuse::Port& port) {
  const StringRef name = port.name.getValue();
  const int64_t last = fuse::rankOf(port.value) - 1;
  const Value step = host.div(host.strideBytes(port, last), storedElementBytes(port));
  host.require(host.equal(step, 1), name + " must be contiguous along its last axis, but has the stride {}", step);
  auto requireAligned = [&](Value bytes, const Twine& message) {
    const Value excess = host.rem(bytes, kTmaAlignment);
    host.require(host.equal(excess, 0), name + message + " a multiple of 16 bytes, for TMA, but it is {} past one",
                 excess);
  };
  requireAligned(host.address(port), " must have an address that is");
  for (int64_t axis = 0; axis < last; ++axis)
    requireAligned(tmaStride(host, port, axis), " must have a stride along axis " + Twine(axis) + " that is");
}

/// The call is refused and not the kernel, which is right on separate tensors.
void requireNoRacingAlias(ProgramBuilder& host, const Problem& problem, ArrayRef<Rung> ladder) {
  const bool cutsRows =
      llvm::any_of(ladder, [&](const Rung& rung) { return rung.plan.weights() < problem.bandWidth(); });
  for (const auto [output, input] : problem.aliasesAcrossTiles) {
    // Every block reads the groups.
    if (!cutsRows && input != problem.grouping) continue;
    const Value address = host.address(*output);
    host.require(host.bitOr(host.notEqual(address, host.address(*input)), host.equal(address, 0)),
                 output->name.getValue() + " cannot overwrite " + input->name.getValue() + ", which other blocks read");
  }
}

/// The host's best guess at the rows of a group that has any.
Value expectedRows(ProgramBuilder& host, Problem problem, Value rows) {
  const bool sharesRows = problem.layout == GroupLayout::Contiguous || problem.layout == GroupLayout::Offsets;
  Value guess = sharesRows ? host.ceilDiv(rows, problem.groups) : rows;
  if (problem.layout == GroupLayout::Contiguous) guess = host.max(guess, host.min(rows, kUsualGroupAlignment));
  if (!problem.op.getExpectedRows()) return guess;
  const Value hint = host.convert(host.scalar(host.inputPort(problem.op.getExpectedRows())), host.getI64Type());
  return host.select(host.less(0, hint), host.min(hint, rows), guess);
}

}  // namespace
}  // namespace warpsmith::matmul

namespace warpsmith {

LogicalResult scheduleMatmul(ProgramBuilder& program) {
  auto products = program.kernel().getOps<fuse::ScaledMatmulOp>();
  if (!llvm::hasSingleElement(products))
    return program.kernel().emitOpError() << "can hold only one fuse.scaled_matmul";
  const FailureOr<matmul::Problem> problem = matmul::Problem::find(program, *products.begin());
  if (failed(problem)) return failure();
  const FailureOr<SmallVector<matmul::Rung>> ladder = matmul::choosePlans(program, *problem);
  if (failed(ladder)) return failure();

  for (const fuse::Port* port : {problem->tokens.codes, problem->weights.codes, problem->mainOutput})
    if (port) matmul::requireTmaCanTake(program, *port);
  matmul::requireNoRacingAlias(program, *problem, *ladder);
  const Value tokens = problem->tokens.codes->value;
  const Value rows = program.size(tokens, fuse::rankOf(tokens) - 2);
  program.require(program.lessEqual(rows, matmul::kMostRows),
                  "{} rows are more than the " + Twine(matmul::kMostRows) + " that a launch takes", rows);

  const Value expected = matmul::expectedRows(program, *problem, rows);
  for (const matmul::Rung& rung : *ladder) {
    Value preferred = &rung == &ladder->back() ? Value() : program.lessEqual(expected, rung.rows);
    const int64_t leastRows = problem->layout == fuse::GroupLayout::Contiguous ? matmul::kUsualGroupAlignment : 1;
    if (rung.groups != 0) preferred = program.both(preferred, program.lessEqual(rows, rung.groups * leastRows));
    if (rung.needsCopies) {
      const Value fault =
          program.bitOr(matmul::copyFault(program, *problem->tokens.scales), program.rem(rows, rung.plan.tokens()));
      preferred = program.both(preferred, program.equal(fault, 0));
    }
    if (failed(matmul::addVariant(program, *problem, rung.plan, preferred))) return failure();
  }
  return success();
}

}  // namespace warpsmith
