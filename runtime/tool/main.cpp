#include "runtime/commands/commands.h"

int main(int argc, char** argv) {
  using namespace warpsmith;
  return runProgram({"warpsmith-run",
                     "Inspects and runs warpsmith bundles, on a host that has no compiler.",
                     {inspectCommand(), extractCommand(), runCommand(), checkCommand(), tuneCommand()}},
                    argc, argv);
}
