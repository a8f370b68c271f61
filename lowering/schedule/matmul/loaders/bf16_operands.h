// Feeds the dequantised mainloop: bf16 tokens from the workspace, and the weights' scales as bf16.
#pragma once

#include "lowering/schedule/matmul/loaders/loader.h"

namespace warpsmith::matmul {

const Loader& bf16Operands();

/// The bytes of the workspace, and its parts for `Context::workspace`: the repair flags, and the tokens.
Value bf16WorkspaceBytes(ProgramBuilder& host, const Problem& problem);
Values bf16Workspace(ProgramBuilder& host);

/// Adds the launch that dequantises the tokens and writes every flag.
LogicalResult addDequantisingLaunch(ProgramBuilder& host, const Problem& problem, const Plan& plan);

}  // namespace warpsmith::matmul
