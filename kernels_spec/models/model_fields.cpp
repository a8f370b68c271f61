#include "kernels_spec/models/model_fields.h"

#include "kernels_spec/keys/spelling.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/GlobPattern.h"

namespace warpsmith {
namespace {

void acceptWordsOfFormulas(const Json& value, Section& config) {
  const auto isInWord = [](char c) { return llvm::isAlnum(c) || c == '_'; };
  if (llvm::StringRef rest = value.text; rest.starts_with('='))
    while (!(rest = rest.drop_until(isInWord)).empty()) {
      config.accept(rest.take_while(isInWord));
      rest = rest.drop_while(isInWord);
    }
  for (const Json& item : value.items) acceptWordsOfFormulas(item, config);
  for (const JsonMember& member : value.members) acceptWordsOfFormulas(member.value, config);
}

}  // namespace

void checkModelFields(Section config, const Json& family) {
  for (const Json& expectation : family.find("expects")->items)
    for (const auto& [key, allowed, position] : expectation.members) {
      const Json* given = config.take(key);
      if (given == nullptr) continue;
      for (const Json& value : given->is(Json::Kind::List) ? llvm::ArrayRef(given->items) : llvm::ArrayRef(*given)) {
        if (llvm::is_contained(allowed.items, value)) continue;
        const auto choices = llvm::map_to_vector(allowed.items, [](const Json& choice) { return choice.compact(); });
        config.fail(value, key + ": " + value.excerpt() + " is not understood in this family; expected " +
                               listOfChoices(choices));
      }
    }
  acceptWordsOfFormulas(family, config);
  for (const Json& glob : family.find("irrelevant_fields")->items) {
    const llvm::GlobPattern pattern = llvm::cantFail(llvm::GlobPattern::create(glob.text));
    for (const JsonMember& field : config.members())
      if (pattern.match(field.key)) config.accept(llvm::StringRef(field.key));
  }
  config.reportUnread();
}

}  // namespace warpsmith
