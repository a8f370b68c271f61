// Choosing each token's experts.
#pragma once

#include "dialects/fuse/builder.h"
#include "kernels_spec/keys/entry.h"

namespace warpsmith {

/// The keys of moe_route.
std::vector<Key> routeKeys();

/// Declares `logits` unless they are given, `bias`, `valid_rows` and `scale`, and chooses each token's experts. The ids
/// are i32.
struct Routing {
  Value weights, ids;
};
FailureOr<Routing> addRouting(fuse::KernelBuilder& kernel, const Entry& route, Value logits = {});

}  // namespace warpsmith
