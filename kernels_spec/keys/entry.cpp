#include "kernels_spec/keys/entry.h"

#include "kernels_spec/keys/spelling.h"

namespace warpsmith {

JsonPath JsonPath::member(llvm::StringRef key) const {
  return {file, text.empty() ? key.str() : text + "." + key.str()};
}

JsonPath JsonPath::item(size_t index) const { return {file, text + "[" + std::to_string(index) + "]"}; }

mlir::Location JsonPath::locate(TextPosition position) const {
  const mlir::Location place = mlir::FileLineColLoc::get(file, position.line, position.column);
  return text.empty() ? place : mlir::NameLoc::get(mlir::StringAttr::get(file.getContext(), text), place);
}

mlir::InFlightDiagnostic JsonPath::error(TextPosition position) const { return mlir::emitError(locate(position)); }

mlir::FailureOr<Entry> Entry::parse(const Json& object, std::vector<Key> keys, const JsonPath& path) {
  mlir::FailureOr<Json> checked = normalize(object, Key::object("", std::move(keys), ""), path);
  if (failed(checked)) return mlir::failure();
  return Entry(std::move(*checked), path);
}

const Json& Entry::at(llvm::StringRef key, Json::Kind kind) const {
  const Json* value = object_.find(key);
  if (value == nullptr || !value->is(kind))
    llvm::reportFatalInternalError("'" + key + "' is not read as it is declared");
  return *value;
}

bool Entry::has(llvm::StringRef key) const { return object_.find(key) != nullptr; }

bool Entry::boolean(llvm::StringRef key) const { return at(key, Json::Kind::Boolean).number != 0; }

int64_t Entry::integer(llvm::StringRef key) const { return static_cast<int64_t>(number(key)); }

double Entry::number(llvm::StringRef key) const { return at(key, Json::Kind::Number).number; }

llvm::StringRef Entry::text(llvm::StringRef key) const { return at(key, Json::Kind::Text).text; }

mlir::Type Entry::type(llvm::StringRef key) const { return typeNamed(text(key), context()); }

std::vector<int64_t> Entry::integers(llvm::StringRef key) const {
  std::vector<int64_t> values;
  for (const Json& item : at(key, Json::Kind::List).items) values.push_back(static_cast<int64_t>(item.number));
  return values;
}

Entry Entry::object(llvm::StringRef key) const { return {at(key, Json::Kind::Object), path_.member(key)}; }

std::vector<Entry> Entry::objects(llvm::StringRef key) const {
  std::vector<Entry> entries;
  for (const Json& item : at(key, Json::Kind::List).items) {
    entries.push_back({item, path_.member(key).item(entries.size())});
  }
  return entries;
}

mlir::InFlightDiagnostic Entry::error(llvm::StringRef key) const { return mlir::emitError(location(key)); }

mlir::Location Entry::location(llvm::StringRef key) const {
  const Json* value = object_.find(key);
  return path_.member(key).locate(value != nullptr ? value->position : object_.position);
}

mlir::Location Entry::location() const { return path_.locate(object_.position); }

}  // namespace warpsmith
