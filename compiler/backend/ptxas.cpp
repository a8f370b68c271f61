#include "compiler/backend/ptxas.h"

#include <filesystem>

#include "compiler/subprocess.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"

namespace warpsmith {
namespace {

namespace fs = std::filesystem;

/// The number in the pattern's one group, or 0.
unsigned numberIn(llvm::StringRef text, llvm::StringRef pattern) {
  llvm::SmallVector<llvm::StringRef> groups;
  unsigned number = 0;
  return llvm::Regex(pattern).match(text, &groups) && llvm::to_integer(groups[1], number, 10) ? number : 0;
}

/// The last in name order first, which puts a newer CUDA before an older one.
std::vector<fs::path> foldersIn(const fs::path& parent) {
  std::error_code ignored;
  std::vector<fs::path> folders(fs::directory_iterator(parent, ignored), {});
  std::ranges::sort(folders, std::greater());
  return folders;
}

std::string variable(llvm::StringRef name) { return llvm::sys::Process::GetEnv(name).value_or(""); }

/// Empty when none of the toolkits has one, as with all paths here.
std::string ptxasIn(llvm::ArrayRef<fs::path> toolkits) {
  for (const fs::path& toolkit : toolkits) {
    std::string path = toolkit / "bin" / "ptxas";
    if (!toolkit.empty() && llvm::sys::fs::can_execute(path)) return path;
  }
  return "";
}

/// The folders that may hold Python packages.
std::vector<fs::path> sites() {
  // Installed by pip, this program is site-packages/warpsmith/bin/warpsmith, or bin/warpsmith of an environment.
  const fs::path prefix = installPrefix();
  std::vector<fs::path> found = {prefix.parent_path()};
  for (const fs::path& environment : {prefix, fs::path(llvm::sys::Process::GetEnv("VIRTUAL_ENV").value_or(prefix))}) {
    for (const fs::path& python : foldersIn(environment / "lib")) {
      if (python.filename().string().starts_with("python")) found.push_back(python / "site-packages");
    }
  }
  // pip leaves a dependency where it already is, such as in the system's packages, and only Python knows those places.
  if (const std::string python = variable("WARPSMITH_PYTHON"); !python.empty()) {
    const std::optional<Outcome> outcome =
        llvm::expectedToOptional(execute({python, "-c", "import sys; print(*sys.path[1:], sep=chr(10))"}));
    if (outcome && outcome->succeeded()) {
      for (const llvm::StringRef line : llvm::split(llvm::StringRef(outcome->output).trim(), '\n'))
        found.emplace_back(line.str());
    }
  }
  return found;
}

const std::string& ptxasOfWheel() {
  static const std::string path = [] {
    std::vector<fs::path> toolkits;
    for (const fs::path& site : sites()) llvm::append_range(toolkits, foldersIn(site / "nvidia"));
    return ptxasIn(toolkits);
  }();
  return path;
}

/// A toolkit comes before the wheel, since it is likelier to match the driver, which loads no cubin of a later CUDA.
std::string locate() {
  if (const std::string chosen = variable("WARPSMITH_PTXAS"); !chosen.empty()) return chosen == "none" ? "" : chosen;
  if (const llvm::ErrorOr<std::string> onPath = llvm::sys::findProgramByName("ptxas")) return *onPath;
  const std::string ofToolkit = ptxasIn({variable("CUDA_HOME"), variable("CUDA_PATH"), "/usr/local/cuda"});
  return ofToolkit.empty() ? ptxasOfWheel() : ofToolkit;
}

}  // namespace

PtxasReport parsePtxasReport(llvm::StringRef output) {
  PtxasReport report{.registers = numberIn(output, "Used ([0-9]+) registers"),
                     .stackBytes = numberIn(output, "([0-9]+) bytes stack frame"),
                     .spillBytes = numberIn(output, "([0-9]+) bytes spill stores")};
  if (report.spillBytes != 0) {
    report.concerns.push_back(llvm::formatv("spills {0} bytes of registers", report.spillBytes));
  } else if (report.stackBytes != 0) {
    report.concerns.push_back(llvm::formatv("uses {0} bytes of stack", report.stackBytes));
  }
  for (const llvm::StringRef line : llvm::split(output, '\n')) {
    if (line.contains("Potential Performance Loss") || line.contains("is injected")) {
      report.concerns.push_back("is slowed by ptxas: " + line.split(':').second.trim().str());
      break;
    }
  }
  return report;
}

llvm::Expected<std::optional<Ptxas>> Ptxas::find() { return at(locate()); }

llvm::Expected<std::optional<Ptxas>> Ptxas::at(std::string path) {
  if (path.empty()) return std::nullopt;
  llvm::Expected<Outcome> outcome = execute({path, "--version"});
  if (!outcome) return outcome.takeError();
  const unsigned major = numberIn(outcome->output, "release ([0-9]+)");
  if (!outcome->succeeded() || major == 0) {
    return llvm::createStringError(path + " is not a working ptxas; set WARPSMITH_PTXAS to one, or pass --no-cubin. " +
                                   outcome->output);
  }
  const unsigned minor = numberIn(outcome->output, "release [0-9]+\\.([0-9]+)");
  return Ptxas(std::move(path), static_cast<int>((major * 1000) + (minor * 10)));
}

llvm::Expected<Assembly> Ptxas::assemble(llvm::StringRef ptx, llvm::StringRef arch) const {
  ScratchFile source("ptx");
  const ScratchFile object("cubin");
  if (llvm::Error error = source.write(ptx)) return error;
  llvm::Expected<Outcome> outcome = execute({path_, "-v", "-arch", arch, source.path(), "-o", object.path()});
  if (!outcome) return outcome.takeError();
  const llvm::StringRef output = outcome->output;
  if (!outcome->succeeded() && (output.contains("Unsupported .version") || output.contains("option 'gpu-name'"))) {
    if (!variable("WARPSMITH_PTXAS").empty()) return Assembly{};
    llvm::Expected<std::optional<Ptxas>> other = at(ptxasOfWheel());
    if (!other) return other.takeError();
    const std::optional<Ptxas>& ofWheel = *other;
    return ofWheel && ofWheel->cudaVersion_ > cudaVersion_ ? ofWheel->assemble(ptx, arch) : Assembly{};
  }
  if (!outcome->succeeded()) {
    return llvm::createStringError("ptxas failed (--emit ptx shows its input):\n" + output.take_front(2000));
  }
  llvm::Expected<std::string> cubin = object.read();
  if (!cubin) return cubin.takeError();
  return Assembly{std::move(*cubin), cudaVersion_, parsePtxasReport(output)};
}

}  // namespace warpsmith
