// The small language in which families/ derives kernels from a config. docs/models.md describes it.
#pragma once

#include <optional>

#include "kernels_spec/json/json.h"
#include "llvm/Support/Error.h"

namespace warpsmith {

/// A config's fault. Without a position it belongs to the file as a whole.
struct ConfigFault {
  std::string message;
  TextPosition position;
};

/// Evaluates formulas, and keeps the first fault. After one, values are null and mean nothing.
class Formulas {
 public:
  /// A name is looked up among the bound values, then `definitions`, the layer's own fields, and those of `configs`.
  Formulas(const Json& definitions, std::vector<const Json*> configs)
      : definitions_(definitions), configs_(std::move(configs)) {}

  void bind(llvm::StringRef name, Json value) { bound_.set(name, std::move(value)); }
  void bindRanks(int64_t tensor, int64_t expert);
  /// Its own fields are its entry of the config's `per_layer_config`.
  void bindLayer(int64_t layer);

  /// Replaces each string that starts with '=' by its value. An object whose "when" is false is dropped from its list,
  /// a list within a list is spliced in, and so is the object at the key "...".
  Json expand(const Json& pattern);
  /// True when `object` has no "when".
  bool applies(const Json& object);
  /// The value of a name that must have one.
  Json get(llvm::StringRef name);

  void fail(std::string message, TextPosition position = {});
  const std::optional<ConfigFault>& fault() const { return fault_; }

 private:
  class Evaluator;

  /// Enters an operand. Past the limit of nesting it fails, and so does every later call.
  bool descend();

  const Json& definitions_;
  std::vector<const Json*> configs_;
  const Json* layerConfig_ = nullptr;
  Json bound_ = Json::object();
  std::optional<ConfigFault> fault_;
  size_t depth_ = 0;
  bool isTooDeep_ = false;
};

}  // namespace warpsmith
