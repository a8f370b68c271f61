#include "lowering/threads/emitter.h"

#include <map>

#include "llvm/Support/SaveAndRestore.h"
#include "lowering/threads/division.h"
#include "lowering/threads/rules.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

namespace warpsmith {
namespace {

/// Selects between 16-bit elements a word at a time, if each pair of them has one condition.
bool emitSelectOfPairs(ThreadEmitter& emitter, arith::SelectOp op) {
  const Registers conditions = emitter.registersOf(op.getCondition());
  if (fuse::elementBits(op.getType()) != 16 || conditions.size() % 2 != 0) return false;
  for (size_t i = 0; i < conditions.size(); i += 2)
    if (conditions[i] != conditions[i + 1]) return false;
  Registers words = emitter.pack(emitter.registersOf(op.getTrueValue()), 32);
  const Registers others = emitter.pack(emitter.registersOf(op.getFalseValue()), 32);
  for (size_t i = 0; i < words.size(); ++i) words[i] = emitter.select(conditions[2 * i], words[i], others[i]);
  emitter.bind(op, emitter.unpack(words, emitter.registerType(op.getType()), conditions.size()));
  return true;
}

/// Repeats an elementwise op for each register.
void emitElementwise(ThreadEmitter& emitter, Operation* op) {
  const Type type = emitter.registerType(op->getResult(0).getType());
  const SmallVector<Registers> operands =
      llvm::map_to_vector(op->getOperands(), [&](Value operand) { return emitter.registersOf(operand); });
  // A broadcast operand is the same value in many registers, and so is what is computed from it alone.
  std::map<SmallVector<const void*, 3>, Value> computed;
  Registers results;
  for (size_t i = 0; i < operands.back().size(); ++i) {
    const auto inputs = llvm::map_to_vector<3>(operands, [&](const Registers& r) { return r[r.size() == 1 ? 0 : i]; });
    Value& result = computed[llvm::map_to_vector<3>(inputs, [](Value v) -> const void* { return v.getImpl(); })];
    if (!result && isa<arith::BitcastOp>(op))
      result = emitter.bitcast(inputs.front(), type);
    else if (!result)
      result =
          emitter.create(emitter.getLoc(), op->getName().getIdentifier(), inputs, type, op->getAttrs())->getResult(0);
    results.push_back(result);
  }
  emitter.bind(op->getResult(0), results);
}

}  // namespace

ThreadEmitter::ThreadEmitter(const ImplicitLocOpBuilder& builder, tile::KernelOp kernel, const Target& target)
    : PtxBuilder(builder), kernel_(kernel), target_(target) {
  team_ = {threadIndex(), static_cast<int64_t>(kernel.getThreads()) / tile::kLanes, i32(0)};
}

LogicalResult ThreadEmitter::emit(Block& block) {
  const Location outer = getLoc();
  const llvm::SaveAndRestore unpinned(team_.thread);
  for (Operation& op : block) {
    if (op.hasTrait<OpTrait::IsTerminator>()) break;
    setLoc(op.getLoc());
    if (failed(verifyLayouts(&op)) || failed(emit(&op))) return failure();
  }
  setLoc(outer);
  return success();
}

LogicalResult ThreadEmitter::emit(Operation* op) {
  if (fuse::isElementwise(op) && emitPacked(*this, op)) return success();
  if (auto division = dyn_cast<arith::DivFOp>(op); division && emitSharedDivision(*this, division)) return success();
  if (auto rule = rules_.find(op->getName().getTypeID()); rule != rules_.end()) return rule->second(*this, op);
  if (!fuse::isElementwise(op)) return op->emitOpError() << "cannot run on the device";
  if (auto select = dyn_cast<arith::SelectOp>(op); !select || !emitSelectOfPairs(*this, select))
    emitElementwise(*this, op);
  return success();
}

LogicalResult ThreadEmitter::verifyLayouts(Operation* op) const {
  for (const Value result : op->getResults()) {
    auto tensor = dyn_cast<RankedTensorType>(result.getType());
    if (!tensor) continue;
    if (!isa_and_present<tile::LayoutAttr>(tensor.getEncoding()))
      return op->emitOpError() << "has no layout for " << tensor << "; run assign-layouts first";
    const int64_t warps = tile::layoutOf(result).count(tile::Axis::Warp);
    if (warps != team_.warps)
      return op->emitOpError() << "spreads " << tensor << " over " << warps << " warps, but " << team_.warps
                               << " run it";
  }
  return success();
}

Registers ThreadEmitter::registersOf(ValueRange values) const {
  Registers all;
  for (const Value value : values) all.append(registers_.at(value));
  return all;
}

void ThreadEmitter::bindAll(ValueRange values, ValueRange registers) {
  for (const Value value : values) {
    const size_t count = registerTypes(value.getType()).size();
    bind(value, registers.take_front(count));
    registers = registers.drop_front(count);
  }
}

SmallVector<Type> ThreadEmitter::registerTypes(TypeRange types) {
  SmallVector<Type> all;
  for (const Type type : types) {
    std::optional<SmallVector<Type>> own;
    for (const auto& rule : typeRules_)
      if (!own) own = rule(type);
    auto tensor = dyn_cast<RankedTensorType>(type);
    auto layout = tensor ? dyn_cast_if_present<tile::LayoutAttr>(tensor.getEncoding()) : nullptr;
    if (own)
      all.append(*own);
    else
      all.append(layout ? tile::Layout(layout.getFactors()).count(tile::Axis::Register) : 1, registerType(type));
  }
  return all;
}

Type ThreadEmitter::registerType(Type type) {
  return fuse::isNarrowFloat(type) ? getI8Type() : getElementTypeOrSelf(type);
}

void ThreadEmitter::synchronize(bool acrossWarps) {
  if (acrossWarps && team_.warps > 1)
    barrier(team_.barrier, team_.warps * tile::kLanes);
  else
    warpBarrier();
}

Value ThreadEmitter::digitValue(const tile::Digit& digit, Value thread) {
  const int64_t stride = digit.axisStride * (digit.axis == tile::Axis::Warp ? tile::kLanes : 1);
  const Value above = divUnsigned(thread ? thread : team_.thread, stride);
  return stride * digit.size == team_.warps * tile::kLanes ? above : remUnsigned(above, digit.size);
}

Value ThreadEmitter::threadOffset(const tile::Layout& layout, int64_t dim, Value thread) {
  // Lanes that continue into warps along one dimension are one digit of the thread index.
  SmallVector<tile::Digit> digits;
  int64_t nextThread = 0;
  for (const tile::Digit& digit : layout.threadDigits()) {
    if (digit.dim != dim) continue;
    const int64_t stride = digit.axisStride * (digit.axis == tile::Axis::Warp ? tile::kLanes : 1);
    if (stride == nextThread && digit.dimStride == digits.back().dimStride * digits.back().size)
      digits.back().size *= digit.size;
    else
      digits.push_back(digit);
    nextThread = stride * digit.size;
  }
  Value offset = i32(0);
  for (const tile::Digit& digit : digits) offset = add(offset, mul(digitValue(digit, thread), digit.dimStride));
  return offset;
}

Registers ThreadEmitter::elementPredicates(Value tile, std::optional<int64_t> dim) {
  const tile::Layout layout = tile::layoutOf(tile);
  const ArrayRef<int64_t> shape = fuse::shapeOf(tile);
  const SmallVector<tile::Coordinates> offsets = layout.registerOffsets(std::ssize(shape));
  Registers predicates(offsets.size());
  for (int64_t d = 0; d < std::ssize(shape); ++d) {
    if (dim.value_or(d) != d || layout.extent(d) == shape[d]) continue;
    const Value own = threadOffset(layout, d);
    const int64_t largest = layout.largestThreadOffset(d);
    // Thread offsets are multiples of the run, so neighbouring registers can share one test.
    const int64_t run = layout.run(d);
    DenseMap<int64_t, Value> below;
    for (auto [predicate, offset] : llvm::zip(predicates, offsets)) {
      const int64_t room = shape[d] - offset[d];
      if (largest < room) continue;
      const int64_t bound = room <= 0 ? 0 : llvm::divideCeilSigned(room, run) * run;
      Value& test = below[bound];
      if (!test) test = bound == 0 ? truth(false) : lessUnsigned(own, bound);
      predicate = both(predicate, test);
    }
  }
  return predicates;
}

Value ThreadEmitter::holdsFirstCopy(const tile::Layout& layout) {
  Value first;
  for (const tile::Digit& digit : layout.threadDigits())
    if (digit.dim == tile::Factor::kCopy) first = both(first, equal(digitValue(digit), 0));
  return first;
}

Value ThreadEmitter::scratch(Operation* op, int64_t bytes, bool acrossWarps) {
  // The body of a loop has no parent while it is being built.
  Operation* parent = getBlock()->getParentOp();
  if (op->getParentOfType<LoopLikeOpInterface>() || !parent || isa<LoopLikeOpInterface>(parent))
    synchronize(acrossWarps);
  // Teams and warps that run side by side each need their own. Teams that meet at a barrier take turns.
  auto ownPart = [&](Value number, int64_t count) {
    const auto each = static_cast<int64_t>(llvm::alignTo(bytes, 16));
    return advance(sharedMemory(allocator_.allocate(each * count)), mul(number, each));
  };
  if (op->getParentOfType<tile::EachWarpOp>())
    return ownPart(divUnsigned(threadIndex(), tile::kLanes), kernel().getThreadsAttr().getInt() / tile::kLanes);
  auto role = op->getParentOfType<tile::RoleOp>();
  if (role && role.getTeams() > 1 &&
      !role->walk([](tile::RoleBarrierOp) { return WalkResult::interrupt(); }).wasInterrupted())
    return ownPart(team_.number, role.getTeamsAttr().getInt());
  return sharedMemory(allocator_.allocate(bytes));
}

Value ThreadEmitter::sharedScratch(Operation* op, int64_t bytes) {
  if (op->getParentOfType<tile::EachWarpOp>() || op->getParentOfType<tile::RoleOp>())
    return scratch(op, bytes, /*acrossWarps=*/true);
  if (sharedScratch_ || op->getParentOfType<LoopLikeOpInterface>()) synchronize(/*acrossWarps=*/true);
  if (!sharedScratch_) sharedScratch_ = allocator_.allocate(bytes);
  return sharedMemory(*sharedScratch_);
}

}  // namespace warpsmith
