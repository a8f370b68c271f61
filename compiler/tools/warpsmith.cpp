#include <csignal>
#include <tuple>

#include "compiler/commands/commands.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Signals.h"
#include "runtime/commands/commands.h"

int main(int argc, char** argv) {
  llvm::sys::PrintStackTraceOnErrorSignal(argv[0]);
  // A write past the limit on file size then fails like any other, and is cleaned up.
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  return warpsmith::runProgram({"warpsmith",
                                "An ahead-of-time kernel compiler for LLM serving",
                                {warpsmith::compileCommand(), warpsmith::inspectCommand(), warpsmith::extractCommand(),
                                 warpsmith::runCommand(), warpsmith::verifyCommand(), warpsmith::checkCommand(),
                                 warpsmith::tuneCommand(), warpsmith::refitCommand(), warpsmith::schemaCommand()}},
                               argc, argv);
}
