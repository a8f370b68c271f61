#include "kernels_spec/recipes/quantize_steps.h"

#include <numeric>

namespace warpsmith {
namespace {

using fuse::Combiner;

/// The scale as it is stored. It is never 0, and is not finite unless the whole block is.
Value blockScale(fuse::Builder& b, Value largest, Value globalScale, const Operand& to) {
  const double limit = fuse::largestValue(to.type);
  const Value exact = globalScale ? b.div(largest, b.mul(globalScale, limit)) : b.div(largest, limit);
  if (to.scale.isF32()) return b.maximum(exact, 0x1p-126);
  if (isa<Float8E8M0FNUType>(to.scale)) return b.convert(exact, to.scale);
  // Converting would saturate an infinity, so it is made a NaN first.
  return b.convert(b.add(b.maximum(exact, 0x1p-9), b.sub(exact, exact)), to.scale);
}

}  // namespace

SmallVector<NamedAttribute> scaleAttrs(fuse::KernelBuilder& kernel, const Operand& operand, int64_t width) {
  SmallVector<NamedAttribute> attrs = {
      kernel.flag("any_strides"),
      {"note", kernel.getStringAttr(Twine(width) + " columns in blocks of " + Twine(operand.blockK))}};
  if (operand.scaleLayout != "strided") attrs.emplace_back("storage", kernel.getStringAttr(operand.scaleLayout));
  if (isa<Float8E4M3FNType>(operand.scale)) attrs.push_back(kernel.flag("unsigned"));
  return attrs;
}

LogicalResult verifyScaleLayout(const Entry& description) {
  const Operand operand(description);
  if (operand.scaleLayout == "strided" || (operand.scale && fuse::isNarrowFloat(operand.scale))) return success();
  return description.error("scale_layout") << operand.scaleLayout << " holds one-byte scales, not "
                                           << (operand.scale ? description.text("scale") : "none");
}

LogicalResult verifyRowOperand(const Entry& entry, StringRef key, int64_t width) {
  const Entry description = entry.object(key);
  const Operand to(description);
  if (to.blockRows != 1)
    return description.error("block") << "rows are quantised one by one, so a block has 1 row, not " << to.blockRows;
  if (failed(verifyScaleLayout(description))) return failure();
  if (width * fuse::elementBits(to.type) % 8 != 0)
    return description.error("type") << "a row of " << width << " " << description.text("type")
                                     << " values does not fill whole bytes";
  return success();
}

bool blocksLineUp(int64_t width, int64_t block) { return block == width || llvm::isPowerOf2_64(block); }

LogicalResult verifyBlocksFitRow(const Entry& description, int64_t width, int64_t inputs) {
  constexpr int64_t kVectorBits = 128;
  const Operand to(description);
  const int64_t block = std::min(to.blockK, width);
  const int64_t piece = std::lcm(block, kVectorBits / std::gcd(kVectorBits, fuse::elementBits(to.type)));
  if (std::min(piece, llvm::divideCeilSigned(width, block) * block) <= kLongestRow / inputs) return success();
  return description.error("block") << "a row of " << width << " is cut into pieces of at most " << kLongestRow / inputs
                                    << " that hold whole blocks and 16-byte vectors, which blocks of " << block
                                    << " do not allow";
}

NamedAttribute trailing(fuse::KernelBuilder& kernel, Trailing place) {
  return {"trailing", kernel.getI64IntegerAttr(llvm::to_underlying(place))};
}

Value addGlobalScale(fuse::KernelBuilder& kernel, const Operand& format, StringRef name, Trailing place) {
  if (!format.hasGlobalScale()) return {};
  const Value given =
      kernel.input(name, {1}, kernel.getF32Type(), {{"default", kernel.getF64FloatAttr(1)}, trailing(kernel, place)});
  return kernel.reshape(given, {});
}

Value addStaticScale(fuse::KernelBuilder& kernel, StringRef name) {
  const Attribute range =
      kernel.getDictionaryAttr({{"low", kernel.getF64FloatAttr(0.25)}, {"high", kernel.getF64FloatAttr(2)}});
  return kernel.reshape(kernel.input(name, {1}, kernel.getF32Type(), {{"sample", range}}), {});
}

FailureOr<Quantized> quantize(const fuse::Builder& outer, Value x, Value globalScale, const Entry& entry,
                              StringRef key) {
  const int64_t width = fuse::shapeOf(x).back();
  if (failed(verifyRowOperand(entry, key, width)) || failed(verifyBlocksFitRow(entry.object(key), width)))
    return failure();
  const Operand to(entry.object(key));
  fuse::Builder builder(outer);
  builder.setLoc(entry.object(key).location("block"));
  const int64_t block = std::min(to.blockK, width);
  auto toBlocks = [&](Value row) {
    return builder.split(builder.pad(row, llvm::divideCeilSigned(width, block) * block), block);
  };
  const bool linesUp = blocksLineUp(width, block);
  const Value blocks = linesUp ? toBlocks(builder.toF32(x)) : builder.toF32(toBlocks(x));
  const Value scale = blockScale(builder, builder.reduce(Combiner::Max, builder.abs(blocks)), globalScale, to);
  const Value step = globalScale ? builder.mul(builder.toF32(scale), globalScale) : builder.toF32(scale);
  const Value scaled = builder.mul(blocks, builder.div(1.0, step));
  auto toRow = [&](Value parts) { return builder.slice(builder.flatten(parts), 0, width); };
  return Quantized{linesUp ? builder.convert(toRow(scaled), to.type) : toRow(builder.convert(scaled, to.type)), scale};
}

LogicalResult addQuantizedOutputs(fuse::KernelBuilder& kernel, Value x, const Entry& entry, StringRef key,
                                  ArrayRef<NamedAttribute> attrs) {
  const Operand to(entry.object(key));
  if (to.hasStaticScale() && to.scaleLayout == "strided" && fuse::elementBits(to.type) == 8) {
    kernel.output("q", kernel.convert(kernel.div(kernel.toF32(x), addStaticScale(kernel, "input_scale")), to.type),
                  attrs);
    return success();
  }
  const FailureOr<Quantized> quantized = quantize(kernel, x, addGlobalScale(kernel, to), entry, key);
  if (failed(quantized)) return failure();
  kernel.output("q", quantized->values, attrs);
  SmallVector<NamedAttribute> ofScales = scaleAttrs(kernel, to, fuse::shapeOf(x).back());
  llvm::append_range(ofScales, attrs);
  kernel.output("q_scale", quantized->scales, ofScales);
  return success();
}

}  // namespace warpsmith
