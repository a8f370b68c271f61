// Reads and writes the safetensors format.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "runtime/harness/host_tensor.h"

namespace warpsmith {

/// BOOL is read as u8, and a single F64 as the f32 scalar that it stands for.
absl::StatusOr<HostTensors> parseSafetensors(std::string_view file);
/// Packed types and scale bytes are written as U8.
std::string serializeSafetensors(const HostTensors& tensors);

absl::StatusOr<HostTensors> readSafetensors(const std::string& path);
absl::Status writeSafetensors(const std::string& path, const HostTensors& tensors);

}  // namespace warpsmith
