// moe_layer: from router logits and hidden states to the combined output, as a chain of stages.
#include "kernels_spec/recipe.h"
#include "kernels_spec/recipes/activation_steps.h"
#include "kernels_spec/recipes/matmul_steps.h"
#include "kernels_spec/recipes/moe_steps.h"
#include "kernels_spec/recipes/quantize_steps.h"
#include "kernels_spec/recipes/route_steps.h"
#include "kernels_spec/recipes/row_steps.h"

namespace warpsmith {
namespace {

/// A layer has exactly one of these.
constexpr std::array<llvm::StringLiteral, 3> kRoutingKeys = {"route", "routed", "masked"};

/// One of a layer's two products, with what is still to be applied to it.
struct ExpertProduct {
  fuse::ProductOp op;
  double headroom = 1;
  /// Null if the experts have none.
  Value bias;
};

class Layer : public fuse::KernelBuilder {
 public:
  Layer(const Entry& entry, ImplicitLocOpBuilder& builder)
      : KernelBuilder(builder, builder.getLoc(), entry.text("name")),
        entry_(entry),
        route_(entry.object(*llvm::find_if(kRoutingKeys, [&](StringRef key) { return entry.has(key); }))),
        a_(entry.object("a")),
        b_(entry.object("b")),
        hidden_(entry.integer("hidden")),
        width_(entry.integer("intermediate")),
        dtype_(entry.type("dtype")) {}

  LogicalResult build() {
    if (failed(check())) return failure();
    if (entry_.has("masked")) return buildMasked();
    if (failed(permute()) || failed(expand())) return failure();
    const Value y = addStage(*this, "down", contract()).front();
    const Value weights = isOn("weight_inputs") ? as(1.0, routing_.weights.getType()) : routing_.weights;
    output("out", addCombination(*this, y, places_, weights, dtype_),
           isOn("quantized") ? mayAlias({"shared"}) : mayAlias({"x", "shared"}));
    if (entry_.has("route")) {
      output("ids", routing_.ids, flag("optional"));
      output("weights", routing_.weights, flag("optional"));
    }
    finish();
    return success();
  }

 private:
  /// The keys that are younger than the op are left out of a spec that does not give them.
  [[nodiscard]] bool isOn(StringRef key, bool otherwise = false) const {
    return entry_.has(key) ? entry_.boolean(key) : otherwise;
  }
  [[nodiscard]] bool isGated() const { return isOn("gated", /*otherwise=*/true); }
  [[nodiscard]] bool hasHalves() const { return isGated() && !isOn("interleaved"); }

  LogicalResult check() const {
    if (failed(verifyFactorKeys(entry_)) || (hasHalves() && failed(verifyStack(entry_, 2 * width_)))) return failure();
    if (!a_.scale && a_.type != dtype_)
      return entry_.object("a").error("type")
             << "unscaled activations have the layer's `dtype`, " << entry_.text("dtype");
    if (isOn("interleaved") && !isGated()) return entry_.error("interleaved") << "needs experts with a gate";
    if (isOn("router") && !entry_.has("route")) return entry_.error("router") << "needs `route`";
    if (isOn("quantized") && !a_.scale) return entry_.error("quantized") << "`a` is unscaled";
    for (const StringRef key : {"router", "weight_inputs"})
      if (isOn(key) && isOn("quantized")) return entry_.error(key) << "needs the tokens before they are quantised";
    if (!entry_.has("masked")) return success();
    for (const StringRef key : {"local_experts", "weight_inputs"})
      if (entry_.has(key)) return entry_.error(key) << "with `masked`, the caller has sent each token to its experts";
    return success();
  }

  /// The tokens have been dispatched, and the caller combines the results.
  LogicalResult buildMasked() {
    groups_ = route_.integer("experts");
    rows_ = givenRows({groups_, kRows});
    addInputScale("gate_up_input_scale", Trailing::InputScale);
    layout_ = fuse::GroupLayout::Masked;
    grouping_ = input("counts", {groups_}, getI32Type(), sampleRange(*this, 0, "T"));
    expectedRows_ = input("expected_m", getI32Type(), {{"default", getI64IntegerAttr(0)}});
    if (failed(expand())) return failure();
    output("out", contract());
    finish();
    return success();
  }

