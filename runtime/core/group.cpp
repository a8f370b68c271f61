#include "runtime/core/group.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace warpsmith {
namespace {

using fb::GroupField;

constexpr int64_t kAlignment = 256;
constexpr int64_t kMostRows = INT32_MAX;
constexpr uint64_t kMostBytes = uint64_t{1} << 48;
constexpr uint32_t kUsualTimeoutMs = 60'000;
constexpr int64_t kNanosecondsPerMs = 1'000'000;

int64_t roundUp(int64_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

absl::StatusOr<GroupSizes> sizesFor(std::span<const Kernel* const> kernels, int64_t maxRows) {
  if (kernels.empty()) return invalidArgument("a group needs at least one kernel");
  if (maxRows < 1 || maxRows > kMostRows) return invalidArgument("max_tokens is ", maxRows, ", expected 1 to 2^31 - 1");
  GroupSizes sizes;
  for (const Kernel* kernel : kernels) {
    if (kernel == nullptr) return invalidArgument("a kernel is null");
    if (kernel->world() == 0) return invalidArgument("kernel \"", kernel->name(), "\" is not a collective");
    const GroupSizes own = kernel->groupSizes(maxRows);
    if (std::max<uint64_t>(own.stateBytes, own.stagingBytes) > kMostBytes || own.stateBytes == 0) {
      return invalidArgument("no memory could hold the workspace of \"", kernel->name(), "\" for ", maxRows, " tokens");
    }
    sizes = {std::max(sizes.stateBytes, roundUp(own.stateBytes)),
             std::max(sizes.stagingBytes, roundUp(own.stagingBytes))};
  }
  return sizes;
}

absl::Status checkAligned(const void* pointer, const std::string& name) {
  const auto address = std::bit_cast<uint64_t>(pointer);
  if (address % kAlignment == 0) return absl::OkStatus();
  return invalidArgument(name, " is at address 0x", absl::Hex(address), ", which is not aligned to ", kAlignment,
                         " bytes");
}

absl::Status checkAddresses(const GroupOptions& options) {
  if (options.peers == nullptr) return invalidArgument("peers is null");
  for (int32_t rank = 0; rank < options.world; ++rank) {
    const std::string name = absl::StrCat("the workspace of rank ", rank);
    if (options.peers[rank] == nullptr) return invalidArgument(name, " is null");
    WARPSMITH_TRY(checkAligned(options.peers[rank], name));
    for (int32_t other = 0; other < rank; ++other) {
      const auto [low, high] =
          std::minmax({std::bit_cast<uint64_t>(options.peers[other]), std::bit_cast<uint64_t>(options.peers[rank])});
      if (high - low < options.bytes) return invalidArgument(name, " overlaps that of rank ", other);
    }
  }
  return checkAligned(options.multicast, "the multicast address");
}

absl::Status checkRanks(std::span<const Kernel* const> kernels, const GroupOptions& options) {
  for (const Kernel* kernel : kernels) {
    if (std::cmp_equal(kernel->world(), options.world)) continue;
    return invalidArgument("the world is ", options.world, ", but kernel \"", kernel->name(), "\" was built for ",
                           kernel->world(), " ranks");
  }
  if (options.rank >= 0 && options.rank < options.world) return absl::OkStatus();
  return invalidArgument("the rank is ", options.rank, ", expected 0 to ", options.world - 1);
}

std::string faultText(uint32_t status, int64_t timeoutNs) {
  const uint32_t rank = status >> 8;
  switch (static_cast<fb::GroupFault>(status & 0xFF)) {
    case fb::GroupFault::Timeout:
      return absl::StrCat("a kernel timed out after ", timeoutNs / kNanosecondsPerMs, " ms of waiting for ",
                          rank != 0 ? absl::StrCat("rank ", rank - 1) : "another rank");
    case fb::GroupFault::Mismatch:
      return "the ranks disagreed on a call's rows, its sm_limit, or which tensors lie where in symmetric memory";
    case fb::GroupFault::Overlap: return "two calls used one workspace at the same time";
    default: return "the workspace was overwritten";
  }
}

}  // namespace

absl::StatusOr<size_t> Group::workspaceBytes(std::span<const Kernel* const> kernels, int64_t maxRows) {
  WARPSMITH_TRY_ASSIGN(const GroupSizes sizes, sizesFor(kernels, maxRows));
  return sizes.stateBytes + sizes.stagingBytes;
}

absl::StatusOr<std::unique_ptr<Group>> Group::create(std::span<const Kernel* const> kernels,
                                                     const GroupOptions& options) {
  WARPSMITH_TRY_ASSIGN(const GroupSizes sizes, sizesFor(kernels, options.max_tokens));
  WARPSMITH_TRY(checkRanks(kernels, options));
  if (const int64_t needed = sizes.stateBytes + sizes.stagingBytes; std::cmp_less(options.bytes, needed)) {
    return invalidArgument("the workspace has ", options.bytes, " bytes, but ", options.max_tokens, " tokens need ",
                           needed);
  }
  if (options.bytes > kMostBytes) return invalidArgument("no workspace has ", options.bytes, " bytes");
  WARPSMITH_TRY(checkAddresses(options));
  // Loading code can wait for the GPU, on which another rank's kernel may already be waiting for this one's.
  for (const Kernel* kernel : kernels) WARPSMITH_TRY(kernel->prepare(options.device));
  WARPSMITH_TRY_ASSIGN(const cu::Driver* const driver, kernels.front()->contexts().driverFor(options.device));
  std::unique_ptr<Group> group(new Group(*driver, options, sizes));
  WARPSMITH_TRY(group->primary_.retain(options.device.device_id));
  WARPSMITH_TRY(group->checkPeerAccess());
  WARPSMITH_TRY(group->reset());
  return group;
}

Group::Group(const cu::Driver& driver, const GroupOptions& options, GroupSizes sizes)
    : driver_(driver),
      primary_(driver),
      device_(options.device),
      world_(options.world),
      smLimit_(options.sm_limit),
      sizes_(sizes) {
  std::ranges::transform(std::span(options.peers, world_), numbers_.peers.begin(),
                         [](void* peer) { return std::bit_cast<int64_t>(peer); });
  numbers_[GroupField::Rank] = options.rank;
  numbers_[GroupField::Local] = numbers_.peers[options.rank];
  numbers_[GroupField::Multicast] = std::bit_cast<int64_t>(options.multicast);
  numbers_[GroupField::Bytes] = static_cast<int64_t>(options.bytes);
  numbers_[GroupField::MaxRows] = options.max_tokens;
  numbers_[GroupField::StateBytes] = sizes.stateBytes;
  numbers_[GroupField::Patience] = (options.timeout_ms != 0 ? options.timeout_ms : kUsualTimeoutMs) * kNanosecondsPerMs;
}

absl::Status Group::checkPeerAccess() const {
  cu::ContextScope scope;
  WARPSMITH_TRY(scope.enter(driver_, primary_.get()));
  for (uint32_t rank = 0; rank < world_; ++rank) {
    for (const int64_t address : {numbers_.peers[rank], numbers_.peers[rank] + workspaceBytes() - 1}) {
      cu::DevicePointer mapped = 0;
      const cu::Result result = driver_.pointerGetAttribute(&mapped, cu::PointerAttribute::DevicePointer, address);
      if (result == cu::Result::InvalidValue) {
        return invalidArgument("kernels on ", deviceText(device_), " cannot reach the workspace of rank ", rank,
                               " at 0x", absl::Hex(address), ": it is not mapped, or peer access is not enabled");
      }
      WARPSMITH_TRY(cu::check(driver_, result, "cuPointerGetAttribute"));
    }
  }
  return absl::OkStatus();
}

absl::Status Group::admit(uint32_t world, DLDevice device) const {
  if (world != world_) {
    return invalidArgument("the workspace was made for a world of ", world_, ", but the kernel for one of ", world);
  }
  if (device.device_type == device_.device_type && device.device_id == device_.device_id) return absl::OkStatus();
  return invalidArgument("the workspace is on ", deviceText(device_), ", but the tensors are on ", deviceText(device));
}

absl::Status Group::admit(const GroupSizes& needed) const {
  if (needed.stateBytes <= sizes_.stateBytes && needed.stagingBytes <= sizes_.stagingBytes) return absl::OkStatus();
  return invalidArgument("the workspace is too small for this kernel; name it among the group's kernels");
}

absl::Status Group::check() const {
  uint32_t status = 0;
  cu::ContextScope scope;
  WARPSMITH_TRY(scope.enter(driver_, primary_.get()));
  // A plain copy would wait for the legacy stream, and so for every blocking one.
  const cu::RelaxedCaptureScope relaxed(driver_);
  cu::Stream stream = nullptr;
  WARPSMITH_TRY(cu::check(driver_, driver_.streamCreate(&stream, cu::kStreamNonBlocking), "cuStreamCreate"));
  const absl::Cleanup destroy = [&] { driver_.streamDestroy(stream); };
  WARPSMITH_TRY(
      cu::check(driver_, driver_.memcpyDtoHAsync(&status, local(), sizeof status, stream), "cuMemcpyDtoHAsync"));
  WARPSMITH_TRY(cu::check(driver_, driver_.streamSynchronize(stream), "cuStreamSynchronize"));
  if (status == 0) return absl::OkStatus();
  return makeError(kGroupFailed, faultText(status, numbers_[GroupField::Patience]),
                   "; results since then are not valid until every rank has reset its workspace");
}

absl::Status Group::reset() const {
  cu::ContextScope scope;
  WARPSMITH_TRY(scope.enter(driver_, primary_.get()));
  WARPSMITH_TRY(cu::check(driver_, driver_.memsetD8Async(local(), 0, sizes_.stateBytes, nullptr), "cuMemsetD8Async"));
  return cu::check(driver_, driver_.streamSynchronize(nullptr), "cuStreamSynchronize");
}

}  // namespace warpsmith
