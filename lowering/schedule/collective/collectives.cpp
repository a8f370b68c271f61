// The rows schedule across ranks: which protocols a collective gets, and when each is chosen.
//
// Every rank must choose the same protocol, so the choice depends only on the rows and the group. The variants of one
// protocol can be mixed, which lets a rank whose tensors are misaligned take a slower one alone.
#include "lowering/analysis/legality.h"
#include "lowering/schedule/collective/exchange.h"
#include "lowering/schedule/schedules.h"

namespace warpsmith {
namespace {

/// Keeps the number of every piece of every row within an i32.
constexpr int64_t kMostRows = int64_t{1} << 22;

// The link model of docs/collectives.md: what a link moves in the time of one hop, and of the barriers and staging
// that the high-throughput protocol adds.
constexpr int64_t kHopBytes = 512 << 10;
constexpr int64_t kLowLatencyBytes = 4 << 20;

struct Protocol {
  StringRef name;
  LogicalResult (*addLaunches)(const Exchange&, const Route&);
  /// Null if it takes any number of rows.
  Value (*lamportBytes)(const Exchange&, Value);
  int64_t mostRows = kMostRows;
};

/// The one-shot form sends (world - 1) copies of each row where the two-shot form sends 2 (world - 1) / world, and
/// saves a hop. With two ranks they send the same.
int64_t oneShotRows(const Exchange& exchange) {
  const int64_t world = exchange.world();
  return world == 2 ? kMostRows : kHopBytes * world / ((world - 1) * (world - 2) * Exchange::rowBytes(exchange.part()));
}

SmallVector<Protocol> protocolsOf(const Exchange& exchange, const fuse::Collective& collective) {
  SmallVector<Protocol> protocols;
  if (collective.mode != "high_throughput" && exchange.sum() && exchange.gathered()) {
    const int64_t usual = collective.lowLatencyTokens.value_or(kLowLatencyBytes / Exchange::rowBytes(exchange.part()));
    const int64_t oneShot = collective.oneShotTokens.value_or(std::min(oneShotRows(exchange), usual));
    const int64_t twoShot = collective.mode == "low_latency" ? kMostRows : usual;
    if (collective.canSkipGather() && std::min(oneShot, twoShot) > 0)
      protocols.push_back({"one_shot", addOneShotLaunch, oneShotBytes, std::min(oneShot, twoShot)});
    if (twoShot > 0) protocols.push_back({"two_shot", addTwoShotLaunches, twoShotBytes, twoShot});
  }
  if (collective.mode != "low_latency") protocols.push_back({"high_throughput", addBarrierLaunch, nullptr});
  return protocols;
}

LogicalResult verifyWork(ProgramBuilder& program, const Exchange& exchange, const fuse::Collective& collective) {
  if (collective.mode == "low_latency" && !(exchange.sum() && exchange.gathered()))
    return emitError(program.getLoc()) << "the low_latency mode needs both a fuse.reduce_scatter and a fuse.all_gather";
  const RowWork work(program, {.results = program.outputValues()});
  const SmallVector<Value> exchanged = exchange.exchanged();
  if (failed(verifyTileable(work.axes, exchanged)) || failed(verifyOverwrites(program.kernel(), work.overwrites)))
    return failure();
  for (const fuse::Port& port : program.ports())
    if (port.isOutput && failed(verifyHasRowsOf(program.sizes(), port, exchanged.front()))) return failure();
  if (failed(program.verifyScheduleKeys({"row_threads", "streaming"}))) return failure();
  return planRows(program, work, RowGoal::Latency);
}

void declareGroup(const Exchange& exchange, ArrayRef<Protocol> protocols, bool needsMulticast) {
  ProgramBuilder& host = exchange.program();
  const Value capacity = host.group(host::GroupField::MaxRows);
  Value lamport = host.i64(0);
  Value staging = host.i64(0);
  for (const Protocol& protocol : protocols) {
    if (protocol.lamportBytes)
      lamport = host.max(lamport, protocol.lamportBytes(exchange, host.min(capacity, protocol.mostRows)));
    else
      staging = stagingBytes(exchange, capacity);
  }
  host::CollectiveOp::create(host, exchange.world(), stateBytes(exchange, lamport), staging);
  host.require(host.lessEqual(exchange.rows, capacity), "there are {} rows, but the group's workspace was made for {}",
               {exchange.rows, capacity});
  host.require(host.lessEqual(exchange.rows, kMostRows),
               "there are {} rows, but one call takes at most " + Twine(kMostRows), exchange.rows);
  if (needsMulticast)
    host.require(host.notEqual(exchange.multicast, 0),
                 "the multimem transport needs a multicast address, but the group has none");
}

}  // namespace

LogicalResult scheduleCollective(ProgramBuilder& program) {
  const fuse::Collective collective = *fuse::Collective::of(program.kernel());
  if (!collective.reduce && !collective.gather)
    return emitError(program.getLoc()) << "no output depends on the kernel's fuse.reduce_scatter or fuse.all_gather";
  const bool onlyMultimem = collective.transport == "multimem";
  const bool hasMultimem = collective.transport != "peer" && program.target().hasMultimem();
  if (onlyMultimem && !hasMultimem)
    return emitError(program.getLoc()) << "the multimem transport needs sm_90 or later, not " << program.target().name;
  const Exchange exchange(program, collective);
  if (failed(verifyWork(program, exchange, collective))) return failure();
  const SmallVector<Protocol> protocols = protocolsOf(exchange, collective);
  declareGroup(exchange, protocols, onlyMultimem);

  TensorAccess aligned(program, TensorAccess::Strides::Aligned);
  TensorAccess any(program, TensorAccess::Strides::Any);
  const Value isAligned = aligned.guard();
  SmallVector<Route> routes;
  if (hasMultimem) routes.push_back({.multicast = true, .access = &aligned});
  if (!onlyMultimem) routes.push_back({.access = &aligned});
  if (isAligned) routes.push_back({.multicast = onlyMultimem, .isAligned = false, .access = &any});
  for (const Protocol& protocol : protocols) {
    const Value fits = protocol.lamportBytes ? program.lessEqual(protocol.lamportBytes(exchange, exchange.rows),
                                                                 generationBytes(exchange))
                                             : Value();
    for (const Route& route : routes) {
      Value guard = program.both(fits, route.isAligned ? isAligned : Value());
      if (route.multicast) guard = program.both(guard, program.notEqual(exchange.multicast, 0));
      program.addVariant(
          protocol.name + (route.multicast ? "_multimem" : "_peer") + (route.isAligned ? "" : "_any_strides"), guard,
          program.lessEqual(exchange.rows, protocol.mostRows));
      if (failed(protocol.addLaunches(exchange, route))) return failure();
    }
  }
  return success();
}

}  // namespace warpsmith
