// The block-scaled mma.sync of SM120. Codes stay packed in shared memory, and are spread into bytes in registers.
#include "dialects/fuse/builder.h"
#include "dialects/tile/pipeline_ops.h"

namespace warpsmith::tile {
namespace {

/// A row of either operand is two halves of this many words. Each lane of a quad has one word of each.
constexpr int64_t kHalfFragmentWords = 4;
constexpr int64_t kWordBits = 32;
constexpr int64_t kUnitScales = 0x7F7F;

/// The warps share out the rows of A, 16 each, and all hold the whole of B.
Layout fragmentLayout(MmaSide side, int64_t warps, int64_t rows, int64_t halves = 2) {
  SmallVector<Factor> factors = {{Axis::Lane, kHalfFragmentWords, 1}, {Axis::Lane, 8, 0}};
  if (side == MmaSide::A)
    factors.append({{Axis::Register, 2, 0}, {Axis::Warp, warps, 0}, {Axis::Register, halves, 1}});
  else
    factors.append({{Axis::Register, halves, 1}, {Axis::Register, rows / 8, 0}, {Axis::Warp, warps, Factor::kCopy}});
  return Layout(factors);
}

RankedTensorType fragmentType(const MmaFragment& fragment, int64_t halves) {
  const Type word = IntegerType::get(fragment.buffer.getContext(), kWordBits);
  return withLayout(RankedTensorType::get({fragment.rows, halves * kHalfFragmentWords}, word),
                    fragmentLayout(fragment.side, fragment.warps, fragment.rows, halves));
}

/// Gives each of the four codes at the low end of a word its own byte, in the bits where the instruction wants it.
Value spreadCodes(fuse::Builder& b, Value packed, int64_t bits) {
  auto separate = [&](Value x, int64_t fieldBits, int64_t distance, int64_t eachField) {
    const int64_t low = ((int64_t{1} << fieldBits) - 1) * eachField;
    return b.bitOr(b.bitAnd(x, low), b.bitAnd(b.shiftLeft(x, distance - fieldBits), low << distance));
  };
  return b.shiftLeft(separate(separate(packed, 2 * bits, 16, 1), bits, 8, 0x10001), 6 - bits);
}

/// All lanes of a quad read the same 16 packed codes, and each keeps its own 4.
Value unpackHalf(fuse::Builder& b, const MmaFragment& fragment, int64_t half, int64_t bits) {
  constexpr int64_t kCodes = 4 * kHalfFragmentWords;
  const RankedTensorType type = fragmentType(fragment, 1);
  const int64_t firstWord = (fragment.k + half * kCodes) * bits / kWordBits;
  auto read = [&](int64_t i) -> Value {
    return ReadOp::create(b, type, fragment.buffer,
                          ArrayRef<int64_t>{fragment.row, (firstWord + i) * kHalfFragmentWords},
                          ArrayRef<int64_t>{1, kHalfFragmentWords});
  };
  const Value start = RelayoutOp::create(b, type, b.mul(b.iota(type.getShape(), 1, b.getI32Type()), 4 * bits));
  const SmallVector<Value> words = llvm::map_to_vector(llvm::seq(kCodes * bits / kWordBits), read);
  auto wordAt = [&](Value bit) {
    Value chosen = words.front();
    for (int64_t i = 1; i < std::ssize(words); ++i) chosen = b.select(b.less(bit, i * kWordBits), chosen, words[i]);
    return chosen;
  };
  const Value shift = b.remUnsigned(start, kWordBits);
  if (kWordBits % bits == 0) return spreadCodes(b, b.shiftRightUnsigned(wordAt(start), shift), bits);
  auto wide = [&](Value x) { return b.zeroExtend(x, b.getI64Type()); };
  const Value pair = b.bitOr(wide(wordAt(start)), b.shiftLeft(wide(wordAt(b.add(start, kWordBits))), kWordBits));
  return spreadCodes(b, b.convert(b.shiftRightUnsigned(pair, wide(shift)), b.getI32Type()), bits);
}

LogicalResult verifyOperand(WarpMmaOp op, MmaSide side, Value codes, Value scales) {
  const int64_t rows = op.getType().getDimSize(side == MmaSide::A ? 0 : 1);
  const Layout layout = fragmentLayout(side, layoutOf(op.getResult()).count(Axis::Warp), rows);
  const Type word = IntegerType::get(op.getContext(), 32);
  const Type wantedCodes = withLayout(RankedTensorType::get({rows, 2 * kHalfFragmentWords}, word), layout);
  const Type wantedScales = withLayout(RankedTensorType::get({rows}, word), layout.keep(0));
  const StringRef name = side == MmaSide::A ? "a" : "b";
  if (codes.getType() != wantedCodes)
    return op.emitOpError() << "needs " << name << " to be " << wantedCodes << ", not " << codes.getType();
  if (scales.getType() != wantedScales)
    return op.emitOpError() << "needs " << name << "'s scales to be " << wantedScales << ", not " << scales.getType();
  return success();
}

}  // namespace

LogicalResult WarpMmaAttr::verify(function_ref<InFlightDiagnostic()> emitError, Type a, Type b, Type scale) {
  const auto isCode =
      llvm::IsaPred<Float8E4M3FNType, Float8E5M2Type, Float6E3M2FNType, Float6E2M3FNType, Float4E2M1FNType>;
  const bool isNvfp4 = isa<Float4E2M1FNType>(a) && a == b && isa<Float8E4M3FNType>(scale);
  if (isCode(a) && isCode(b) && (isa<Float8E8M0FNUType>(scale) || isNvfp4)) return success();
  return emitError() << "cannot multiply " << a << " by " << b << " with scales of " << scale;
}

Type WarpMmaAttr::getStagedElement(MmaSide /*side*/) const { return IntegerType::get(getContext(), kWordBits); }
MmaMemory WarpMmaAttr::getMemory(MmaSide /*side*/) const { return MmaMemory::Registers; }
int64_t WarpMmaAttr::getDepth() const { return takesNibbles() ? 64 : 32; }
int64_t WarpMmaAttr::getScaleDepth() const { return isa<Float8E8M0FNUType>(getScale()) ? 32 : 16; }
bool WarpMmaAttr::isAsync() const { return false; }

Layout WarpMmaAttr::getFragmentLayout(MmaSide side, int64_t warps, int64_t rows, int64_t depth) const {
  return fragmentLayout(side, warps, rows, 2 * depth / getDepth());
}

Value WarpMmaAttr::readFragment(fuse::Builder& builder, const MmaFragment& fragment) const {
  const int64_t bits = fuse::elementBits(getElement(fragment.side));
  if (takesNibbles() || bits == 8)
    return ReadOp::create(builder, fragmentType(fragment, 2), fragment.buffer,
                          ArrayRef<int64_t>{fragment.row, fragment.k * bits / kWordBits});

  const SmallVector<Value> halves = {unpackHalf(builder, fragment, 0, bits), unpackHalf(builder, fragment, 1, bits)};
  // The registers of A come half by half, and those of B in pairs from both halves.
  const int64_t inHalf = fragment.side == MmaSide::A ? 1 : fragment.rows / 8;
  SmallVector<int64_t> order;
  for (int64_t i = 0; i < inHalf; ++i) order.append({i, inHalf + i});
  return ReinterpretOp::create(builder, fragmentType(fragment, 2), halves, order);
}

Value WarpMmaAttr::issue(fuse::Builder& builder, RankedTensorType product, const MmaOperand& lhs, const MmaOperand& rhs,
                         Value addend, int64_t /*depth*/) const {
  const auto scalesOf = [&](const MmaOperand& operand) {
    if (operand.scales) return operand.scales;
    const auto rows = RankedTensorType::get(fuse::shapeOf(operand.codes).front(), builder.getI32Type());
    return builder.as(kUnitScales, withLayout(rows, layoutOf(operand.codes).keep(0)));
  };
  const std::array scales = {scalesOf(lhs), scalesOf(rhs)};
  return WarpMmaOp::create(builder, product, lhs.codes, scales[0], rhs.codes, scales[1],
                           addend ? addend : builder.as(0.0, product), getA(), getB(), getScale());
}

LogicalResult WarpMmaOp::verify() {
  const RankedTensorType product = getType();
  if (product.getRank() != 2 || product.getDimSize(0) % kWarpgroupRows != 0 || product.getDimSize(1) % 8 != 0)
    return emitOpError() << "gives 64 rows a warpgroup by a multiple of 8 columns, not " << product;
  if (failed(verifyAccumulator(*this, product))) return failure();
  if (failed(WarpMmaAttr::verify([&] { return emitOpError(); }, getAType(), getBType(), getScaleType())))
    return failure();
  return success(succeeded(verifyOperand(*this, MmaSide::A, getA(), getAScales())) &&
                 succeeded(verifyOperand(*this, MmaSide::B, getB(), getBScales())));
}

}  // namespace warpsmith::tile
