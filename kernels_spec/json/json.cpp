#include "kernels_spec/json/json.h"

#include <array>
#include <charconv>
#include <cmath>

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/JSON.h"

namespace warpsmith {
namespace {

constexpr size_t kLineWidth = 120;
constexpr size_t kExcerptWidth = 60;

std::string quoted(llvm::StringRef text) {
  std::string out;
  llvm::raw_string_ostream(out) << llvm::json::Value(llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text));
  return out;
}

std::string numberText(const Json& value) {
  if (value.isInteger()) return std::to_string(static_cast<int64_t>(value.number));
  if (std::isnan(value.number)) return "NaN";
  if (std::isinf(value.number)) return value.number < 0 ? "-Infinity" : "Infinity";
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), value.number).ptr};
}

/// `taken` columns of the first line are already used.
std::string wrapped(const Json& value, size_t indent, size_t taken) {
  std::string line = value.compact();
  if (taken + line.size() < kLineWidth || (value.items.empty() && value.members.empty())) return line;
  const std::string margin(indent + 2, ' ');
  std::vector<std::string> lines;
  lines.reserve(value.items.size() + value.members.size());
  for (const Json& item : value.items) lines.push_back(margin + wrapped(item, margin.size(), margin.size()));
  for (const JsonMember& member : value.members) {
    const std::string label = margin + quoted(member.key) + ": ";
    lines.push_back(label + wrapped(member.value, margin.size(), label.size()));
  }
  return line.front() + ("\n" + llvm::join(lines, ",\n")) + "\n" + std::string(indent, ' ') + line.back();
}

bool sameMembers(const Json& left, const Json& right) {
  llvm::StringMap<const Json*> values;
  for (const JsonMember& member : right.members) values[member.key] = &member.value;
  return left.members.size() == right.members.size() && llvm::all_of(left.members, [&](const JsonMember& member) {
           const Json* other = values.lookup(member.key);
           return other != nullptr && *other == member.value;
         });
}

}  // namespace

Json Json::list() { return list({}); }

Json Json::list(std::vector<Json> items) {
  Json value;
  value.kind = Kind::List;
  value.items = std::move(items);
  return value;
}

Json Json::object() { return object({}); }

Json Json::object(std::vector<JsonMember> members) {
  Json value;
  value.kind = Kind::Object;
  value.members = std::move(members);
  return value;
}

bool Json::isInteger() const { return is(Kind::Number) && std::abs(number) <= 0x1p53 && number == std::trunc(number); }

const Json* Json::find(llvm::StringRef key) const {
  const auto member = llvm::find_if(members, [&](const JsonMember& candidate) { return candidate.key == key; });
  return member == members.end() || member->value.is(Kind::Null) ? nullptr : &member->value;
}

void Json::set(llvm::StringRef key, Json value) {
  const auto member = llvm::find_if(members, [&](const JsonMember& candidate) { return candidate.key == key; });
  (member == members.end() ? members.emplace_back(JsonMember{key.str()}) : *member).value = std::move(value);
}

bool Json::operator==(const Json& other) const {
  const bool sameNumber = number == other.number || (std::isnan(number) && std::isnan(other.number));
  return kind == other.kind && sameNumber && text == other.text && items == other.items && sameMembers(*this, other);
}

std::string Json::compact() const {
  std::vector<std::string> parts;
  switch (kind) {
    case Kind::Null: return "null";
    case Kind::Boolean: return number != 0 ? "true" : "false";
    case Kind::Number: return numberText(*this);
    case Kind::Text: return quoted(text);
    case Kind::List:
      for (const Json& item : items) parts.push_back(item.compact());
      return "[" + llvm::join(parts, ", ") + "]";
    case Kind::Object:
      for (const JsonMember& member : members) parts.push_back(quoted(member.key) + ": " + member.value.compact());
      return "{" + llvm::join(parts, ", ") + "}";
  }
  llvm_unreachable("unknown kind");
}

std::string Json::pretty() const { return wrapped(*this, 0, 0); }

std::string Json::excerpt() const {
  std::string line = compact();
  if (line.size() <= kExcerptWidth) return line;
  size_t end = kExcerptWidth;
  while ((line[end] & 0xC0) == 0x80) --end;
  return line.substr(0, end) + "...";
}

}  // namespace warpsmith
