#include "kernels_spec/recipes/row_steps.h"

namespace warpsmith {
namespace {

using fuse::Combiner;

/// The scale as it is stored. It is never 0, and is not finite unless the whole block is.
Value blockScale(fuse::Builder& b, Value largest, const Operand& to) {
  const Value exact = b.div(largest, fuse::largestValue(to.type));
  if (to.scale.isF32()) return b.maximum(exact, 0x1p-126);
  if (isa<Float8E8M0FNUType>(to.scale)) return b.convert(exact, to.scale);
  // Converting would saturate an infinity, so it is made a NaN first.
  return b.convert(b.add(b.maximum(exact, 0x1p-9), b.sub(exact, exact)), to.scale);
}

}  // namespace

std::vector<Key> rowScheduleKeys() {
  return {Key::integer("row_threads", 1, 1024, "Threads that share a row: a power of two, or whole warps."),
          Key::integer("run", 1, 128, "Neighbouring elements that a thread takes at a time."),
          Key::integer("rows", 1, 1024, "Rows of one block."),
          Key::integer("columns", 1, 65536, "About how many columns one block takes, where columns are independent."),
          Key::boolean("streaming", "Keep the rows out of the first-level cache.")};
}

std::vector<Key> segmentScheduleKeys() {
  return {Key::integer("warps", 1, 16, "The warps of a block."),
          Key::integer("item_lanes", 1, 32, "The lanes of a warp that take different items."),
          Key::integer("runs", 1, 4, "The 16-byte pieces of an item that one lane takes."),
          Key::integer("unroll", 1, 16, "The items that a lane reads at once."),
          Key::integer("warp_rows", 1, 64, "The rows that a warp takes in turn."),
          Key::integer("long_above", 1, 2'000'000'000, "The most items of a row that one warp takes alone."),
          Key::integer("long_unroll", 1, 16, "The items of a longer row that a lane reads at once."),
          Key::integer("long_warps", 1, 64, "The warps of each multiprocessor that look for such rows."),
          Key::integer("registers", 32, 255, "The most registers of a thread.")};
}

NamedAttribute sampleRange(OpBuilder& builder, int64_t low, int64_t high) {
  return {"sample", builder.getDictionaryAttr(
                        {{"low", builder.getI64IntegerAttr(low)}, {"high", builder.getI64IntegerAttr(high)}})};
}

SmallVector<NamedAttribute> scaleAttrs(fuse::KernelBuilder& kernel, const Operand& operand, int64_t width) {
  SmallVector<NamedAttribute> attrs = {
      kernel.flag("any_strides"),
      {"note", kernel.getStringAttr(Twine(width) + " columns in blocks of " + Twine(operand.blockK))}};
  if (operand.scaleLayout != "strided") attrs.emplace_back("storage", kernel.getStringAttr(operand.scaleLayout));
  if (isa<Float8E4M3FNType>(operand.scale)) attrs.push_back(kernel.flag("unsigned"));
  return attrs;
}

LogicalResult verifyRowOperand(const Entry& entry, StringRef key, int64_t width) {
  const Entry description = entry.object(key);
  const Operand to(description);
  if (to.blockRows != 1)
    return description.error("block") << "rows are quantised one by one, so a block has 1 row, not " << to.blockRows;
  if (to.scale.isF32() && to.scaleLayout != "strided")
    return description.error("scale_layout") << to.scaleLayout << " holds one-byte scales, not f32";
  if (width * fuse::elementBits(to.type) % 8 != 0)
    return description.error("type") << "a row of " << width << " " << description.text("type")
                                     << " values does not fill whole bytes";
  return success();
}

FailureOr<Quantized> quantize(fuse::Builder& builder, Value x, const Entry& entry, StringRef key) {
  const int64_t width = fuse::shapeOf(x).back();
  if (failed(verifyRowOperand(entry, key, width))) return failure();
  const Operand to(entry.object(key));
  const int64_t block = std::min(to.blockK, width);
  const Value blocks =
      builder.split(builder.pad(builder.toF32(x), llvm::divideCeilSigned(width, block) * block), block);
  const Value scale = blockScale(builder, builder.reduce(Combiner::Max, builder.abs(blocks)), to);
  const Value scaled = builder.mul(blocks, builder.div(1.0, builder.toF32(scale)));
  return Quantized{builder.convert(builder.slice(builder.flatten(scaled), 0, width), to.type), scale};
}

LogicalResult addQuantizedOutputs(fuse::KernelBuilder& kernel, Value x, const Entry& entry, StringRef key,
                                  ArrayRef<NamedAttribute> attrs) {
  const FailureOr<Quantized> quantized = quantize(kernel, x, entry, key);
  if (failed(quantized)) return failure();
  kernel.output("q", quantized->values, attrs);
  SmallVector<NamedAttribute> ofScales = scaleAttrs(kernel, Operand(entry.object(key)), fuse::shapeOf(x).back());
  llvm::append_range(ofScales, attrs);
  kernel.output("q_scale", quantized->scales, ofScales);
  return success();
}

std::vector<Key> normKeys() {
  return {Key::integer("hidden", 8, 32768, "The width of a row.").multipleOf(8),
          Key::type("dtype", {"bf16", "f16"}, "The type of every tensor but the quantised ones."),
          Key::number("eps", "Added to the mean square. The default of the launch argument.").atLeast(0).orElse(1e-6),
          Key::number("weight_offset", "Added to the weight: 1 for Gemma and Qwen3-Next.").orElse(0),
          operandKey("quantize", "Also write `out` quantised, as `q` and `q_scale`.").optional()};
}

Value addResidual(fuse::KernelBuilder& kernel, Value sum, ArrayRef<NamedAttribute> attrs) {
  const Value residual = kernel.input("residual", sum.getType(), attrs);
  return kernel.convert(kernel.add(kernel.toF32(sum), kernel.toF32(residual)), getElementTypeOrSelf(sum));
}

Value normalize(fuse::KernelBuilder& kernel, Value residualOut, const Entry& entry, ArrayRef<NamedAttribute> attrs) {
  const int64_t hidden = entry.integer("hidden");
  const Type dtype = entry.type("dtype");
  Value weight = kernel.toF32(kernel.input("weight", {hidden}, dtype, attrs));
  const Value eps = kernel.scalar("eps", entry.number("eps"));

  const Value x = kernel.toF32(residualOut);
  const Value meanSquare =
      kernel.mul(kernel.reduce(Combiner::Add, kernel.mul(x, x)), 1.0 / static_cast<double>(hidden));
  if (entry.number("weight_offset") != 0) weight = kernel.add(weight, entry.number("weight_offset"));
  const Value out =
      kernel.mul(kernel.mul(x, kernel.rsqrt(kernel.add(meanSquare, eps))), kernel.broadcastTrailing(weight, x));
  return kernel.convert(out, dtype);
}

LogicalResult addNormOutputs(fuse::KernelBuilder& kernel, Value out, Value residualOut, const Entry& entry) {
  const NamedAttribute inPlace("may_alias", kernel.getStrArrayAttr({"x", "residual"}));
  SmallVector<NamedAttribute> outAttrs = {inPlace};
  if (entry.has("quantize")) outAttrs.push_back(kernel.flag("optional"));
  kernel.output("out", out, outAttrs);
  kernel.output("residual_out", residualOut, inPlace);
  return entry.has("quantize") ? addQuantizedOutputs(kernel, out, entry, "quantize") : success();
}

}  // namespace warpsmith
