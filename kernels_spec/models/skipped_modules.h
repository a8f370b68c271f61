#pragma once

#include "kernels_spec/json/json.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Regex.h"

namespace warpsmith {

/// The modules that a quantiser left alone. It lists them by whole names, parts of names, globs or "re:" patterns.
class SkippedModules {
 public:
  explicit SkippedModules(const Json& quantization);

  /// `module` is named within its layer, as in "self_attn.q_proj".
  bool contains(int64_t layer, llvm::StringRef module) const;

  /// Patterns that could not be read, and so match nothing.
  const std::vector<std::string>& unreadPatterns() const { return unread_; }

 private:
  void add(llvm::StringRef entry);
  bool matches(llvm::StringRef name) const;

  llvm::StringSet<> names_;
  std::vector<llvm::Regex> patterns_;
  std::vector<std::string> unread_;
};

}  // namespace warpsmith
