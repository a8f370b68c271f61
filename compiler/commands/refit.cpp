#include "compiler/tuning/refit.h"
#include "compiler/commands/commands.h"
#include "compiler/session.h"
#include "runtime/harness/output_file.h"

namespace warpsmith {
namespace {

constexpr int64_t kRounds = 80;

absl::Status run(const CommandArguments& arguments) {
  Session session(1);
  const FailureOr<Json> rates =
      refit(session.text(arguments.operands[0]), arguments.has("-o") ? kRounds : 0, llvm::outs());
  if (failed(rates)) return alreadyReported();
  return arguments.has("-o") ? writeFileAtomically(arguments.get("-o"), rates->pretty() + "\n") : absl::OkStatus();
}

}  // namespace

Command refitCommand() {
  return {.name = "refit",
          .summary = "Fit the GEMM's cost model to timings from `tune --timings`, for `compile --rates`.",
          .operands = {"TIMINGS"},
          .flags = {{"-o", "RATES.json", "Where to write the rates. Without it, the built-in ones are only rated."}},
          .run = run};
}

}  // namespace warpsmith
