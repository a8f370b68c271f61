// An object of a config, which remembers the fields that were read, so that the others can be reported.
#pragma once

#include "kernels_spec/json/json.h"
#include "llvm/ADT/StringSet.h"
#include "mlir/IR/Diagnostics.h"

namespace warpsmith {

/// A line of the report on what a plan leaves out.
struct Gap {
  std::string what;
  std::string why;
};

/// What reading a checkpoint's files has turned up.
struct Findings {
  /// Only the first is shown, since later ones mostly follow from it.
  void fail(mlir::StringAttr file, TextPosition position, const llvm::Twine& message);

  bool failed = false;
  std::vector<Gap> gaps;
};

/// A value of the wrong kind is an error. An absent object is an empty section.
class Section {
 public:
  Section(const Json* object, mlir::StringAttr file, std::string path, Findings& findings);

  [[nodiscard]] bool exists() const { return object_ != nullptr; }
  [[nodiscard]] bool has(llvm::StringRef key) const { return exists() && object_->find(key) != nullptr; }
  [[nodiscard]] llvm::ArrayRef<JsonMember> members() const;
  [[nodiscard]] const std::string& path() const { return path_; }

  /// Null if it is absent or null.
  const Json* take(llvm::StringRef key);
  /// In its folded spelling.
  std::string word(llvm::StringRef key, llvm::StringRef otherwise = "");
  bool flag(llvm::StringRef key, bool otherwise);
  int64_t integer(llvm::StringRef key, int64_t otherwise);
  /// A list of texts, or of lists of them.
  std::vector<const Json*> texts(llvm::StringRef key);
  Section section(llvm::StringRef key) { return child(key, take(key)); }
  /// For the value of one of `members`.
  [[nodiscard]] Section child(llvm::StringRef key, const Json* value) const;

  /// These are known to change nothing about a kernel.
  void accept(llvm::ArrayRef<llvm::StringRef> keys) { read_.insert_range(keys); }
  /// Adds a line to the report for each field that says something, and was neither read nor accepted.
  void reportUnread() const;
  /// "PATH.KEY is VALUE", for a message.
  [[nodiscard]] std::string quote(llvm::StringRef key) const;
  void fail(const Json& at, const llvm::Twine& message) const;

 private:
  [[nodiscard]] std::string pathOf(llvm::StringRef key) const;
  const Json* takeKind(llvm::StringRef key, Json::Kind kind, llvm::StringRef wanted);

  const Json* object_;
  mlir::StringAttr file_;
  std::string path_;
  Findings* findings_;
  llvm::StringSet<> read_;
};

}  // namespace warpsmith
