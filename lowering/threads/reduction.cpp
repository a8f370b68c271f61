// Reductions follow from the layout: first over registers, then lanes, then warps.
#include "lowering/control_flow.h"
#include "lowering/threads/rules.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace warpsmith {
namespace {

using tile::Axis;
using tile::Digit;
using tile::Layout;

constexpr int64_t kWord = 4;
constexpr int64_t kWidest = 16;

int64_t alignmentOf(int64_t offset) { return static_cast<int64_t>(llvm::MinAlign(kWidest, offset)); }

/// How the values that warps exchange lie in shared memory. A line is the threads that end up with the same values.
///
/// Few values lie as [line][value][warp], so that one wide load reads several warps' values. If each lane is a line
/// with many values, that would put them all in one bank, so those lie as [four values][warp][line].
struct Exchange {
  int64_t lines, warps, values;

  [[nodiscard]] bool linesAreInnermost() const { return lines > 1 && values * kWord % kWidest == 0; }
  [[nodiscard]] int64_t valueBytes() const { return llvm::divideCeilSigned(warps * kWord, kWidest) * kWidest; }
  [[nodiscard]] int64_t bytes() const { return lines * values * valueBytes(); }
  [[nodiscard]] int64_t lineBytes() const { return linesAreInnermost() ? kWidest : values * valueBytes(); }
  [[nodiscard]] int64_t warpBytes() const { return linesAreInnermost() ? lines * kWidest : kWord; }
  [[nodiscard]] int64_t offsetOf(int64_t value) const {
    if (!linesAreInnermost()) return value * valueBytes();
    return value * kWord / kWidest * warps * warpBytes() + value * kWord % kWidest;
  }
};

/// Pairwise, which keeps the chain of dependent instructions short.
Value combineAll(ArrayRef<Value> values, Combine combine) {
  if (values.size() == 1) return values.front();
  const Value first = combineAll(values.take_front(values.size() / 2), combine);
  return combine(first, combineAll(values.drop_front(values.size() / 2), combine));
}

bool isMagnitude(Value value) {
  if (auto convert = value.getDefiningOp<fuse::ConvertOp>()) return isMagnitude(convert.getSource());
  return value.getDefiningOp<math::AbsFOp>() != nullptr;
}

/// Magnitudes are in the order of their bits, with NaN on top, so one redux.sync does the work of five shuffles.
Registers largestMagnitudes(ThreadEmitter& emitter, Operation* op, const Layout& layout, int64_t dim,
                            Registers values) {
  for (Value& value : values) value = emitter.bitcast(value, emitter.getI32Type());
  const auto larger = [&](Value a, Value b) { return emitter.maxUnsigned(a, b); };
  values = combineAcrossThreads(emitter, op, layout, dim, values, larger, "max.u32");
  for (Value& value : values) value = emitter.bitcast(value, emitter.getF32Type());
  return values;
}

LogicalResult emitReduce(ThreadEmitter& emitter, fuse::ReduceOp op) {
  const Layout layout = tile::layoutOf(op.getSource());
  const int64_t dim = op.getDimAttr().getInt();
  const int64_t rank = fuse::rankOf(op.getSource());
  if (tile::layoutOf(op) != layout.without(dim, rank))
    return op.emitOpError() << "gives the layout "
                            << tile::withLayout(op.getType(), layout.without(dim, rank)).getEncoding();

  const Type type = op.getType().getElementType();
  const bool ofMagnitudes = op.getCombiner() == fuse::Combiner::Max && isMagnitude(op.getSource()) &&
                            laneBitsAlong(layout, dim) == tile::kLanes - 1;
  Registers values = emitter.registersOf(op.getSource());
  for (auto [value, isElement] : llvm::zip(values, emitter.elementPredicates(op.getSource(), dim)))
    if (isElement)
      value = emitter.select(isElement, value, ofMagnitudes ? 0.0 : fuse::identityOf(op.getCombiner(), type));

  auto combine = [&](Value a, Value b) { return emitter.combine(op.getCombiner(), a, b); };
  Registers partials;
  for (const auto& line : registerLines(layout, dim, rank))
    partials.push_back(combineAll(llvm::map_to_vector(line, [&](int64_t i) { return values[i]; }), combine));
  const std::string warpOperation = type.isF32() ? "" : (fuse::stringifyCombiner(op.getCombiner()) + ".s32").str();
  emitter.bind(op, ofMagnitudes ? largestMagnitudes(emitter, op, layout, dim, partials)
                                : combineAcrossThreads(emitter, op, layout, dim, partials, combine, warpOperation));
  return success();
}

}  // namespace

