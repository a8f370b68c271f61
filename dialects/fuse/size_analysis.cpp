#include "dialects/fuse/size_analysis.h"

#include "llvm/ADT/StringSet.h"

namespace warpsmith::fuse {
namespace {

/// The runtime learns each size from a required input, or from an output that is scattered into.
llvm::StringSet<> givenSizes(KernelOp kernel) {
  llvm::StringSet<> given;
  for (const Port& port : portsOf(kernel))
    for (const int64_t dim : dynamicDims(port.value))
      if (port.givesSize(dim)) given.insert(port.sizeName(dim).symbol);
  return given;
}

LogicalResult verifySizesAreGiven(KernelOp kernel) {
  const llvm::StringSet<> given = givenSizes(kernel);
  for (const Port& port : portsOf(kernel))
    for (const int64_t dim : dynamicDims(port.value))
      if (!given.contains(port.sizeName(dim).symbol))
        return kernel.emitOpError() << "port " << port.name << " has the size " << port.sizeName(dim).symbol
                                    << ", which no required input has";
  return success();
}

}  // namespace

SmallVector<int64_t> dynamicDims(Value value) {
  return llvm::filter_to_vector(llvm::seq(rankOf(value)),
                                [&](int64_t dim) { return ShapedType::isDynamic(shapeOf(value)[dim]); });
}

std::string SizeAnalysis::textOf(Value value, int64_t dim) const {
  const int64_t size = shapeOf(value)[dim];
  return ShapedType::isDynamic(size) ? nameOf(value, dim).str() : std::to_string(size);
}

SizeAnalysis::Dim SizeAnalysis::root(Dim dim) const {
  while (parents_.contains(dim)) dim = parents_.at(dim);
  return dim;
}

LogicalResult SizeAnalysis::name(Operation* op, Dim dim, NamedSize size) {
  const NamedSize known = names_.try_emplace(root(dim), size).first->second;
  if (known == size) return success();
  return op->emitOpError() << "needs the sizes " << known.str() << " and " << size.str()
                           << " to be equal; give them one name in `dims`";
}

LogicalResult SizeAnalysis::join(Operation* op, Dim a, Dim b) {
  a = root(a);
  b = root(b);
  if (a == b) return success();
  parents_[b] = a;
  return names_.contains(b) ? name(op, a, names_.at(b)) : success();
}

LogicalResult SizeAnalysis::nameSegments(Operation* op) {
  const Value indptr = op->getOperand(1);
  if (dynamicDims(indptr).empty()) return success();
  const NamedSize bounds = nameOf(indptr, 0);
  if (bounds.plus < 1 || bounds.per != 1)
    return op->emitOpError() << "needs an indptr with one element more than there are segments: dims = [\""
                             << bounds.symbol << "+1\"]";
  const Value perSegment = isa<SegmentBroadcastOp>(op) ? op->getOperand(0) : op->getResult(0);
  return name(op, {perSegment, 0}, {bounds.symbol, bounds.plus - 1, bounds.times});
}

LogicalResult SizeAnalysis::joinScatter(ScatterOp op) {
  if (op.getSource().getType().isDynamicDim(0) && failed(join(op, {op.getSource(), 0}, {op.getPlaces(), 0})))
    return failure();
  if (!op.getRows()) return success();
  const NamedSize rows = NamedSize::parse(*op.getRows()).value_or(NamedSize());
  if (!givenSizes(op->getParentOfType<KernelOp>()).contains(rows.symbol))
    return op.emitOpError() << "has the size " << rows.symbol << ", which no required input has";
  return name(op, {op, 0}, rows);
}

LogicalResult SizeAnalysis::nameChunks(Operation* op) {
  auto chunk = dyn_cast<ChunkOp>(op);
  if (chunk ? static_cast<bool>(chunk.getPicks()) : !isa<UnchunkOp>(op)) return success();
  const Value chunks = chunk ? op->getResult(0) : op->getOperand(0);
  const int64_t dim = rankOf(chunks) - 2;
  const auto known = names_.find(root({op->getOperand(0), dim}));
  if (known == names_.end()) return success();
  NamedSize size = known->second;
  const int64_t each = shapeOf(chunks).back();
  if (!chunk && size.per % each != 0)
    return op->emitOpError() << "needs as many chunks as fuse.chunk makes, such as " << size.symbol << " / " << each
                             << ", but has " << size.str();
  size.per = chunk ? size.per * each : size.per / each;
  if (!llvm::isUInt<31>(size.per)) return op->emitOpError() << "makes chunks of 2^31 elements or more";
  return name(op, {op->getResult(0), dim}, size);
}

LogicalResult SizeAnalysis::joinPairs(Operation* op, ValueRange a, ValueRange b) {
  for (auto [first, second] : llvm::zip(a, b))
    for (const int64_t dim : dynamicDims(first))
      if (failed(join(op, {first, dim}, {second, dim}))) return failure();
  return success();
}

LogicalResult SizeAnalysis::joinRepeat(RepeatOp op) {
  if (failed(joinPairs(op, op.getStarts(), op.getCarried()))) return failure();
  for (Operation& inner : *op.getBody())
    if (failed(joinAcross(&inner))) return failure();
  if (failed(joinPairs(&op.getBody()->back(), op.getCarried(), op.getYielded()))) return failure();
  return joinPairs(op, op.getCarried(), op.getEnds());
}

LogicalResult SizeAnalysis::joinAcross(Operation* op) {
  if (op->getNumResults() == 0) return success();
  if (auto scatter = dyn_cast<ScatterOp>(op)) return joinScatter(scatter);
  if (auto stage = dyn_cast<StageOp>(op)) return joinPairs(op, stage.getValues(), stage.getStored());
  if (auto loop = dyn_cast<RepeatOp>(op)) return joinRepeat(loop);
  const Value result = op->getResult(0);
  for (OpOperand& operand : op->getOpOperands()) {
    const Indexing indexing = indexingOf(operand);
    for (const int64_t dim : dynamicDims(operand.get())) {
      const DimUse use = indexing[dim];
      const bool keepsSize = use.resultDim && use.kind != DimUse::Ragged;
      if (keepsSize && failed(join(op, {operand.get(), dim}, {result, *use.resultDim}))) return failure();
    }
  }
  if (auto cutoff = dyn_cast<CutoffOp>(op); cutoff && cutoff.getWeights())
    for (const int64_t dim : dynamicDims(cutoff.getKeys()))
      if (failed(join(op, {cutoff.getKeys(), dim}, {cutoff.getWeights(), dim}))) return failure();
  for (const Value other : op->getResults().drop_front())
    for (const int64_t dim : dynamicDims(other))
      if (failed(join(op, {other, dim}, {result, dim}))) return failure();
  return isa<SegmentReduceOp, SegmentBroadcastOp, SegmentLengthOp>(op) ? nameSegments(op) : success();
}

LogicalResult SizeAnalysis::namePorts(KernelOp kernel, bool outputs) {
  for (const Port& port : portsOf(kernel))
    for (const int64_t dim : dynamicDims(port.value))
      if (port.isOutput == outputs && failed(name(&kernel.getBody()->back(), {port.value, dim}, port.sizeName(dim))))
        return failure();
  return success();
}

FailureOr<SizeAnalysis> SizeAnalysis::run(KernelOp kernel) {
  SizeAnalysis sizes;
  if (failed(verifySizesAreGiven(kernel)) || failed(sizes.namePorts(kernel, /*outputs=*/false))) return failure();
  for (Operation& op : *kernel.getBody())
    if (failed(sizes.joinAcross(&op))) return failure();
  if (failed(sizes.namePorts(kernel, /*outputs=*/true))) return failure();
  for (Operation& op : *kernel.getBody())
    if (failed(sizes.nameChunks(&op))) return failure();

  const auto verifyNamed = [&](Operation* op) -> WalkResult {
    for (const Value result : op->getResults())
      for (const int64_t dim : dynamicDims(result))
        if (!sizes.names_.contains(sizes.root({result, dim})))
          return op->emitOpError() << "has a dynamic dimension " << dim << " whose size no port determines";
    return success();
  };
  if (kernel.walk(verifyNamed).wasInterrupted()) return failure();
  return sizes;
}

}  // namespace warpsmith::fuse
