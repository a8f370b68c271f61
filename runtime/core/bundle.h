#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>

#include "runtime/core/kernel.h"

namespace warpsmith {

/// A bundle that has been verified and validated. Opening one does not start CUDA.
class Bundle {
 public:
  static absl::StatusOr<std::unique_ptr<Bundle>> open(const std::string& path, const BundleOptions& options = {});
  static absl::StatusOr<std::unique_ptr<Bundle>> fromBytes(std::string bytes, const BundleOptions& options = {});

  const fb::Bundle& stored() const { return stored_; }
  size_t fileBytes() const { return bytes_.size(); }
  const std::deque<Kernel>& kernels() const { return kernels_; }
  absl::StatusOr<const Kernel*> find(std::string_view name) const;

  /// The name of the device, if it can run any of the kernels. Makes no context.
  absl::StatusOr<std::string> checkFits(DLDevice device) const;

 private:
  Bundle(std::string bytes, const BundleOptions& options);

  std::string bytes_;
  const fb::Bundle& stored_;
  Contexts contexts_;
  std::deque<Kernel> kernels_;
};

}  // namespace warpsmith
