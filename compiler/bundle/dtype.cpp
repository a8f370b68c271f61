#include "compiler/bundle/dtype.h"

#include "kernels_spec/keys/spelling.h"
#include "runtime/core/dtype.h"

namespace warpsmith {

fb::DType dtypeOf(Type element, bool isUnsigned) {
  if (isUnsigned && isa<Float8E4M3FNType>(element)) return fb::DType::UE4M3;
  if (element.isInteger(4)) return fb::DType::U8;
  for (const fb::DType dtype : fb::EnumValuesDType()) {
    if (typeNamed(dtypeName(dtype), element.getContext()) == element) return dtype;
  }
  llvm::reportFatalInternalError("a verifier let through a type that cannot be passed");
}

}  // namespace warpsmith
