#include "lowering/analysis/tiling_rules.h"

#include "dialects/fuse/collective.h"
#include "lowering/analysis/loop_axes.h"

namespace warpsmith {
namespace {

/// Gathered lines that are each enough work for a warp are added up one by one, to save registers.
constexpr int64_t kWidestStack = 8192;
constexpr int64_t kLeastLine = 128;
/// The whole line passes through shared memory.
constexpr int64_t kLongestPickedLine = 4096;

/// A sorting network is unrolled, and its index shares a register with a 16-bit key.
constexpr int64_t kMostChosenInRegisters = 64;
constexpr int64_t kMostKeysInRegisters = 32768;
/// 512 threads have 128 registers each. In a loop the winners so far take some of them.
constexpr int64_t kMostKeysInOneStep = 20480;
constexpr int64_t kMostKeysInEachStep = 16384;

/// In a network every thread merges the winners of all of a line's warps, so a radix select is faster for more than a
/// few. But only the rows schedule, left to its own choices, gives each line the block that it needs.
bool prefersRadix(Operation* op, int64_t keys, int64_t k) {
  constexpr int64_t kKeysOfWarp = 1024;
  constexpr int64_t kMostWarps = 16;
  constexpr int64_t kMostMergedWinners = 32;
  const int64_t warps = std::min(llvm::divideCeilSigned(keys, kKeysOfWarp), kMostWarps);
  if (warps == 1 || warps * k <= kMostMergedWinners) return false;
  auto kernel = op->getParentOfType<fuse::KernelOp>();
  const auto hasOtherSchedule = [](Operation& each) {
    return needsOwnSchedule(&each) || isa<fuse::SegmentReduceOp>(each);
  };
  return kernel && !kernel->hasAttr(fuse::Collective::kAttribute) && NamedAttrList(kernel.getScheduleAttr()).empty() &&
         llvm::none_of(*kernel.getBody(), hasOtherSchedule);
}

}  // namespace

bool needsOwnSchedule(Operation* op) { return isa_and_present<fuse::ProductOp, fuse::CountingSortOp>(op); }

bool isTooWide(Value value) { return ShapedType::getNumElements(rowShape(value)) > kWidestRow; }

bool reducesInLoop(Value source, int64_t dim) {
  if (dim != rowRank(source)) return dim < rowRank(source) || fuse::shapeOf(source)[dim] > kWidestRow;
  const ArrayRef<int64_t> shape = rowShape(source);
  const auto isGathered = [](Value value) { return isa_and_present<fuse::GatherOp>(value.getDefiningOp()); };
  return isTooWide(source) || (ShapedType::getNumElements(shape) > kWidestStack &&
                               ShapedType::getNumElements(shape.drop_front()) >= kLeastLine &&
                               llvm::any_of(valuesBehind(source), isGathered));
}

bool selectsByRadix(Operation* op) {
  auto topK = dyn_cast_if_present<fuse::TopKOp>(op);
  if (!topK) return isa_and_present<fuse::CutoffOp>(op);
  const int64_t keys = fuse::shapeOf(topK.getKeys()).back();
  const int64_t k = fuse::shapeOf(topK.getValues()).back();
  return ShapedType::isDynamic(keys) || keys > kMostKeysInRegisters || k > kMostChosenInRegisters || topK.getLength() ||
         topK.getCount() || (topK.getUnordered() && k > 1) || prefersRadix(op, keys, k);
}

int64_t selectionStep(Operation* op) {
  const int64_t keys = fuse::shapeOf(op->getOperand(0)).back();
  const bool isTopK = isa<fuse::TopKOp>(op);
  // A cutoff holds weights too.
  const int64_t most = isTopK ? kMostKeysInEachStep : kMostKeysInEachStep / 2;
  if (ShapedType::isDynamic(keys)) return isTopK && fuse::shapeOf(op->getResult(0)).back() <= 1024 ? most / 2 : most;
  if (keys <= (isTopK ? kMostKeysInOneStep : most)) return keys;
  return static_cast<int64_t>(llvm::alignTo(llvm::divideCeil(keys, llvm::divideCeil(keys, most)), 1024));
}

bool isReadInPlace(Operation* op) {
  auto slice = dyn_cast_if_present<fuse::SliceOp>(op);
  if (!slice) return false;
  const int64_t dim = slice.getDimAttr().getInt();
  const int64_t bits = fuse::elementBits(slice.getType());
  Value source = slice.getSource();
  if (auto gather = source.getDefiningOp<fuse::GatherOp>(); gather && dim >= fuse::rankOf(gather.getIndices()))
    source = gather.getTable();
  // Short pieces of inner lines would be many narrow loads, where the whole lines are a few wide ones.
  const int64_t piece = ShapedType::getNumElements(fuse::shapeOf(slice).drop_front(std::max(dim, rowRank(slice))));
  return isa<BlockArgument>(source) && bits >= 8 && (dim == rowRank(slice) || piece * bits >= kVectorBits);
}

bool shiftsOperands(Operation* op) {
  const std::optional<fuse::MovedDim> moved = fuse::movedDimOf(op);
  // What lies inside the moved dimension must be in a tile. Those outside it can still be cut into strips.
  return isReadInPlace(op) || llvm::any_of(op->getOperands(), [&](Value value) {
           const int64_t first = std::min(std::max(moved ? moved->dim : 0, rowRank(value)), fuse::rankOf(value));
           return ShapedType::getNumElements(fuse::shapeOf(value).drop_front(first)) > kWidestRow;
         });
}

bool picksFromTile(Operation* op) {
  const Value source = op->getOperand(0);
  return fuse::runsOnTiles(op) && !isTooWide(source) && !rowShape(source).empty() &&
         rowShape(source).back() <= kLongestPickedLine;
}

}  // namespace warpsmith
