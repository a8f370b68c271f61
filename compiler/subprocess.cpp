#include "compiler/subprocess.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Signals.h"

namespace warpsmith {
namespace {

llvm::Error scratchFailure(std::error_code error) {
  return llvm::createStringError("cannot use a temporary file (see TMPDIR): " + error.message());
}

}  // namespace

ScratchFile::ScratchFile(llvm::StringRef suffix)
    : error_(llvm::sys::fs::createTemporaryFile("warpsmith", suffix, path_)) {
  if (!error_) llvm::sys::RemoveFileOnSignal(path_);
}

ScratchFile::~ScratchFile() {
  if (error_) return;
  std::ignore = llvm::sys::fs::remove(path_);
  llvm::sys::DontRemoveFileOnSignal(path_);
}

llvm::Error ScratchFile::write(llvm::StringRef contents) {
  if (error_) return scratchFailure(error_);
  std::error_code error;
  llvm::raw_fd_ostream stream(path_, error);
  if (error) return scratchFailure(error);
  stream << contents;
  stream.close();
  error = stream.error();
  stream.clear_error();
  return error ? scratchFailure(error) : llvm::Error::success();
}

llvm::Expected<std::string> ScratchFile::read() const {
  if (error_) return scratchFailure(error_);
  const auto buffer = llvm::MemoryBuffer::getFile(path_);
  if (!buffer) return scratchFailure(buffer.getError());
  return (*buffer)->getBuffer().str();
}

std::filesystem::path installPrefix() {
  return std::filesystem::path(llvm::sys::fs::getMainExecutable(nullptr, nullptr)).parent_path().parent_path();
}

llvm::Expected<Outcome> execute(llvm::ArrayRef<llvm::StringRef> command) {
  const ScratchFile log("log");
  std::string reason;
  const int status = llvm::sys::ExecuteAndWait(command.front(), command, std::nullopt,
                                               {llvm::StringRef(), log.path(), log.path()}, 0, 0, &reason);
  llvm::Expected<std::string> output = log.read();
  if (!output) return output.takeError();
  return Outcome{status, llvm::StringRef(*output + reason).trim().str()};
}

}  // namespace warpsmith
