// outline-stages: each stage of a chain becomes a kernel of its own, ahead of the chain, which stays for join-stages.
#include "dialects/fuse/builder.h"
#include "dialects/fuse/collective.h"
#include "dialects/fuse/size_analysis.h"
#include "llvm/ADT/StringSet.h"
#include "lowering/analysis/aliasing.h"
#include "lowering/passes.h"
#include "lowering/prepare/stage_info.h"
#include "lowering/prepare/stage_overlap.h"
#include "mlir/IR/IRMapping.h"

namespace warpsmith {

#define GEN_PASS_DEF_OUTLINESTAGES
#include "lowering/passes.pass-decls.inc"

namespace {

using fuse::Port;

/// Builds the kernel that computes the operands of `end`, which is a fuse.stage or the fuse.return.
class Outliner {
 public:
  Outliner(fuse::KernelOp chain, const fuse::SizeAnalysis& sizes, Operation* end, StringRef name)
      : chain_(chain),
        ports_(fuse::portsOf(chain)),
        sizes_(sizes),
        end_(end),
        outside_(chain),
        builder_(outside_, end->getLoc(), (chain.getSymName() + "." + name).str()),
        stage_{chain.getSymNameAttr(), outside_.getStringAttr(name)} {}

  fuse::KernelOp run(DictionaryAttr schedule) {
    findOutputs();
    const SmallVector<Operation*> ops = findOps();
    addInputs();
    for (Operation* op : ops) builder_.clone(*op, copies_);
    for (const Port& port : outputs_) addOutput(port);
    fuse::KernelOp kernel = builder_.finish();
    kernel.setBatchInvariant(chain_.getBatchInvariant());
    kernel.setAutoStages(chain_.getAutoStages());
    if (schedule && !schedule.empty()) kernel.setScheduleAttr(schedule);
    if (const Attribute card = chain_->getAttr(Card::kAttribute)) kernel->setAttr(Card::kAttribute, card);
    if (const ArrayAttr ranges = ownTunedRanges(); !ranges.empty()) kernel->setAttr("tuned", ranges);
    stage_.attachTo(kernel);
    return kernel;
  }

 private:
  /// Those of the chain that pin this stage. They name the chain's size, which need not be the stage's first.
  ArrayAttr ownTunedRanges() {
    const auto all = chain_->getAttrOfType<ArrayAttr>("tuned");
    const auto* sized = llvm::find_if(ports_, [](const Port& port) { return !fuse::dynamicDims(port.value).empty(); });
    if (!all || sized == ports_.end()) return outside_.getArrayAttr({});
    const fuse::NamedSize size = sized->sizeName(fuse::dynamicDims(sized->value).front());
    SmallVector<Attribute> own;
    for (const Attribute each : givenSizes_.contains(size.symbol) ? all.getValue() : ArrayRef<Attribute>()) {
      NamedAttrList range(dyn_cast<DictionaryAttr>(each));
      const auto schedule = dyn_cast_if_present<DictionaryAttr>(range.get("schedule"));
      NamedAttrList pins(schedule);
      for (fuse::StageOp stage : chain_.getOps<fuse::StageOp>()) pins.erase(stage.getName());
      if (stage_.name != StageInfo::kLast) pins = schedule ? schedule.getAs<DictionaryAttr>(stage_.name) : nullptr;
      if (pins.empty()) continue;
      range.set("schedule", pins.getDictionary(chain_.getContext()));
      range.set("size", outside_.getStringAttr(size.str()));
      own.push_back(range.getDictionary(chain_.getContext()));
    }
    return outside_.getArrayAttr(own);
  }

  /// The port through which a result of a fuse.stage is written or read.
  Port storedPort(OpResult stored) {
    std::string name = "stored_" + std::to_string(stage_.stored.getAttrs().size());
    while (isTaken(name)) name += "_";
    const SmallVector<Value> all = storedValues(chain_);
    stage_.stored.set(name, builder_.getI64IntegerAttr(llvm::find(all, stored) - all.begin()));
    const auto dims = llvm::map_to_vector(fuse::dynamicDims(stored), [&](int64_t dim) -> Attribute {
      return builder_.getStringAttr(sizes_.nameOf(stored, dim).str());
    });
    return {builder_.getStringAttr(name), stored.getType(),
            builder_.getDictionaryAttr(NamedAttribute("dims", builder_.getArrayAttr(dims)))};
  }

  [[nodiscard]] bool isTaken(StringRef name) const { return fuse::findPort(ports_, name) != nullptr; }

  void findOutputs() {
    for (Port port : ports_) {
      auto writer = port.value.getDefiningOp<fuse::StageOp>();
      if (!port.isOutput || (writer ? writer != end_ : !isa<fuse::ReturnOp>(end_))) continue;
      if (writer) port.value = writer.getValues()[cast<OpResult>(port.value).getResultNumber()];
      outputs_.push_back(port);
    }
    for (const OpResult stored : end_->getResults()) {
      if (llvm::all_of(stored.getUsers(), llvm::IsaPred<fuse::ReturnOp>)) continue;
      outputs_.push_back(storedPort(stored));
      outputs_.back().value = end_->getOperand(stored.getResultNumber());
    }
  }

