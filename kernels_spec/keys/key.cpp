#include "kernels_spec/keys/key.h"

namespace warpsmith {
namespace {

Json objectSchema(const Key& key) {
  Json properties = Json::object();
  Json required = Json::list();
  for (const Key& field : key.fields) {
    properties.set(field.name, field.schema());
    if (field.required) required.items.emplace_back(field.name);
  }
  return Json::object({{"type", "object"},
                       {"properties", properties},
                       {"required", required},
                       {"patternProperties", Json::object({{"^[_$]", true}})},
                       {"additionalProperties", false}});
}

Json valueSchema(const Key& key) {
  switch (key.kind) {
    case Key::Kind::Boolean: return Json::object({{"type", "boolean"}});
    case Key::Kind::Text: return Json::object({{"type", "string"}});
    case Key::Kind::Integer: return Json::object({{"type", "integer"}, {"minimum", key.min}, {"maximum", key.max}});
    case Key::Kind::Number: return Json::object({{"type", "number"}, {"minimum", key.min}, {"maximum", key.max}});
    case Key::Kind::Choice:
    case Key::Kind::Type: return Json::object({{"enum", Json::list({key.choices.begin(), key.choices.end()})}});
    case Key::Kind::List:
      return Json::object({{"type", "array"},
                           {"items", valueSchema(key.fields.front())},
                           {"minItems", key.min},
                           {"maxItems", key.max}});
    case Key::Kind::Object: return objectSchema(key);
  }
  llvm_unreachable("unknown kind");
}

}  // namespace

Key Key::boolean(std::string name, std::string doc) { return {Kind::Boolean, std::move(name), std::move(doc)}; }

Key Key::integer(std::string name, int64_t min, int64_t max, std::string doc) {
  return {Kind::Integer, std::move(name), std::move(doc), static_cast<double>(min), static_cast<double>(max)};
}

Key Key::number(std::string name, std::string doc) { return {Kind::Number, std::move(name), std::move(doc)}; }

Key Key::text(std::string name, std::string doc) { return {Kind::Text, std::move(name), std::move(doc)}; }

Key Key::choice(std::string name, std::vector<std::string> choices, std::string doc) {
  return {.kind = Kind::Choice, .name = std::move(name), .doc = std::move(doc), .choices = std::move(choices)};
}

Key Key::type(std::string name, std::vector<std::string> choices, std::string doc) {
  return {.kind = Kind::Type, .name = std::move(name), .doc = std::move(doc), .choices = std::move(choices)};
}

Key Key::list(Key element, size_t minLength, size_t maxLength) {
  Key key{Kind::List, element.name, element.doc, static_cast<double>(minLength), static_cast<double>(maxLength)};
  key.fields.push_back(std::move(element));
  return key;
}

Key Key::object(std::string name, std::vector<Key> fields, std::string doc) {
  return {.kind = Kind::Object, .name = std::move(name), .doc = std::move(doc), .fields = std::move(fields)};
}

Key Key::multipleOf(int64_t factor) && {
  multiple = factor;
  return std::move(*this);
}

Key Key::atLeast(double bound) && {
  min = bound;
  return std::move(*this);
}

Key Key::orElse(Json value) && {
  defaultValue = std::move(value);
  return std::move(*this).optional();
}

Key Key::orKey(std::string other) && {
  defaultKey = std::move(other);
  return std::move(*this).optional();
}

Key Key::optional() && {
  required = false;
  return std::move(*this);
}

Json Key::schema() const {
  Json result = valueSchema(*this);
  result.set("description", defaultKey.empty() ? doc : doc + " Defaults to `" + defaultKey + "`.");
  if (multiple != 1) result.set("multipleOf", multiple);
  if (!defaultValue.is(Json::Kind::Null)) result.set("default", defaultValue);
  return result;
}

}  // namespace warpsmith