  /// Declares `x` in the format `a`, and `x_scale` unless it has none or a static one.
  Quantized givenRows(ArrayRef<int64_t> rows) {
    if (a_.isPerTensor())
      return {input("x", llvm::to_vector(llvm::concat<const int64_t>(rows, ArrayRef(hidden_))), a_.type)};
    const ScaledInput given = addScaledInput(*this, "x", a_, rows, hidden_);
    return {given.codes, given.scales};
  }

  /// The rows at hand times their experts' matrices, which it declares as the input `name`.
  ExpertProduct multiply(StringRef name, int64_t n, int64_t stacked = 1) {
    const int64_t k = fuse::shapeOf(rows_.values).back();
    ScaledInput rows = {rows_.values, rows_.scales, 1, a_.blockK};
    if (a_.isPerTensor()) {
      SmallVector<int64_t> oneForEachRow(fuse::shapeOf(rows.codes));
      oneForEachRow.back() = 1;
      rows = {rows.codes, as(1.0, RankedTensorType::get(oneForEachRow, getF32Type())), 1, k};
    }
    const Product product = addProduct(
        *this, layout_, rows, addScaledInput(*this, name, b_, {groups_, n}, k, {}, stacked), grouping_, expectedRows_);
    // A target that lacks a format must name the spec's key, and not a tensor between the stages.
    product.op->setAttr("names", getDictionaryAttr({{"a", getStringAttr("a")}, {"b", getStringAttr("b")}}));
    if (!isOn("expert_bias")) return {product.op, product.factor};
    return {product.op, product.factor,
            toF32(ofGroup(*this, product.op, input((name + "_bias").str(), {groups_, n}, dtype_)))};
  }

  /// The columns that `part` takes of a product, times the global scales of its rows and of its weights, plus their
  /// bias. `alpha` may be null.
  Value columns(ExpertProduct product, Value alpha, function_ref<Value(Value)> part = std::identity()) {
    Value x = part(product.op.getProduct());
    if (const Value factor = alpha && rowsScale_ ? mul(alpha, rowsScale_) : alpha ? alpha : rowsScale_)
      x = mul(x, factor);
    if (product.headroom != 1) x = mul(x, product.headroom);
    return product.bias ? add(x, part(product.bias)) : x;
  }

  Value alphaOf(fuse::ProductOp op, StringRef name) {
    return b_.hasGlobalScale() ? addGroupAlpha(*this, op, name) : Value();
  }

  Value tokens() {
    if (!x_) x_ = input("x", {kRows, hidden_}, dtype_);
    return x_;
  }

  FailureOr<Routing> addOrTakeRouting() {
    if (isOn("router")) {
      const Value x = tokens();
      const Value weights = input("router", {route_.integer("experts"), hidden_}, dtype_);
      const Value logits = addProduct(*this, fuse::GroupLayout::Dense, {x}, {weights}).op.getProduct();
      return addRouting(*this, route_, addStage(*this, "router", logits).front());
    }
    if (entry_.has("route")) return addRouting(*this, route_);
    const Value ids = addExpertIds(*this, route_);
    return Routing{input("weights", fuse::shapeOf(ids), getF32Type()), ids};
  }

  /// Declares the input scale of a product, if its format has one.
  void addInputScale(StringRef name, Trailing place) {
    rowsScale_ = addGlobalScale(*this, a_, name, place);
    if (a_.isPerTensor()) rowsScale_ = addStaticScale(*this, name);
  }

  /// In the format `a`. A static scale is applied after the product, so the rows then have none.
  FailureOr<Quantized> asActivations(Value x) {
    if (!a_.scale) return Quantized{convert(x, dtype_)};
    if (!a_.isPerTensor()) return quantize(*this, x, rowsScale_, entry_, "a");
    return Quantized{convert(div(toF32(x), rowsScale_), a_.type)};
  }

  /// Ends a stage with these rows, and any other values, which it returns.
  SmallVector<Value> keepRows(StringRef stage, const Quantized& rows, ValueRange others = {}) {
    SmallVector<Value> kept = {rows.values, rows.scales};
    llvm::erase_if(kept, [](Value value) { return !value || isa<BlockArgument>(value); });
    const size_t own = kept.size();
    llvm::append_range(kept, others);
    SmallVector<Value> stored = addStage(*this, stage, kept);
    rows_ = own == 0 ? rows : Quantized{stored[0], own > 1 ? stored[1] : Value()};
    stored.erase(stored.begin(), stored.begin() + own);
    return stored;
  }

  Value rowsAt(Value table, Value indices) {
    return table ? fuse::GatherOp::create(*this, table.getType(), table, indices) : Value();
  }

