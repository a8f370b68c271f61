// scaled_gemm: a product, dense or grouped, and its epilogues.
#include "kernels_spec/recipe.h"
#include "kernels_spec/recipes/activation_steps.h"
#include "kernels_spec/recipes/matmul_steps.h"
#include "kernels_spec/recipes/quantize_steps.h"
#include "kernels_spec/recipes/row_steps.h"

namespace warpsmith {
namespace {

using fuse::GroupLayout;

constexpr int64_t kMostWeights = int64_t{1} << 48;

class GemmRecipe {
 public:
  GemmRecipe(const Entry& entry, ImplicitLocOpBuilder& builder)
      : entry_(&entry),
        epilogue_(entry.object("epilogue")),
        layout_(*fuse::symbolizeGroupLayout(entry.text("layout"))),
        n_(entry.integer("n")),
        k_(entry.integer("k")),
        groups_(entry.integer("groups")),
        kernel_(builder, builder.getLoc(), entry.text("name")) {}

  LogicalResult build() {
    if (failed(check())) return failure();
    multiply();
    const FailureOr<Value> activated = epilogue_.has("gate") ? gatedColumns() : columns(0, n_, groupAlpha_);
    if (failed(activated)) return failure();
    const Value x = *activated;
    const Type type = entry_->type("out");
    SmallVector<NamedAttribute> attrs = rowAttrs();
    Value result = x;
    if (epilogue_.boolean("accumulate")) {
      result = kernel_.add(x, kernel_.toF32(kernel_.input("c", fuse::shapeOf(x), type, attrs)));
      attrs.push_back(kernel_.mayAlias({"c"}));
    }
    result = kernel_.convert(result, type);
    if (quantizesApart()) result = addStage(kernel_, "product", result).front();
    if (!epilogue_.has("quantize"))
      kernel_.output("out", result, attrs);
    else if (failed(addQuantizedOutputs(kernel_, result, epilogue_, "quantize", rowAttrs())))
      return failure();
    kernel_.finish();
    return success();
  }

 private:
  [[nodiscard]] bool isGrouped() const { return layout_ != GroupLayout::Dense; }
  SmallVector<NamedAttribute> rowAttrs() { return {kernel_.dims({"M"})}; }

  LogicalResult check() const {
    if (!isGrouped() && groups_ != 1)
      return entry_->error("groups") << "the dense layout has one group, not " << groups_;
    if (epilogue_.has("gate") && n_ % 16 != 0)
      return entry_->error("n") << "a gate halves n, which must then be a multiple of 16, not " << n_;
    if (groups_ > kMostWeights / (n_ * k_))
      return entry_->error("groups") << groups_ << " matrices of " << n_ << " x " << k_
                                     << " are more than 2^48 weights";
    if (isGrouped() && quantizesApart())
      return epilogue_.object("quantize").error("block")
             << "in a grouped layout a tile must hold whole blocks, so a block divides 192 or 256, or covers a row of "
                "at most 256; quantise `out` with the op quantize instead";
    return success(succeeded(verifyFactorKeys(*entry_)) && succeeded(verifyStack(*entry_, n_)));
  }

  /// No tile holds whole blocks, so quantising takes a launch of its own. That cannot skip the rows of no group.
  [[nodiscard]] bool quantizesApart() const {
    // A pinned tile is the schedule's to judge.
    if (!epilogue_.has("quantize") || !entry_->object("schedule").json().members.empty()) return false;
    return !tileHoldsBlocks(epilogue_.has("gate") ? n_ / 2 : n_, Operand(epilogue_.object("quantize")).blockK);
  }

  Value groupingInput() {
    auto input = [&](StringRef name, int64_t size, ArrayRef<NamedAttribute> sample) {
      SmallVector<NamedAttribute> attrs = size == kRows ? rowAttrs() : SmallVector<NamedAttribute>();
      SmallVector<NamedAttribute> range = {{"low", kernel_.getI64IntegerAttr(0)}};
      llvm::append_range(range, sample);
      attrs.emplace_back("sample", kernel_.getDictionaryAttr(range));
      return kernel_.input(name, {size}, kernel_.getI32Type(), attrs);
    };
    const NamedAttribute upToRows("high", kernel_.getStringAttr("M"));
    switch (layout_) {
      case GroupLayout::Dense: return {};
      case GroupLayout::Masked: return input("counts", groups_, upToRows);
      case GroupLayout::Offsets: return input("offsets", groups_ + 1, {upToRows, kernel_.flag("sorted")});
      case GroupLayout::Contiguous:
        return input("group_ids", kRows,
                     {{"high", kernel_.getI64IntegerAttr(groups_ - 1)},
                      {"run", kernel_.getI64IntegerAttr(64)},
                      {"rare", kernel_.getI64ArrayAttr({-1, 0})}});
    }
    return {};
  }

