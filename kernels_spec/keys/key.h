// One declaration of a spec key gives its parsing, its messages, its stored form and its JSON Schema.
#pragma once

#include <limits>
#include <string>
#include <vector>

#include "kernels_spec/json/json.h"

namespace warpsmith {

/// A key is required unless `orElse`, `orKey` or `optional` says otherwise:
///
///     Key::integer("hidden", 8, 32768, "The width of a row.").multipleOf(8)
///     Key::choice("scoring", {"softmax", "sigmoid"}, "How logits become scores.").orElse("softmax")
struct Key {
  enum class Kind : uint8_t { Boolean, Integer, Number, Text, Choice, Type, List, Object };

  static Key boolean(std::string name, std::string doc);
  static Key integer(std::string name, int64_t min, int64_t max, std::string doc);
  /// Any finite f32, unless `atLeast` narrows it.
  static Key number(std::string name, std::string doc);
  static Key text(std::string name, std::string doc);
  static Key choice(std::string name, std::vector<std::string> choices, std::string doc);
  /// A choice among canonical type names, which also takes their other spellings.
  static Key type(std::string name, std::vector<std::string> choices, std::string doc);
  /// Takes its name and its doc from `element`.
  static Key list(Key element, size_t minLength, size_t maxLength);
  static Key object(std::string name, std::vector<Key> fields, std::string doc);

  Key multipleOf(int64_t factor) &&;
  Key atLeast(double bound) &&;
  Key orElse(Json value) &&;
  /// Defaults to the value of a key declared earlier.
  Key orKey(std::string other) &&;
  /// May be absent; see `Entry::has`.
  Key optional() &&;

  Json schema() const;

  Kind kind;
  std::string name;
  std::string doc;
  /// Of a number, or of a list's length.
  double min = std::numeric_limits<float>::lowest();
  double max = std::numeric_limits<float>::max();
  int64_t multiple = 1;
  std::vector<std::string> choices;
  /// An object's keys, or a list's one element.
  std::vector<Key> fields;
  bool required = true;
  Json defaultValue;
  std::string defaultKey;
};

}  // namespace warpsmith