SmallVector<SmallVector<int64_t>> registerLines(const Layout& layout, int64_t dim, int64_t rank) {
  const Layout reduced = layout.without(dim, rank);
  SmallVector<SmallVector<int64_t>> lines(reduced.count(Axis::Register));
  int64_t index = 0;
  for (tile::Coordinates offset : layout.registerOffsets(rank)) {
    offset.erase(offset.begin() + dim);
    lines[*reduced.registerAt(offset)].push_back(index++);
  }
  return lines;
}

int64_t laneBitsAlong(const Layout& layout, int64_t dim) {
  int64_t bits = 0;
  for (const Digit& digit : layout.digits())
    if (digit.axis == Axis::Lane && digit.dim == dim) bits |= (digit.size - 1) * digit.axisStride;
  return bits;
}

SmallVector<Registers> gatherAcrossWarps(ThreadEmitter& emitter, Operation* op, const Layout& layout, int64_t dim,
                                         ArrayRef<Value> values) {
  const int64_t warps = layout.count(Axis::Warp, dim);
  if (warps == 1) return {Registers(values)};

  Value warp = emitter.i32(0);
  Value line = emitter.i32(0);
  Value writes = emitter.truth(true);
  int64_t warpsSoFar = 1;
  int64_t lines = 1;
  for (const Digit& digit : layout.threadDigits()) {
    const Value own = emitter.digitValue(digit);
    if (digit.dim == dim && digit.axis == Axis::Warp)
      warp = emitter.add(warp, emitter.mul(own, std::exchange(warpsSoFar, warpsSoFar * digit.size)));
    else if (digit.dim == dim || digit.dim == tile::Factor::kCopy)
      writes = emitter.both(writes, emitter.equal(own, 0));
    else
      line = emitter.add(line, emitter.mul(own, std::exchange(lines, lines * digit.size)));
  }
  const Exchange exchange{lines, warps, std::ssize(values)};
  const Value base = emitter.advance(emitter.scratch(op, exchange.bytes(), /*acrossWarps=*/true),
                                     emitter.mul(line, exchange.lineBytes()));

  emitIf(emitter, writes, [&] {
    const Value own = emitter.advance(base, emitter.mul(warp, exchange.warpBytes()));
    for (int64_t i = 0; i < exchange.values; ++i)
      emitter.store(values[i], emitter.advance(own, exchange.offsetOf(i)),
                    alignmentOf(exchange.offsetOf(i) | exchange.warpBytes()));
  });
  emitter.synchronize(/*acrossWarps=*/true);

  SmallVector<Registers> gathered(warps);
  for (int64_t w = 0; w < warps; ++w)
    for (int64_t i = 0; i < exchange.values; ++i) {
      const int64_t offset = exchange.offsetOf(i) + w * exchange.warpBytes();
      gathered[w].push_back(emitter.load(values[i].getType(), emitter.advance(base, offset), alignmentOf(offset)));
    }
  return gathered;
}

Registers combineAcrossThreads(ThreadEmitter& emitter, Operation* op, const Layout& layout, int64_t dim,
                               Registers values, Combine combine, StringRef warpOperation) {
  const int64_t lanes = laneBitsAlong(layout, dim);
  // A copy does no harm to a maximum or a minimum.
  const int64_t harmless = warpOperation.starts_with("m") ? laneBitsAlong(layout, tile::Factor::kCopy) : 0;
  if (!warpOperation.empty() && lanes != 0 && (lanes | harmless) == tile::kLanes - 1) {
    for (Value& value : values) value = emitter.warpReduce(warpOperation, value);
  } else {
    for (int64_t bit = 1; bit < tile::kLanes; bit *= 2)
      if ((lanes & bit) != 0)
        for (Value& value : values) value = combine(value, emitter.shuffleXor(value, bit));
  }
  const SmallVector<Registers> warps = gatherAcrossWarps(emitter, op, layout, dim, values);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = combineAll(llvm::map_to_vector(warps, [&](const Registers& own) { return own[i]; }), combine);
  return values;
}

void addReductionRules(ThreadEmitter& emitter) { emitter.addRule(emitReduce); }

}  // namespace warpsmith
