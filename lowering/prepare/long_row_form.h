#pragma once

#include "dialects/fuse/ops.h"

namespace warpsmith {

/// Marks a chain that computes what another kernel does, for calls whose rows are long. It becomes the first
/// variant of that kernel.
///
///     long_row_form = {of = "softmax", least = {N = 8192}, most = {}}
struct LongRowForm {
  static constexpr StringLiteral kAttribute = "long_row_form";

  /// Nothing if the op has no such attribute, or a malformed one.
  static std::optional<LongRowForm> of(Operation* op) {
    const auto fields = op->getAttrOfType<DictionaryAttr>(kAttribute);
    if (!fields || !fields.getAs<StringAttr>("of") || !fields.getAs<DictionaryAttr>("least")) return std::nullopt;
    return LongRowForm{fields.getAs<StringAttr>("of"), fields.getAs<DictionaryAttr>("least"),
                       fields.getAs<DictionaryAttr>("most")};
  }

  void attachTo(Operation* op) const {
    Builder b(op);
    op->setAttr(kAttribute, b.getDictionaryAttr({{"of", kernel},
                                                 {"least", least.getDictionary(b.getContext())},
                                                 {"most", most.getDictionary(b.getContext())}}));
  }

  StringAttr kernel;
  /// The least that each named size must be.
  NamedAttrList least;
  /// Beyond these sizes it is right, but not preferred.
  NamedAttrList most;
};

}  // namespace warpsmith
