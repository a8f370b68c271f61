#include "lowering/tiling/program_builder.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SaveAndRestore.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Transforms/RegionUtils.h"

namespace warpsmith {
namespace {

using fuse::Port;
using fuse::shapeOf;
using fuse::Storage;

constexpr int64_t kFewParameters = 8;

/// The values from outside that the body uses become its arguments, but for constants, which are copied in.
SmallVector<Value> captureHostValues(tile::KernelOp entry) {
  SetVector<Value> found;
  entry.walk([&](Operation* op) {
    for (Value operand : op->getOperands())
      if (!entry.getBodyRegion().isAncestor(operand.getParentRegion())) found.insert(operand);
  });
  SmallVector<Value> used(found.getArrayRef());
  const auto rank = [&](Value value) { return std::pair(value.getType().isInteger(32), llvm::find(found, value)); };
  // A kernel waits for each 64 bytes of parameters that it reads. A few fit the first if no padding parts them.
  if (llvm::count_if(used, [](Value value) { return !value.getDefiningOp<arith::ConstantOp>(); }) <= kFewParameters)
    llvm::sort(used, [&](Value a, Value b) { return rank(a) < rank(b); });
  OpBuilder builder = OpBuilder::atBlockBegin(entry.getBody());
  SmallVector<Value> parameters;
  for (const Value value : used) {
    Value inside;
    if (auto constant = value.getDefiningOp<arith::ConstantOp>()) {
      inside = builder.clone(*constant)->getResult(0);
    } else {
      parameters.push_back(value);
      inside = entry.getBody()->addArgument(value.getType(), value.getLoc());
    }
    replaceAllUsesInRegionWith(value, inside, entry.getBodyRegion());
  }
  return parameters;
}

}  // namespace

int64_t storedElementBytes(const Port& port) {
  return port.storage() == Storage::PackedI32 ? 4 : std::max<int64_t>(fuse::elementBits(port.type) / 8, 1);
}

ProgramBuilder::ProgramBuilder(fuse::KernelOp kernel, fuse::SizeAnalysis sizes, const Target& target,
                               SymbolTable& symbols)
    : Builder(kernel.getLoc(), kernel),
      kernel_(kernel),
      sizes_(std::move(sizes)),
      target_(target),
      symbols_(&symbols),
      ports_(fuse::portsOf(kernel)) {
  createBlock(&host::ProgramOp::create(*this, kernel.getSymName()).getBodyRegion());
  for (const Port& port : fuse::inCallOrder(ports_)) declare(port);
  for (const Port& port : ports_)
    if (port.storage() == Storage::Swizzled128x4)
      require(bitOr(equal(strideBytes(port, 0), 1), equal(address(port), 0)),
              port.name.getValue() + " is swizzled, so it must be contiguous, but has the stride {}",
              strideBytes(port, 0));
}

const Port& ProgramBuilder::inputPort(Value argument) const {
  return ports_[cast<BlockArgument>(argument).getArgNumber()];
}

const Port& ProgramBuilder::addScratch(StringRef name, RankedTensorType type, Value address) {
  const Port& port = scratchPorts_.emplace_back(Port{.name = getStringAttr(name),
                                                     .type = type,
                                                     .attrs = getDictionaryAttr({}),
                                                     .value = scratchValues_.addArgument(type, getLoc())});
  once("address " + name, [&] { return address; });
  once("stride " + name + " 0", [&] { return i64(type.getDimSize(1) * storedElementBytes(port)); });
  once("stride " + name + " 1", [&] { return i64(storedElementBytes(port)); });
  return port;
}

std::optional<int64_t> ProgramBuilder::pinned(StringRef key) const {
  const DictionaryAttr schedule = kernel().getScheduleAttr();
  auto number = schedule ? schedule.getAs<IntegerAttr>(key) : nullptr;
  if (!number) return std::nullopt;
  return number.getType().isInteger(1) ? number.getValue().getZExtValue()
                                       : number.getValue().trySExtValue().value_or(-1);
}

LogicalResult ProgramBuilder::verifyScheduleKeys(ArrayRef<StringRef> keys) const {
  for (const NamedAttribute pin : kernel().getSchedule().value_or(DictionaryAttr::get(getContext()))) {
    if (!llvm::is_contained(keys, pin.getName().getValue()))
      return mlir::emitError(getLoc()) << "schedule." << pin.getName().getValue()
                                       << " does not apply to this kernel, which takes " << llvm::join(keys, ", ");
    if (!isa<IntegerAttr>(pin.getValue()))
      return mlir::emitError(getLoc()) << "schedule." << pin.getName().getValue()
                                       << " takes a whole number, true or false, not " << pin.getValue();
  }
  return success();
}

SmallVector<Value> ProgramBuilder::storedShape(const Port& port) {
  SmallVector<Value> shape;
  for (int64_t dim = 0; dim < std::ssize(shapeOf(port.type)); ++dim)
    shape.push_back(ShapedType::isDynamic(shapeOf(port.type)[dim]) ? size(port.sizeName(dim))
                                                                   : i64(shapeOf(port.type)[dim]));
  if (const std::optional<int64_t> joint = port.jointScaleRows()) {
    const int64_t axis = std::ssize(shape) - 2;
    shape[axis] = select(equal(host::SizeOp::create(*this, port.name.getValue(), axis), *joint), *joint, shape[axis]);
  }
  if (port.storage() == Storage::PackedI32) shape.back() = ceilDiv(shape.back(), 4);
  if (fuse::elementBits(port.type) < 8) shape.back() = div(mul(shape.back(), fuse::elementBits(port.type)), 8);
  if (port.storage() != Storage::Swizzled128x4) return shape;
  Value bytes = mul(ceilDiv(shape.pop_back_val(), 4), 4);
  bytes = mul(bytes, mul(ceilDiv(shape.pop_back_val(), 128), 128));
  for (const Value outer : shape) bytes = mul(bytes, outer);
  return {bytes};
}

void ProgramBuilder::declare(const Port& port) {
  const SmallVector<Value> shape = storedShape(port);
  SmallVector<Attribute> names(shape.size(), getStringAttr(""));
  if (port.storage() != Storage::Swizzled128x4)
    for (const int64_t dim : fuse::dynamicDims(port.value)) names[dim] = getStringAttr(port.sizeName(dim).str());
  if (port.jointScaleRows()) names.end()[-2] = getStringAttr(Twine(shapeOf(port.type).end()[-2]));
  const bool packed = port.storage() == Storage::PackedI32;
  const host::Role role = port.isOutput ? host::Role::Output : port.isTensor() ? host::Role::Input : host::Role::Scalar;
  host::ArgumentOp::create(*this, role, port.name.getValue(), packed ? getI32Type() : getElementTypeOrSelf(port.type),
                           shape, getArrayAttr(names), port.has("unsigned") && !packed, port.isOptional(),
                           port.has("default") ? getF64FloatAttr(*port.defaultValue()) : nullptr,
                           port.attrs.getAs<StringAttr>("note"), port.attrs.getAs<ArrayAttr>("may_alias"),
                           port.has("signed") && !packed);
}

Value ProgramBuilder::size(Value tensor, int64_t dim) {
  const int64_t known = shapeOf(tensor)[dim];
  return ShapedType::isDynamic(known) ? size(sizes_.nameOf(tensor, dim)) : i64(known);
}

Value ProgramBuilder::size(fuse::NamedSize name) {
  Value& symbol = queries_[("size " + name.symbol).str()];
  for (const Port& port : ports_) {
    for (const int64_t dim : fuse::dynamicDims(port.value)) {
      if (symbol || !port.givesSize(dim) || port.sizeName(dim).symbol != name.symbol) continue;
      symbol = host::SizeOp::create(*this, port.name.getValue(), dim);
      // A tensor that is too short then fails its own shape check.
      if (port.sizeName(dim).plus != 0) symbol = max(sub(symbol, port.sizeName(dim).plus), 0);
      symbol = div(symbol, port.sizeName(dim).times);
    }
  }
  // Each host value that device code uses is a parameter, so a derived size is made once too.
  Value& derived = queries_["derived " + name.str()];
  return derived ? derived : derived = ceilDiv(add(mul(symbol, name.times), name.plus), name.per);
}

Value ProgramBuilder::narrowSize(Value tensor, int64_t dim) {
  const int64_t known = shapeOf(tensor)[dim];
  return ShapedType::isDynamic(known) ? narrowSize(sizes_.nameOf(tensor, dim)) : i32(known);
}

Value ProgramBuilder::narrowSize(fuse::NamedSize name) {
  const Value wide = size(name);
  Value& value = queries_["narrow " + name.str()];
  return value ? value : value = convert(wide, getI32Type());
}

Value ProgramBuilder::tripCount(Value tensor, int64_t dim) {
  const Value count = size(tensor, dim);
  const bool isNew = queries_.try_emplace("limited " + sizes_.textOf(tensor, dim), count).second;
  if (isNew && shapeOf(tensor)[dim] != std::clamp<int64_t>(shapeOf(tensor)[dim], 0, kMostCoordinates))
    require(lessEqual(count, kMostCoordinates), "a size of {} is more than this kernel's limit of {}",
            {count, i64(kMostCoordinates)});
  return narrowSize(tensor, dim);
}

Value ProgramBuilder::once(const Twine& key, function_ref<Value()> make) {
  Value& value = queries_[key.str()];
  return value ? value : value = make();
}

Value ProgramBuilder::address(const Port& port) {
  return once("address " + port.name.getValue(), [&] { return host::AddressOp::create(*this, port.name.getValue()); });
}

Value ProgramBuilder::strideBytes(const Port& port, int64_t axis) {
  return once("stride " + port.name.getValue() + " " + Twine(axis),
              [&] { return mul(host::StrideOp::create(*this, port.name.getValue(), axis), storedElementBytes(port)); });
}

Value ProgramBuilder::scalar(const Port& port) {
  return once("scalar " + port.name.getValue(),
              [&] { return host::ScalarOp::create(*this, port.type, port.name.getValue()); });
}

Value ProgramBuilder::smCount() {
  return once("multiprocessors", [&] { return host::SmCountOp::create(*this); });
}

Value ProgramBuilder::workspace() {
  return once("workspace", [&] { return host::WorkspaceOp::create(*this); });
}

Value ProgramBuilder::group(host::GroupField field) {
  return once("group " + stringifyGroupField(field), [&] { return host::GroupOp::create(*this, field); });
}

Value ProgramBuilder::forcedOption(StringRef name, ArrayRef<StringRef> options) {
  return host::OverrideOp::create(*this, name, getStrArrayAttr(options));
}

void ProgramBuilder::require(Value condition, const Twine& message, ValueRange values) {
  host::RequireOp::create(*this, condition, message.str(), values);
}

void ProgramBuilder::addVariant(const Twine& name, Value guard, Value preferred, Value workspaceBytes) {
  guard = guard ? guard : truth(true);
  preferred = preferred ? preferred : truth(true);
  workspaceBytes = workspaceBytes ? workspaceBytes : i64(0);
  OpBuilder atEnd = OpBuilder::atBlockEnd(getInsertionBlock());
  auto variant = host::VariantOp::create(atEnd, getLoc(), name.str(), guard, preferred, workspaceBytes);
  // Host arithmetic stays ahead of all variants, where each can use it.
  if (!launches_) setInsertionPoint(variant);
  launches_ = &variant.getBodyRegion().emplaceBlock();
}

SmallVector<Block*> ProgramBuilder::addChoice(Value index, ArrayRef<StringRef> cases, StringAttr stage) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(getLoc(), launches_);
  b.setInsertionPointToEnd(&host::ChooseOp::create(b, index, stage).getBodyRegion().emplaceBlock());
  return llvm::map_to_vector(
      cases, [&](StringRef name) { return &host::CaseOp::create(b, name).getBodyRegion().emplaceBlock(); });
}

