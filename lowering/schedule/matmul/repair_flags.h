// A widened product is exact for all but extreme scales. Whoever meets one sets a flag in the workspace, and a launch
// after the product, which otherwise ends at once, does all of it another way.
#pragma once

#include "lowering/schedule/matmul/context.h"

namespace warpsmith::matmul {

/// A byte for each block of the launch that widens, which writes it in any case. All those blocks fit a GPU at once.
inline constexpr int64_t kFlagCount = 640;

/// The bytes of a workspace with the flags and so many more.
Value workspaceWithFlags(ProgramBuilder& host, Value bytes);
/// The flags' address, which is 0 without a workspace. The other bytes follow them.
Value flagsInWorkspace(ProgramBuilder& host);

/// These take that address from the front of `Context::workspace`. `mask` may be null.
void storeFlag(const Context& context, Value value, Value mask);
Value needsRepair(const Context& context);

}  // namespace warpsmith::matmul
