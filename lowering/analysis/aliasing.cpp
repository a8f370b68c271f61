#include "lowering/analysis/aliasing.h"

#include "lowering/analysis/tiling_rules.h"
#include "mlir/Analysis/SliceAnalysis.h"

namespace warpsmith {
namespace {

using enum LoopAxis;

/// Of reading along one dimension what is written along it.
Hazard hazardAlong(LoopAxis reads, LoopAxis writes) {
  // A reduction's loop ends before the loop that stores begins.
  if (writes == Whole || reads == writes || (writes == Loop && reads == Item)) return Hazard::SameThread;
  return writes == Column ? Hazard::OtherColumns : Hazard::OtherBlocks;
}

/// A product reads whole rows of its tokens for each tile of columns. Anything else that it or a sort reads may be read
/// by every block.
Hazard hazardOfAnchor(Operation* anchor, Value input) {
  Hazard worst = Hazard::None;
  for (OpOperand& operand : anchor->getOpOperands()) {
    if (!llvm::is_contained(valuesBehind(operand.get()), input)) continue;
    const bool staysInRows = operand.get() == input && fuse::indexingOf(operand).front().kind == fuse::DimUse::Same;
    worst = std::max(worst, staysInRows ? Hazard::OtherColumns : Hazard::OtherBlocks);
  }
  return worst;
}

Hazard hazardOf(const fuse::Port& output, Value input, const LoopAxes& axes, const Use& written,
                ArrayRef<LoopAxis> blockAxes) {
  SetVector<Operation*> users;
  getForwardSlice(input, &users);
  Hazard worst = Hazard::None;
  for (Operation* anchor : llvm::make_filter_range(users, needsOwnSchedule))
    worst = std::max(worst, hazardOfAnchor(anchor, input));
  for (const Use& read : axes.usesOf(input)) {
    worst = std::max(worst, Hazard::SameThread);
    for (const auto [reads, writes] : llvm::zip(read, written))
      worst = std::max(worst, hazardAlong(reads.axis, writes.axis));
  }
  if (worst == Hazard::None) return worst;
  if (Destination::of(output.value).scatter) return Hazard::OtherBlocks;
  // Blocks that differ along an axis which the output lacks all write the same elements.
  if (!llvm::all_of(blockAxes, [&](LoopAxis axis) { return runsAlong(written, axis); }))
    worst = std::max(worst, Hazard::OtherColumns);
  const bool feedsOnlyItsOwnPlace = llvm::all_of(users, [](Operation* user) {
    return isa<fuse::ReturnOp>(user) ? user->getNumOperands() == 1 : fuse::isElementwise(user);
  });
  return feedsOnlyItsOwnPlace ? worst : std::max(worst, Hazard::SameBlock);
}

}  // namespace

SmallVector<Overwrite> findOverwrites(ArrayRef<fuse::Port> ports, const LoopAxes& axes, function_ref<Use(Value)> useOf,
                                      ArrayRef<LoopAxis> blockAxes) {
  SmallVector<Overwrite> overwrites;
  for (const fuse::Port& output : ports)
    for (const fuse::Port& input : ports)
      if (output.mayOverwrite(input)) {
        const Use written = useOf(Destination::of(output.value).value);
        overwrites.push_back({&output, &input, hazardOf(output, input.value, axes, written, blockAxes)});
      }
  return overwrites;
}

Hazard worstHazard(ArrayRef<Overwrite> overwrites) {
  Hazard worst = Hazard::None;
  for (const Overwrite& overwrite : overwrites) worst = std::max(worst, overwrite.hazard);
  return worst;
}

LogicalResult verifyOverwrites(fuse::KernelOp kernel, ArrayRef<Overwrite> overwrites, Hazard unsafe) {
  for (const auto& [output, input, hazard] : overwrites)
    if (hazard >= unsafe)
      return kernel.emitOpError() << "cannot let " << output->name << " overwrite " << input->name
                                  << ", which other blocks read; read it in an earlier fuse.stage, or drop may_alias";
  return success();
}

LogicalResult verifyStageOverwrites(fuse::KernelOp chain, ArrayRef<fuse::KernelOp> stages) {
  llvm::StringMap<StringAttr> overwrittenBy;
  for (const fuse::KernelOp stage : stages) {
    const SmallVector<fuse::Port> ports = fuse::portsOf(stage);
    for (const fuse::Port& port : ports)
      if (const StringAttr output = overwrittenBy.lookup(port.name))
        return chain.emitOpError() << "cannot let " << output << " overwrite " << port.name
                                   << ", which a later stage reads";
    for (const fuse::Port& output : fuse::portsOf(chain))
      if (fuse::findPort(ports, output.name))
        for (const StringRef input : output.mayAlias()) overwrittenBy[input] = output.name;
  }
  return success();
}

}  // namespace warpsmith
