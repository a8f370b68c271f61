// Lists of modules, which every quantiser writes by rules of its own.
#pragma once

#include <memory>
#include <set>

#include "kernels_spec/models/section.h"

namespace warpsmith {

/// One module of a checkpoint, as a quantiser's lists may call it.
struct ModuleNames {
  /// Its own name, under each prefix that the model's wrappers may give it.
  std::vector<std::string> own;
  /// What a server calls the module that it is fused into. Only a plain entry can mean one of these.
  std::vector<std::string> fused;
  bool isExpert = false, isHead = false;
};

class ModuleList {
 public:
  enum class Rules : uint8_t {
    /// A run of whole components, or a regex that matches from the start, as transformers and the servers read FP8's.
    Components,
    /// compressed-tensors: the whole name, or "re:" and a regex. A module's children are not meant.
    Exact,
    /// ModelOpt: a glob on the module or on any that holds it.
    Globs,
    /// AutoAWQ and GPTQ: any part of the name.
    Substrings,
    /// GPTQModel's overrides: a regex that matches from the start.
    Regexes,
  };

  explicit ModuleList(Rules rules);
  ModuleList(ModuleList&&) noexcept;
  ModuleList& operator=(ModuleList&&) noexcept;
  ~ModuleList();

  /// A pattern that cannot be read is an error of `owner`.
  void add(const Section& owner, const Json& entry);
  /// All entries of the lists at these keys.
  void add(Section& owner, llvm::ArrayRef<llvm::StringRef> keys);

  /// The plain entry, or else the first pattern, that means the module. Null if none does.
  [[nodiscard]] const Json* find(const ModuleNames& module) const;
  [[nodiscard]] bool contains(const ModuleNames& module) const { return find(module) != nullptr; }
  /// Whether an entry may mean some experts of a layer and not the others.
  [[nodiscard]] bool tellsExpertsApart() const { return tellsExpertsApart_; }

 private:
  class Regex;
  struct Pattern {
    const Json* entry;
    std::string text;
    /// Null for a glob.
    std::unique_ptr<Regex> regex;
  };

  [[nodiscard]] const Json* findPlain(llvm::StringRef name) const;

  Rules rules_;
  /// `starts_` has the globs whose one wildcard is at their end.
  llvm::StringMap<const Json*> plain_, starts_;
  /// The lengths of the keys that may end anywhere in a name.
  std::set<size_t> lengths_;
  std::vector<Pattern> patterns_;
  bool tellsExpertsApart_ = false;
};

}  // namespace warpsmith
