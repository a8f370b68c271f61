// `inspect` builds one JSON description of a bundle, and prints either that or a table made from it.
#include <iostream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "runtime/commands/commands.h"
#include "runtime/commands/grid_text.h"
#include "runtime/core/bundle.h"
#include "runtime/core/printable.h"
#include "runtime/core/stored.h"
#include "runtime/harness/json.h"
#include "runtime/schema/container.h"

namespace warpsmith {
namespace {

Json describe(const Argument& argument, const Signature& signature) {
  static constexpr std::array kRoles = {"input", "output", "scalar"};
  Json json = {{"name", argument.name},
               {"role", kRoles[static_cast<size_t>(argument.role)]},
               {"dtype", dtypeName(argument.dtype)},
               {"shape", argument.axisLabels},
               {"optional", argument.optional},
               {"may_alias", Json::array()}};
  if (argument.role == fb::Role::Scalar && argument.optional) json["default"] = argument.stored->default_value();
  for (const int32_t input : orEmpty(argument.stored->may_alias())) {
    json["may_alias"].push_back(signature.arguments()[input].name);
  }
  return json;
}

Json textOrNull(const flatbuffers::String* text) { return *textOf(text) != '\0' ? Json(text->str()) : Json(); }

Json describe(const fb::Launch& launch, const Kernel& kernel, const fb::Code& code) {
  const auto ifAssembled = [&](uint32_t value) { return hasCubin(code) ? Json(value) : Json(); };
  return {{"symbol", code.symbol()->str()},
          {"stage", textOrNull(launch.stage())},
          {"stage_variant", textOrNull(launch.stage_variant())},
          {"grid", gridText(kernel, launch)},
          {"threads", launch.threads()},
          {"cluster", launch.cluster()},
          {"shared_bytes", launch.shared_bytes()},
          {"pdl", launch.pdl()},
          {"ptx_version", absl::StrCat(code.ptx_version() / 10, ".", code.ptx_version() % 10)},
          {"cubin", hasCubin(code)},
          {"registers", ifAssembled(code.registers())},
          {"stack_bytes", ifAssembled(code.stack_bytes())},
          {"spill_bytes", ifAssembled(code.spill_bytes())}};
}

Json describe(const Kernel& kernel, const fb::Bundle& bundle) {
  const absl::StatusOr<nlohmann::json> spec = parseJson(textOf(kernel.stored().spec()));
  Json json = {{"name", kernel.name()},
               {"spec", spec.ok() ? Json(*spec) : Json()},
               {"arguments", Json::array()},
               {"variants", Json::array()}};
  for (const Argument& argument : kernel.signature().arguments()) {
    json["arguments"].push_back(describe(argument, kernel.signature()));
  }
  for (const fb::Variant* variant : *kernel.stored().variants()) {
    Json launches = Json::array();
    for (const fb::Launch* launch : *variant->launches()) {
      launches.push_back(describe(*launch, kernel, *bundle.code()->Get(launch->code())));
    }
    json["variants"].push_back(
        {{"name", variant->name()->str()}, {"arch", variant->arch()->str()}, {"launches", launches}});
  }
  return json;
}

Json describe(const Bundle& bundle) {
  int oldest = kOldestCuda;
  int oldestFromPtx = kOldestCuda;
  for (const fb::Code* code : *bundle.stored().code()) {
    const int ptx = oldestCudaForPtx(*code);
    oldestFromPtx = std::max(oldestFromPtx, ptx);
    oldest = std::max(oldest, hasCubin(*code) ? std::min(ptx, oldestCudaForCubin(*code)) : ptx);
  }
  Json json = {{"format_version", kFormatVersion},
               {"compiler_version", textOf(bundle.stored().compiler_version())},
               {"bytes", bundle.fileBytes()},
               {"oldest_driver", cudaVersionText(oldest)},
               {"oldest_driver_from_ptx", cudaVersionText(oldestFromPtx)},
               {"kernels", Json::array()}};
  for (const Kernel& kernel : bundle.kernels()) json["kernels"].push_back(describe(kernel, bundle.stored()));
  return json;
}

std::string text(const Json& value) {
  if (value.is_null()) return "-";
  if (value.is_string()) return printable(value.get<std::string>());
  if (!value.is_array()) return printable(value.dump());
  return absl::StrJoin(value, ", ", [](std::string* out, const Json& item) { *out += text(item); });
}

void printArgument(const Json& argument) {
  std::string type = text(argument["dtype"]);
  if (argument["role"] != "scalar") absl::StrAppend(&type, "[", text(argument["shape"]), "]");
  if (argument.contains("default")) {
    absl::StrAppend(&type, " = ", argument["default"].is_number() ? argument["default"].get<double>() : 0);
  } else if (argument["optional"].get<bool>()) {
    type += ", optional";
  }
  if (!argument["may_alias"].empty()) absl::StrAppend(&type, ", may be ", text(argument["may_alias"]));
  std::cout << absl::StreamFormat("  %-7s %-16s %s\n", text(argument["role"]), text(argument["name"]), type);
}

void printVariants(const Json& variants) {
  int nameWidth = 7;
  int stageWidth = 5;
  int symbolWidth = 11;
  const auto widen = [](int& width, const Json& cell) { width = std::max(width, static_cast<int>(text(cell).size())); };
  for (const Json& variant : variants) {
    widen(nameWidth, variant["name"]);
    for (const Json& launch : variant["launches"]) {
      widen(stageWidth, launch["stage"]);
      widen(symbolWidth, launch["symbol"]);
    }
  }
  const auto row = [&](const auto&... cells) {
    std::cout << absl::StreamFormat("  %3s %-*s %-8s %8s %10s %8s %7s  %-*s %-*s %s\n", cells...);
  };
  row("#", nameWidth, "variant", "arch", "threads", "registers", "shared", "spills", stageWidth, "stage", symbolWidth,
      "entry point", "grid");
  for (size_t i = 0; i < variants.size(); ++i) {
    for (const Json& launch : variants[i]["launches"]) {
      row(absl::StrCat(i), nameWidth, text(variants[i]["name"]), text(variants[i]["arch"]), text(launch["threads"]),
          text(launch["registers"]), text(launch["shared_bytes"]), text(launch["spill_bytes"]), stageWidth,
          text(launch["stage"]), symbolWidth, text(launch["symbol"]), "[" + text(launch["grid"]) + "]");
    }
  }
}

void printTable(const Json& bundle) {
  std::cout << absl::StreamFormat(
      "format %s, from warpsmith %s, %s bytes\noldest driver: CUDA %s (%s from PTX alone)\n",
      text(bundle["format_version"]), text(bundle["compiler_version"]), text(bundle["bytes"]),
      text(bundle["oldest_driver"]), text(bundle["oldest_driver_from_ptx"]));
  for (const Json& kernel : bundle["kernels"]) {
    std::cout << "\n" << text(kernel["name"]);
    if (kernel["spec"].contains("op")) std::cout << " (" << text(kernel["spec"]["op"]) << ")";
    std::cout << "\n";
    for (const Json& argument : kernel["arguments"]) printArgument(argument);
    printVariants(kernel["variants"]);
  }
}

absl::Status inspect(const CommandArguments& arguments) {
  WARPSMITH_TRY_ASSIGN(const auto bundle, Bundle::open(arguments.operands[0]));
  const Json description = describe(*bundle);
  if (arguments.has("--json")) {
    std::cout << printableLines(printJson(description)) << "\n";
  } else {
    printTable(description);
  }
  return absl::OkStatus();
}

}  // namespace

Command inspectCommand() {
  return {"inspect",
          "List a bundle's kernels, signatures, variants and launches, and the oldest driver that can run it.",
          {"BUNDLE"},
          {{"--json", "", "Print JSON, with each kernel's spec too."}},
          inspect};
}

}  // namespace warpsmith