  /// One row for each token, in the format `a`.
  FailureOr<Quantized> tokenRows(const Routing& routing) {
    if (isOn("quantized")) return givenRows({kRows});
    return asActivations(isOn("weight_inputs") ? mul(toF32(tokens()), reshape(routing.weights, {kRows})) : tokens());
  }

  /// Gathering by cp.async slows these products by about a tenth, which for a wide expert is more than a copy takes.
  [[nodiscard]] bool gainsFromCopy() const {
    constexpr int64_t kWideExpert = 2048;
    return width_ >= kWideExpert && (!a_.scale || fuse::elementBits(b_.type) == 4) && !isOn("quantized");
  }

  /// Routes the tokens, quantises them and groups them by expert.
  LogicalResult permute() {
    const FailureOr<Routing> routing = addOrTakeRouting();
    if (failed(routing)) return failure();
    addInputScale("gate_up_input_scale", Trailing::InputScale);
    const bool hasOneExpert = fuse::shapeOf(routing->ids).back() == 1;
    const bool weighsLater = isOn("weight_inputs") && !hasOneExpert;
    const FailureOr<Quantized> rows = weighsLater ? Quantized{tokens()} : tokenRows(*routing);
    if (failed(rows)) return failure();
    const int64_t experts = route_.integer("experts") + (entry_.has("route") ? route_.integer("shared_experts") : 0);
    const FailureOr<ExpertOrder> order = ExpertOrder::add(*this, routing->ids, experts, /*align=*/1, entry_);
    if (failed(order)) return failure();

    // Other scales may go with a mainloop that needs its tokens in order. With one expert a token, a copy costs no
    // more.
    const bool gathers = weighsLater || ((!a_.scale || a_.scale.isF32()) && !hasOneExpert && !gainsFromCopy());
    const auto placed = [&](Value value) { return gathers || !value ? value : order->scatter(*this, value); };
    const Quantized kept = {placed(rows->values), placed(rows->scales)};
    SmallVector<Value> others = {order->offsets, order->places, routing->weights,
                                 convert(routing->ids, route_.type("index_type"))};
    if (gathers) others.push_back(order->scatter(*this, iota({kRows}, 0, getI32Type())));
    const SmallVector<Value> stored = keepRows("permute", kept, others);
    grouping_ = stored[0];
    places_ = stored[1];
    routing_ = {stored[2], stored[3]};
    groups_ = order->groups;
    if (gathers) rows_ = {rowsAt(rows_.values, stored.back()), rowsAt(rows_.scales, stored.back())};
    return weighsLater ? weighRows(stored.back()) : success();
  }

  /// Each of a token's rows has a weight of its own: that of the slot whose place it is.
  LogicalResult weighRows(Value tokenOfRow) {
    const Value isOwn = equal(rowsAt(places_, tokenOfRow), iota({kRows}, 0, getI32Type()));
    const Value weight = reduce(fuse::Combiner::Add, select(isOwn, rowsAt(routing_.weights, tokenOfRow), 0.0));
    const FailureOr<Quantized> rows = asActivations(mul(toF32(rows_.values), weight));
    if (succeeded(rows)) keepRows("weigh", *rows);
    return rows;
  }

  FailureOr<Value> activateGateUp() {
    const int64_t n = isGated() ? 2 * width_ : width_;
    const ExpertProduct product = multiply("gate_up", n, hasHalves() ? stackedMatrices(entry_, n) : 1);
    const Value gateAlpha = alphaOf(product.op, "gate_up_alpha");
    if (!isGated()) return gatedActivation(*this, columns(product, gateAlpha), Value(), entry_);
    const auto half = [&](int64_t which, Value alpha) {
      return columns(product, alpha, [&](Value x) { return gateOrUp(*this, x, which, !hasHalves()); });
    };
    const Value gate = half(0, gateAlpha);
    const Value upAlpha = gateAlpha && hasHalves() ? addUpAlpha(*this, product.op, gateAlpha) : gateAlpha;
    return gatedActivation(*this, gate, half(1, upAlpha), entry_);
  }

  /// Pairs of columns cannot be padded to whole blocks.
  [[nodiscard]] bool canQuantizeInEpilogue() const {
    if (!isOn("interleaved")) return tileHoldsBlocks(width_, a_.blockK);
    return tileHoldsBlocks(2 * width_, 2 * a_.blockK) && (a_.blockK >= width_ || width_ % a_.blockK == 0);
  }

