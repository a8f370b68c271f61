// One rank's view of the symmetric memory that a collective kernel runs on. All of it is checked once, here.
#pragma once

#include <memory>

#include "runtime/core/kernel.h"

namespace warpsmith {

using GroupOptions = warpsmith_group_options;

class Group {
 public:
  /// How much of each rank's symmetric memory these kernels need.
  static absl::StatusOr<size_t> workspaceBytes(std::span<const Kernel* const> kernels, int64_t maxRows);
  /// Also loads the kernels, and resets this rank's workspace.
  static absl::StatusOr<std::unique_ptr<Group>> create(std::span<const Kernel* const> kernels,
                                                       const GroupOptions& options);

  /// Refuses a call that the group was not made for.
  absl::Status admit(uint32_t world, DLDevice device) const;
  absl::Status admit(const GroupSizes& needed) const;
  /// Fails if any rank has reported a fault since the last reset.
  absl::Status check() const;
  absl::Status reset() const;

  const GroupNumbers& numbers() const { return numbers_; }
  int64_t local() const { return numbers_[fb::GroupField::Local]; }
  int64_t workspaceBytes() const { return sizes_.stateBytes + sizes_.stagingBytes; }
  uint32_t smLimit() const { return smLimit_; }

  const warpsmith_group* handle() const { return reinterpret_cast<const warpsmith_group*>(this); }
  static const Group* of(const warpsmith_group* handle) { return reinterpret_cast<const Group*>(handle); }

 private:
  Group(const cu::Driver& driver, const GroupOptions& options, GroupSizes sizes);
  absl::Status checkPeerAccess() const;

  const cu::Driver& driver_;
  cu::PrimaryContext primary_;
  DLDevice device_;
  uint32_t world_, smLimit_;
  GroupSizes sizes_;
  GroupNumbers numbers_;
};

}  // namespace warpsmith
