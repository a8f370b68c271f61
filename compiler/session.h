#pragma once

#include "dialects/mlir.h"
#include "kernels_spec/message.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/ThreadPool.h"

namespace warpsmith {

/// Every dialect of the pipeline, with its translation to LLVM IR.
DialectRegistry compilerDialects();

/// A context that has every dialect loaded and prints diagnostics to standard error.
class Session {
 public:
  /// With 0 jobs, every core is used.
  explicit Session(unsigned jobs = 0);

  MLIRContext* context() { return &context_; }
  StringAttr text(StringRef value) { return StringAttr::get(&context_, value); }
  /// Diagnostics in `file` will show their line of `text`.
  void quoteFrom(StringAttr file, StringRef text) { sources_[file] = text.str(); }

 private:
  SourceTexts sources_;
  llvm::StringSet<> remarks_;
  llvm::DefaultThreadPool threads_;
  MLIRContext context_;
};

}  // namespace warpsmith
