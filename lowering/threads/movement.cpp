// Ops that only place elements. Each stays in registers when the layouts allow, and otherwise uses shared memory.
#include "lowering/control_flow.h"
#include "lowering/threads/rules.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace warpsmith {
namespace {

using tile::Coordinates;
using tile::Layout;

/// The threads of `a` and `b` add the same to their registers' offsets.
bool sameThreads(const Layout& a, const Layout& b) { return a.threadDigits() == b.threadDigits(); }

/// Each warp has the same rows, and all of each, in both layouts.
bool staysInWarp(Value source, Value result) {
  if (auto transpose = result.getDefiningOp<fuse::TransposeOp>(); transpose && transpose.getDims().front() != 0)
    return false;
  auto rowOwners = [](Value tile) {
    return llvm::filter_to_vector(tile::layoutOf(tile).threadDigits(),
                                  [](const tile::Digit& digit) { return digit.axis == tile::Axis::Warp; });
  };
  const auto owners = rowOwners(source);
  return owners == rowOwners(result) && llvm::all_of(owners, [](const tile::Digit& digit) { return digit.dim == 0; }) &&
         (owners.empty() || fuse::shapeOf(source)[0] == fuse::shapeOf(result)[0]);
}

/// A tile written to shared memory in row-major order, from where any thread can read any element.
class SharedCopy {
 public:
  SharedCopy(ThreadEmitter& emitter, Operation* op, Value source, bool acrossWarps)
      : emitter_(&emitter),
        type_(emitter.registerType(source.getType())),
        stored_(type_.isInteger(1) ? emitter.getI8Type() : type_),
        bytes_(fuse::elementBits(stored_) / 8),
        base_(emitter.scratch(op, ShapedType::getNumElements(fuse::shapeOf(source)) * bytes_, acrossWarps)) {
    const Registers inside = emitter.elementPredicates(source);
    const Value firstCopy = emitter.holdsFirstCopy(tile::layoutOf(source));
    const Registers positions = positionsOf(source, computeSuffixProduct(fuse::shapeOf(source)));
    emitIf(emitter, firstCopy, [&] {
      for (auto [value, position, isElement] : llvm::zip(emitter.registersOf(source), positions, inside))
        write(emitter.zeroExtend(value, stored_), position, isElement);
    });
    emitter.synchronize(acrossWarps);
  }

  /// For each register of `tile`, its coordinates times `strides`.
  Registers positionsOf(Value tile, ArrayRef<int64_t> strides) {
    const Layout layout = tile::layoutOf(tile);
    Value own = emitter_->i32(0);
    for (int64_t dim = 0; dim < std::ssize(strides); ++dim)
      own = emitter_->add(own, emitter_->mul(emitter_->threadOffset(layout, dim), strides[dim]));
    return llvm::map_to_vector(layout.registerOffsets(std::ssize(strides)), [&](const Coordinates& offset) {
      return emitter_->add(own, offset.empty() ? 0 : linearize(offset, strides));
    });
  }

  /// Zero where `wanted` is false. It may be null.
  Value read(Value position, Value wanted) {
    ThreadEmitter& e = *emitter_;
    if (!wanted) return e.convert(e.load(stored_, at(position), bytes_), type_);
    const Value word = e.ptx("@$2 ld.shared.b" + Twine(8 * bytes_) + " $0, [$1];", registerType(),
                             {e.as(0, registerType()), at(position), wanted}, Effects::Memory, /*tied=*/1)
                           .front();
    return e.convert(e.bitcast(e.convert(word, e.getIntegerType(8 * bytes_)), stored_), type_);
  }

 private:
  /// PTX has no 8-bit registers.
  [[nodiscard]] Type registerType() const { return emitter_->getIntegerType(8 * std::max<int64_t>(bytes_, 2)); }

  /// A predicate, not a branch, keeps padding out. It may be null.
  void write(Value value, Value position, Value wanted) {
    ThreadEmitter& e = *emitter_;
    if (!wanted) return e.store(value, at(position), bytes_);
    const Value bits = e.zeroExtend(e.bitcast(value, e.getIntegerType(8 * bytes_)), registerType());
    e.ptx("@$2 st.shared.b" + Twine(8 * bytes_) + " [$0], $1;", {}, {at(position), bits, wanted}, Effects::Memory);
  }

  Value at(Value position) { return emitter_->advance(base_, emitter_->mul(position, bytes_)); }

