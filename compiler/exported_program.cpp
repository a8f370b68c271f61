#include "compiler/exported_program.h"

#include <filesystem>

#include "compiler/subprocess.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

namespace warpsmith {
namespace {

namespace fs = std::filesystem;

constexpr int kLacksPackages = 3;
/// Our own package takes the place of the current folder on the path.
constexpr llvm::StringLiteral kScript = R"(
import importlib.util, sys
sys.path[0] = sys.argv[1]
if not all(map(importlib.util.find_spec, ("torch", "tvm_ffi", "warpsmith"))): sys.exit(3)
from warpsmith.frontend.exported import main
main(*sys.argv[2:])
)";

llvm::ErrorOr<std::string> findInterpreter() {
  const std::string chosen = llvm::sys::Process::GetEnv("WARPSMITH_PYTHON").value_or("");
  return llvm::sys::findProgramByName(chosen.empty() ? "python3" : chosen);
}

}  // namespace

llvm::Expected<std::string> translateExportedProgram(llvm::StringRef path) {
  const fs::path prefix = installPrefix();
  // In a build folder, and else in a wheel, where the prefix is the package.
  const std::string packages =
      llvm::sys::fs::exists((prefix / "python").string()) ? prefix / "python" : prefix.parent_path();
  const ScratchFile translation("mlir");
  if (const llvm::ErrorOr<std::string> python = findInterpreter(); python && llvm::sys::fs::can_execute(*python)) {
    llvm::Expected<Outcome> outcome = execute({*python, "-c", kScript, packages, path, translation.path()});
    if (!outcome) return outcome.takeError();
    if (outcome->succeeded()) return translation.read();
    if (outcome->status != kLacksPackages) return llvm::createStringError(outcome->output);
  }
  return llvm::createStringError(
      "an exported program needs a Python with torch and warpsmith; set WARPSMITH_PYTHON to one");
}

}  // namespace warpsmith
