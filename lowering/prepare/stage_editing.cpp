#include "lowering/prepare/stage_editing.h"

#include "dialects/fuse/builder.h"
#include "dialects/fuse/port_verifier.h"
#include "lowering/prepare/canonicalize.h"
#include "mlir/IR/IRMapping.h"

namespace warpsmith {
namespace {

using fuse::shapeOf;

bool isPortType(Type type) { return fuse::portTypeFault(type, /*isOutput=*/true).empty(); }

/// A type that a port can have and that holds the same numbers, if there is one.
RankedTensorType storedType(Value value) {
  const Type element = getElementTypeOrSelf(value);
  const auto type = RankedTensorType::get(shapeOf(value).empty() ? ArrayRef<int64_t>(1) : shapeOf(value), element);
  if (isPortType(type)) return type;
  Builder b(value.getContext());
  if (isa<FloatType>(element)) return RankedTensorType::get(type.getShape(), b.getBF16Type());
  if (element.isInteger(4)) return type;
  return RankedTensorType::get(type.getShape(), b.getIntegerType(element.isInteger(1) ? 8 : 32));
}

Value recast(fuse::Builder& b, Value value, Type type) {
  value = b.convert(value, getElementTypeOrSelf(type));
  return shapeOf(value) == shapeOf(type) ? value : b.reshape(value, shapeOf(type));
}

/// A stage need not copy what an earlier one stored. It could not, if that has unwritten rows.
void dropCopies(fuse::StageOp stage, fuse::StageOp earlier) {
  const auto isCopy = [&](Value value) { return value.getDefiningOp() == earlier; };
  if (llvm::none_of(stage.getValues(), isCopy) || llvm::all_of(stage.getValues(), isCopy)) return;
  const SmallVector<Value> kept = llvm::filter_to_vector(stage.getValues(), std::not_fn(isCopy));
  OpBuilder b(stage);
  auto smaller = fuse::StageOp::create(b, stage.getLoc(), ValueRange(kept).getTypes(), stage.getName(), kept);
  for (unsigned next = 0; auto [value, stored] : llvm::zip(stage.getValues(), stage.getStored()))
    stored.replaceAllUsesWith(isCopy(value) ? value : smaller.getResult(next++));
  stage.erase();
}

}  // namespace

SmallVector<Operation*> stageEnds(fuse::KernelOp kernel) {
  return llvm::filter_to_vector(llvm::make_pointer_range(*kernel.getBody()),
                                llvm::IsaPred<fuse::StageOp, fuse::ReturnOp>);
}

bool isInMemory(Value value) { return isa<BlockArgument>(value) || value.getDefiningOp<fuse::StageOp>(); }

SmallVector<Operation*> opsBehind(ValueRange values) {
  SetVector<Operation*> ops;
  for (SmallVector<Value> pending(values); !pending.empty();)
    if (const Value value = pending.pop_back_val(); !isInMemory(value) && ops.insert(value.getDefiningOp()))
      llvm::append_range(pending, value.getDefiningOp()->getOperands());
  SmallVector<Operation*> ordered(ops.getArrayRef());
  llvm::sort(ordered, [](Operation* a, Operation* b) { return a->isBeforeInBlock(b); });
  return ordered;
}

bool canBeStored(Value value) { return isa<ShapedType>(value.getType()) && isPortType(storedType(value)); }

std::string freshStageName(fuse::KernelOp kernel, StringRef name) {
  std::string fresh = name.str();
  const auto hasIt = [&](fuse::StageOp stage) { return stage.getName() == fresh; };
  for (int64_t number = 2; llvm::any_of(kernel.getOps<fuse::StageOp>(), hasIt); ++number)
    fresh = name.str() + std::to_string(number);
  return fresh;
}

void storeBefore(Operation* end, ArrayRef<Value> values, StringRef name) {
  auto kernel = cast<fuse::KernelOp>(end->getParentOp());
  Block& body = *kernel.getBody();
  const auto earlier = llvm::to_vector(llvm::make_pointer_range(llvm::make_range(body.begin(), end->getIterator())));
  fuse::Builder b(values.front().getLoc(), end);
  const auto stored = llvm::map_to_vector(values, [&](Value value) { return recast(b, value, storedType(value)); });
  auto stage = fuse::StageOp::create(b, ValueRange(stored).getTypes(), freshStageName(kernel, name), stored);
  IRMapping later;
  for (auto [value, result] : llvm::zip(values, stage.getResults()))
    later.map(value, recast(b, result, value.getType()));

  // An op may serve stages on both sides of the cut, so the later ones get a copy.
  for (Operation* op : earlier) {
    if (isa<fuse::StageOp>(op) || llvm::none_of(op->getOperands(), [&](Value v) { return later.contains(v); }))
      continue;
    Operation* copy = b.clone(*op);
    for (OpOperand& operand : copy->getOpOperands()) operand.set(later.lookupOrDefault(operand.get()));
    for (auto [result, copied] : llvm::zip(op->getResults(), copy->getResults()))
      if (!later.contains(result)) later.map(result, copied);
  }
  for (Operation& op : llvm::make_range(end->getIterator(), body.end()))
    for (OpOperand& operand : op.getOpOperands()) operand.set(later.lookupOrDefault(operand.get()));

  for (fuse::StageOp other : llvm::to_vector(kernel.getOps<fuse::StageOp>())) dropCopies(other, stage);
  eraseDeadOps(kernel);
}

}  // namespace warpsmith
