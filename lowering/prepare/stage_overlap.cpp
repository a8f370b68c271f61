#include "lowering/prepare/stage_overlap.h"

#include "dialects/fuse/size_analysis.h"
#include "lowering/prepare/stage_info.h"
#include "lowering/schedule/schedules.h"

namespace warpsmith {
namespace {

using fuse::Port;

SmallVector<Port> outputsOf(fuse::KernelOp kernel) {
  return llvm::filter_to_vector(fuse::portsOf(kernel), [](const Port& port) { return port.isOutput; });
}

/// Null for a tensor of the caller's.
Attribute bufferOf(fuse::KernelOp kernel, const Port& port) { return StageInfo::of(kernel)->stored.get(port.name); }

/// Whether `later` has nothing to write whenever `earlier` is empty.
bool isEmptyWith(const Port& later, const Port& earlier) {
  return !earlier.isOptional() && llvm::all_of(fuse::dynamicDims(earlier.value), [&](int64_t own) {
    return llvm::any_of(fuse::dynamicDims(later.value), [&](int64_t dim) {
      return later.sizeName(dim).symbol == earlier.sizeName(own).symbol && later.sizeName(dim).plus == 0;
    });
  });
}

bool runsWhenever(fuse::KernelOp before, fuse::KernelOp stage) {
  const SmallVector<Port> written = outputsOf(before);
  return llvm::all_of(outputsOf(stage), [&](const Port& own) {
    return llvm::any_of(written, [&](const Port& theirs) { return isEmptyWith(own, theirs); });
  });
}

bool mayWrite(fuse::KernelOp writer, fuse::KernelOp reader, const Port& input) {
  return llvm::any_of(outputsOf(writer),
                      [&](const Port& output) { return bufferOf(writer, output) == bufferOf(reader, input); });
}

/// A launch lets the next one start only after its own PDL wait. So a stage may read early whatever the stage before it
/// does not write. `overlapProducts` makes the one exception, where that stays safe.
void markConstantInputs(fuse::KernelOp before, fuse::KernelOp stage) {
  SmallVector<Port> ports = fuse::portsOf(stage);
  for (Port& port : ports) {
    if (port.isOutput || !port.isTensor() || mayWrite(before, stage, port)) continue;
    NamedAttrList attrs(port.attrs);
    attrs.set("constant", UnitAttr::get(stage.getContext()));
    port.attrs = attrs.getDictionary(stage.getContext());
  }
  fuse::setPorts(stage, ports);
}

/// The layout and the tensor of a kernel's groups, if it has one product and that takes them in order.
std::optional<std::pair<fuse::GroupLayout, Attribute>> orderedGroupsOf(fuse::KernelOp kernel) {
  auto products = kernel.getOps<fuse::ProductOp>();
  if (!llvm::hasSingleElement(products)) return std::nullopt;
  fuse::ProductOp product = *products.begin();
  const auto grouping = dyn_cast_if_present<BlockArgument>(product.getGrouping());
  if (!grouping || product.getLayout() == fuse::GroupLayout::Contiguous) return std::nullopt;
  const Port port = fuse::portsOf(kernel)[grouping.getArgNumber()];
  const Attribute buffer = bufferOf(kernel, port);
  return std::pair(product.getLayout(), buffer ? buffer : port.name);
}

/// Whether each use of what the stage before may write passes `test`.
bool readsLateInputsOnlyAs(fuse::KernelOp stage, function_ref<bool(OpOperand&)> test) {
  return llvm::all_of(fuse::portsOf(stage), [&](const Port& port) {
    return port.isOutput || !port.isTensor() || port.has("constant") || llvm::all_of(port.value.getUses(), test);
  });
}

/// Whether each row that `stage` reads from `before` is that of one token of one group in both.
bool followsGroups(fuse::KernelOp before, fuse::KernelOp stage) {
  if (orderedGroupsOf(before) != orderedGroupsOf(stage) || !before.getOps<fuse::ScatterOp>().empty()) return false;
  fuse::ProductOp product = *stage.getOps<fuse::ProductOp>().begin();
  return readsLateInputsOnlyAs(stage, [&](OpOperand& use) {
    // The tokens and their scales come before the weights.
    const unsigned ofTokens = isa<fuse::ScaledMatmulOp>(product) ? 2 : 1;
    return use.getOwner() == product && use.getOperandNumber() < ofTokens;
  });
}

/// Whether `stage` gathers rows that have the columns of the product in `before`, and takes them column by column.
bool followsColumns(fuse::KernelOp before, fuse::KernelOp stage) {
  const int64_t width = fuse::shapeOf((*before.getOps<fuse::ProductOp>().begin()).getProduct()).back();
  const auto movesColumns = [](Operation& op) { return isa<fuse::SliceOp, fuse::ConcatOp>(op); };
  return llvm::none_of(*before.getBody(), movesColumns) && scheduleKindOf(stage) == ScheduleKind::Segments &&
         readsLateInputsOnlyAs(stage, [&](OpOperand& use) {
           return isa<fuse::GatherOp>(use.getOwner()) && use.getOperandNumber() == 0 && fuse::rankOf(use.get()) == 2 &&
                  fuse::shapeOf(use.get()).back() == width;
         });
}

bool mayOverwriteInputsOf(fuse::KernelOp chain, fuse::KernelOp before, fuse::KernelOp stage) {
  const SmallVector<Port> earlier = fuse::portsOf(before);
  const SmallVector<Port> later = fuse::portsOf(stage);
  return llvm::any_of(outputsOf(chain), [&](const Port& output) {
    return fuse::findPort(later, output.name) &&
           llvm::any_of(output.mayAlias(), [&](StringRef input) { return fuse::findPort(earlier, input); });
  });
}

bool knowsSize(fuse::KernelOp kernel, StringRef size) {
  return llvm::any_of(fuse::portsOf(kernel), [&](const Port& port) {
    return port.givesSizes() && llvm::any_of(fuse::dynamicDims(port.value), [&](int64_t dim) {
             return port.sizeName(dim).symbol == fuse::NamedSize::parse(size)->symbol;
           });
  });
}

/// Pins `follow` at the sizes at which the stage before goes in slabs. Returns whether there are any.
bool followSlabs(fuse::KernelOp before, fuse::KernelOp stage) {
  Builder b(stage);
  const auto hasSlabs = [](Attribute schedule) {
    const auto pins = dyn_cast_if_present<DictionaryAttr>(schedule);
    const auto columns = pins ? pins.getAs<IntegerAttr>("slab") : nullptr;
    return columns && !columns.getValue().isZero();
  };
  NamedAttrList pins(stage.getScheduleAttr());
  pins.set("follow", b.getI64IntegerAttr(1));
  const DictionaryAttr following = pins.getDictionary(b.getContext());
  if (hasSlabs(before.getScheduleAttr())) {
    stage.setScheduleAttr(following);
    return true;
  }

  SmallVector<Attribute> ranges;
  if (const auto tuned = before->getAttrOfType<ArrayAttr>("tuned"))
    for (NamedAttrList range : tuned.getAsRange<DictionaryAttr>())
      if (hasSlabs(range.set("schedule", following)) && knowsSize(stage, cast<StringAttr>(range.get("size"))))
        ranges.push_back(range.getDictionary(b.getContext()));
  if (!ranges.empty()) stage->setAttr("tuned", b.getArrayAttr(ranges));
  return !ranges.empty();
}

void addProgressInput(fuse::KernelOp kernel, StringAttr StageInfo::* role) {
  Builder b(kernel);
  SmallVector<Port> ports = fuse::portsOf(kernel);
  std::string name = "progress";
  while (fuse::findPort(ports, name)) name += "_";
  const Type type = RankedTensorType::get(StageInfo::kProgressWords, b.getI32Type());
  ports.insert(ports.begin() + kernel.getBody()->getNumArguments(),
               Port{b.getStringAttr(name), type, b.getDictionaryAttr({})});
  kernel.getBody()->addArgument(type, kernel.getLoc());
  fuse::setPorts(kernel, ports);
  StageInfo info = *StageInfo::of(kernel);
  info.*role = b.getStringAttr(name);
  info.attachTo(kernel);
}

}  // namespace

void overlapStages(fuse::KernelOp chain, fuse::KernelOp before, fuse::KernelOp stage) {
  if (!runsWhenever(before, stage)) return;
  markConstantInputs(before, stage);
  if (!orderedGroupsOf(before) || mayOverwriteInputsOf(chain, before, stage)) return;
  StageInfo info = *StageInfo::of(before);
  info.reportsColumns = followsColumns(before, stage);
  info.attachTo(before);
  if (!(info.reportsColumns ? followSlabs(before, stage) : followsGroups(before, stage))) return;
  addProgressInput(before, &StageInfo::reports);
  addProgressInput(stage, &StageInfo::awaits);
}

void overlapProducts(fuse::KernelOp first, fuse::KernelOp between, fuse::KernelOp second) {
  const auto multiplies = [](fuse::KernelOp kernel) { return !kernel.getOps<fuse::ProductOp>().empty(); };
  const auto isReadTooEarly = [&](const Port& port) { return port.has("constant") && mayWrite(first, second, port); };
  if (!multiplies(first) || multiplies(between) || !multiplies(second) || !runsWhenever(first, between) ||
      llvm::any_of(fuse::portsOf(second), isReadTooEarly))
    return;
  StageInfo info = *StageInfo::of(between);
  info.handsOverEarly = true;
  info.attachTo(between);
}

}  // namespace warpsmith
