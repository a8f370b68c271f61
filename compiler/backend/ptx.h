// From LLVM IR to PTX.
#pragma once

#include <string>

#include "llvm/Support/Error.h"

namespace warpsmith {

inline constexpr llvm::StringLiteral kPtxTriple = "nvptx64-nvidia-cuda";

std::string ptxDataLayout(llvm::StringRef arch);

struct Ptx {
  std::string text;
  /// The ISA version times ten.
  int version = 0;
};

/// Optimises one module from `translateEntryPoints`, whose kernel is given the name `symbol`. Safe on any thread.
llvm::Expected<Ptx> emitPtx(llvm::StringRef bitcode, llvm::StringRef symbol, llvm::StringRef arch);

}  // namespace warpsmith
