#include "kernels_spec/models/quantization/module_list.h"

#define PCRE2_CODE_UNIT_WIDTH 8  // NOLINT(cppcoreguidelines-macro-usage)
#include <fnmatch.h>
#include <pcre2.h>

#include <array>

#include "kernels_spec/limits.h"
#include "llvm/ADT/StringExtras.h"

namespace warpsmith {
namespace {

/// Far more than any sensible pattern takes on a module's name.
constexpr uint32_t kMostMatchSteps = 20'000;

bool isPlain(llvm::StringRef text) {
  return llvm::all_of(text, [](char c) { return llvm::isAlnum(c) || c == '_' || c == '.' || c == '-'; });
}

/// As Python's fnmatch reads it, on the module or on any that holds it.
bool matchesGlob(const std::string& glob, const std::string& name) {
  return fnmatch(glob.c_str(), name.c_str(), FNM_NOESCAPE) == 0 ||
         fnmatch((glob + ".*").c_str(), name.c_str(), FNM_NOESCAPE) == 0;
}

}  // namespace

/// PCRE2 reads what Python's `re` does, look-aheads included.
class ModuleList::Regex {
 public:
  Regex(Section owner, const Json& entry, llvm::StringRef regex) : owner_(std::move(owner)), entry_(&entry) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(regex.bytes_begin(), regex.size(), PCRE2_ANCHORED, &error, &offset, nullptr));
    if (!code_) fail(error);
    pcre2_set_match_limit(limits_.get(), kMostMatchSteps);
  }

  bool matches(llvm::StringRef name) {
    if (!code_) return false;
    const int result = pcre2_match(code_.get(), name.bytes_begin(), name.size(), 0, 0, match_.get(), limits_.get());
    if (result < PCRE2_ERROR_NOMATCH) fail(result);
    return result >= 0;
  }

 private:
  template <class T>
  using Owned = std::unique_ptr<T, void (*)(T*)>;

  void fail(int error) {
    std::array<PCRE2_UCHAR, 256> text{};
    const int length = pcre2_get_error_message(error, text.data(), text.size());
    owner_.fail(*entry_, "the pattern " + entry_->excerpt() + " cannot be read: " +
                             llvm::toStringRef(llvm::ArrayRef(text).take_front(std::max(length, 0))));
    code_.reset();
  }

  Section owner_;
  const Json* entry_;
  Owned<pcre2_code> code_{nullptr, pcre2_code_free};
  Owned<pcre2_match_data> match_{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> limits_{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

ModuleList::ModuleList(Rules rules) : rules_(rules) {}
ModuleList::ModuleList(ModuleList&&) noexcept = default;
ModuleList& ModuleList::operator=(ModuleList&&) noexcept = default;
ModuleList::~ModuleList() = default;

void ModuleList::add(Section& owner, llvm::ArrayRef<llvm::StringRef> keys) {
  for (const llvm::StringRef key : keys)
    for (const Json* entry : owner.texts(key)) add(owner, *entry);
}

void ModuleList::add(const Section& owner, const Json& entry) {
  llvm::StringRef text = entry.text;
  // No module has a NUL in its name, and fnmatch would stop at it.
  if (text.empty() || text.contains('\0')) return;
  const llvm::StringRef afterExperts = text.split("experts").second.ltrim("\\.");
  tellsExpertsApart_ |= !afterExperts.empty() && !llvm::isAlpha(afterExperts.front()) && afterExperts.front() != '*';
  const bool isRegex = rules_ == Rules::Regexes || (rules_ != Rules::Substrings && text.consume_front("re:"));
  if (!isRegex && (isPlain(text) || rules_ == Rules::Exact || rules_ == Rules::Substrings)) {
    plain_.try_emplace(text, &entry);
    if (rules_ == Rules::Substrings) lengths_.insert(text.size());
    return;
  }
  const bool isGlob = !isRegex && (rules_ == Rules::Globs || text.starts_with('*'));
  if (llvm::StringRef start = text; isGlob && start.consume_back("*") && isPlain(start)) {
    starts_.try_emplace(start, &entry);
    lengths_.insert(start.size());
  } else if (patterns_.size() == kMaxModulePatterns) {
    owner.fail(entry, "a list has more than the limit of " + llvm::Twine(kMaxModulePatterns) + " patterns");
  } else {
    patterns_.push_back({&entry, text.str(), isGlob ? nullptr : std::make_unique<Regex>(owner, entry, text)});
  }
}

const Json* ModuleList::findPlain(llvm::StringRef name) const {
  if (plain_.empty()) return nullptr;
  if (rules_ == Rules::Exact) return plain_.lookup(name);
  if (rules_ == Rules::Substrings) {
    for (const size_t length : lengths_)
      for (size_t first = 0; first + length <= name.size(); ++first)
        if (const Json* entry = plain_.lookup(name.substr(first, length))) return entry;
    return nullptr;
  }
  // "gate" is not "gate_proj".
  for (llvm::StringRef tail = name; !tail.empty(); tail = tail.split('.').second)
    for (llvm::StringRef run = tail;; run = run.rsplit('.').first) {
      if (const Json* entry = plain_.lookup(run)) return entry;
      if (!run.contains('.')) break;
    }
  return nullptr;
}

const Json* ModuleList::find(const ModuleNames& module) const {
  for (const std::string& name : llvm::concat<const std::string>(module.own, module.fused))
    if (const Json* entry = findPlain(name)) return entry;
  for (const llvm::StringRef name : module.own)
    for (const size_t length : lengths_)
      if (const Json* entry = starts_.lookup(name.take_front(length))) return entry;
  for (const Pattern& pattern : patterns_)
    for (const std::string& name : module.own)
      if (pattern.regex ? pattern.regex->matches(name) : matchesGlob(pattern.text, name)) return pattern.entry;
  return nullptr;
}

}  // namespace warpsmith
