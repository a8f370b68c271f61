#pragma once

#include <string>
#include <utility>

#include "gtest/gtest.h"
#include "kernels_spec/json/json.h"
#include "kernels_spec/message.h"
#include "kernels_spec/text_file.h"

namespace warpsmith {

/// Collects what the user would be told.
class MessageTest : public testing::Test {
 protected:
  mlir::FailureOr<Json> parse(llvm::StringRef bytes) {
    const mlir::FailureOr<std::string> text = decodeText(bytes, file());
    if (failed(text)) return mlir::failure();
    return parseJson(*text, file());
  }
  mlir::StringAttr file() { return mlir::StringAttr::get(&context_, "a.json"); }
  std::string takeMessages() { return std::exchange(messages_, ""); }

 private:
  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  std::string messages_;
  mlir::ScopedDiagnosticHandler handler_{
      &context_, [this](mlir::Diagnostic& diagnostic) { messages_ += formatMessage(diagnostic); }};
};

}  // namespace warpsmith
