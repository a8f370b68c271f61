// The kernel of a product: persistent blocks whose warps have three roles.
//
//     tile scheduler --queue of tiles--> producers --ring of stages--> consumers --> epilogue
//
// With sums in tensor memory there is a fourth, which issuer.h describes.
#pragma once

#include "lowering/schedule/matmul/context.h"

namespace warpsmith::matmul {

struct LaunchOptions {
  /// The launch before it is of the same call, and writes none of the inputs.
  bool followsOwnLaunch = false;
  /// Gives `Context::workspace`.
  function_ref<Values(ProgramBuilder&)> workspace;
  /// A condition that the tile scheduler works out. Without it the launch ends at once.
  function_ref<Value(const Context&)> onlyIf;
};

LogicalResult addProductLaunch(ProgramBuilder& host, const Problem& problem, const Plan& plan,
                               const LaunchOptions& options = {});

}  // namespace warpsmith::matmul
