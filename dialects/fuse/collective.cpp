#include "dialects/fuse/collective.h"

namespace warpsmith::fuse {
namespace {

constexpr int64_t kMostTokens = int64_t{1} << 30;

bool isCollectiveOp(Operation& op) { return isa<ReduceScatterOp, AllGatherOp>(op); }

LogicalResult verifyExchange(Operation* op) {
  const Value rows = op->getResult(0);
  const ArrayRef<int64_t> shape = shapeOf(rows);
  if (ShapedType::isStatic(shape[0]) || ShapedType::isDynamic(shape[1]))
    return op->emitOpError() << "needs a dynamic number of rows of a static width, not " << rows.getType();
  if (shape[1] * elementBits(rows.getType()) % (8 * kExchangeBytes) != 0)
    return op->emitOpError() << "needs rows of a multiple of " << kExchangeBytes << " bytes, not " << rows.getType();
  return success();
}

/// What a key of `ranks` takes, if `setting` is something else.
StringRef expectation(NamedAttribute setting) {
  const StringRef key = setting.getName();
  const auto number = dyn_cast<IntegerAttr>(setting.getValue());
  const auto text = dyn_cast<StringAttr>(setting.getValue());
  auto within = [&](int64_t low, int64_t high) {
    return number && number.getValue().getBitWidth() > 8 && number.getValue().sge(low) && number.getValue().sle(high);
  };
  auto among = [&](StringRef a, StringRef b) { return text && (text == "auto" || text == a || text == b); };
  if (key == "world") return within(2, kMostRanks) ? "" : "must be 2 to 64";
  if (key == "transport") return among("multimem", "peer") ? "" : R"(must be "auto", "multimem" or "peer")";
  if (key == "mode")
    return among("high_throughput", "low_latency") ? "" : R"(must be "auto", "high_throughput" or "low_latency")";
  if (key == "one_shot_tokens" || key == "low_latency_tokens") return within(0, kMostTokens) ? "" : "must be 0 to 2^30";
  return "is unknown; the keys are world, transport, mode, one_shot_tokens and low_latency_tokens";
}

/// The inputs that `value` is computed from on one rank, without passing through `skipped`.
DenseSet<Value> inputsBehind(Value value, Operation* skipped) {
  DenseSet<Value> seen;
  DenseSet<Value> inputs;
  for (SmallVector<Value> pending = {value}; !pending.empty();) {
    const Value next = pending.pop_back_val();
    if (!seen.insert(next).second) continue;
    if (!next.getDefiningOp())
      inputs.insert(next);
    else if (next.getDefiningOp() != skipped)
      llvm::append_range(pending, next.getDefiningOp()->getOperands());
  }
  return inputs;
}

/// Owners write these outputs before the rest of the kernel has read its inputs.
LogicalResult verifyEarlyOutputs(Collective collective) {
  const SmallVector<Port> ports = portsOf(collective.kernel);
  DenseSet<Value> readLate;
  for (const Port& port : ports)
    if (port.isOutput && !collective.isSharded(port.value))
      readLate.insert_range(inputsBehind(port.value, collective.gather));
  for (const Port& output : ports) {
    if (!collective.isSharded(output.value) && !output.value.getDefiningOp<AllGatherOp>()) continue;
    for (const Port& input : ports)
      if (readLate.contains(input.value) && output.mayOverwrite(input))
        return collective.kernel.emitOpError() << "port " << output.name << " cannot alias " << input.name
                                               << ", which is still read after the rows' owners have written";
  }
  return success();
}

LogicalResult verifyOrder(Collective collective) {
  DenseSet<Value> afterGather;
  for (Operation& op : collective.kernel.getBody()->without_terminator()) {
    if (isCollectiveOp(op) && &op != collective.reduce && &op != collective.gather)
      return op.emitOpError() << "is the second of its kind; a kernel may have one";
    const bool follows = llvm::any_of(op.getOperands(), [&](Value value) { return afterGather.contains(value); });
    if (follows && collective.isSharded(op.getResult(0)))
      return op.emitOpError() << "would give a sharded value from a gathered one; that needs a second kernel";
    if (follows || isa<AllGatherOp>(op)) afterGather.insert_range(op.getResults());
  }
  return success();
}

}  // namespace

LogicalResult ReduceScatterOp::verify() { return verifyExchange(*this); }

LogicalResult AllGatherOp::verify() { return verifyExchange(*this); }

std::optional<Collective> Collective::of(KernelOp kernel) {
  const auto settings = kernel->getAttrOfType<DictionaryAttr>(kAttribute);
  if (!settings) return std::nullopt;
  auto number = [&](StringRef key) {
    const auto given = settings.getAs<IntegerAttr>(key);
    return given ? std::optional(given.getValue().getSExtValue()) : std::nullopt;
  };
  Collective collective{.kernel = kernel,
                        .world = number("world").value_or(0),
                        .oneShotTokens = number("one_shot_tokens"),
                        .lowLatencyTokens = number("low_latency_tokens")};
  if (const auto transport = settings.getAs<StringAttr>("transport")) collective.transport = transport;
  if (const auto mode = settings.getAs<StringAttr>("mode")) collective.mode = mode;
  for (Operation& op : *kernel.getBody()) {
    if (!collective.reduce) collective.reduce = dyn_cast<ReduceScatterOp>(op);
    if (!collective.gather) collective.gather = dyn_cast<AllGatherOp>(op);
    const bool inherits = llvm::any_of(op.getOperands(), [&](Value value) { return collective.isSharded(value); });
    if (isa<ReduceScatterOp>(op) || (inherits && !isa<AllGatherOp>(op)))
      collective.sharded.insert_range(op.getResults());
  }
  return collective;
}

LogicalResult Collective::verify(KernelOp kernel) {
  const bool hasOps = llvm::any_of(*kernel.getBody(), [](Operation& op) { return isCollectiveOp(op); });
  if (!hasOps && !kernel->hasAttr(kAttribute)) return success();
  if (!hasOps) return kernel.emitOpError() << "has `ranks`, but no fuse.reduce_scatter or fuse.all_gather";
  const auto settings = kernel->getAttrOfType<DictionaryAttr>(kAttribute);
  if (!settings || !settings.contains("world"))
    return kernel.emitOpError() << "needs to know its ranks, as in `attributes {ranks = {world = 8}}`";
  for (const NamedAttribute setting : settings)
    if (const StringRef fault = expectation(setting); !fault.empty())
      return kernel.emitOpError() << "ranks." << setting.getName().getValue() << " = " << setting.getValue() << " "
                                  << fault;
  const Collective collective = *of(kernel);
  return failure(failed(verifyOrder(collective)) || failed(verifyEarlyOutputs(collective)));
}

bool Collective::canSkipGather() const {
  if (!reduce || !gather) return false;
  const DenseSet<Value> inputs = inputsBehind(gather->getOperand(0), reduce);
  return llvm::none_of(portsOf(kernel), [&](const Port& port) {
    return port.isOutput ? isSharded(port.value) : inputs.contains(port.value) && !port.has("replicated");
  });
}

}  // namespace warpsmith::fuse
