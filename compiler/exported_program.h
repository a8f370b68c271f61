// Turns a file of `torch.export.save` into `fuse` IR. Only PyTorch can read one, so this runs the Python front end.
#pragma once

#include <string>

#include "llvm/Support/Error.h"

namespace warpsmith {

llvm::Expected<std::string> translateExportedProgram(llvm::StringRef path);

}  // namespace warpsmith
