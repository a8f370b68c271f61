#pragma once

#include <string>
#include <vector>

#include "kernels_spec/keys/key.h"
#include "mlir/IR/Diagnostics.h"

namespace warpsmith {

/// Where a value stands: its file, and its path from the root, such as "kernels[2].top_k".
struct JsonPath {
  mlir::StringAttr file;
  std::string text;

  JsonPath member(llvm::StringRef key) const;
  JsonPath item(size_t index) const;
  mlir::Location locate(TextPosition position) const;
  mlir::InFlightDiagnostic error(TextPosition position) const;
};

/// Checks a value against its declaration and reports every fault. The result has canonical spellings, and objects
/// have their defaults, in the declared order.
mlir::FailureOr<Json> normalize(const Json& value, const Key& key, const JsonPath& path);

/// Such as "8", which is text.
bool isQuotedNumber(const Json& value);

/// A checked JSON object. Reading a key that it does not have is a bug in the caller.
class Entry {
 public:
  static mlir::FailureOr<Entry> parse(const Json& object, std::vector<Key> keys, const JsonPath& path);

  /// False only for an `optional` key that was left out.
  bool has(llvm::StringRef key) const;
  bool boolean(llvm::StringRef key) const;
  int64_t integer(llvm::StringRef key) const;
  double number(llvm::StringRef key) const;
  /// Also a choice, or a type's canonical name.
  llvm::StringRef text(llvm::StringRef key) const;
  mlir::Type type(llvm::StringRef key) const;
  std::vector<int64_t> integers(llvm::StringRef key) const;
  Entry object(llvm::StringRef key) const;
  std::vector<Entry> objects(llvm::StringRef key) const;

  /// `return entry.error("top_k") << k << " is more than ...";`
  mlir::InFlightDiagnostic error(llvm::StringRef key) const;
  mlir::Location location() const;
  /// Of the object itself if the key was left out. An op that has it blames the key for the lowering's errors.
  mlir::Location location(llvm::StringRef key) const;
  mlir::MLIRContext* context() const { return path_.file.getContext(); }
  const Json& json() const { return object_; }

 private:
  Entry(Json object, JsonPath path) : object_(std::move(object)), path_(std::move(path)) {}
  const Json& at(llvm::StringRef key, Json::Kind kind) const;

  Json object_;
  JsonPath path_;
};

}  // namespace warpsmith
