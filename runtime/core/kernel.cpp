#include "runtime/core/kernel.h"

#include <utility>

#include "runtime/core/group.h"
#include "runtime/core/stored.h"

namespace warpsmith {
namespace {

constexpr uint64_t kKnownLaunchFlags = WARPSMITH_LAUNCH_NO_PDL | WARPSMITH_LAUNCH_FORCE_VARIANT;
constexpr int64_t kWorkspaceAlignment = 16;

std::string fillMessage(const fb::Precondition& precondition, const Frame& frame) {
  std::string message = precondition.message()->str();
  size_t place = 0;
  for (const int32_t expr : orEmpty(precondition.value_exprs())) {
    place = message.find("{}", place);
    if (place == std::string::npos) break;
    message.replace(place, 2, absl::StrCat(frame.values[expr]));
  }
  return message;
}

}  // namespace

bool applies(const fb::Precondition& precondition) {
  return !hasFeature(static_cast<int32_t>(precondition.unless_runtime_has()));
}

struct Kernel::Call {
  Frame frame;
  cu::ContextScope scope;
  DeviceCode* code = nullptr;
  /// Stays null when there is nothing to write.
  const Variant* variant = nullptr;

  int64_t workspaceBytes() const { return std::max<int64_t>(frame.values[variant->workspaceExpr], 0); }
};

Kernel::Kernel(const fb::Kernel& stored, size_t index, Contexts& contexts, ExpressionSet known)
    : stored_(stored), name_(stored.name()->c_str()), index_(index), contexts_(contexts), signature_(stored, known) {
  if (const fb::Collective* const collective = stored.collective()) {
    world_ = collective->world();
    ExpressionSet none;
    groupSizes_ = Stage(stored, std::array{collective->state_bytes_expr(), collective->staging_bytes_expr()}, none);
  }
  std::vector<int32_t> messageExprs;
  for (const fb::Precondition* precondition : *stored.preconditions()) {
    if (!applies(*precondition)) continue;
    checked_.push_back(precondition);
    preconditionExprs_.push_back(precondition->holds_expr());
    for (const int32_t expr : orEmpty(precondition->value_exprs())) messageExprs.push_back(expr);
  }
  preconditions_ = Stage(stored, preconditionExprs_, known);
  ExpressionSet knownOnFailure = known;
  messageValues_ = Stage(stored, messageExprs, knownOnFailure);

  // Guards are tried in order, so each builds on the earlier ones of its architecture.
  std::map<Arch, ExpressionSet> knownByArch;
  for (const fb::Variant* each : *stored.variants()) {
    const Arch arch = Arch::parse(each->arch()->string_view()).value_or(Arch{});
    const int32_t preferred = each->preferred_expr() != -1 ? each->preferred_expr() : each->guard_expr();
    Variant variant{each->name()->c_str(), arch, each->guard_expr(), preferred, each->workspace_expr()};
    ExpressionSet& afterGuard = knownByArch.try_emplace(arch, known).first->second;
    variant.guard = Stage(stored, std::array{variant.guardExpr, preferred}, afterGuard);
    std::vector<int32_t> bodyExprs = {variant.workspaceExpr};
    for (const fb::Launch* launch : *each->launches()) variant.launches.emplace_back(*launch, bodyExprs);
    ExpressionSet afterBody = afterGuard;
    variant.body = Stage(stored, bodyExprs, afterBody);
    variants_.push_back(std::move(variant));
  }
}

bool Kernel::mayNeedWorkspace() const {
  return std::ranges::any_of(variants_, [&](const Variant& variant) {
    const fb::Expr& bytes = *stored_.exprs()->Get(variant.workspaceExpr);
    return bytes.op() != fb::ExprOp::Constant || bytes.value() > 0;
  });
}

GroupSizes Kernel::groupSizes(int64_t maxRows) const {
  GroupNumbers group;
  group[fb::GroupField::MaxRows] = maxRows;
  Frame frame{.group = &group};
  std::ranges::copy(constantValues(stored_), frame.values.begin());
  return groupSizes(frame);
}

GroupSizes Kernel::groupSizes(Frame& frame) const {
  groupSizes_.evaluate(frame);
  const fb::Collective& collective = *stored_.collective();
  return {frame.values[collective.state_bytes_expr()], frame.values[collective.staging_bytes_expr()]};
}

Kernel Kernel::forcing(const ForcedOptions& forced) const {
  Kernel copy = *this;
  for (const auto [choice, option] : forced)
    copy.signature_.setConstant(stored_.overrides()->Get(choice)->expr(), option);
  return copy;
}

const char* Kernel::symbolOf(const fb::Launch& launch) const {
  return contexts_.bundle().code()->Get(launch.code())->symbol()->c_str();
}

absl::Status Kernel::prepare(DLDevice device) const {
  const auto loadAll = [&]() -> absl::Status {
    cu::ContextScope scope;
    WARPSMITH_TRY_ASSIGN(DeviceCode* const code, contexts_.enter(device, scope));
    if (code->variantsOf(index_).empty()) return code->facts().misfit(stored_);
    for (const uint32_t variant : code->variantsOf(index_)) WARPSMITH_TRY(load(variants_[variant], *code));
    return absl::OkStatus();
  };
  return inContext(loadAll(), "prepare \"", name_, "\"");
}

absl::StatusOr<LaunchPlan> Kernel::plan(Values values, const LaunchOptions& options) const {
  Call call;
  WARPSMITH_TRY(resolveForPlan(values, options, call));
  if (call.variant == nullptr) return LaunchPlan{};
  const auto starts = [&](const Launch& launch) { return !launch.isEmpty(call.frame); };
  return LaunchPlan{static_cast<size_t>(call.variant - variants_.data()), static_cast<size_t>(call.workspaceBytes()),
                    static_cast<size_t>(std::ranges::count_if(call.variant->launches, starts))};
}

absl::StatusOr<std::vector<PlannedLaunch>> Kernel::planLaunches(Values values, const LaunchOptions& options) const {
  Call call;
  WARPSMITH_TRY(resolveForPlan(values, options, call));
  std::vector<PlannedLaunch> planned;
  for (uint32_t i = 0; call.variant != nullptr && i < call.variant->launches.size(); ++i) {
    const Launch& launch = call.variant->launches[i];
    if (launch.isEmpty(call.frame)) continue;
    const fb::Variant& variant = *stored_.variants()->Get(call.variant - variants_.data());
    planned.push_back({i, variant.launches()->Get(i), launch.grid(call.frame)});
  }
  return planned;
}

absl::Status Kernel::launch(Values values, const LaunchOptions& options) const {
  Call call;
  call.frame.workspace = std::bit_cast<int64_t>(options.workspace);
  WARPSMITH_TRY(named(resolve(values, options, call)));
  return call.variant != nullptr ? named(submit(options, call)) : absl::OkStatus();
}

absl::StatusOr<std::vector<int64_t>> Kernel::inferShape(Values values, size_t argument) const {
  absl::StatusOr<std::vector<int64_t>> shape = signature_.inferShape(values, argument);
  if (!shape.ok()) return named(shape.status());
  return shape;
}

absl::Status Kernel::resolveForPlan(Values values, const LaunchOptions& options, Call& call) const {
  // A guard may ask whether there is a workspace. The caller wants to know what to bring, so assume that there is.
  call.frame.workspace = options.workspace != nullptr ? std::bit_cast<int64_t>(options.workspace) : 1024;
  return named(resolve(values, options, call));
}

absl::Status Kernel::resolve(Values values, const LaunchOptions& options, Call& call) const {
  if ((options.flags & ~kKnownLaunchFlags) != 0) {
    return invalidArgument("this runtime does not know the flags 0x", absl::Hex(options.flags & ~kKnownLaunchFlags));
  }
  Frame& frame = call.frame;
  WARPSMITH_TRY(signature_.bind(values, frame));
  if (!signature_.hasWork(frame)) return absl::OkStatus();

  WARPSMITH_TRY_ASSIGN(call.code, contexts_.enter(frame.device, call.scope));
  frame.smCount = call.code->facts().smCount;
  if (options.sm_limit != 0) frame.smCount = std::min<int64_t>(frame.smCount, options.sm_limit);
  if (world_ != 0) WARPSMITH_TRY(joinGroup(options, frame));
  WARPSMITH_TRY(checkPreconditions(frame));
  WARPSMITH_TRY(select(options, call));
  call.variant->body.evaluate(frame);
  return absl::OkStatus();
}

absl::Status Kernel::joinGroup(const LaunchOptions& options, Frame& frame) const {
  const Group* const group = Group::of(options.group);
  if (group == nullptr) return invalidArgument("it runs on ", world_, " ranks, and needs the workspace of their group");
  WARPSMITH_TRY(group->admit(world_, frame.device));
  frame.group = &group->numbers();
  if (group->smLimit() != 0) frame.smCount = std::min<int64_t>(frame.smCount, group->smLimit());
  WARPSMITH_TRY(group->admit(groupSizes(frame)));
  return signature_.checkWorkspace(frame, group->local(), group->workspaceBytes());
}

absl::Status Kernel::checkPreconditions(Frame& frame) const {
  preconditions_.evaluate(frame);
  for (uint32_t i = 0; i < preconditionExprs_.size(); ++i) {
    if (frame.values[preconditionExprs_[i]] != 0) continue;
    messageValues_.evaluate(frame);
    return invalidArgument(fillMessage(*checked_[i], frame));
  }
  return absl::OkStatus();
}

absl::Status Kernel::select(const LaunchOptions& options, Call& call) const {
  if ((options.flags & WARPSMITH_LAUNCH_FORCE_VARIANT) != 0) return selectForced(options.variant, call);
  const std::span<const uint32_t> candidates = call.code->variantsOf(index_);
  if (candidates.empty()) return call.code->facts().misfit(stored_);
  for (const uint32_t index : candidates) {
    const Variant& variant = variants_[index];
    variant.guard.evaluate(call.frame);
    if (call.frame.values[variant.guardExpr] == 0) continue;
    const bool preferred = call.frame.values[variant.preferredExpr] != 0;
    if (preferred || call.variant == nullptr) call.variant = &variant;
    if (preferred) break;
  }
  if (call.variant != nullptr) return absl::OkStatus();
  return invalidArgument("none of its ", candidates.size(), " variants takes these shapes, strides and addresses");
}

absl::Status Kernel::selectForced(uint32_t index, Call& call) const {
  if (index >= variants_.size()) return invalidArgument("there is no variant ", index, "; it has ", variants_.size());
  const Variant& variant = variants_[index];
  const DeviceFacts& facts = call.code->facts();
  if (!facts.runs(variant.arch)) {
    return makeError(kUnsupportedDevice, "variant ", index, " (", variant.name, ") was built for ",
                     stored_.variants()->Get(index)->arch()->c_str(), ", which ", facts.name, " cannot run");
  }
  for (uint32_t earlier = 0; earlier <= index; ++earlier) {
    if (variants_[earlier].arch == variant.arch) variants_[earlier].guard.evaluate(call.frame);
  }
  if (call.frame.values[variant.guardExpr] == 0) {
    return invalidArgument("variant ", index, " (", variant.name,
                           ") does not take these shapes, strides and addresses");
  }
  call.variant = &variant;
  return absl::OkStatus();
}

absl::Status Kernel::checkWorkspace(const LaunchOptions& options, const Call& call) const {
  const int64_t needed = call.workspaceBytes();
  if (needed == 0) return absl::OkStatus();
  const size_t given = options.workspace != nullptr ? options.workspace_bytes : 0;
  if (given < static_cast<size_t>(needed)) {
    return invalidArgument("the workspace has ", given, " bytes, but these arguments need ", needed);
  }
  if (call.frame.workspace % kWorkspaceAlignment != 0) {
    return invalidArgument("the workspace is at address 0x", absl::Hex(call.frame.workspace),
                           ", which is not aligned to ", kWorkspaceAlignment, " bytes");
  }
  return signature_.checkWorkspace(call.frame, call.frame.workspace, needed);
}

absl::Status Kernel::load(const Variant& variant, DeviceCode& code) {
  for (const Launch& launch : variant.launches) {
    if (code.function(launch.code()) == nullptr) WARPSMITH_TRY(code.load(launch.code(), variant.arch));
  }
  return absl::OkStatus();
}

absl::Status Kernel::submit(const LaunchOptions& options, Call& call) const {
  // All that can be refused is refused before the first launch, so that no output is left half written.
  WARPSMITH_TRY(checkWorkspace(options, call));
  for (const Launch& launch : call.variant->launches) WARPSMITH_TRY(launch.checkGrid(call.frame));
  if (call.code->facts().isBlackwell()) WARPSMITH_TRY(refuseBroadcastMaps(call));
  WARPSMITH_TRY(load(*call.variant, *call.code));

  const cu::Driver& driver = call.code->driver();
  auto* const stream = static_cast<cu::Stream>(options.stream);
  // The flag is about the caller's kernels. The call's own launches may always overlap each other.
  bool mayOverlap = (options.flags & WARPSMITH_LAUNCH_NO_PDL) == 0;
  for (const Launch& launch : call.variant->launches) {
    if (launch.isEmpty(call.frame)) continue;
    driver.beforeLaunch([&](cu::VisitRange visit) { visitRanges(call, visit); });
    WARPSMITH_TRY(launch.submit(*call.code, call.frame, stream, std::exchange(mayOverlap, true)));
  }
  return check(driver, driver.afterCall(stream), "the simulated kernel");
}

// Blackwell's driver is known to encode overlapping tensors wrongly. Hopper's TMA reads them as one would expect.
absl::Status Kernel::refuseBroadcastMaps(const Call& call) const {
  for (const Launch& launch : call.variant->launches) {
    const std::optional<int64_t> address = launch.broadcastTensor(call.frame);
    if (!address) continue;
    const std::span bound(call.frame.arguments.data(), signature_.arguments().size());
    const size_t index = std::ranges::find(bound, *address, &BoundArgument::word) - bound.begin();
    return invalidArgument(index < bound.size() ? signature_.arguments()[index].name : "a tensor",
                           " has a stride of 0, which TMA cannot take on ", call.code->facts().name,
                           "; pass a contiguous copy");
  }
  return absl::OkStatus();
}

void Kernel::visitRanges(const Call& call, cu::VisitRange visit) const {
  const auto add = [&](int64_t address, int64_t bytes, bool writable, const char* name) {
    if (bytes != 0) visit({static_cast<uint64_t>(address), static_cast<uint64_t>(bytes), writable, name});
  };
  const BoundArgument* bound = call.frame.arguments.data();
  for (const Argument& argument : signature_.arguments()) {
    add(bound->word, bound->spanBytes, argument.role == fb::Role::Output, argument.name);
    ++bound;
  }
  add(call.frame.workspace, call.workspaceBytes(), true, "workspace");
}

}  // namespace warpsmith
