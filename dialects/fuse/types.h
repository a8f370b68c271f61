// Questions about the types of `fuse` values. Each takes a scalar or a tensor.
#pragma once

#include "dialects/mlir.h"
#include "mlir/IR/TypeUtilities.h"

namespace warpsmith::fuse {

/// The same shape and layout with another element type.
Type withElement(Type type, Type element);

/// Empty for a scalar.
ArrayRef<int64_t> shapeOf(Type type);
inline ArrayRef<int64_t> shapeOf(Value value) { return shapeOf(value.getType()); }
inline int64_t rankOf(Value value) { return std::ssize(shapeOf(value)); }

/// One `element` for each line along the last dimension.
Type perLine(Type tensor, Type element);

/// An i32 for each row of a product.
Type groupsType(Type product);

int64_t elementBits(Type type);

/// One of the floating-point types that a kernel may hold.
bool isKernelFloat(Type type);

/// The 8-, 6- and 4-bit floats, which can be stored, selected and converted but have no arithmetic.
bool isNarrowFloat(Type type);

/// The largest finite value of a floating-point type.
double largestValue(Type type);

/// The type of a product's operand as PTX and specs spell it, such as "e2m1" or "bf16".
std::string codeName(Type code);

}  // namespace warpsmith::fuse
