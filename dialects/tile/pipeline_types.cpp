// The types of pipelines, and the registration of their ops.
#include "dialects/tile/pipeline_ops.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/DialectImplementation.h"

using mlir::DenseI64ArrayAttr;  // NOLINT(misc-unused-using-decls): the generated constraints leave it unqualified.

#define GET_TYPEDEF_CLASSES
#include "dialects/tile/pipeline_ops.typedef-defs.inc"
#define GET_OP_CLASSES
#include "dialects/tile/pipeline_ops.op-defs.inc"

namespace warpsmith::tile {

void TileDialect::addPipelines() {
  getContext()->loadDialect<host::HostDialect>();
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialects/tile/pipeline_ops.typedef-defs.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/tile/pipeline_ops.op-defs.inc"
      >();
}

LogicalResult BufferType::verify(function_ref<InFlightDiagnostic()> emitError, RankedTensorType contents,
                                 int64_t swizzle) {
  if (contents.getRank() != 2 || !contents.hasStaticShape() || !contents.getElementType().isIntOrFloat() ||
      contents.getElementTypeBitWidth() % 8 != 0)
    return emitError() << "a buffer is a static matrix of whole bytes, not " << contents;
  if (swizzle == 0) return success();
  if (!llvm::is_contained({32, 64, 128}, swizzle)) return emitError() << "a swizzle is 32, 64 or 128, not " << swizzle;
  if (contents.getDimSize(0) % 8 != 0 ||
      contents.getDimSize(1) * contents.getElementTypeBitWidth() % (8 * swizzle) != 0)
    return emitError() << contents << " is not whole panels of 8 rows by " << swizzle << " bytes";
  return success();
}

LogicalResult RingType::verify(function_ref<InFlightDiagnostic()> emitError, int64_t stages,
                               ArrayRef<BufferType> /*buffers*/) {
  if (stages < 1 || stages > kLanes) return emitError() << "a ring has 1 to " << kLanes << " stages, not " << stages;
  return success();
}

SmallVector<Type> buffersOf(Type ring) {
  auto type = dyn_cast<RingType>(ring);
  return type ? llvm::to_vector_of<Type>(type.getBuffers()) : SmallVector<Type>();
}

}  // namespace warpsmith::tile
