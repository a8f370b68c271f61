#include "kernels_spec/models/skipped_modules.h"

#include "llvm/ADT/StringExtras.h"

namespace warpsmith {
namespace {

constexpr size_t kMaxPatterns = 2048;
constexpr size_t kMaxPatternBytes = 512;

std::string replaceAll(llvm::StringRef text, llvm::StringRef from, llvm::StringRef to) {
  return llvm::join(llvm::split(text, from), to);
}

/// Python's syntax, as far as POSIX has an equal. Counted repeats and back-references could take unbounded time.
std::optional<std::string> fromPython(llvm::StringRef pattern) {
  if (llvm::Regex(R"([{]|\\[^d.])").match(pattern)) return std::nullopt;
  return "^(" + replaceAll(replaceAll(replaceAll(pattern, "\\d", "[0-9]"), "(?:", "("), "*?", "*") + ")";
}

std::string fromGlob(llvm::StringRef glob) {
  return "(^|\\.)" + replaceAll(llvm::Regex::escape(glob), "\\*", ".*") + "($|\\.)";
}

}  // namespace

SkippedModules::SkippedModules(const Json& quantization) {
  for (const char* key : {"modules_to_not_convert", "ignored_layers", "ignore", "exclude_modules"}) {
    const Json* list = quantization.find(key);
    if (list == nullptr) continue;
    for (const Json& entry : list->items) add(entry.text);
  }
}

void SkippedModules::add(llvm::StringRef entry) {
  const bool isRegex = entry.starts_with("re:");
  if (!isRegex && !entry.contains('*')) {
    names_.insert(entry);
    return;
  }
  if (patterns_.size() < kMaxPatterns && entry.size() <= kMaxPatternBytes) {
    const std::optional<std::string> source = isRegex ? fromPython(entry.drop_front(3)) : fromGlob(entry);
    if (llvm::Regex pattern(source.value_or("(")); pattern.isValid()) {
      patterns_.push_back(std::move(pattern));
      return;
    }
  }
  unread_.push_back(entry.str());
}

bool SkippedModules::matches(llvm::StringRef name) const {
  // Any run of whole components: "gate" is not "gate_proj".
  for (llvm::StringRef tail = name; !tail.empty(); tail = tail.split('.').second) {
    for (llvm::StringRef run = tail;; run = run.rsplit('.').first) {
      if (names_.contains(run)) return true;
      if (!run.contains('.')) break;
    }
  }
  return llvm::any_of(patterns_, [&](const llvm::Regex& pattern) { return pattern.match(name); });
}

bool SkippedModules::contains(int64_t layer, llvm::StringRef module) const {
  const std::string inModel = ".layers." + std::to_string(layer) + "." + module.str();
  return matches("model" + inModel) || matches("language_model.model" + inModel) ||
         matches("model.language_model" + inModel);
}

}  // namespace warpsmith