  ThreadEmitter* emitter_;
  Type type_, stored_;
  int64_t bytes_;
  Value base_;
};

/// The result's element at `c` is the source's at row-major position `c` * `strides` + `start`.
Registers moveThroughShared(ThreadEmitter& emitter, Operation* op, Value source, ArrayRef<int64_t> strides,
                            int64_t start, ArrayRef<Value> wanted) {
  SharedCopy copy(emitter, op, source, !staysInWarp(source, op->getResult(0)));
  Registers result = copy.positionsOf(op->getResult(0), strides);
  for (auto [value, isWanted] : llvm::zip(result, wanted)) value = copy.read(emitter.add(value, start), isWanted);
  return result;
}

/// The registers of `result`, if each thread already holds them `shift` further along `dim` of the source. Registers
/// that start at `limit` or later along `dim`, or end before the source starts, are zero.
std::optional<Registers> pickRegisters(ThreadEmitter& emitter, Value source, const Layout& from, Value result,
                                       int64_t dim, int64_t shift, int64_t limit) {
  const Layout to = tile::layoutOf(result);
  if (!sameThreads(from, to)) return std::nullopt;
  const Registers held = emitter.registersOf(source);
  const ArrayRef<int64_t> shape = fuse::shapeOf(result);
  Registers picked;
  for (Coordinates offset : to.registerOffsets(std::ssize(shape))) {
    if (!std::equal(offset.begin(), offset.end(), shape.begin(), std::less<>()) ||
        (!offset.empty() && (offset[dim] >= limit || offset[dim] + to.largestThreadOffset(dim) + shift < 0))) {
      picked.push_back(emitter.as(0, held.front().getType()));
      continue;
    }
    if (shift != 0) offset[dim] += shift;
    if (shift < 0 && offset[dim] < 0) return std::nullopt;
    const std::optional<int64_t> index = from.registerAt(offset);
    if (!index) return std::nullopt;
    picked.push_back(held[*index]);
  }
  return picked;
}

constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();

/// A slice, or with no shift a change of layout.
LogicalResult emitWindow(ThreadEmitter& emitter, Operation* op, int64_t dim, int64_t shift) {
  const Value source = op->getOperand(0);
  const Value result = op->getResult(0);
  std::optional<Registers> values =
      pickRegisters(emitter, source, tile::layoutOf(source), result, dim, shift, kNoLimit);
  if (!values) {
    const SmallVector<int64_t> strides = computeSuffixProduct(fuse::shapeOf(source));
    values = moveThroughShared(emitter, op, source, strides, shift == 0 ? 0 : shift * strides[dim],
                               emitter.elementPredicates(result));
  }
  emitter.bind(result, *values);
  return success();
}

LogicalResult emitRelayout(ThreadEmitter& emitter, tile::RelayoutOp op) { return emitWindow(emitter, op, 0, 0); }

LogicalResult emitSlice(ThreadEmitter& emitter, fuse::SliceOp op) {
  return emitWindow(emitter, op, op.getDimAttr().getInt(), op.getOffsetAttr().getInt());
}

/// For each register of `tile`, whether it lies from `start` up to `end` along `dim`. Null where it always does.
Registers liesWithin(ThreadEmitter& emitter, Value tile, int64_t dim, int64_t start, int64_t end) {
  const Layout layout = tile::layoutOf(tile);
  const Value own = emitter.threadOffset(layout, dim);
  const int64_t largest = layout.largestThreadOffset(dim);
  // Thread offsets are multiples of the vector width, so neighbouring registers share one test.
  const auto rounded = [run = layout.run(dim)](int64_t bound) { return llvm::divideCeilSigned(bound, run) * run; };
  return llvm::map_to_vector(layout.registerOffsets(fuse::rankOf(tile)), [&](const Coordinates& offset) {
    const int64_t first = start - offset[dim];
    const int64_t room = end - offset[dim];
    if (largest < first) return emitter.truth(false);
    const Value beforeEnd = largest < room ? Value() : emitter.less(own, rounded(room));
    return first <= 0 ? beforeEnd : emitter.both(emitter.lessEqual(rounded(first), own), beforeEnd);
  });
}

/// A pad or a concat: each operand takes its range of the result, and the rest is zero.
template <class Op>
LogicalResult emitParts(ThreadEmitter& emitter, Op op) {
  const int64_t dim = op.getDimAttr().getInt();
  const SmallVector<Type> types = emitter.registerTypes(op.getType());
  Registers result(types.size(), emitter.as(0, types.front()));
  int64_t start = 0;
  for (const Value part : op->getOperands()) {
    const int64_t end = start + fuse::shapeOf(part)[dim];
    Registers inPart = liesWithin(emitter, op, dim, start, end);
    std::optional<Registers> values = pickRegisters(emitter, part, tile::layoutOf(part), op, dim, -start, end);
    if (!values) {
      for (auto [isCopied, isElement] : llvm::zip(inPart, emitter.elementPredicates(op)))
        isCopied = emitter.both(isCopied, isElement);
      const SmallVector<int64_t> strides = computeSuffixProduct(fuse::shapeOf(part));
      values = moveThroughShared(emitter, op, part, strides, -start * strides[dim], inPart);
      // A skipped read gives zero already.
      if (start == 0) llvm::fill(inPart, Value());
    }
    for (auto [held, value, isCopied] : llvm::zip(result, *values, inPart))
      held = isCopied ? emitter.select(isCopied, value, held) : value;
    start = end;
  }
  emitter.bind(op, result);
  return success();
}

LogicalResult emitReshape(ThreadEmitter& emitter, fuse::ReshapeOp op) {
  const Value source = op.getSource();
  std::optional<Registers> values;
  if (const auto layout = tile::layoutOf(source).reshaped(fuse::shapeOf(source), fuse::shapeOf(op)))
    values = pickRegisters(emitter, source, *layout, op, 0, 0, kNoLimit);
  if (!values)
    values = moveThroughShared(emitter, op, source, computeSuffixProduct(fuse::shapeOf(op)), 0,
                               emitter.elementPredicates(op));
  emitter.bind(op, *values);
  return success();
}

LogicalResult emitTranspose(ThreadEmitter& emitter, fuse::TransposeOp op) {
  const Value source = op.getSource();
  std::optional<Registers> values =
      pickRegisters(emitter, source, tile::layoutOf(source).keep(op.getDims()), op, 0, 0, kNoLimit);
  if (!values)
    values = moveThroughShared(emitter, op, source,
                               applyPermutation(computeSuffixProduct(fuse::shapeOf(source)), op.getDims()), 0,
                               emitter.elementPredicates(op));
  emitter.bind(op, *values);
  return success();
}

LogicalResult emitTake(ThreadEmitter& emitter, fuse::TakeOp op) {
  SharedCopy copy(emitter, op, op.getSource(), !staysInWarp(op.getSource(), op));
  SmallVector<int64_t> strides = computeSuffixProduct(fuse::shapeOf(op.getSource()));
  strides.back() = 0;
  Registers result = copy.positionsOf(op, strides);
  for (auto [value, index, isElement] :
       llvm::zip(result, emitter.registersOf(op.getIndices()), emitter.elementPredicates(op))) {
    const Value inRange = emitter.lessUnsigned(index, fuse::shapeOf(op.getSource()).back());
    value = copy.read(emitter.add(value, index), emitter.both(inRange, isElement));
  }
  emitter.bind(op, result);
  return success();
}

LogicalResult emitBroadcast(ThreadEmitter& emitter, fuse::BroadcastOp op) {
  const Layout layout = tile::layoutOf(op);
  const Layout from = tile::layoutOf(op.getSource());
  if (isa<ShapedType>(op.getSource().getType()) && from != layout.keep(op.getDims()))
    return op.emitOpError() << "needs its source in the layout "
                            << tile::withLayout(op.getSource().getType(), layout.keep(op.getDims())).getEncoding();
  const Registers source = emitter.registersOf(op.getSource());
  emitter.bind(
      op, llvm::map_to_vector(layout.registerOffsets(fuse::rankOf(op)), [&](const Coordinates& offset) {
        return source[*from.registerAt(llvm::map_to_vector(op.getDims(), [&](int64_t d) { return offset[d]; }))];
      }));
  return success();
}

LogicalResult emitIota(ThreadEmitter& emitter, fuse::IotaOp op) {
  const Layout layout = tile::layoutOf(op);
  const int64_t dim = op.getDimAttr().getInt();
  const Value own = emitter.zeroExtend(emitter.threadOffset(layout, dim), op.getType().getElementType());
  emitter.bind(op, llvm::map_to_vector(layout.registerOffsets(fuse::rankOf(op)),
                                       [&](const Coordinates& offset) { return emitter.add(own, offset[dim]); }));
  return success();
}

}  // namespace

void addMovementRules(ThreadEmitter& emitter) {
  emitter.addRule(emitRelayout);
  emitter.addRule(emitSlice);
  emitter.addRule(emitParts<fuse::PadOp>);
  emitter.addRule(emitParts<fuse::ConcatOp>);
  emitter.addRule(emitReshape);
  emitter.addRule(emitTranspose);
  emitter.addRule(emitTake);
  emitter.addRule(emitBroadcast);
  emitter.addRule(emitIota);
}

}  // namespace warpsmith
