#include "compiler/bundle/kernel_writer.h"

#include "compiler/bundle/dtype.h"
#include "compiler/bundle/expression_table.h"
#include "dialects/tile/peer_state.h"
#include "kernels_spec/spec.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "runtime/core/limits.h"
#include "runtime/core/validate.h"

namespace warpsmith {
namespace {

template <typename Table>
Table& append(std::vector<std::unique_ptr<Table>>& tables) {
  return *tables.emplace_back(std::make_unique<Table>());
}

fb::Role roleOf(host::Role role) {
  switch (role) {
    case host::Role::Input: return fb::Role::Input;
    case host::Role::Output: return fb::Role::Output;
    case host::Role::Scalar: return fb::Role::Scalar;
  }
  llvm_unreachable("unknown role");
}

void writeArgument(host::ArgumentOp op, ExpressionTable& table, fb::ArgumentT& argument) {
  argument.name = op.getName();
  argument.role = roleOf(op.getRole());
  argument.dtype = dtypeOf(op.getElement(), op.getIsUnsigned());
  for (const auto [size, name] : llvm::zip(op.getShape(), op.getSizeNames().getAsValueRange<StringAttr>())) {
    fb::ExtentT& extent = append(argument.shape);
    extent.size_expr = table.add(size);
    extent.name = name;
  }
  argument.is_signed = op.getIsSigned();
  argument.optional = op.getOptional();
  if (const FloatAttr value = op.getDefaultValueAttr()) argument.default_value = value.getValueAsDouble();
  argument.note = op.getNote().value_or("");
  if (const ArrayAttr names = op.getMayAliasAttr()) {
    for (const StringRef name : names.getAsValueRange<StringAttr>()) argument.may_alias.push_back(table.argument(name));
  }
}

/// Architectures mostly ask for the same things, and each is checked once.
void addPrecondition(host::RequireOp op, ExpressionTable& table, fb::KernelT& kernel) {
  const int32_t holds = table.add(op.getCondition());
  if (llvm::any_of(kernel.preconditions, [&](const auto& earlier) { return earlier->holds_expr == holds; })) return;
  fb::PreconditionT& precondition = append(kernel.preconditions);
  precondition.holds_expr = holds;
  precondition.message = op.getMessage();
  precondition.value_exprs = table.add(op.getValues());
}

/// A runtime from before signed bytes would hand them out as unsigned, so it is made to refuse this kernel's calls.
void requireSignedBytes(StringRef argument, ExpressionTable& table, fb::KernelT& kernel) {
  fb::PreconditionT& precondition = append(kernel.preconditions);
  precondition.holds_expr = table.constant(0);
  precondition.message = argument.str() + " holds signed bytes, which this runtime does not know; update the runtime";
  precondition.unless_runtime_has = fb::Feature::SignedBytes;
}

void writeTensorMap(host::TensorMapOp op, ExpressionTable& table, fb::TensorMapT& map) {
  map.address_expr = table.add(op.getAddress());
  map.element_bytes = op.getElementBytes();
  map.size_exprs = table.add(op.getSizes());
  map.stride_exprs = table.add(op.getStrides());
  map.box.assign(op.getBox().begin(), op.getBox().end());
  if (op.getBoxRows()) map.box_rows_expr = table.add(op.getBoxRows());
  map.swizzle_bytes = op.getSwizzleBytes();
  map.l2_promotion_bytes = op.getL2PromotionBytes();
}

void writeParameter(Value value, ExpressionTable& table, fb::ParameterT& parameter) {
  if (auto map = value.getDefiningOp<host::TensorMapOp>()) {
    parameter.tensor_map = std::make_unique<fb::TensorMapT>();
    writeTensorMap(map, table, *parameter.tensor_map);
    return;
  }
  parameter.bytes = value.getType().getIntOrFloatBitWidth() / 8;
  // Passing the low bytes truncates for free.
  auto truncation = value.getDefiningOp<arith::TruncIOp>();
  parameter.value_expr = table.add(truncation ? truncation.getIn() : value);
}

void writeVariant(host::VariantOp op, const ArchProgram& owner, ExpressionTable& table, fb::VariantT& variant) {
  variant.name = op.getName();
  variant.arch = owner.arch;
  variant.guard_expr = table.add(op.getGuard());
  variant.preferred_expr = table.add(op.getPreferred());
  variant.workspace_expr = table.add(op.getWorkspaceBytes());
  for (host::LaunchOp launchOp : op.getOps<host::LaunchOp>()) {
    fb::LaunchT& launch = append(variant.launches);
    launch.code = owner.code.at(launchOp.getEntry());
    launch.grid_exprs = {table.add(launchOp.getGridX()), table.add(launchOp.getGridY()),
                         table.add(launchOp.getGridZ())};
    launch.threads = launchOp.getThreads();
    launch.cluster = launchOp.getCluster();
    launch.shared_bytes = launchOp.getSharedBytes();
    launch.pdl = launchOp.getPdl();
    launch.stage = launchOp.getStage();
    launch.stage_variant = launchOp.getStageVariant();
    for (const Value value : launchOp.getParameters()) writeParameter(value, table, append(launch.parameters));
  }
}

// The dialects and the schema number these alike.
static_assert(host::getMaxEnumValForGroupField() == static_cast<unsigned>(fb::GroupField::MAX));
static_assert(static_cast<int>(tile::peer_state::Fault::Overlap) == static_cast<int>(fb::GroupFault::MAX));

std::unique_ptr<fb::CollectiveT> writeCollective(host::CollectiveOp op, ExpressionTable& table) {
  auto collective = std::make_unique<fb::CollectiveT>();
  collective->world = op.getWorld();
  collective->state_bytes_expr = table.add(op.getStateBytes());
  collective->staging_bytes_expr = table.add(op.getStagingBytes());
  return collective;
}

/// Without locations, so that the bundle does not depend on where its source lay.
std::string printedIr(fuse::KernelOp kernel) {
  OwningOpRef<fuse::KernelOp> copy = kernel.clone();
  copy.get()->removeAttr(kSpecAttribute);
  std::string text;
  llvm::raw_string_ostream stream(text);
  copy.get()->print(stream, OpPrintingFlags().assumeVerified());
  return text;
}

/// Asks the runtime itself, so that its limits are written once.
LogicalResult checkRuntimeAccepts(const fb::KernelT& record, Location location) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(fb::Kernel::Pack(builder, &record));
  const auto& stored = *flatbuffers::GetRoot<fb::Kernel>(builder.GetBufferPointer());
  const absl::Status status = validateKernel(stored, std::numeric_limits<uint32_t>::max());
  if (status.ok()) return success();
  const bool growsWithVariants = record.exprs.size() > kMaxExpressions || record.variants.size() > kMaxVariants;
  return emitError(location) << "the runtime would refuse this kernel: " << std::string(status.message())
                             << (growsWithVariants ? "; compile it for fewer architectures or tuned ranges" : "");
}

}  // namespace

