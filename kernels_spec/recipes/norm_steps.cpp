#include "kernels_spec/recipes/norm_steps.h"

#include "kernels_spec/recipes/quantize_steps.h"

namespace warpsmith {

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

Value rmsNorm(fuse::Builder& b, Value x, Value weight, Value eps, double weightOffset) {
  const auto width = static_cast<double>(fuse::shapeOf(x).back());
  const Value meanSquare = b.mul(b.reduce(fuse::Combiner::Add, b.mul(x, x)), 1.0 / width);
  weight = b.toF32(weight);
  if (weightOffset != 0) weight = b.add(weight, weightOffset);
  return b.mul(b.mul(x, b.rsqrt(b.add(meanSquare, eps))), b.broadcastTrailing(weight, x));
}

Value normalize(fuse::KernelBuilder& kernel, Value residualOut, const Entry& entry, ArrayRef<NamedAttribute> attrs) {
  const Type dtype = entry.type("dtype");
  const Value weight = kernel.toF32(kernel.input("weight", {entry.integer("hidden")}, dtype, attrs));
  const Value eps = kernel.scalar("eps", entry.number("eps"));
  return kernel.convert(rmsNorm(kernel, kernel.toF32(residualOut), weight, eps, entry.number("weight_offset")), dtype);
}

LogicalResult addNormOutputs(fuse::KernelBuilder& kernel, Value out, Value residualOut, const Entry& entry) {
  const NamedAttribute inPlace = kernel.mayAlias({"x", "residual"});
  SmallVector<NamedAttribute> outAttrs = {inPlace};
  if (entry.has("quantize")) outAttrs.push_back(kernel.flag("optional"));
  kernel.output("out", out, outAttrs);
  kernel.output("residual_out", residualOut, inPlace);
  return entry.has("quantize") ? addQuantizedOutputs(kernel, out, entry, "quantize") : success();
}

}  // namespace warpsmith
