// The gated activation between the two GEMMs of an MLP.
#pragma once

#include "dialects/fuse/builder.h"
#include "kernels_spec/keys/entry.h"

namespace warpsmith {

/// `activation`, and the keys that clamp, cap or shift the gate and up.
std::vector<Key> activationKeys();

/// Of two f32 tensors.
FailureOr<Value> gatedActivation(fuse::Builder& builder, Value gate, Value up, const Entry& entry);

/// Halves the last dimension of `x`, whose gates come first unless they alternate with the ups. The result is f32.
FailureOr<Value> gatedActivation(fuse::Builder& builder, Value x, const Entry& entry, bool interleaved = false);

/// The first or the second half of the last dimension, or its even or odd columns.
Value gateOrUp(fuse::Builder& builder, Value x, int64_t which, bool interleaved);

}  // namespace warpsmith
