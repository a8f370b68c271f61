// The commands that need no compiler.
#pragma once

#include "runtime/commands/command_line.h"
#include "runtime/commands/device_flag.h"

namespace warpsmith {

Command inspectCommand();
Command extractCommand();
Command runCommand();
Command checkCommand();
Command tuneCommand();

Flag ptxOnlyFlag();

/// Opens an operand, and heeds `--ptx-only`.
absl::StatusOr<std::unique_ptr<Bundle>> openBundleOperand(const CommandArguments& arguments, size_t operand = 0);

}  // namespace warpsmith
