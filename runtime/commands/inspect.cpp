// `inspect` builds one JSON description of a bundle, and prints either that or a table made from it.
#include <iostream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "runtime/commands/commands.h"
#include "runtime/commands/json.h"
#include "runtime/core/bundle.h"
#include "runtime/core/stored.h"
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

Json describe(const fb::Launch& launch, const fb::Code& code) {
  const auto ifAssembled = [&](uint32_t value) { return hasCubin(code) ? Json(value) : Json(); };
  return {{"symbol", code.symbol()->str()},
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
      launches.push_back(describe(*launch, *bundle.code()->Get(launch->code())));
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
  if (value.is_string()) return value.get<std::string>();
  if (!value.is_array()) return value.dump();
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
  int width = 7;
  for (const Json& variant : variants) width = std::max(width, static_cast<int>(text(variant["name"]).size()));
  const auto row = [&](const auto&... cells) {
    std::cout << absl::StreamFormat("  %3s %-*s %-8s %8s %10s %8s %7s\n", cells...);
  };
  row("#", width, "variant", "arch", "threads", "registers", "shared", "spills");
  for (size_t i = 0; i < variants.size(); ++i) {
    for (const Json& launch : variants[i]["launches"]) {
      row(absl::StrCat(i), width, text(variants[i]["name"]), text(variants[i]["arch"]), text(launch["threads"]),
          text(launch["registers"]), text(launch["shared_bytes"]), text(launch["spill_bytes"]));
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
    std::cout << printJson(description) << "\n";
  } else {
    printTable(description);
  }
  return absl::OkStatus();
}

}  // namespace

Command inspectCommand() {
  return {"inspect",
          "List a bundle's kernels, signatures and variants, and the oldest driver that can run it.",
          {"BUNDLE"},
          {{"--json", "", "Print JSON, with each kernel's spec too."}},
          inspect};
}

}  // namespace warpsmith
