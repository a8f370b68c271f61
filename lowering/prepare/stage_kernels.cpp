#include "lowering/prepare/stage_kernels.h"

#include "llvm/ADT/StringSet.h"
#include "mlir/IR/IRMapping.h"

namespace warpsmith {
namespace {

using fuse::Port;

/// Builds the kernel that computes the operands of `end`, which is a fuse.stage or the fuse.return.
class Outliner {
 public:
  Outliner(ProgramBuilder& program, Operation* end)
      : program_(program), end_(end), outside_(program.kernel()), builder_(outside_, end->getLoc(), "stage") {}

  StageKernel run(DictionaryAttr schedule) {
    findOutputs();
    const SmallVector<Operation*> ops = findOps();
    addInputs();
    for (Operation* op : ops) builder_.clone(*op, copies_);
    for (const Port& port : outputs_) addOutput(port);
    stage_.name = isa<fuse::StageOp>(end_) ? cast<fuse::StageOp>(end_).getName() : "last";
    stage_.kernel = builder_.finish();
    stage_.kernel.setBatchInvariant(program_.kernel().getBatchInvariant());
    if (schedule && !schedule.empty()) stage_.kernel.setScheduleAttr(schedule);
    return stage_;
  }

 private:
  /// The port through which a result of a fuse.stage is written or read.
  Port storedPort(OpResult stored) {
    std::string name = "stored_" + std::to_string(stage_.stored.size());
    while (isTaken(name)) name += "_";
    stage_.stored[name] = stored;
    const auto dims = llvm::map_to_vector(fuse::dynamicDims(stored), [&](int64_t dim) -> Attribute {
      return builder_.getStringAttr(program_.sizes().nameOf(stored, dim).str());
    });
    return {builder_.getStringAttr(name), stored.getType(),
            builder_.getDictionaryAttr(NamedAttribute("dims", builder_.getArrayAttr(dims)))};
  }

  [[nodiscard]] bool isTaken(StringRef name) const {
    return llvm::any_of(program_.ports(), [&](const Port& port) { return port.name == name; });
  }

  void findOutputs() {
    for (Port port : program_.ports()) {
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
    if (!port.givesSizes()) return;
    for (const int64_t dim : fuse::dynamicDims(original)) givenSizes_.insert(port.sizeName(dim).symbol);
  }

  void addInputs() {
    for (const Port& port : program_.ports())
      if (!port.isOutput && needed_.contains(port.value)) addInput(port, port.value);
    for (fuse::StageOp earlier : program_.kernel().getOps<fuse::StageOp>())
      for (const OpResult stored : earlier.getResults())
        if (needed_.contains(stored)) addInput(storedPort(stored), stored);
    for (const Port& port : program_.ports())
      if (!port.isOutput && needed_.contains(port.value)) addSizesOf(port.value);
    for (const Port& port : outputs_) addSizesOf(port.value);
  }

  void addSizesOf(Value value) {
    for (const int64_t dim : fuse::dynamicDims(value)) {
      const StringRef symbol = program_.sizes().nameOf(value, dim).symbol;
      if (!givenSizes_.insert(symbol).second) continue;
      std::string name = "size_" + symbol.str();
      while (isTaken(name) || stage_.sizes.contains(name)) name += "_";
      stage_.sizes[name] = {symbol};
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

  ProgramBuilder& program_;
  Operation* end_;
  OpBuilder outside_;
  fuse::KernelBuilder builder_;
  StageKernel stage_;
  SmallVector<Port> outputs_;
  DenseSet<Value> needed_;
  IRMapping copies_;
  llvm::StringSet<> inputs_, givenSizes_;
};

/// An output must not overwrite an input that a later stage reads.
LogicalResult verifyAliases(ProgramBuilder& program, ArrayRef<StageKernel> stages) {
  llvm::StringMap<StringAttr> overwrittenBy;
  for (const StageKernel& stage : stages) {
    const SmallVector<Port> ports = fuse::portsOf(stage.kernel);
    for (const Port& port : ports)
      if (const StringAttr output = overwrittenBy.lookup(port.name))
        return program.kernel().emitOpError()
               << "cannot let " << output << " overwrite " << port.name << ", which a later stage reads";
    for (const Port& output : program.ports())
      if (llvm::any_of(ports, [&](const Port& port) { return port.name == output.name; }))
        for (const StringRef input : output.mayAlias()) overwrittenBy[input] = output.name;
  }
  return success();
}

}  // namespace

FailureOr<SmallVector<StageKernel>> outlineStages(ProgramBuilder& program) {
  fuse::KernelOp kernel = program.kernel();
  // What no stage's name claims pins the last one.
  NamedAttrList pins(kernel.getScheduleAttr());
  SmallVector<StageKernel> stages;
  for (fuse::StageOp stage : kernel.getOps<fuse::StageOp>()) {
    const Attribute own = pins.erase(stage.getName());
    if (own && !isa<DictionaryAttr>(own))
      return kernel.emitError() << "schedule." << stage.getName() << " is a stage, and so takes a dictionary";
    stages.push_back(Outliner(program, stage).run(cast_if_present<DictionaryAttr>(own)));
  }
  Operation* end = kernel.getBody()->getTerminator();
  if (!llvm::all_of(end->getOperands(), [](Value value) { return value.getDefiningOp<fuse::StageOp>(); }))
    stages.push_back(Outliner(program, end).run(pins.getDictionary(kernel.getContext())));
  else if (!pins.empty())
    return kernel.emitError() << "schedule." << pins.begin()->getName().getValue() << " names no stage";
  if (failed(verifyAliases(program, stages))) return failure();
  return stages;
}

}  // namespace warpsmith
