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
                                 int64_t swizzle, Arrangement arrangement) {
  if (contents.getRank() != 2 || !contents.hasStaticShape() || !contents.getElementType().isIntOrFloat() ||
      contents.getElementTypeBitWidth() % 8 != 0)
    return emitError() << "a buffer is a static matrix of whole bytes, not " << contents;
  if (arrangement != Arrangement::Rows && swizzle != 0)
    return emitError() << "a buffer in " << stringifyArrangement(arrangement) << " has no swizzle";
  if (arrangement == Arrangement::TensorMemory && !llvm::is_contained({64, 128}, contents.getDimSize(0)))
    return emitError() << "a buffer in tensor_memory has 64 or 128 rows, not " << contents;
  if (llvm::is_contained({Arrangement::ScaleBlocks, Arrangement::TensorScales}, arrangement) &&
      !contents.getElementType().isInteger(32))
    return emitError() << "a buffer of scales holds i32, not " << contents;
  if (swizzle == 0) return success();
  if (!llvm::is_contained({32, 64, 128}, swizzle)) return emitError() << "a swizzle is 32, 64 or 128, not " << swizzle;
  if (contents.getDimSize(0) % 8 != 0 ||
      contents.getDimSize(1) * contents.getElementTypeBitWidth() % (8 * swizzle) != 0)
    return emitError() << contents << " is not whole panels of 8 rows by " << swizzle << " bytes";
  return success();
}

int64_t BufferType::bytes() const {
  if (isInTensorMemory()) return 0;
  return (getArrangement() == Arrangement::ScaleBlocks ? scaleRows() : rows()) * columns() * elementBytes();
}

int64_t BufferType::tensorColumns() const {
  constexpr int64_t kAlignment = 16;
  if (getArrangement() == Arrangement::TensorScales) return scaleRows() / kLanes * columns();
  return isInTensorMemory() ? llvm::divideCeilSigned(columns() * elementBytes(), 4 * kAlignment) * kAlignment : 0;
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
