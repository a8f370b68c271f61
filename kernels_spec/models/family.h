// The files of families/, which the build embeds.
#pragma once

#include "kernels_spec/json/json.h"

namespace warpsmith {

/// The family's definitions merged with those that it includes. Null for an unknown type.
Json findFamily(llvm::StringRef modelType, mlir::MLIRContext* context);

std::vector<std::string> knownModelTypes(mlir::MLIRContext* context);

}  // namespace warpsmith
