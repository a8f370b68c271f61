#include <iostream>

#include "compiler/commands/commands.h"
#include "compiler/model.h"
#include "compiler/pipeline.h"
#include "compiler/session.h"
#include "compiler/source.h"
#include "compiler/tuning/rates_file.h"
#include "compiler/tuning/tuning.h"
#include "kernels_spec/keys/spelling.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "runtime/core/bundle.h"
#include "runtime/core/printable.h"
#include "runtime/core/status.h"
#include "runtime/harness/output_file.h"

namespace warpsmith {
namespace {

/// Of ranks, and of threads.
constexpr uint64_t kLargestCount = 1024;

std::vector<std::string> targetNames() {
  std::vector<std::string> names;
  for (const Target& target : Target::all()) names.push_back(target.name.str());
  return names;
}

/// In the order of `Target::all`, however they were listed.
absl::Status parseTargets(StringRef list, std::vector<Target>& targets) {
  SmallVector<StringRef> spellings;
  llvm::SplitString(list, spellings, ",; ");
  if (spellings.empty()) return usageError("--arch is needed: " + listOfChoices(targetNames()));
  std::vector<std::string> names;
  for (const StringRef spelling : spellings) {
    names.push_back(canonicalArchName(spelling));
    if (Target::find(names.back())) continue;
    const std::string specific = names.back() + "a";
    return usageError(
        "--arch: " + Json(spelling).excerpt() + " is not supported; " +
        (Target::find(specific) ? "did you mean " + specific + "?" : "expected " + listOfChoices(targetNames())));
  }
  llvm::copy_if(Target::all(), std::back_inserter(targets),
                [&](const Target& target) { return llvm::is_contained(names, target.name); });
  return absl::OkStatus();
}

absl::Status parseOptions(const CommandArguments& arguments, CompileOptions& options) {
  if (arguments.has("--emit")) {
    options.level = llvm::StringSwitch<Level>(arguments.get("--emit"))
                        .Case("fuse", Level::Fuse)
                        .Case("tile", Level::Tile)
                        .Case("llvm", Level::Llvm)
                        .Case("ptx", Level::Ptx)
                        .Default(Level::Bundle);
    if (options.level == Level::Bundle) return usageError("--emit: expected fuse, tile, llvm or ptx");
  } else if (!arguments.has("-o") && !arguments.has("--plan")) {
    return usageError("-o is needed, to name the bundle");
  }
  options.strict = arguments.has("--strict");
  if (options.strict && arguments.has("--no-cubin"))
    return usageError("--strict checks cubins, which --no-cubin leaves out");
  if (options.level == Level::Fuse && !arguments.has("--arch") && !arguments.has("--model")) return absl::OkStatus();
  return parseTargets(arguments.get("--arch"), options.targets);
}

absl::Status findPtxas(CompileOptions& options) {
  llvm::Expected<std::optional<Ptxas>> ptxas = Ptxas::find();
  if (!ptxas) return absl::FailedPreconditionError(toString(ptxas.takeError()));
  options.ptxas = std::move(*ptxas);
  if (options.ptxas) return absl::OkStatus();
  const std::string remedy = "Install the CUDA toolkit or the nvidia-cuda-nvcc wheel, or set WARPSMITH_PTXAS.";
  if (options.strict) return absl::FailedPreconditionError("--strict needs ptxas, which was not found. " + remedy);
  std::cerr
      << "warning: ptxas was not found, so the bundle holds PTX but no cubins, and the driver will compile it at load. "
      << remedy << "\n";
  return absl::OkStatus();
}

/// Catches the likely slips before minutes are spent compiling.
absl::Status checkOutputPath(const std::string& output, const std::string& source) {
  const StringRef folder = llvm::sys::path::parent_path(output);
  if (output.empty()) return usageError("-o needs a file name");
  if (!folder.empty() && !llvm::sys::fs::is_directory(folder)) {
    return absl::NotFoundError("cannot write " + output + ": there is no folder " + folder.str());
  }
  if (llvm::sys::fs::is_directory(output))
    return absl::InvalidArgumentError("cannot write " + output + ": it is a folder");
  if (llvm::sys::fs::equivalent(output, source)) return usageError("-o would overwrite the input " + source);
  return absl::OkStatus();
}

absl::Status writeOutput(const CommandArguments& arguments, const std::string& bytes) {
  if (arguments.has("-o") && arguments.get("-o") != "-") return writeFileAtomically(arguments.get("-o"), bytes);
  return (std::cout << bytes).flush() ? absl::OkStatus() : absl::DataLossError("cannot write to standard output");
}

absl::Status parseSource(const CommandArguments& arguments, std::string& source, Parallelism& parallelism) {
  const bool isModel = arguments.has("--model");
  if (isModel != arguments.operands.empty()) return usageError("give either a spec or .mlir file, or --model");
  source = isModel ? arguments.get("--model") : arguments.operands.front();
  for (const std::string flag : {"--tp", "--ep", "--plan"}) {
    if (arguments.has(flag) && !isModel) return usageError(flag + " needs --model");
  }
  if (arguments.has("--plan") && arguments.has("--emit")) return usageError("give either --plan or --emit");
  WARPSMITH_TRY_ASSIGN(parallelism.tensor, arguments.number("--tp", 1, 1, kLargestCount));
  WARPSMITH_TRY_ASSIGN(parallelism.expert, arguments.number("--ep", 1, 1, kLargestCount));
  if (std::max(parallelism.tensor, parallelism.expert) % std::min(parallelism.tensor, parallelism.expert) != 0) {
    return usageError("one of --tp and --ep must be a multiple of the other");
  }
  return absl::OkStatus();
}

absl::Status addTuning(const CommandArguments& arguments, const CompileOptions& options, Session& session,
                       ModuleOp kernels) {
  if (arguments.has("--rates") &&
      failed(applyRatesFile(kernels, session.text(arguments.get("--rates")), options.targets)))
    return alreadyReported();
  LogicalResult result = success();
  if (arguments.has("--candidates")) {
    if (arguments.has("--tuning")) return usageError("give either --candidates or --tuning");
    if (options.targets.size() != 1)
      return usageError("--candidates needs one --arch: that of the GPU that will time them");
    // Some candidates spill, and `tune` leaves those out.
    session.context()->getDiagEngine().registerHandler(
        [](Diagnostic& diagnostic) { return success(diagnostic.getSeverity() == DiagnosticSeverity::Warning); });
    result = replaceByCandidates(kernels, options.targets.front());
  } else if (arguments.has("--tuning")) {
    result = applyTuningFile(kernels, session.text(arguments.get("--tuning")), options.targets);
  }
  return succeeded(result) ? absl::OkStatus() : alreadyReported();
}

absl::Status run(const CommandArguments& arguments) {
  CompileOptions options;
  std::string source;
  Parallelism parallelism;
  WARPSMITH_TRY(parseSource(arguments, source, parallelism));
  WARPSMITH_TRY(parseOptions(arguments, options));
  WARPSMITH_TRY_ASSIGN(const uint64_t jobs, arguments.number("--jobs", 0, 1, kLargestCount));
  if (arguments.has("-o")) WARPSMITH_TRY(checkOutputPath(arguments.get("-o"), source));

  Session session(jobs);
  OwningOpRef<ModuleOp> kernels;
  if (arguments.has("--model")) {
    const FailureOr<Plan> plan = planFor(session.text(source), parallelism, options.targets);
    if (failed(plan)) return alreadyReported();
    std::cerr << printableLines(plan->report());
    if (plan->kernels.empty()) return absl::InvalidArgumentError("no kernel of this model is covered");
    if (arguments.has("--plan")) return writeOutput(arguments, plan->spec().pretty() + "\n");
    kernels = kernelsFromSpec(plan->spec(), session.text("the plan"));
  } else {
    kernels = kernelsFromFile(session, source);
  }
  if (!kernels || failed(keepKernelsFor(*kernels, options.targets))) return alreadyReported();
  WARPSMITH_TRY(addTuning(arguments, options, session, *kernels));
  if (options.level == Level::Bundle && !arguments.has("--no-cubin")) WARPSMITH_TRY(findPtxas(options));
  const FailureOr<std::string> bytes = compile(*kernels, options);
  if (failed(bytes)) return alreadyReported();
  // The runtime has limits of its own, and a bundle that it would refuse is better refused now.
  if (options.level == Level::Bundle) WARPSMITH_TRY(Bundle::fromBytes(*bytes).status());
  return writeOutput(arguments, *bytes);
}

}  // namespace

Command compileCommand() {
  return {.name = "compile",
          .summary = "Compile a spec, a .mlir or .pt2 file, or a model's config into a bundle.",
          .operands = {"[SOURCE]"},
          .flags = {{"--arch", "LIST", "The architectures, with commas: " + llvm::join(targetNames(), ", ")},
                    {"-o", "FILE", "Where to write; with --emit, standard output by default."},
                    {"--model", "PATH", "Derive the kernels from a config.json, or a model's folder."},
                    {"--tp", "N", "The model's tensor-parallel ranks; 1 by default."},
                    {"--ep", "N", "The ranks over which its experts are spread; 1 by default."},
                    {"--plan", "", "Print the derived spec instead of compiling it."},
                    {"--candidates", "", "Compile other schedules of the kernels, for `tune` to time."},
                    {"--tuning", "FILE", "Use the schedules that `tune` found faster."},
                    {"--rates", "FILE", "Plan GEMMs for the card that `refit` described."},
                    {"--emit", "LEVEL", "Stop early and print the fuse, tile, llvm or ptx level."},
                    {"--strict", "", "Fail on register spills, stack use, serialised wgmma or a missing cubin."},
                    {"--no-cubin", "", "Store only PTX, and do not run ptxas."},
                    {"--jobs", "N", "How many threads compile; every core by default."}},
          .run = run};
}

}  // namespace warpsmith
