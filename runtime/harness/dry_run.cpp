#include "runtime/harness/dry_run.h"

#include <deque>
#include <set>

#include "runtime/core/stored.h"
#include "runtime/harness/device_memory.h"

namespace warpsmith {
namespace {

using fb::GroupField;

/// Made-up allocations lie this far apart: first the workspaces, then the tensors.
constexpr int64_t kRegionBytes = int64_t{1} << 44;
constexpr int64_t kFirstTensorRegion = 3;

/// All that decides which launches start.
std::vector<int32_t> decidingExprs(const fb::Kernel& kernel) {
  std::vector<int32_t> exprs;
  for (const fb::Precondition* precondition : *kernel.preconditions()) exprs.push_back(precondition->holds_expr());
  for (const fb::Variant* variant : *kernel.variants()) {
    exprs.push_back(variant->guard_expr());
    for (const fb::Launch* launch : *variant->launches())
      exprs.insert(exprs.end(), launch->grid_exprs()->begin(), launch->grid_exprs()->end());
  }
  return exprs;
}

}  // namespace

const fb::Launch& launchAt(const Kernel& kernel, LaunchId id) {
  return *kernel.stored().variants()->Get(id.variant)->launches()->Get(id.launch);
}

DryRun::DryRun(const Kernel& kernel, DeviceTraits device) : kernel_(kernel), device_(device) {
  ExpressionSet known;
  table_ = Stage(kernel.stored(), decidingExprs(kernel.stored()), known);
  frame_->workspace = group_[GroupField::Local] = kRegionBytes;
  group_[GroupField::Multicast] = device.hasMulticast ? 2 * kRegionBytes : 0;
  frame_->group = &group_;
}

absl::Status DryRun::bind(Values values) {
  WARPSMITH_TRY(kernel_.signature().bind(values, *frame_));
  if (kernel_.world() != 0) fitGroup();
  return absl::OkStatus();
}

absl::Status DryRun::bind(const HostTensors& tensors, const Arrangement& arrangement) {
  struct Described {
    SpacedBuffer placement;
    std::vector<int64_t> shape;
    DLTensor tensor;
  };
  const std::vector<Argument>& arguments = kernel_.signature().arguments();
  std::vector<warpsmith_value> values(arguments.size());
  std::deque<Described> described;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Argument& argument = arguments[i];
    const auto given = tensors.find(argument.name);
    if (given == tensors.end() || (isOptionalOutput(argument) && !arrangement.withOptionalOutputs)) continue;
    const HostTensor& tensor = given->second;
    if (argument.role == fb::Role::Scalar) {
      values[i] = scalarOf(tensor, argument.name).value_or(warpsmith_value{WARPSMITH_INTEGER, {.integer = 1}});
      continue;
    }
    Described& own = described.emplace_back(Described{SpacedBuffer(tensor, arrangement.spacingOf(i)), tensor.shape});
    own.tensor = {std::bit_cast<void*>((kRegionBytes * (kFirstTensorRegion + i)) + own.placement.firstByte()),
                  {kDLCPU, 0},
                  static_cast<int>(own.shape.size()),
                  argument.acceptedTypes.front(),
                  own.shape.data(),
                  own.placement.strides().data()};
    values[i] = {WARPSMITH_TENSOR, {.tensor = &own.tensor}};
  }
  return bind(values);
}

/// The rows are one of the signature's named sizes: the least with which the kernel's own checks take the call.
void DryRun::fitGroup() {
  std::set<int64_t> candidates = {1};
  for (const Argument& argument : kernel_.signature().arguments()) {
    for (const fb::Extent* extent : orEmpty(argument.stored->shape())) {
      if (*textOf(extent->name()) != '\0') candidates.insert(std::max<int64_t>(frame_->values[extent->size_expr()], 1));
    }
  }
  for (const int64_t rows : candidates) {
    const GroupSizes sizes = kernel_.groupSizes(rows);
    group_[GroupField::MaxRows] = rows;
    group_[GroupField::StateBytes] = sizes.stateBytes;
    group_[GroupField::Bytes] = sizes.stateBytes + sizes.stagingBytes;
    if (evaluate(0, {})) return;
  }
}

bool DryRun::evaluate(uint32_t smLimit, const ForcedOptions& forced) {
  frame_->smCount = smLimit != 0 ? std::min<int64_t>(device_.smCount, smLimit) : device_.smCount;
  const auto& overrides = orEmpty(kernel_.stored().overrides());
  for (const fb::Override* choice : overrides) frame_->values[choice->expr()] = -1;
  for (const auto [choice, option] : forced) frame_->values[overrides.Get(choice)->expr()] = option;
  table_.evaluate(*frame_);
  return std::ranges::all_of(*kernel_.stored().preconditions(), [&](const fb::Precondition* precondition) {
    return frame_->values[precondition->holds_expr()] != 0 || !applies(*precondition);
  });
}

int64_t DryRun::blocks(LaunchId id) const {
  if (frame_->values[kernel_.stored().variants()->Get(id.variant)->guard_expr()] == 0) return 0;
  int64_t blocks = 1;
  for (const int32_t expr : *launchAt(kernel_, id).grid_exprs()) {
    if (__builtin_mul_overflow(blocks, frame_->values[expr], &blocks)) return 0;
  }
  return blocks;
}

}  // namespace warpsmith
