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

int64_t elementBits(Type type) { return getElementTypeOrSelf(type).getIntOrFloatBitWidth(); }

bool isNarrowFloat(Type type) { return isa<FloatType>(getElementTypeOrSelf(type)) && elementBits(type) <= 8; }

double largestValue(Type type) {
  return APFloat::getLargest(cast<FloatType>(getElementTypeOrSelf(type)).getFloatSemantics()).convertToDouble();
}

}  // namespace warpsmith::fuse
