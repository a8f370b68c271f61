#pragma once

#include "dialects/registry.h"
#include "kernels_spec/json/json.h"
#include "kernels_spec/message.h"
#include "kernels_spec/text_file.h"

namespace warpsmith {

/// A fuzzer's bytes as a JSON file. Each has a context of its own, since a context never frees what it holds.
class JsonInput {
 public:
  JsonInput(const uint8_t* data, size_t size) {
    context_.getDiagEngine().registerHandler([](mlir::Diagnostic& diagnostic) { formatMessage(diagnostic); });
    const mlir::FailureOr<std::string> text = decodeText({reinterpret_cast<const char*>(data), size}, file());
    if (succeeded(text)) value = parseJson(*text, file());
  }

  mlir::StringAttr file() { return mlir::StringAttr::get(&context_, "input.json"); }

  void loadDialects() {
    mlir::DialectRegistry registry;
    registerDialects(registry);
    context_.appendDialectRegistry(registry);
    context_.getOrLoadDialect("fuse");
  }

  std::optional<Json> value;

 private:
  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
};

}  // namespace warpsmith

/// MLIR's allocator is half in our instrumented code and half in its library, and the halves disagree about poison.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::used]] inline const char* __asan_default_options() { return "allow_user_poisoning=0"; }