std::unique_ptr<fb::KernelT> writeKernel(fuse::KernelOp kernel, ArrayRef<ArchProgram> programs) {
  auto record = std::make_unique<fb::KernelT>();
  record->name = kernel.getSymName();
  record->fuse_ir = printedIr(kernel);
  if (const auto spec = kernel->getAttrOfType<StringAttr>(kSpecAttribute)) record->spec = spec.getValue();

  host::ProgramOp first = programs.front().program.get();
  ExpressionTable table(first);
  for (const host::ArgumentOp op : first.getOps<host::ArgumentOp>())
    writeArgument(op, table, append(record->arguments));
  for (const host::CollectiveOp op : first.getOps<host::CollectiveOp>())
    record->collective = writeCollective(op, table);
  for (const ArchProgram& each : programs) {
    host::ProgramOp program = each.program.get();
    for (const host::RequireOp op : program.getOps<host::RequireOp>()) addPrecondition(op, table, *record);
    for (const host::VariantOp op : program.getOps<host::VariantOp>()) {
      writeVariant(op, each, table, append(record->variants));
    }
  }
  for (host::ArgumentOp op : first.getOps<host::ArgumentOp>())
    if (op.getIsSigned()) requireSignedBytes(op.getName(), table, *record);
  for (const fb::OverrideT& choice : table.overrides()) append(record->overrides) = choice;
  record->exprs = table.entries();
  if (!table.isValid() || failed(checkRuntimeAccepts(*record, kernel.getLoc()))) return nullptr;
  return record;
}

}  // namespace warpsmith
