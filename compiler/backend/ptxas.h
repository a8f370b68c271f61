// Finds and runs NVIDIA's assembler.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "llvm/Support/Error.h"

namespace warpsmith {

struct PtxasReport {
  unsigned registers = 0;
  unsigned stackBytes = 0;
  unsigned spillBytes = 0;
  /// What makes the code slower than it was meant to be: spills, a stack, serialised wgmma.
  std::vector<std::string> concerns;
};

/// Reads the output of `ptxas -v`.
PtxasReport parsePtxasReport(llvm::StringRef output);

struct Assembly {
  /// Empty when no ptxas knows the architecture or the PTX version.
  std::string cubin;
  /// That of the ptxas, as the driver numbers versions, such as 13000.
  int cudaVersion = 0;
  PtxasReport report;
};

class Ptxas {
 public:
  /// Looks in $WARPSMITH_PTXAS, $PATH, $CUDA_HOME, $CUDA_PATH, /usr/local/cuda and NVIDIA's wheel, in that order.
  /// Finding none is no error.
  static llvm::Expected<std::optional<Ptxas>> find();

  /// What a toolkit's ptxas is too old for goes to that of NVIDIA's wheel. Safe on any thread.
  llvm::Expected<Assembly> assemble(llvm::StringRef ptx, llvm::StringRef arch) const;

  const std::string& path() const { return path_; }

 private:
  Ptxas(std::string path, int cudaVersion) : path_(std::move(path)), cudaVersion_(cudaVersion) {}

  /// An empty path gives none.
  static llvm::Expected<std::optional<Ptxas>> at(std::string path);

  std::string path_;
  int cudaVersion_;
};

}  // namespace warpsmith
