// Runs other programs, and passes files to them.
#pragma once

#include <filesystem>
#include <string>

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Error.h"

namespace warpsmith {

/// Removed at the end of its scope, or when a signal ends the program.
class ScratchFile {
 public:
  explicit ScratchFile(llvm::StringRef suffix);
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile();

  llvm::StringRef path() const { return path_; }
  llvm::Error write(llvm::StringRef contents);
  llvm::Expected<std::string> read() const;

 private:
  llvm::SmallString<128> path_;
  std::error_code error_;
};

struct Outcome {
  /// Negative if the program did not start, or crashed.
  int status;
  /// Both of its streams.
  std::string output;

  bool succeeded() const { return status == 0; }
};

/// The folder above this program's own, from which the programs and packages that came with it are found.
std::filesystem::path installPrefix();

llvm::Expected<Outcome> execute(llvm::ArrayRef<llvm::StringRef> command);

}  // namespace warpsmith
