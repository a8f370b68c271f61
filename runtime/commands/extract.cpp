#include <iostream>
#include <set>

#include "runtime/commands/commands.h"
#include "runtime/core/bundle.h"
#include "runtime/core/stored.h"
#include "runtime/harness/output_file.h"

namespace warpsmith {
namespace {

/// SYMBOL.ARCH for each entry point, with its index too where that would not be unique.
std::vector<std::string> fileStems(const fb::Bundle& bundle) {
  std::vector<std::string> archs(bundle.code()->size());
  for (const fb::Kernel* kernel : *bundle.kernels()) {
    for (const fb::Variant* variant : *kernel->variants()) {
      for (const fb::Launch* launch : *variant->launches()) archs[launch->code()] = "." + variant->arch()->str();
    }
  }
  constexpr size_t kMaxSymbolLength = 200;
  std::vector<std::string> stems;
  std::set<std::string> taken;
  for (const fb::Code* code : *bundle.code()) {
    std::string stem = fileNameFor(code->symbol()->string_view()).substr(0, kMaxSymbolLength) + archs[stems.size()];
    if (!taken.insert(stem).second) absl::StrAppend(&stem, ".", stems.size());
    stems.push_back(stem);
  }
  return stems;
}

absl::Status write(const std::string& path, std::string_view contents) {
  WARPSMITH_TRY(writeFileAtomically(path, contents));
  std::cout << path << "\n";
  return absl::OkStatus();
}

absl::Status extract(const CommandArguments& arguments) {
  WARPSMITH_TRY_ASSIGN(const auto bundle, Bundle::open(arguments.operands[0]));
  const std::string folder = arguments.get("-o");
  WARPSMITH_TRY(makeFolder(folder));
  const std::vector<std::string> stems = fileStems(bundle->stored());
  for (uint32_t i = 0; i < stems.size(); ++i) {
    const fb::Code& code = *bundle->stored().code()->Get(i);
    const std::string path = folder + "/" + stems[i];
    WARPSMITH_TRY(write(path + ".ptx", code.ptx()->string_view()));
    if (!hasCubin(code)) continue;
    WARPSMITH_TRY(write(path + ".cubin", {reinterpret_cast<const char*>(code.cubin()->data()), code.cubin()->size()}));
  }
  return absl::OkStatus();
}

}  // namespace

Command extractCommand() {
  return {"extract",
          "Write each entry point's PTX, and its cubin if it has one.",
          {"BUNDLE"},
          {{"-o", "DIR", "The folder to write to. It is made if need be.", true}},
          extract};
}

}  // namespace warpsmith
