#include <cmath>

#include "kernels_spec/keys/entry.h"
#include "kernels_spec/keys/spelling.h"
#include "llvm/ADT/StringExtras.h"

namespace warpsmith {
namespace {

constexpr size_t kMaxUnknownKeysShown = 8;

mlir::InFlightDiagnostic mismatch(const Json& value, llvm::StringRef wanted, const JsonPath& path) {
  return path.error(value.position) << "expected " << wanted << ", but found " << value.excerpt();
}

mlir::FailureOr<Json> normalizeNumber(const Json& value, const Key& key, const JsonPath& path) {
  const bool whole = key.kind == Key::Kind::Integer;
  if (!value.is(Json::Kind::Number) || !std::isfinite(value.number) ||
      (whole && std::trunc(value.number) != value.number)) {
    return mismatch(value, whole ? "a whole number" : "a finite number", path)
           << (isQuotedNumber(value) ? "; remove the quotes" : "");
  }
  const auto error = [&] { return path.error(value.position) << value.excerpt(); };
  if (value.number < key.min) return error() << " is less than the minimum of " << Json(key.min).compact();
  if (value.number > key.max) return error() << " is more than the maximum of " << Json(key.max).compact();
  if (whole && static_cast<int64_t>(value.number) % key.multiple != 0) {
    return error() << " is not a multiple of " << key.multiple;
  }
  return Json(value.number == 0 ? 0.0 : value.number);
}

mlir::FailureOr<Json> normalizeChoice(const Json& value, const Key& key, const JsonPath& path) {
  if (!value.is(Json::Kind::Text) && !value.isInteger()) return mismatch(value, listOfChoices(key.choices), path);
  const std::string spelling = value.isInteger() ? value.compact() : value.text;
  const bool isType = key.kind == Key::Kind::Type;
  const std::string word = isType ? canonicalTypeName(spelling) : foldSpelling(spelling);
  if (llvm::is_contained(key.choices, word)) return Json(word);
  // Frameworks have no unsigned e4m3, so they hold such scales as e4m3.
  if (isType && llvm::is_contained(key.choices, "u" + word)) return Json("u" + word);
  // Type names are all near one another, so a guess among them would mislead.
  return path.error(value.position) << value.excerpt() << " is not supported here; "
                                    << (isType ? "expected " + listOfChoices(key.choices)
                                               : suggestion(word, key.choices));
}

mlir::FailureOr<Json> normalizeList(const Json& value, const Key& key, const JsonPath& path) {
  const auto length = static_cast<double>(value.items.size());
  if (!value.is(Json::Kind::List) || length < key.min || length > key.max) {
    const std::string upTo = key.min == key.max ? "" : " to " + Json(key.max).compact();
    return mismatch(value, "a list of " + Json(key.min).compact() + upTo + " values", path);
  }
  Json result = Json::list();
  for (const auto [index, item] : llvm::enumerate(value.items)) {
    mlir::FailureOr<Json> checked = normalize(item, key.fields.front(), path.item(index));
    if (failed(checked)) return mlir::failure();
    result.items.push_back(std::move(*checked));
  }
  return result;
}

mlir::LogicalResult refuseUnknownKeys(const Json& object, const Key& key, const JsonPath& path) {
  std::vector<std::string> names;
  names.reserve(key.fields.size());
  for (const Key& field : key.fields) names.push_back(field.name);
  size_t unknown = 0;
  for (const JsonMember& member : object.members) {
    const bool isNote = member.key.starts_with('_') || member.key.starts_with('$');
    if (isNote || llvm::is_contained(names, member.key)) continue;
    if (++unknown > kMaxUnknownKeysShown) break;
    path.error(member.position) << "unknown key " << Json(member.key).excerpt() << "; "
                                << suggestion(member.key, names);
  }
  return mlir::success(unknown == 0);
}

/// Null when the key has no default.
Json defaultOf(const Key& field, const Json& earlierFields) {
  const Json* source = field.defaultKey.empty() ? nullptr : earlierFields.find(field.defaultKey);
  Json value = source != nullptr ? *source : field.defaultValue;
  value.position = earlierFields.position;
  return value;
}

mlir::FailureOr<Json> normalizeObject(const Json& value, const Key& key, const JsonPath& path) {
  if (!value.is(Json::Kind::Object)) return mismatch(value, "an object", path);
  // A misspelt key is also a missing one, and one message is enough.
  if (failed(refuseUnknownKeys(value, key, path))) return mlir::failure();
  Json result = Json::object();
  result.position = value.position;
  bool valid = true;
  for (const Key& field : key.fields) {
    const Json* written = value.find(field.name);
    const Json given = written != nullptr ? *written : defaultOf(field, result);
    if (!given.is(Json::Kind::Null)) {
      mlir::FailureOr<Json> checked = normalize(given, field, path.member(field.name));
      valid &= succeeded(checked);
      if (succeeded(checked)) result.set(field.name, std::move(*checked));
    } else if (field.required) {
      const std::string choices = field.choices.empty() ? "" : " Give " + listOfChoices(field.choices) + ".";
      path.error(value.position) << "the key \"" << field.name << "\" is missing. " << field.doc << choices;
      valid = false;
    }
  }
  if (!valid) return mlir::failure();
  return result;
}

mlir::FailureOr<Json> normalizeByKind(const Json& value, const Key& key, const JsonPath& path) {
  switch (key.kind) {
    case Key::Kind::Boolean:
      if (!value.is(Json::Kind::Boolean)) return mismatch(value, "true or false", path);
      return value;
    case Key::Kind::Text:
      if (!value.is(Json::Kind::Text)) return mismatch(value, "a string", path);
      return value;
    case Key::Kind::Integer:
    case Key::Kind::Number: return normalizeNumber(value, key, path);
    case Key::Kind::Choice:
    case Key::Kind::Type: return normalizeChoice(value, key, path);
    case Key::Kind::List: return normalizeList(value, key, path);
    case Key::Kind::Object: return normalizeObject(value, key, path);
  }
  llvm_unreachable("unknown kind");
}

}  // namespace

bool isQuotedNumber(const Json& value) {
  double ignored = 0;
  return value.is(Json::Kind::Text) && !value.text.empty() && llvm::to_float(value.text, ignored);
}

mlir::FailureOr<Json> normalize(const Json& value, const Key& key, const JsonPath& path) {
  mlir::FailureOr<Json> result = normalizeByKind(value, key, path);
  if (succeeded(result)) result->position = value.position;
  return result;
}

}  // namespace warpsmith
