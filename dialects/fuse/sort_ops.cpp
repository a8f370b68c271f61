// Verifiers and indexing of the ops that put rows in another order.
#include "dialects/fuse/port.h"
#include "dialects/fuse/verifiers.h"

namespace warpsmith::fuse {
namespace {

constexpr int64_t kMostAlign = 65536;

LogicalResult verifyOneRowSize(Operation* op, Value value) {
  const ArrayRef<int64_t> shape = shapeOf(value);
  if (!shape.empty() && ShapedType::isDynamic(shape.front()) && ShapedType::isStaticShape(shape.drop_front()))
    return success();
  return op->emitOpError() << "needs the first dimension of " << value.getType() << ", and no other, to be dynamic";
}

}  // namespace

LogicalResult CountingSortOp::verify() {
  if (failed(verifyOneRowSize(*this, getKeys()))) return failure();
  if (const int64_t align = getAlignAttr().getInt(); align < 1 || align > kMostAlign)
    return emitOpError() << "has an `align` of " << align << ", which must be 1 to " << kMostAlign;
  const int64_t buckets = shapeOf(getCounts()).front();
  if (ShapedType::isStatic(buckets) && shapeOf(getOffsets()).front() - 1 == buckets) return success();
  return emitOpError() << "needs a static number of counts and one offset more, not " << getCounts().getType()
                       << " and " << getOffsets().getType();
}

Indexing CountingSortOp::getIndexing(unsigned /*operand*/) { return {{DimUse::Whole, 0}, {DimUse::Whole, 1}}; }

LogicalResult ScatterOp::verify() {
  if (failed(verifyDim(*this, getSource(), 0))) return failure();
  const ArrayRef<int64_t> row = shapeOf(getSource()).drop_front();
  if (ShapedType::isDynamicShape(row) || ShapedType::isDynamic(shapeOf(getPlaces()).back()))
    return emitOpError() << "needs all but the first dimension of " << getSource().getType() << " and "
                         << getPlaces().getType() << " to be static";
  if (shapeOf(getPlaces()).front() != shapeOf(getSource()).front())
    return emitOpError() << "needs a row of " << getPlaces().getType() << " for each row of " << getSource().getType();
  if (getPlaceRank() < 1 || getType().getShape().take_back(row.size()) != row)
    return emitOpError() << "needs the rows of " << getType() << " to be like those of " << getSource().getType();
  if (getRows() && !NamedSize::parse(*getRows()))
    return emitOpError() << "has the rows " << getRowsAttr() << R"(, which is not like "M" or "T*8+1")";
  if (getRows() && !getType().isDynamicDim(0))
    return emitOpError() << "names the rows of " << getType() << ", which are static";
  return verifyIsOnlyStored(*this);
}

Indexing ScatterOp::getIndexing(unsigned operand) {
  if (operand == 1) return {{DimUse::Whole}, {DimUse::Whole}};
  Indexing indexing = {{DimUse::Indirect}};
  llvm::append_range(indexing, llvm::drop_begin(sameDims(getResult()), getPlaceRank()));
  return indexing;
}

}  // namespace warpsmith::fuse
