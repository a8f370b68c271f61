// canonicalize-kernels. Upstream's canonicaliser is not used: it would fold arith on tensors to dense constants, which
// a dynamic shape cannot have.
//
// A slice of a tile crosses threads, and keeps a row from being cut into strips. A slice of an input is only another
// address, and one of a product a band of its tile. So slices move up through elementwise ops and reshapes where they
// reach those: (alpha x + bias)[half] becomes alpha x[half] + bias[half].
#include "lowering/prepare/canonicalize.h"

#include "dialects/fuse/size_analysis.h"
#include "lowering/analysis/loop_axes.h"
#include "lowering/analysis/tiling_rules.h"
#include "lowering/passes.h"
#include "lowering/prepare/expand_shorthands.h"

namespace warpsmith {

#define GEN_PASS_DEF_CANONICALIZEKERNELS
#include "lowering/passes.pass-decls.inc"

namespace {

using fuse::shapeOf;

/// A value that is reached along many paths is copied for each, so the work is bounded.
constexpr int64_t kMostCopies = 4096;

bool isPointwise(Operation* op) {
  return op && (fuse::isElementwise(op) || isa<fuse::BroadcastOp, fuse::TransposeOp>(op));
}

int64_t elementsInside(Value value, int64_t dim) {
  return ShapedType::getNumElements(shapeOf(value).drop_front(dim + 1));
}

/// The dimension of a reshape's source of which each range along `dim` of the result is a range too, if any.
std::optional<int64_t> regroupedDim(fuse::ReshapeOp reshape, int64_t dim) {
  const Value source = reshape.getSource();
  if (dim < rowRank(reshape)) return std::nullopt;
  for (const int64_t from : llvm::reverse(llvm::seq(rowRank(source), fuse::rankOf(source))))
    if (elementsInside(source, from - 1) == elementsInside(reshape, dim - 1))
      return elementsInside(reshape, dim) % elementsInside(source, from) == 0 ? std::optional(from) : std::nullopt;
  return std::nullopt;
}

/// Whether a slice along `dim` of its result can be taken of its operands instead.
bool passesSlices(Operation* op, int64_t dim) {
  auto reshape = dyn_cast_if_present<fuse::ReshapeOp>(op);
  return reshape ? regroupedDim(reshape, dim).has_value() : isPointwise(op);
}

/// The dimension of an operand that becomes `dim` of the result, if it has one.
std::optional<int64_t> sourceDim(OpOperand& operand, int64_t dim) {
  if (auto reshape = dyn_cast<fuse::ReshapeOp>(operand.getOwner())) return regroupedDim(reshape, dim);
  const fuse::Indexing indexing = fuse::indexingOf(operand);
  const auto* use = llvm::find_if(indexing, [&](const fuse::DimUse& each) { return each.resultDim == dim; });
  return use == indexing.end() ? std::nullopt : std::optional(use - indexing.begin());
}

/// Whether all that varies along `dim` behind `value` comes straight from inputs, or from rows gathered from them.
bool isPointwiseOnMemory(Value value, int64_t dim) {
  DenseSet<std::pair<Value, int64_t>> seen;
  for (SmallVector<std::pair<Value, int64_t>> pending = {{value, dim}}; !pending.empty();) {
    const auto [next, along] = pending.pop_back_val();
    if (!seen.insert({next, along}).second) continue;
    Operation* op = next.getDefiningOp();
    if (isa_and_present<fuse::SliceOp>(op) && isReadInPlace(op)) continue;
    if (auto gather = dyn_cast_if_present<fuse::GatherOp>(op); gather && along >= fuse::rankOf(gather.getIndices()))
      op = gather.getTable().getDefiningOp();
    else if (passesSlices(op, along))
      for (OpOperand& operand : op->getOpOperands())
        if (const std::optional<int64_t> from = sourceDim(operand, along)) pending.emplace_back(operand.get(), *from);
    if (op ? !passesSlices(next.getDefiningOp(), along) : fuse::elementBits(next.getType()) < 8) return false;
  }
  return true;
}

bool isWorthHoisting(fuse::SliceOp slice) {
  const Value source = slice.getSource();
  const int64_t dim = slice.getDimAttr().getInt();
  for (fuse::ProductOp product : slice->getBlock()->getOps<fuse::ProductOp>())
    if (shapeOf(source) == shapeOf(product.getProduct()) && dim == rowRank(source)) return true;
  return dim >= rowRank(source) && llvm::all_of(source.getUsers(), llvm::IsaPred<fuse::SliceOp>) &&
         isPointwiseOnMemory(source, dim);
}

void hoist(fuse::SliceOp slice, SmallVectorImpl<fuse::SliceOp>& pending) {
  Operation* source = slice.getSource().getDefiningOp();
  if (!passesSlices(source, slice.getDimAttr().getInt())) return;
  const bool regroups = isa<fuse::ReshapeOp>(source);
  if (regroups && !isPointwiseOnMemory(slice.getSource(), slice.getDimAttr().getInt())) return;
  ImplicitLocOpBuilder b(source->getLoc(), slice);
  Operation* copy = b.clone(*source);
  b.setInsertionPoint(copy);
  for (OpOperand& operand : copy->getOpOperands())
    if (const std::optional<int64_t> dim = sourceDim(operand, slice.getDimAttr().getInt())) {
      SmallVector<int64_t> shape(shapeOf(operand.get()));
      const int64_t scale = regroups ? shape[*dim] / shapeOf(slice.getSource())[slice.getDim()] : 1;
      shape[*dim] = shapeOf(slice)[slice.getDim()] * scale;
      const auto type = RankedTensorType::get(shape, getElementTypeOrSelf(operand.get()));
      operand.set(pending.emplace_back(fuse::SliceOp::create(b, type, operand.get(), *dim, slice.getOffset() * scale)));
    }
  copy->getResult(0).setType(slice.getType());
  slice.replaceAllUsesWith(copy);
  slice.erase();
}

void fold(fuse::KernelOp kernel) {
  for (Operation& op : llvm::make_early_inc_range(kernel.getBody()->without_terminator())) {
    if (!isa<fuse::FuseDialect>(op.getDialect())) continue;
    // A fold in place gives no result, and may allow another.
    SmallVector<OpFoldResult> results;
    while (results.empty() && succeeded(op.fold(results))) continue;
    if (results.empty()) continue;
    op.getResult(0).replaceAllUsesWith(cast<Value>(results.front()));
    op.erase();
  }
}

/// Erases the ops that `mayErase` accepts once nothing uses them.
void eraseDeadOps(fuse::KernelOp kernel, function_ref<bool(Operation&)> mayErase) {
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(*kernel.getBody())))
    if (isOpTriviallyDead(&op) && mayErase(op)) op.erase();
}

