#include "runtime/harness/rank_run.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "absl/strings/str_join.h"
#include "runtime/core/group.h"
#include "runtime/harness/dry_run.h"

namespace warpsmith {
namespace {

/// All ranks are launched within moments, so a longer wait means that the GPU cannot run them side by side.
constexpr uint32_t kTimeoutMs = 5000;

class Ranks {
 public:
  Ranks(const Kernel& kernel, DeviceSession& session) : kernel_(kernel), session_(session) {}
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  ~Ranks() {
    for (const LaunchOptions& each : options_) driver().streamDestroy(static_cast<cu::Stream>(each.stream));
    if (multicast_ != 0) driver().memFree(multicast_);
  }

  absl::Status upload(const HostTensors& inputs, const Arrangement& arrangement) {
    for (size_t rank = 0; rank < kernel_.world(); ++rank) {
      const absl::StatusOr<HostTensors> own = tensorsOfRank(kernel_, inputs, rank);
      WARPSMITH_TRY(kernel_.named(own.status()));
      WARPSMITH_TRY(arguments_.emplace_back(kernel_, session_, arrangement).upload(*own));
    }
    return absl::OkStatus();
  }

  absl::Status connect(LaunchOptions launch) {
    const std::array kernels = {&kernel_};
    GroupOptions options{.device = session_.device(), .world = static_cast<int32_t>(kernel_.world())};
    options.timeout_ms = kTimeoutMs;
    WARPSMITH_TRY_ASSIGN(options.max_tokens, rows());
    WARPSMITH_TRY_ASSIGN(options.bytes, Group::workspaceBytes(kernels, options.max_tokens));
    std::vector<void*> peers(kernel_.world());
    for (void*& peer : peers) {
      WARPSMITH_TRY_ASSIGN(peer, session_.allocate(options.bytes));
    }
    options.peers = peers.data();
    WARPSMITH_TRY(options.device.device_type == kDLCPU ? addMulticast(options) : shareMultiprocessors(options));
    for (; options.rank < options.world; ++options.rank) {
      WARPSMITH_TRY_ASSIGN(groups_.emplace_back(), Group::create(kernels, options));
      cu::Stream stream = nullptr;
      WARPSMITH_TRY(check(driver(), driver().streamCreate(&stream, cu::kStreamNonBlocking), "cuStreamCreate"));
      launch.stream = stream;
      launch.group = groups_.back()->handle();
      options_.push_back(launch);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<HostRunResult> run() {
    // No rank is launched unless all can be.
    size_t variant = 0;
    for (size_t rank = 0; rank < options_.size(); ++rank) {
      WARPSMITH_TRY_ASSIGN(const LaunchPlan plan, kernel_.plan(arguments_[rank].values(), options_[rank]));
      variant = plan.variant;
    }
    for (size_t rank = 0; rank < options_.size(); ++rank) {
      WARPSMITH_TRY(arguments_[rank].launchAsPlanned(options_[rank]));
    }
    for (const LaunchOptions& each : options_) {
      const cu::Result finished = driver().streamSynchronize(static_cast<cu::Stream>(each.stream));
      WARPSMITH_TRY(kernel_.named(check(driver(), finished, "the kernel")));
    }
    HostRunResult result{.variant = kernel_.stored().variants()->Get(variant)->name()->str()};
    WARPSMITH_TRY_ASSIGN(result.launches, kernel_.planLaunches(arguments_.front().values(), options_.front()));
    for (size_t rank = 0; rank < options_.size(); ++rank) {
      WARPSMITH_TRY(kernel_.named(groups_[rank]->check()));
      WARPSMITH_TRY_ASSIGN(const HostTensors outputs, arguments_[rank].downloadOutputs());
      appendRank(result.outputs, outputs);
    }
    return result;
  }

 private:
  const cu::Driver& driver() const { return session_.driver(); }

  absl::StatusOr<int64_t> rows() const {
    DryRun call(kernel_, {});
    WARPSMITH_TRY(kernel_.named(call.bind(arguments_.front().values())));
    return call.groupRows();
  }

  absl::Status addMulticast(GroupOptions& options) {
    std::vector<cu::DevicePointer> members;
    for (void* peer : std::span(options.peers, options.world))
      members.push_back(std::bit_cast<cu::DevicePointer>(peer));
    WARPSMITH_TRY(check(driver(), driver().simulator->createMulticast(&multicast_, members, options.bytes),
                        "making a multicast address"));
    options.multicast = std::bit_cast<void*>(multicast_);
    return absl::OkStatus();
  }

  absl::Status shareMultiprocessors(GroupOptions& options) const {
    cu::ContextScope scope;
    WARPSMITH_TRY_ASSIGN(const DeviceCode* const code, kernel_.contexts().enter(options.device, scope));
    options.sm_limit = std::max(code->facts().smCount / options.world, 1);
    return absl::OkStatus();
  }

  const Kernel& kernel_;
  DeviceSession& session_;
  std::deque<DeviceArguments> arguments_;
  std::vector<std::unique_ptr<Group>> groups_;
  std::vector<LaunchOptions> options_;
  cu::DevicePointer multicast_ = 0;
};

}  // namespace

absl::StatusOr<HostTensors> tensorsOfRank(const Kernel& kernel, const HostTensors& stacked, size_t rank) {
  HostTensors own;
  for (const auto& [name, tensor] : stacked) {
    WARPSMITH_TRY_ASSIGN(const size_t index, kernel.signature().find(name));
    const Argument& argument = kernel.signature().arguments()[index];
    const bool isScalar = argument.role == fb::Role::Scalar;
    if (isScalar && std::cmp_equal(tensor.bytes.size(), dtypeBytes(tensor.dtype))) {
      own[name] = tensor;
      continue;
    }
    if (tensor.shape.empty() || tensor.shape.front() != kernel.world() ||
        (!isScalar && tensor.shape.size() != argument.sizeExprs.size() + 1)) {
      return invalidArgument(name, " has shape [", absl::StrJoin(tensor.shape, ", "), "], expected the ",
                             kernel.world(), " ranks and then [", absl::StrJoin(argument.axisLabels, ", "), "]");
    }
    const std::span part =
        std::span(tensor.bytes)
            .subspan(tensor.bytes.size() / kernel.world() * rank, tensor.bytes.size() / kernel.world());
    own[name] = {tensor.dtype, {tensor.shape.begin() + 1, tensor.shape.end()}, {part.begin(), part.end()}};
  }
  return own;
}

void appendRank(HostTensors& stacked, const HostTensors& rank) {
  for (const auto& [name, tensor] : rank) {
    const auto [entry, isFirst] = stacked.try_emplace(name, HostTensor{tensor.dtype, tensor.shape});
    HostTensor& all = entry->second;
    if (isFirst) all.shape.insert(all.shape.begin(), 0);
    ++all.shape.front();
    all.bytes.insert(all.bytes.end(), tensor.bytes.begin(), tensor.bytes.end());
  }
}

absl::StatusOr<HostRunResult> runRanks(const Kernel& kernel, const HostTensors& inputs, DeviceSession& session,
                                       const LaunchOptions& options, const Arrangement& arrangement) {
  Ranks ranks(kernel, session);
  WARPSMITH_TRY(ranks.upload(inputs, arrangement));
  WARPSMITH_TRY(ranks.connect(options));
  return ranks.run();
}

}  // namespace warpsmith
