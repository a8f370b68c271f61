// A kernel of a loaded bundle. A call binds its arguments, checks them, selects a variant and launches it.
#pragma once

#include "runtime/core/contexts.h"
#include "runtime/core/launch.h"
#include "runtime/core/signature.h"

namespace warpsmith {

using LaunchOptions = warpsmith_launch_options;

struct LaunchPlan {
  size_t variant = 0;
  size_t workspaceBytes = 0;
  size_t launchCount = 0;
};

/// A launch that a call starts.
struct PlannedLaunch {
  /// Among those of its variant.
  uint32_t index = 0;
  const fb::Launch* stored = nullptr;
  Grid grid{};
};

/// For some of a kernel's overrides, by index, the option that is forced.
using ForcedOptions = std::map<uint32_t, uint32_t>;

/// Whether this runtime must check it.
bool applies(const fb::Precondition& precondition);

/// The two parts of a group's workspace.
struct GroupSizes {
  int64_t stateBytes = 0;
  int64_t stagingBytes = 0;
};

/// Every method may be called from any thread. Errors name the kernel.
class Kernel {
 public:
  Kernel(const fb::Kernel& stored, size_t index, Contexts& contexts) : Kernel(stored, index, contexts, {}) {}

  const fb::Kernel& stored() const { return stored_; }
  const char* name() const { return name_; }
  const Signature& signature() const { return signature_; }
  Contexts& contexts() const { return contexts_; }

  bool mayNeedWorkspace() const;
  /// The ranks of a collective, and 0 for any other kernel.
  uint32_t world() const { return world_; }
  /// What a collective needs for calls of up to so many rows.
  GroupSizes groupSizes(int64_t maxRows) const;

  /// A copy that makes these choices, whatever the sizes. It must not outlive this one.
  Kernel forcing(const ForcedOptions& forced) const;
  const char* symbolOf(const fb::Launch& launch) const;

  /// Loads every variant that a launch on `device` might choose.
  absl::Status prepare(DLDevice device) const;
  absl::StatusOr<LaunchPlan> plan(Values values, const LaunchOptions& options) const;
  /// In the order in which they start.
  absl::StatusOr<std::vector<PlannedLaunch>> planLaunches(Values values, const LaunchOptions& options) const;
  absl::Status launch(Values values, const LaunchOptions& options) const;
  absl::StatusOr<std::vector<int64_t>> inferShape(Values values, size_t argument) const;

  /// Puts the kernel's name before an error's message.
  absl::Status named(absl::Status status) const { return inContext(std::move(status), "launch \"", name_, "\""); }

 private:
  struct Variant {
    const char* name;
    Arch arch;
    int32_t guardExpr, preferredExpr, workspaceExpr;
    Stage guard, body;
    std::vector<Launch> launches;
  };
  struct Call;

  Kernel(const fb::Kernel& stored, size_t index, Contexts& contexts, ExpressionSet known);

  absl::Status resolveForPlan(Values values, const LaunchOptions& options, Call& call) const;
  absl::Status resolve(Values values, const LaunchOptions& options, Call& call) const;
  absl::Status joinGroup(const LaunchOptions& options, Frame& frame) const;
  GroupSizes groupSizes(Frame& frame) const;
  absl::Status checkPreconditions(Frame& frame) const;
  absl::Status select(const LaunchOptions& options, Call& call) const;
  absl::Status selectForced(uint32_t index, Call& call) const;
  absl::Status checkWorkspace(const LaunchOptions& options, const Call& call) const;
  absl::Status submit(const LaunchOptions& options, Call& call) const;
  absl::Status refuseBroadcastMaps(const Call& call) const;
  void visitRanges(const Call& call, cu::VisitRange visit) const;
  static absl::Status load(const Variant& variant, DeviceCode& code);

  const fb::Kernel& stored_;
  const char* name_;
  size_t index_;
  Contexts& contexts_;
  Signature signature_;
  uint32_t world_ = 0;
  Stage groupSizes_;
  std::vector<const fb::Precondition*> checked_;
  std::vector<int32_t> preconditionExprs_;
  Stage preconditions_;
  /// The numbers in the preconditions' messages, which only a failure needs.
  Stage messageValues_;
  std::vector<Variant> variants_;
};

}  // namespace warpsmith
