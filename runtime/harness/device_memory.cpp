#include "runtime/harness/device_memory.h"

#include <cstring>

namespace warpsmith {
namespace {

/// Scale bytes and packed values travel as u8, unless the kernel wants something else and the error should say so.
DLDataType dlpackTypeOf(fb::DType dtype, fb::DType wanted) {
  const bool ownCode = dtype != wanted && (dtype == fb::DType::UE8M0 || dtype == fb::DType::E2M1);
  return dlpackTypes(dtype)[ownCode ? 1 : 0];
}

}  // namespace

absl::StatusOr<warpsmith_value> scalarOf(const HostTensor& tensor, const char* name) {
  const std::vector<double> values = tensor.values();
  if (values.size() != 1) return invalidArgument(name, " is a scalar, but its tensor has ", values.size(), " elements");
  if (tensor.dtype != fb::DType::I64) return warpsmith_value{WARPSMITH_REAL, {.real = values[0]}};
  warpsmith_value exact{WARPSMITH_INTEGER};
  std::memcpy(&exact.as.integer, tensor.bytes.data(), sizeof(int64_t));
  return exact;
}

DeviceSession::~DeviceSession() {
  for (const cu::DevicePointer address : allocations_) driver_.memFree(address);
}

absl::Status DeviceSession::open() {
  WARPSMITH_TRY(primary_.retain(device_.device_id));
  return scope_.enter(driver_, primary_.get());
}

absl::StatusOr<void*> DeviceSession::allocate(size_t bytes) {
  if (bytes == 0) return nullptr;
  cu::DevicePointer address = 0;
  WARPSMITH_TRY(check(driver_, driver_.memAlloc(&address, bytes), "cuMemAlloc"));
  return std::bit_cast<void*>(allocations_.emplace_back(address));
}

absl::StatusOr<void*> DeviceSession::upload(std::span<const uint8_t> bytes) {
  WARPSMITH_TRY_ASSIGN(void* const address, allocate(bytes.size()));
  if (address == nullptr) return address;
  const auto to = std::bit_cast<cu::DevicePointer>(address);
  WARPSMITH_TRY(check(driver_, driver_.memcpyHtoD(to, bytes.data(), bytes.size()), "cuMemcpyHtoD"));
  return address;
}

absl::Status DeviceSession::download(const void* address, std::span<uint8_t> bytes) const {
  if (bytes.empty()) return absl::OkStatus();
  const auto from = std::bit_cast<cu::DevicePointer>(address);
  return check(driver_, driver_.memcpyDtoH(bytes.data(), from, bytes.size()), "cuMemcpyDtoH");
}

DeviceArguments::DeviceArguments(const Kernel& kernel, DeviceSession& session, Arrangement arrangement)
    : kernel_(kernel),
      session_(session),
      arrangement_(std::move(arrangement)),
      values_(kernel.signature().arguments().size()),
      tensors_(values_.size()),
      shapes_(values_.size()) {}

absl::Status DeviceArguments::upload(const HostTensors& inputs) {
  for (const auto& [name, tensor] : inputs) {
    const absl::StatusOr<size_t> index = kernel_.signature().find(name);
    WARPSMITH_TRY(kernel_.named(index.ok() ? describe(*index, tensor) : index.status()));
  }
  for (size_t i = 0; i < values_.size(); ++i) {
    const bool isOutput = kernel_.signature().arguments()[i].role == fb::Role::Output;
    if (isOutput && values_[i].kind == WARPSMITH_ABSENT) WARPSMITH_TRY(addOutput(i));
    if (isLeftOut(i)) values_[i] = {};
  }
  for (const auto [output, input] : arrangement_.inPlace) tensors_[output].data = tensors_[input].data;
  return absl::OkStatus();
}

bool DeviceArguments::isLeftOut(size_t index) const {
  return !arrangement_.withOptionalOutputs && isOptionalOutput(kernel_.signature().arguments()[index]);
}

absl::Status DeviceArguments::addOutput(size_t index) {
  WARPSMITH_TRY_ASSIGN(std::vector<int64_t> shape, kernel_.inferShape(values_, index));
  return describe(index, HostTensor::zeros(kernel_.signature().arguments()[index].dtype, std::move(shape)));
}

absl::Status DeviceArguments::describe(size_t index, const HostTensor& tensor) {
  const Argument& argument = kernel_.signature().arguments()[index];
  if (argument.role == fb::Role::Scalar) {
    WARPSMITH_TRY_ASSIGN(values_[index], scalarOf(tensor, argument.name));
    return absl::OkStatus();
  }
  SpacedBuffer& placement =
      placements_.insert_or_assign(index, SpacedBuffer(tensor, arrangement_.spacingOf(index))).first->second;
  WARPSMITH_TRY_ASSIGN(void* const buffer, session_.upload(placement.spread(tensor.bytes)));
  void* const address = static_cast<uint8_t*>(buffer) + placement.firstByte();
  shapes_[index] = tensor.shape;
  tensors_[index] = {address,
                     session_.device(),
                     static_cast<int>(tensor.shape.size()),
                     dlpackTypeOf(tensor.dtype, argument.dtype),
                     shapes_[index].data(),
                     placement.strides().data()};
  values_[index] = {WARPSMITH_TENSOR, {.tensor = &tensors_[index]}};
  return absl::OkStatus();
}

absl::Status DeviceArguments::launchAsPlanned(const LaunchOptions& options) const {
  const absl::Status status = kernel_.launch(values_, options);
  return absl::IsInvalidArgument(status) ? absl::InternalError(status.message()) : status;
}

absl::StatusOr<HostTensors> DeviceArguments::downloadOutputs() const {
  HostTensors outputs;
  for (size_t i = 0; i < values_.size(); ++i) {
    const Argument& argument = kernel_.signature().arguments()[i];
    if (argument.role != fb::Role::Output || isLeftOut(i)) continue;
    const SpacedBuffer& placement = placements_.at(i);
    std::vector<uint8_t> buffer(placement.bufferBytes());
    WARPSMITH_TRY(session_.download(static_cast<uint8_t*>(tensors_[i].data) - placement.firstByte(), buffer));
    std::optional<std::vector<uint8_t>> bytes = placement.collect(std::move(buffer));
    if (!bytes) return absl::DataLossError(absl::StrCat("the kernel wrote between the elements of ", argument.name));
    outputs[argument.name] = {argument.dtype, shapes_[i], *std::move(bytes)};
  }
  return outputs;
}

}  // namespace warpsmith