LogicalResult ProgramBuilder::choose(ArrayRef<LaunchCase> cases) {
  if (cases.size() == 1 && !cases.front().when) return cases.front().addLaunches();
  Value index = i64(-1);
  for (const int64_t i : llvm::reverse(llvm::seq(std::ssize(cases))))
    index = cases[i].when ? select(cases[i].when, i, index) : i64(i);
  const auto names = llvm::map_to_vector(cases, [](const LaunchCase& each) { return StringRef(each.name); });
  for (const auto [each, block] : llvm::zip(cases, addChoice(index, names))) {
    const llvm::SaveAndRestore inside(launches_, block);
    if (failed(each.addLaunches())) return failure();
  }
  return success();
}

FailureOr<tile::KernelOp> ProgramBuilder::addLaunch(const LaunchShape& shape,
                                                    function_ref<LogicalResult(fuse::Builder&)> body) {
  std::string name;
  for (int number = 0; name.empty() || symbols_->lookup(name); ++number) name = "entry_" + std::to_string(number);
  fuse::Builder device(getLoc(), kernel_);
  auto entry = tile::KernelOp::create(device, name, shape.threads, /*row_threads=*/tile::kLanes, /*run=*/1,
                                      shape.cluster, /*min_blocks=*/0, /*max_registers=*/nullptr);
  symbols_->insert(entry);
  device.createBlock(&entry.getBodyRegion());
  if (failed(body(device)) || isRefused_) return failure();

  const SmallVector<Value> parameters = captureHostValues(entry);
  const auto axis = [&](size_t i) { return shape.grid.at(i) ? shape.grid.at(i) : i64(1); };
  const std::array<Value, 3> grid = {axis(0), axis(1), axis(2)};
  const bool waits = entry.walk([](tile::WaitForPredecessorOp) { return WalkResult::interrupt(); }).wasInterrupted();
  OpBuilder launches = OpBuilder::atBlockEnd(launches_);
  host::LaunchOp::create(launches, getLoc(), name, grid[0], grid[1], grid[2], parameters, shape.threads, shape.cluster,
                         /*shared_bytes=*/0, waits && target_.hasDependentLaunch());
  return entry;
}

LogicalResult ProgramBuilder::addLaunchOnce(StringRef key, function_ref<LogicalResult()> add) {
  if (Operation* launch = sharedLaunches_.lookup(key)) {
    launches_->push_back(launch->clone());
    return success();
  }
  if (failed(add())) return failure();
  sharedLaunches_[key] = &launches_->back();
  return success();
}

void ProgramBuilder::refuseLaunch(Location place, const Twine& reason) {
  if (!std::exchange(isRefused_, true)) mlir::emitError(place, reason);
}

}  // namespace warpsmith
