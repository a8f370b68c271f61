// Feeds the dequantised mainloop: bf16 tokens from the workspace, and the weights' scales as bf16.
#pragma once

#include "lowering/schedule/matmul/loaders/loader.h"

namespace warpsmith::matmul {

const Loader& bf16Operands();

/// The bytes of the workspace, and its parts for `Context::workspace`.
Value bf16WorkspaceBytes(ProgramBuilder& host, const Problem& problem);
Values bf16Workspace(ProgramBuilder& host);

/// Adds the launch that dequantises the tokens and writes every flag.
LogicalResult addDequantisingLaunch(ProgramBuilder& host, const Problem& problem, const Plan& plan);

/// Whether that launch or the product has met a scale that bf16 cannot hold.
Value needsRepair(const Context& context);

}  // namespace warpsmith::matmul
