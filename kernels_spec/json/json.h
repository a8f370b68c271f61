// JSON values that remember where they were written, which no library's parser gives us.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <vector>

#include "mlir/IR/BuiltinAttributes.h"

namespace warpsmith {

/// Counted from 1, in characters. Line 0 marks a value that no file holds.
struct TextPosition {
  unsigned line = 0;
  unsigned column = 0;
};

struct JsonMember;

struct Json {
  enum class Kind : uint8_t { Null, Boolean, Number, Text, List, Object };

  Json();
  template <typename T>
    requires std::is_arithmetic_v<T>
  Json(T value);
  template <std::convertible_to<llvm::StringRef> T>
  Json(const T& value);
  static Json list();
  static Json list(std::vector<Json> items);
  static Json object();
  static Json object(std::vector<JsonMember> members);

  bool is(Kind expected) const { return kind == expected; }
  bool isInteger() const;
  /// The member's value, or nullptr when it is absent or null.
  const Json* find(llvm::StringRef key) const;
  /// Adds or replaces a member.
  void set(llvm::StringRef key, Json value);
  /// The order of members and all positions are ignored.
  bool operator==(const Json& other) const;

  /// On one line.
  std::string compact() const;
  /// Over as many lines as it takes to keep each one short.
  std::string pretty() const;
  /// Short enough for a message.
  std::string excerpt() const;

  Kind kind = Kind::Null;
  /// Also holds a boolean.
  double number = 0;
  std::string text;
  std::vector<Json> items;
  std::vector<JsonMember> members;
  TextPosition position;
};

struct JsonMember {
  std::string key;
  Json value;
  TextPosition position;
};

inline Json::Json() = default;

template <typename T>
  requires std::is_arithmetic_v<T>
Json::Json(T value) : kind(std::same_as<T, bool> ? Kind::Boolean : Kind::Number), number(static_cast<double>(value)) {}

template <std::convertible_to<llvm::StringRef> T>
Json::Json(const T& value) : kind(Kind::Text), text(llvm::StringRef(value).str()) {}

/// Parses decoded text (see text_file.h). Beyond the standard it takes comments, trailing commas, NaN, Infinity, and a
/// key that is repeated with the same value.
mlir::FailureOr<Json> parseJson(llvm::StringRef text, mlir::StringAttr file);

mlir::FailureOr<Json> readJsonFile(mlir::StringAttr path);

}  // namespace warpsmith
