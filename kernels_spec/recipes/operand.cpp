#include "kernels_spec/recipes/operand.h"

#include "mlir/IR/BuiltinTypes.h"

namespace warpsmith {

Key operandKey(std::string name, std::string doc) {
  return Key::object(
      std::move(name),
      {Key::type("type", {"e4m3", "e5m2", "e3m2", "e2m3", "e2m1"}, "The type of the elements."),
       Key::list(Key::integer("block", 1, 1 << 20, "The rows and the columns that share one scale."), 2, 2),
       Key::type("scale", {"f32", "ue8m0", "ue4m3"}, "The type of the scales."),
       Key::choice("scale_layout", {"strided", "packed_i32", "swizzled_128x4"}, "How the scales lie in memory.")
           .orElse("strided")},
      std::move(doc));
}

Key factorKey(std::string name, std::string doc) {
  Key key = operandKey(std::move(name), std::move(doc));
  for (Key& field : key.fields) {
    if (field.name == "type") field.choices.insert(field.choices.end(), {"u4", "bf16", "f16"});
    if (field.name == "scale") field.choices.insert(field.choices.end(), {"bf16", "f16"});
    if (field.name == "block" || field.name == "scale") field.required = false;
  }
  key.fields.push_back(Key::boolean("zero_point", "Each block of u4 has a zero point in place of 8.").optional());
  return key;
}

Operand::Operand(const Entry& description)
    : type(description.type("type")),
      scale(description.has("scale") ? description.type("scale") : mlir::Type()),
      hasZeroPoint(description.has("zero_point") && description.boolean("zero_point")),
      scaleLayout(description.text("scale_layout")) {
  if (!description.has("block")) return;
  blockRows = description.integers("block")[0];
  blockK = description.integers("block")[1];
}

bool Operand::hasGlobalScale() const { return mlir::isa_and_present<mlir::Float8E4M3FNType>(scale); }

}  // namespace warpsmith
