#include "kernels_spec/recipes/matmul_steps.h"

#include "kernels_spec/recipes/dequantize_steps.h"
#include "kernels_spec/recipes/quantize_steps.h"
#include "kernels_spec/recipes/row_steps.h"

namespace warpsmith {
namespace {

NamedAttribute sampleScales(OpBuilder& builder, double most = 2) {
  return {"sample", builder.getDictionaryAttr(
                        {{"low", builder.getF64FloatAttr(most / 8)}, {"high", builder.getF64FloatAttr(most)}})};
}

int64_t groupsOf(fuse::ProductOp product) {
  return ShapedType::getNumElements(fuse::shapeOf(product.getB()).drop_back(2));
}

LogicalResult verifyFormat(const Entry& description) {
  const Operand operand(description);
  const bool isHalf = fuse::elementBits(operand.type) == 16;
  for (const StringRef key : {"block", "scale"}) {
    if (isHalf && description.has(key)) return description.error(key) << description.text("type") << " is unscaled";
    if (!isHalf && !description.has(key))
      return emitError(description.location()) << description.text("type") << " needs the key `" << key << "`";
  }
  if (operand.hasZeroPoint && !operand.type.isInteger())
    return description.error("zero_point") << "only u4 has zero points, not " << description.text("type");
  return verifyScaleLayout(description);
}

LogicalResult verifyUnderHalves(const Entry& entry) {
  const Entry weights = entry.object("b");
  const Operand b(weights);
  if (!b.scale && b.type != Operand(entry.object("a")).type)
    return weights.error("type") << "unscaled weights have the activations' type, " << entry.object("a").text("type");
  if (fuse::elementBits(b.type) == 6)
    return weights.error("type") << "16-bit activations take weights of their own type, e4m3, e5m2, e2m1 or u4";
  if (b.blockK % 16 != 0) return weights.error("block") << "a scale covers a multiple of 16 k, not " << b.blockK;
  return success();
}

}  // namespace

std::vector<Key> matmulScheduleKeys() {
  return {
      Key::boolean("swap_ab", "Put the weights on the instruction's M side, and the tokens on its N side."),
      Key::integer("tile_m", 8, 512, "The tile's M side."),
      Key::integer("tile_n", 8, 512, "The tile's N side."),
      Key::integer("tile_k", 32, 1024, "The k of one stage."),
      Key::integer("stages", 1, 32, "Stages in shared memory."),
      Key::integer("split_k", 1, 8, "Blocks of a cluster that share the k of a tile."),
      Key::boolean("pingpong", "Two consumers take alternate tiles."),
      Key::boolean("widen", "Fold ue8m0 scales into wider operands: MXFP8 into bf16, or MXFP4 under FP8 into e4m3."),
      Key::boolean("emulate_sm120", "On sm_90a, run the plans of SM120 with its instruction emulated. For tests."),
      Key::integer("warpgroups", 1, 4, "Warpgroups of one consumer."),
      Key::integer("pass_n", 8, 256, "The N side of one instruction."),
      Key::integer("in_flight", 1, 64, "Sums that a consumer starts before it waits."),
      Key::integer("loaders", 1, 15, "Warps that take turns at filling stages."),
      Key::integer("blocks_per_sm", 1, 8, "Blocks that share a multiprocessor."),
      Key::boolean("multicast_a", "Pairs of blocks load their tokens for each other."),
      Key::boolean("multicast_b", "Pairs of blocks load their weights for each other."),
      Key::integer("raster", 1, 128, "Tiles of tokens that go through the weights together."),
      Key::boolean("streaming", "The weights are the first to leave the second-level cache."),
      Key::boolean("tma_store", "Write whole tiles of the output through shared memory."),
      Key::integer("narrowest", 8, 256, "A tile with few tokens takes a swapped MMA of down to so many."),
      Key::boolean("weight_loader", "One of the loaders takes the weights alone."),
      Key::integer("prefetch", 0, 32, "Stages of weights to prefetch into L2 before the groups are known."),
      Key::integer("stream_k", 1, 8, "Blocks of a cluster that share the k of the tiles left after the full waves."),
      Key::integer("slab", 0, 1 << 24,
                   "Columns that all groups finish, for the next stage to start on, before any go on."),
      Key::boolean("report_groups", "Tell the next stage's GEMM which groups are done."),
      Key::boolean("await_groups", "Start on each group that the stage before has reported, and not after all."),
      Key::boolean("permute_k",
                   "Read whole words of 4-bit weights, and permute the tokens' k in shared memory to match."),
      Key::integer("burst", 1, 32, "The weight_loader asks for so many stages together."),
      Key::integer("scale_loaders", 0, 14, "So many of the loaders take the scales of decoded weights alone."),
      Key::integer("slice_k", 1, 4, "Consumers in each block of a split that take its stages in turn.")};
}

LogicalResult verifyFactorKeys(const Entry& entry) {
  const Entry tokens = entry.object("a");
  if (failed(verifyFormat(tokens)) || failed(verifyFormat(entry.object("b")))) return failure();
  const Operand a(tokens);
  if (!a.scale) return verifyUnderHalves(entry);
  if (a.blockRows != 1 && !a.hasStaticScale())
    return tokens.error("block") << "each token has its own scales, so a block has 1 row, not " << a.blockRows
                                 << "; or one f32 scale covers all, in a block of [65536, 65536]";
  for (const StringRef key : {"a", "b"}) {
    const Entry description = entry.object(key);
    const Operand operand(description);
    const StringRef reason = " is for weights under bf16 or f16 activations";
    if (!fuse::isNarrowFloat(operand.type)) return description.error("type") << description.text("type") << reason;
    if (fuse::elementBits(operand.scale) == 16)
      return description.error("scale") << description.text("scale") << reason;
  }
  return success();
}

bool tileHoldsBlocks(int64_t width, int64_t block) {
  // The widest tiles have 192 and 256 weights.
  return block >= width ? width <= 256 : 192 % block == 0 || 256 % block == 0;
}

Key stackedScalesKey() {
  return Key::choice("stacked_scales", {"separate", "joint"},
                     "Whether gate and up each start a scale block, or were quantised as one matrix.");
}

LogicalResult verifyStack(const Entry& entry, int64_t n) {
  if (Operand(entry.object("a")).scale || stackedMatrices(entry, n) == 1) return success();
  return entry.object("b").error("block") << "under 16-bit activations, separate scales need gate's " << n / 2
                                          << " rows to be whole blocks; repeat the scales for lower blocks";
}

int64_t stackedMatrices(const Entry& entry, int64_t n) {
  const bool isSeparate = entry.has("stacked_scales") && entry.text("stacked_scales") == "separate";
  return isSeparate && n / 2 % Operand(entry.object("b")).blockRows != 0 ? 2 : 1;
}

ScaledInput addScaledInput(fuse::KernelBuilder& kernel, StringRef name, const Operand& operand, ArrayRef<int64_t> rows,
                           int64_t k, ArrayRef<NamedAttribute> attrs, int64_t stacked) {
  SmallVector<int64_t> shape(rows);
  shape.push_back(k);
  const Value codes = kernel.input(name, shape, operand.type, attrs);
  if (!operand.scale) return {codes};
  shape.back() = llvm::divideCeilSigned(k, operand.blockK);
  if (rows.back() == kRows && operand.isPerTensor()) {
    const Value scale = kernel.input((name + "_scale").str(), {1, 1}, operand.scale, {sampleScales(kernel)});
    shape.back() = 1;
    return {codes, kernel.broadcast(kernel.reshape(scale, {}), shape, {}), 1, k};
  }
  if (rows.back() != kRows)
    shape[rows.size() - 1] = stacked * llvm::divideCeilSigned(rows.back() / stacked, operand.blockRows);
  SmallVector<NamedAttribute> ofScales = scaleAttrs(kernel, operand, k);
  llvm::append_range(ofScales, attrs);
  // As in checkpoints: larger scales of integers take a slower path.
  ofScales.push_back(operand.type.isInteger() ? sampleScales(kernel, 0.25) : sampleScales(kernel));
  ScaledInput input = {codes, kernel.input((name + "_scale").str(), shape, operand.scale, ofScales), operand.blockRows,
                       operand.blockK, stacked};
  ofScales.back() = sampleRange(kernel, 0, 15);
  llvm::erase(ofScales, kernel.flag("unsigned"));
  if (operand.hasZeroPoint) input.zeros = kernel.input((name + "_zero").str(), shape, kernel.getI8Type(), ofScales);
  return input;
}

Product addProduct(fuse::Builder& builder, fuse::GroupLayout layout, const ScaledInput& a, const ScaledInput& b,
                   Value grouping, Value expectedRows) {
  SmallVector<int64_t> shape(fuse::shapeOf(a.codes));
  shape.back() = fuse::shapeOf(b.codes).drop_back().back();
  const Type product = RankedTensorType::get(shape, builder.getF32Type());
  if (a.scales)
    return {fuse::ScaledMatmulOp::create(builder, product, fuse::groupsType(product), layout, a.codes, a.scales,
                                         b.codes, b.scales, grouping, expectedRows, a.blockK,
                                         ArrayRef<int64_t>{b.blockRows, b.blockK}, b.stacked)};
  const Dequantized weights = dequantize(builder, b, getElementTypeOrSelf(a.codes));
  return {fuse::MatmulOp::create(builder, product, fuse::groupsType(product), layout, a.codes, weights.values, grouping,
                                 expectedRows),
          weights.headroom};
}

Value ofGroup(fuse::Builder& builder, fuse::ProductOp product, Value table) {
  SmallVector<int64_t> shape(fuse::shapeOf(product.getGroups()));
  llvm::append_range(shape, fuse::shapeOf(table).drop_front());
  return fuse::GatherOp::create(builder, RankedTensorType::get(shape, getElementTypeOrSelf(table)), table,
                                product.getGroups());
}

Value addGroupAlpha(fuse::KernelBuilder& kernel, fuse::ProductOp product, StringRef name) {
  return ofGroup(
      kernel, product,
      kernel.input(name, {groupsOf(product)}, kernel.getF32Type(), {{"default", kernel.getF64FloatAttr(1)}}));
}

Value addUpAlpha(fuse::KernelBuilder& kernel, fuse::ProductOp product, Value gateAlpha) {
  // No scale has this value, so it can stand for an input that is left out.
  constexpr double kAbsent = -std::numeric_limits<double>::infinity();
  const Value given = kernel.input(
      "up_alpha", {groupsOf(product)}, kernel.getF32Type(),
      {{"default", kernel.getF64FloatAttr(kAbsent)}, trailing(kernel, Trailing::UpAlpha), sampleScales(kernel)});
  const Value alpha = ofGroup(kernel, product, given);
  return kernel.select(kernel.equal(alpha, kAbsent), gateAlpha, alpha);
}

}  // namespace warpsmith
