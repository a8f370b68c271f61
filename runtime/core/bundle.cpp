#include "runtime/core/bundle.h"

#include "runtime/core/input_file.h"
#include "runtime/core/validate.h"
#include "runtime/schema/container.h"

namespace warpsmith {
namespace {

static_assert(__STDCPP_DEFAULT_NEW_ALIGNMENT__ >= 16, "a string's heap buffer must be aligned as a cubin is");

std::span<const uint8_t> asBytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Bundle>> Bundle::open(const std::string& path, const BundleOptions& options) {
  const auto gate = [](std::string_view start, std::optional<size_t> size) {
    return verifyBundleHeader(asBytes(start), size);
  };
  WARPSMITH_TRY_ASSIGN(std::string bytes, readFile(path, kMaxBundleBytes, gate));
  absl::StatusOr<std::unique_ptr<Bundle>> bundle = fromBytes(std::move(bytes), options);
  if (!bundle.ok()) return inContext(bundle.status(), path);
  return bundle;
}

absl::StatusOr<std::unique_ptr<Bundle>> Bundle::fromBytes(std::string bytes, const BundleOptions& options) {
  WARPSMITH_TRY_ASSIGN(const fb::Bundle* const stored, verifyBundle(asBytes(bytes)));
  WARPSMITH_TRY(validateBundle(*stored));
  return std::unique_ptr<Bundle>(new Bundle(std::move(bytes), options));
}

Bundle::Bundle(std::string bytes, const BundleOptions& options)
    : bytes_(std::move(bytes)),
      stored_(*fb::GetBundle(bytes_.data() + kContainerHeaderBytes)),
      contexts_(stored_, options) {
  for (const fb::Kernel* kernel : *stored_.kernels()) kernels_.emplace_back(*kernel, kernels_.size(), contexts_);
}

absl::StatusOr<const Kernel*> Bundle::find(std::string_view name) const {
  for (const Kernel& kernel : kernels_) {
    if (name == kernel.name()) return &kernel;
  }
  constexpr size_t kListed = 20;
  std::string names = kernels_.empty() ? "none" : kernels_.front().name();
  for (size_t i = 1; i < std::min(kListed, kernels_.size()); ++i) absl::StrAppend(&names, ", ", kernels_[i].name());
  if (kernels_.size() > kListed) absl::StrAppend(&names, " and ", kernels_.size() - kListed, " more");
  return makeError(absl::StatusCode::kNotFound, "the bundle has no kernel \"", toAbsl(name), "\"; it has ", names);
}

absl::StatusOr<std::string> Bundle::checkFits(DLDevice device) const {
  WARPSMITH_TRY_ASSIGN(const cu::Driver* const driver, contexts_.driverFor(device));
  WARPSMITH_TRY_ASSIGN(const cu::Device handle, deviceAt(*driver, device.device_id));
  WARPSMITH_TRY_ASSIGN(const DeviceFacts facts, DeviceFacts::query(*driver, handle, contexts_.options()));
  const auto misfits = [&](const Kernel& kernel) { return facts.variantsFor(kernel.stored()).empty(); };
  if (!kernels_.empty() && std::ranges::all_of(kernels_, misfits))
    return inContext(facts.misfit(kernels_.front().stored()), "kernel \"", kernels_.front().name(), "\"");
  return facts.name;
}

}  // namespace warpsmith
