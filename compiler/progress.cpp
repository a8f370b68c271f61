#include "compiler/progress.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Process.h"

namespace warpsmith {
namespace {

void overwriteLine(const std::string& text) {
  if (llvm::sys::Process::StandardErrIsDisplayed()) llvm::errs() << "\r\x1B[K" + text;
}

}  // namespace

Progress::Progress(std::string activity, size_t steps) : activity_(std::move(activity)), steps_(steps) { draw(); }

Progress::~Progress() { erase(); }

void Progress::advance() {
  const std::scoped_lock lock(mutex_);
  ++finished_;
  draw();
}

void Progress::erase() { overwriteLine(""); }

void Progress::draw() const { overwriteLine(llvm::formatv("{0}: {1} of {2}", activity_, finished_, steps_)); }

}  // namespace warpsmith
