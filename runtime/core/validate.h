#pragma once

#include "absl/status/status.h"
#include "runtime/schema/bundle_generated.h"

namespace warpsmith {

/// Checks what the FlatBuffers verifier cannot: indices, enum values, limits and names.
/// The rest of the runtime relies on it, and checks none of these again.
absl::Status validateBundle(const fb::Bundle& bundle);

/// The same for one kernel of a bundle that has `codeCount` entry points.
absl::Status validateKernel(const fb::Kernel& kernel, size_t codeCount);

}  // namespace warpsmith
