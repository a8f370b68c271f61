#include "lowering/prepare/token_sums.h"

#include "dialects/fuse/builder.h"
#include "dialects/fuse/size_analysis.h"
#include "lowering/analysis/loop_axes.h"

namespace warpsmith {
namespace {

constexpr int64_t kChunkTokens = 64;
constexpr int64_t kLeastWidth = 16;

/// The dimensions from `first` on, and then those before it.
SmallVector<int64_t> rotatedDims(Value value, int64_t first) {
  auto dims = llvm::to_vector(llvm::seq(fuse::rankOf(value)));
  std::ranges::rotate(dims, dims.begin() + first);
  return dims;
}

}  // namespace

bool isWideTokenSum(fuse::ReduceOp reduce) {
  const Value source = reduce.getSource();
  if (reduce.getDim() != 0 || rowRank(source) != 1 || ShapedType::getNumElements(rowShape(source)) < kLeastWidth)
    return false;
  const FailureOr<fuse::SizeAnalysis> sizes = fuse::SizeAnalysis::run(reduce->getParentOfType<fuse::KernelOp>());
  return succeeded(sizes) && sizes->nameOf(source, 0).per == 1;
}

Value splitTokenSum(fuse::ReduceOp reduce) {
  fuse::Builder b(reduce.getLoc(), reduce);
  // fuse.chunk cuts the last dimension. The transposes only rename coordinates, so the loads stay coalesced.
  const Value lines = b.transpose(reduce.getSource(), rotatedDims(reduce.getSource(), 1));
  Value chunks = b.chunk(lines, kChunkTokens, fuse::identityOf(reduce.getCombiner(), getElementTypeOrSelf(lines)));
  chunks = b.transpose(chunks, rotatedDims(chunks, fuse::rankOf(chunks) - 2));
  const Value partial = fuse::ReduceOp::create(b, reduce.getSource().getType(), reduce.getCombiner(), chunks, 1);
  reduce.getSourceMutable().set(partial);
  return partial;
}

}  // namespace warpsmith
