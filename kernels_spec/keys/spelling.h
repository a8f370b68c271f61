// The names that people write for types and architectures, and help with the ones they mistype.
#pragma once

#include <string>

#include "mlir/IR/Types.h"

namespace warpsmith {

/// Lower case, with '_' for '-' and ' '.
std::string foldSpelling(llvm::StringRef word);

/// "torch.bfloat16" and "BF16" give "bf16". Any other word comes back folded.
std::string canonicalTypeName(llvm::StringRef spelling);

/// The MLIR type for a canonical name. `ue4m3` shares e4m3's.
mlir::Type typeNamed(llvm::StringRef name, mlir::MLIRContext* context);

/// "sm90a", "9.0a" and "compute_90a" give "sm_90a".
std::string canonicalArchName(llvm::StringRef spelling);

/// "a, b or c".
std::string listOfChoices(llvm::ArrayRef<std::string> choices);

/// The end of a message about an unknown word: the nearest candidate if one is near, or else all of them.
std::string suggestion(llvm::StringRef word, llvm::ArrayRef<std::string> candidates);

}  // namespace warpsmith
