#include "dialects/fuse/types.h"

namespace warpsmith::fuse {

Type withElement(Type type, Type element) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? RankedTensorType::get(tensor.getShape(), element, tensor.getEncoding()) : element;
}

ArrayRef<int64_t> shapeOf(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? tensor.getShape() : ArrayRef<int64_t>();
}

Type perLine(Type tensor, Type element) {
  const ArrayRef<int64_t> shape = shapeOf(tensor);
  return RankedTensorType::get(shape.empty() ? shape : shape.drop_back(), element);
}

Type groupsType(Type product) {
  const ArrayRef<int64_t> shape = shapeOf(product);
  return RankedTensorType::get(shape.drop_back(shape.empty() ? 0 : 1), IntegerType::get(product.getContext(), 32));
}

int64_t elementBits(Type type) { return getElementTypeOrSelf(type).getIntOrFloatBitWidth(); }

bool isKernelFloat(Type type) {
  return isa<Float32Type, Float16Type, BFloat16Type, Float8E4M3FNType, Float8E5M2Type, Float6E3M2FNType,
             Float6E2M3FNType, Float4E2M1FNType, Float8E8M0FNUType>(getElementTypeOrSelf(type));
}

bool isNarrowFloat(Type type) { return isa<FloatType>(getElementTypeOrSelf(type)) && elementBits(type) <= 8; }

double largestValue(Type type) {
  return APFloat::getLargest(cast<FloatType>(getElementTypeOrSelf(type)).getFloatSemantics()).convertToDouble();
}

std::string codeName(Type code) {
  if (code.isInteger()) return "u" + std::to_string(elementBits(code));
  if (elementBits(code) == 16) return code.isF16() ? "f16" : "bf16";
  const int64_t mantissa = cast<FloatType>(code).getFPMantissaWidth() - 1;
  return "e" + std::to_string(elementBits(code) - 1 - mantissa) + "m" + std::to_string(mantissa);
}

}  // namespace warpsmith::fuse
