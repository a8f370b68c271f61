#include "kernels_spec/models/section.h"

#include <cmath>

#include "kernels_spec/keys/spelling.h"

namespace warpsmith {

void Findings::fail(mlir::StringAttr file, TextPosition position, const llvm::Twine& message) {
  if (!std::exchange(failed, true))
    mlir::emitError(mlir::FileLineColLoc::get(file, position.line, position.column)) << message;
}

Section::Section(const Json* object, mlir::StringAttr file, std::string path, Findings& findings)
    : object_(object), file_(file), path_(std::move(path)), findings_(&findings) {
  if (object == nullptr || object->is(Json::Kind::Object)) return;
  if (!object->is(Json::Kind::Null)) fail(*object, "expected an object, but found " + object->excerpt());
  object_ = nullptr;
}

llvm::ArrayRef<JsonMember> Section::members() const {
  return exists() ? llvm::ArrayRef(object_->members) : llvm::ArrayRef<JsonMember>();
}

std::string Section::pathOf(llvm::StringRef key) const { return path_.empty() ? key.str() : path_ + "." + key.str(); }

const Json* Section::take(llvm::StringRef key) {
  read_.insert(key);
  return exists() ? object_->find(key) : nullptr;
}

const Json* Section::takeKind(llvm::StringRef key, Json::Kind kind, llvm::StringRef wanted) {
  constexpr double kLargest = 1 << 24;
  const Json* value = take(key);
  if (value == nullptr ||
      (value->is(kind) && (kind != Json::Kind::Number || (value->isInteger() && std::abs(value->number) <= kLargest))))
    return value;
  findings_->fail(file_, value->position, pathOf(key) + ": expected " + wanted + ", but found " + value->excerpt());
  return nullptr;
}

std::string Section::word(llvm::StringRef key, llvm::StringRef otherwise) {
  const Json* value = takeKind(key, Json::Kind::Text, "a text");
  return value != nullptr ? foldSpelling(value->text) : otherwise.str();
}

bool Section::flag(llvm::StringRef key, bool otherwise) {
  const Json* value = takeKind(key, Json::Kind::Boolean, "true or false");
  return value != nullptr ? value->number != 0 : otherwise;
}

int64_t Section::integer(llvm::StringRef key, int64_t otherwise) {
  const Json* value = takeKind(key, Json::Kind::Number, "a whole number");
  return value != nullptr ? static_cast<int64_t>(value->number) : otherwise;
}

std::vector<const Json*> Section::texts(llvm::StringRef key) {
  const Json* list = takeKind(key, Json::Kind::List, "a list");
  if (list == nullptr) return {};
  std::vector<const Json*> all;
  for (const Json& item : list->items)
    for (const Json& text : item.is(Json::Kind::List) ? llvm::ArrayRef(item.items) : llvm::ArrayRef(item))
      if (text.is(Json::Kind::Text))
        all.push_back(&text);
      else
        findings_->fail(file_, text.position, pathOf(key) + ": expected a module's name, but found " + text.excerpt());
  return all;
}

Section Section::child(llvm::StringRef key, const Json* value) const { return {value, file_, pathOf(key), *findings_}; }

void Section::reportUnread() const {
  for (const auto& [key, value, position] : members()) {
    const bool isContainer = value.is(Json::Kind::List) || value.is(Json::Kind::Object);
    const bool isEmpty = value.is(Json::Kind::Null) || (isContainer && value.items.empty() && value.members.empty());
    if (!isEmpty && !read_.contains(key) && !key.starts_with('_'))
      findings_->gaps.push_back({pathOf(key), "not understood. Check that it changes nothing about the kernels above"});
  }
}

std::string Section::quote(llvm::StringRef key) const {
  return pathOf(key) + " is " + (has(key) ? object_->find(key)->excerpt() : "missing");
}

void Section::fail(const Json& at, const llvm::Twine& message) const {
  findings_->fail(file_, at.position, path_.empty() ? message : path_ + ": " + message);
}

}  // namespace warpsmith
