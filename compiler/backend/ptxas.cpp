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

std::vector<fs::path> toolkitFolders() {
  std::vector<fs::path> toolkits;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const std::optional<std::string> folder = llvm::sys::Process::GetEnv(variable)) toolkits.emplace_back(*folder);
  }
  toolkits.emplace_back("/usr/local/cuda");

  // Installed by pip, this program is site-packages/warpsmith/bin/warpsmith, or bin/warpsmith of an environment.
  const fs::path prefix = fs::path(llvm::sys::fs::getMainExecutable(nullptr, nullptr)).parent_path().parent_path();
  std::vector<fs::path> sites = {prefix.parent_path()};
  for (const fs::path& environment : {prefix, fs::path(llvm::sys::Process::GetEnv("VIRTUAL_ENV").value_or(prefix))}) {
    for (const fs::path& python : foldersIn(environment / "lib")) {
      if (python.filename().string().starts_with("python")) sites.push_back(python / "site-packages");
    }
  }
  for (const fs::path& site : sites) llvm::append_range(toolkits, foldersIn(site / "nvidia"));
  return toolkits;
}

/// Empty when there is none.
std::string locate() {
  const std::string chosen = llvm::sys::Process::GetEnv("WARPSMITH_PTXAS").value_or("");
  if (!chosen.empty()) return chosen == "none" ? "" : chosen;
  if (const llvm::ErrorOr<std::string> onPath = llvm::sys::findProgramByName("ptxas")) return *onPath;
  for (const fs::path& toolkit : toolkitFolders()) {
    std::string path = toolkit / "bin" / "ptxas";
    if (llvm::sys::fs::can_execute(path)) return path;
  }
  return "";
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

llvm::Expected<std::optional<Ptxas>> Ptxas::find() {
  std::string path = locate();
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
  if (!outcome->succeeded()) {
    if (output.contains("Unsupported .version") || output.contains("option 'gpu-name'")) return Assembly{};
    return llvm::createStringError("ptxas failed (--emit ptx shows its input):\n" + output.take_front(2000));
  }
  llvm::Expected<std::string> cubin = object.read();
  if (!cubin) return cubin.takeError();
  return Assembly{std::move(*cubin), parsePtxasReport(output)};
}

}  // namespace warpsmith