  /// Declares every input up to `bias`.
  void multiply() {
    SmallVector<int64_t> rows(layout_ == GroupLayout::Masked ? 1 : 0, groups_);
    rows.push_back(kRows);
    SmallVector<int64_t> weights(isGrouped() ? 1 : 0, groups_);
    weights.push_back(n_);
    const ScaledInput a = addScaledInput(kernel_, "a", Operand(entry_->object("a")), rows, k_, rowAttrs());
    SmallVector<NamedAttribute, 1> ofWeights;
    if (entry_->has("constant_weights") && entry_->boolean("constant_weights"))
      ofWeights.push_back(kernel_.flag("constant"));
    const ScaledInput b = addScaledInput(kernel_, "b", Operand(entry_->object("b")), weights, k_, ofWeights,
                                         stackedMatrices(*entry_, n_));
    const Value grouping = groupingInput();
    const Value hint =
        isGrouped() ? kernel_.input("expected_m", kernel_.getI32Type(), {{"default", kernel_.getI64IntegerAttr(0)}})
                    : Value();
    const auto [product, factor] = addProduct(kernel_, layout_, a, b, grouping, hint);
    product_ = product;
    groupAlpha_ = addGroupAlpha(kernel_, product_, "group_alpha");
    alpha_ = kernel_.scalar("alpha", entry_->number("alpha"));
    if (factor != 1) alpha_ = kernel_.mul(alpha_, factor);
    if (epilogue_.boolean("bias")) bias_ = kernel_.input("bias", weights, entry_->type("out"));
  }

  /// Columns of the product, with the alphas and the bias.
  Value columns(int64_t first, int64_t count, Value groupAlpha) {
    const Value x = kernel_.mul(kernel_.slice(product_.getProduct(), first, count), kernel_.mul(groupAlpha, alpha_));
    if (!bias_) return x;
    const Value bias = kernel_.slice(isGrouped() ? ofGroup(kernel_, product_, bias_) : bias_, first, count);
    return kernel_.add(x, kernel_.broadcastTrailing(kernel_.toF32(bias), x));
  }

  FailureOr<Value> gatedColumns() {
    const Entry keys = epilogue_.object("gate");
    if (!Operand(entry_->object("b")).hasGlobalScale())
      return gatedActivation(kernel_, columns(0, n_, groupAlpha_), keys);
    const Value gate = columns(0, n_ / 2, groupAlpha_);
    return gatedActivation(kernel_, gate, columns(n_ / 2, n_ / 2, addUpAlpha(kernel_, product_, groupAlpha_)), keys);
  }

  const Entry* entry_;
  Entry epilogue_;
  GroupLayout layout_;
  int64_t n_, k_, groups_;
  fuse::KernelBuilder kernel_;
  fuse::ProductOp product_;
  /// `bias_` is null without the key.
  Value groupAlpha_, alpha_, bias_;
};

Key epilogueKey() {
  return Key::object(
             "epilogue",
             {Key::boolean("bias", "Add the input `bias`.").orElse(false),
              Key::object("gate", activationKeys(), "Multiply the second half of the columns by the activated first.")
                  .optional(),
              Key::boolean("accumulate", "Add the input `c`, which `out` may overwrite.").orElse(false),
              operandKey("quantize", "Write `q` and `q_scale` in place of `out`.").optional()},
             "Steps after the product, in this order.")
      .orElse(Json::object());
}

Recipe describe() {
  return Recipe{
      .op = "scaled_gemm",
      .doc = "Multiplies activations by weights, block-scaled or in 16 bits, dense or in groups.",
      .keys = {Key::integer("n", 8, 1 << 24, "The rows of one weight matrix.").multipleOf(8),
               Key::integer("k", 32, 1 << 24, "The length of a row.").multipleOf(32),
               Key::integer("groups", 1, 65536, "The number of weight matrices.").orElse(1),
               Key::choice("layout", {"dense", "contiguous", "masked", "offsets"}, "How rows fall into groups.")
                   .orElse("dense"),
               factorKey("a", "The activations."), factorKey("b", "The weights."),
               Key::type("out", {"bf16", "f16", "f32"}, "The type of `out`, `bias` and `c`.").orElse("bf16"),
               Key::number("alpha", "Multiplies the product. The default of the launch argument.").orElse(1),
               epilogueKey(), stackedScalesKey().optional(),
               Key::boolean(
                   "constant_weights",
                   "The kernel before a call never writes `b` or `b_scale`, so they may load ahead of the PDL wait.")
                   .optional()},
      .scheduleKeys = matmulScheduleKeys(),
      .build = [](const Entry& entry, ImplicitLocOpBuilder& builder) { return GemmRecipe(entry, builder).build(); }};
}

const RecipeRegistration kRegistration(describe);
const RecipeRegistration kSecondName([] {
  Recipe recipe = describe();
  recipe.op = "gemm";
  return recipe;
});

}  // namespace
}  // namespace warpsmith
