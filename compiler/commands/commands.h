// The commands that need the compiler. The runtime has the others.
#pragma once

#include "runtime/commands/command_line.h"

namespace warpsmith {

Command compileCommand();
Command verifyCommand();
Command refitCommand();
Command schemaCommand();

/// A failure whose diagnostics have been printed.
inline absl::Status alreadyReported() { return absl::InvalidArgumentError(""); }

}  // namespace warpsmith