  /// The first product. Its epilogue activates, and quantises too if a tile holds whole blocks.
  LogicalResult expand() {
    FailureOr<Value> activated = activateGateUp();
    if (failed(activated)) return failure();
    const bool quantizesApart = a_.scale && !a_.isPerTensor() && !canQuantizeInEpilogue();
    if (quantizesApart) activated = addStage(*this, "gate_up", *activated).front();
    addInputScale("down_input_scale", Trailing::DownInputScale);
    const FailureOr<Quantized> rows = asActivations(*activated);
    if (succeeded(rows)) keepRows(quantizesApart ? "quantize" : "gate_up", *rows);
    return rows;
  }

  /// The second product.
  Value contract() {
    const ExpertProduct product = multiply("down", hidden_);
    return convert(columns(product, alphaOf(product.op, "down_alpha")), dtype_);
  }

  const Entry& entry_;
  Entry route_;
  Operand a_, b_;
  int64_t hidden_, width_, groups_ = 0;
  Type dtype_;
  // What the stages so far have left in the workspace.
  Routing routing_;
  Quantized rows_;
  fuse::GroupLayout layout_ = fuse::GroupLayout::Offsets;
  Value grouping_, expectedRows_, places_;
  /// The global scale of `rows_`, if they have one.
  Value rowsScale_;
  Value x_;
};

LogicalResult build(const Entry& entry, ImplicitLocOpBuilder& builder) {
  const auto given = llvm::filter_to_vector(kRoutingKeys, [&](StringRef key) { return entry.has(key); });
  if (given.size() > 1) return entry.error(given[1]) << "cannot go with `" << given[0] << "`";
  if (given.empty())
    return emitError(entry.location()) << "moe_layer needs `route`, or `routed` if the caller chooses the experts";
  return Layer(entry, builder).build();
}

std::vector<Key> keys() {
  std::vector<Key> keys = {
      Key::object("route", routeKeys(), "How experts are chosen: the keys of moe_route.").optional(),
      Key::object("routed", expertIdKeys(), "In place of `route`: the inputs `ids` and `weights` are given.")
          .optional(),
      Key::object(
          "masked", {Key::integer("experts", 1, kMostExperts, "The experts of this rank.")},
          "In place of `route`: each expert has its own tokens in `x`, in the format `a`, and `counts` of them.")
          .optional(),
      Key::integer("hidden", 32, 32768, "The width of a token.").multipleOf(32),
      Key::integer("intermediate", 32, 1 << 19, "The width of an expert on this rank.").multipleOf(32),
      Key::type("dtype", {"bf16", "f16"}, "The type of `x`, `shared` and `out`.").orElse("bf16"),
      factorKey("a", "How activations are quantised."),
      factorKey("b", "The weights."),
      stackedScalesKey().orElse("separate"),
      localExpertsKey(),
      Key::boolean("expert_bias", "Adds the inputs `gate_up_bias` and `down_bias`.").optional(),
      Key::boolean("interleaved", "The rows of gate and up alternate.").optional(),
      Key::boolean("weight_inputs", "A routing weight scales an expert's input, and not its output.").optional(),
      Key::boolean("gated", "Without a gate, `gate_up` has only up's rows, and the activation takes those.").optional(),
      Key::boolean("router", "Computes the logits, in f32, from `x` and the input `router`.").optional(),
      Key::boolean("quantized", "`x` is in the format `a` already, and comes with `x_scale`.").optional()};
  llvm::append_range(keys, activationKeys());
  return keys;
}

std::vector<Key> scheduleKeys() {
  const auto ofStage = [](std::string name, std::vector<Key> keys) {
    for (Key& key : keys) key.required = false;
    return Key::object(std::move(name), std::move(keys), "Pins the choices of this stage.");
  };
  std::vector<Key> keys = {ofStage("permute", rowScheduleKeys()), ofStage("gate_up", matmulScheduleKeys()),
                           ofStage("down", matmulScheduleKeys())};
  llvm::append_range(keys, segmentScheduleKeys());
  return keys;
}

const RecipeRegistration kRegistration([] {
  return Recipe{.op = "moe_layer",
                .doc = "A whole mixture-of-experts layer: router logits and hidden states in, the combined output out.",
                .keys = keys(),
                .scheduleKeys = scheduleKeys(),
                .build = build};
});

}  // namespace
}  // namespace warpsmith
