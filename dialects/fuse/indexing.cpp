#include "dialects/fuse/indexing.h"

#include "dialects/fuse/types.h"

#include "dialects/fuse/interfaces.op-interface-defs.inc"

namespace warpsmith::fuse {

Indexing sameDims(Value operand) {
  return llvm::map_to_vector<4>(llvm::seq(rankOf(operand)), [](int64_t dim) { return DimUse{DimUse::Same, dim}; });
}

Indexing sameDimsBut(Value operand, int64_t dim, DimUse use) {
  Indexing indexing = sameDims(operand);
  indexing[dim] = use;
  return indexing;
}

Indexing indexingOf(OpOperand& operand) {
  auto op = dyn_cast<IndexingOpInterface>(operand.getOwner());
  return op ? op.getIndexing(operand.getOperandNumber()) : sameDims(operand.get());
}

std::optional<MovedDim> movedDimOf(Operation* op) {
  if (op->getNumOperands() == 0) return std::nullopt;
  for (const auto [dim, use] : llvm::enumerate(indexingOf(op->getOpOperand(0))))
    if (use.kind != DimUse::Same) return MovedDim{static_cast<int64_t>(dim), use};
  return std::nullopt;
}

}  // namespace warpsmith::fuse