/// Even a dead op may be what names a size, by meeting it with another, or what makes the kernel a collective.
bool saysNothingOfKernel(Operation& op) {
  const auto hasSizes = [](Value value) { return !fuse::dynamicDims(value).empty(); };
  return !isa<fuse::ReduceScatterOp, fuse::AllGatherOp>(op) &&
         (isa<fuse::StageOp>(op) || llvm::count_if(op.getOperands(), hasSizes) < 2);
}

struct CanonicalizeKernels : impl::CanonicalizeKernelsBase<CanonicalizeKernels> {
  void runOnOperation() override { canonicalize(getOperation()); }
};

}  // namespace

void eraseDeadOps(fuse::KernelOp kernel) {
  eraseDeadOps(kernel, [](Operation&) { return true; });
}

void canonicalize(fuse::KernelOp kernel) {
  expandShorthands(kernel);
  fold(kernel);
  eraseDeadOps(kernel, saysNothingOfKernel);
  DenseSet<Operation*> deadBefore;
  for (Operation& op : *kernel.getBody())
    if (op.use_empty()) deadBefore.insert(&op);
  SmallVector<fuse::SliceOp> pending = llvm::filter_to_vector(kernel.getOps<fuse::SliceOp>(), isWorthHoisting);
  for (int64_t copies = 0; !pending.empty() && copies < kMostCopies; ++copies) hoist(pending.pop_back_val(), pending);
  fold(kernel);
  // The copies meet the same sizes as the ops that they replace.
  eraseDeadOps(kernel, [&](Operation& op) { return !deadBefore.contains(&op); });
}

}  // namespace warpsmith