  SmallVector<Operation*> findOps() {
    for (const Port& port : outputs_) needed_.insert(port.value);
    SmallVector<Operation*> ops;
    for (Operation& op : llvm::reverse(*end_->getBlock())) {
      if (isa<fuse::StageOp>(op) || llvm::none_of(op.getResults(), [&](Value v) { return needed_.contains(v); }))
        continue;
      ops.push_back(&op);
      needed_.insert_range(op.getOperands());
    }
    std::ranges::reverse(ops);
    return ops;
  }

  void addInput(const Port& port, Value original) {
    copies_.map(original, builder_.input(port.name, port.type, port.attrs.getValue()));
    inputs_.insert(port.name);
    for (const int64_t dim : fuse::dynamicDims(original))
      if (port.givesSize(dim)) givenSizes_.insert(port.sizeName(dim).symbol);
  }

  void addInputs() {
    for (const Port& port : ports_)
      if (!port.isOutput && needed_.contains(port.value)) addInput(port, port.value);
    for (fuse::StageOp earlier : chain_.getOps<fuse::StageOp>())
      for (const OpResult stored : earlier.getResults())
        if (needed_.contains(stored)) addInput(storedPort(stored), stored);
    for (const Port& port : ports_)
      if (!port.isOutput && needed_.contains(port.value)) addSizesOf(port.value);
    for (const Value stored : storedValues(chain_))
      if (needed_.contains(stored)) addSizesOf(stored);
    for (const Port& port : outputs_) addSizesOf(port.value);
  }

  void addSizesOf(Value value) {
    for (const int64_t dim : fuse::dynamicDims(value)) {
      const StringRef symbol = sizes_.nameOf(value, dim).symbol;
      if (!givenSizes_.insert(symbol).second) continue;
      std::string name = "size_" + symbol.str();
      while (isTaken(name) || stage_.sizes.get(name)) name += "_";
      stage_.sizes.set(name, builder_.getStringAttr(symbol));
      builder_.input(name, {ShapedType::kDynamic}, builder_.getI8Type(), builder_.dims(symbol));
    }
  }

  void addOutput(const Port& port) {
    NamedAttrList attrs(port.attrs);
    attrs.erase("may_alias");
    const auto aliases =
        llvm::filter_to_vector(port.mayAlias(), [&](StringRef name) { return inputs_.contains(name); });
    if (!aliases.empty()) attrs.set("may_alias", builder_.getStrArrayAttr(aliases));
    builder_.output(port.name, copies_.lookup(port.value), attrs.getAttrs());
  }

  fuse::KernelOp chain_;
  SmallVector<Port> ports_;
  const fuse::SizeAnalysis& sizes_;
  Operation* end_;
  OpBuilder outside_;
  fuse::KernelBuilder builder_;
  StageInfo stage_;
  SmallVector<Port> outputs_;
  DenseSet<Value> needed_;
  IRMapping copies_;
  llvm::StringSet<> inputs_, givenSizes_;
};

LogicalResult outline(fuse::KernelOp chain, SymbolTable& symbols) {
  if (chain->hasAttr(fuse::Collective::kAttribute))
    return (*chain.getOps<fuse::StageOp>().begin()).emitOpError()
           << "cannot be part of a collective; make what comes before and after it two kernels";
  const FailureOr<fuse::SizeAnalysis> sizes = fuse::SizeAnalysis::run(chain);
  if (failed(sizes)) return failure();
  // What no stage's name claims pins the last one.
  NamedAttrList pins(chain.getScheduleAttr());
  SmallVector<fuse::KernelOp> stages;
  for (fuse::StageOp stage : chain.getOps<fuse::StageOp>()) {
    const Attribute own = pins.erase(stage.getName());
    if (own && !isa<DictionaryAttr>(own))
      return chain.emitError() << "schedule." << stage.getName() << " is a stage, and so takes a dictionary";
    stages.push_back(Outliner(chain, *sizes, stage, stage.getName()).run(cast_if_present<DictionaryAttr>(own)));
  }
  Operation* end = chain.getBody()->getTerminator();
  if (!llvm::all_of(end->getOperands(), [](Value value) { return value.getDefiningOp<fuse::StageOp>(); }))
    stages.push_back(Outliner(chain, *sizes, end, StageInfo::kLast).run(pins.getDictionary(chain.getContext())));
  else if (!pins.empty())
    return chain.emitError() << "schedule." << pins.begin()->getName().getValue() << " names no stage";
  for (const auto [before, stage] : llvm::zip(stages, llvm::drop_begin(stages))) overlapStages(chain, before, stage);
  for (size_t i = 2; i < stages.size(); ++i) overlapProducts(stages[i - 2], stages[i - 1], stages[i]);
  for (const fuse::KernelOp stage : stages) symbols.insert(stage);
  return verifyStageOverwrites(chain, stages);
}

struct OutlineStages : impl::OutlineStagesBase<OutlineStages> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (fuse::KernelOp kernel : llvm::to_vector(getOperation().getOps<fuse::KernelOp>()))
      if (isChain(kernel) && failed(outline(kernel, symbols))) return signalPassFailure();
  }
};

}  // namespace
}  // namespace warpsmith
