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

Operand::Operand(const Entry& description)
    : type(description.type("type")),
      blockRows(description.integers("block")[0]),
      blockK(description.integers("block")[1]),
      scale(description.type("scale")),
      scaleLayout(description.text("scale_layout")) {}

bool Operand::hasGlobalScale() const { return mlir::isa<mlir::Float8E4M3FNType>(scale); }

}  // namespace warpsmith
