// moe_layer: from router logits and hidden states to the combined output, as a chain of stages.
#include "kernels_spec/recipe.h"
#include "kernels_spec/recipes/activation_steps.h"
#include "kernels_spec/recipes/matmul_steps.h"
#include "kernels_spec/recipes/moe_steps.h"
#include "kernels_spec/recipes/quantize_steps.h"
#include "kernels_spec/recipes/route_steps.h"

namespace warpsmith {
namespace {

class Layer : public fuse::KernelBuilder {
 public:
  Layer(const Entry& entry, ImplicitLocOpBuilder& builder)
      : KernelBuilder(builder, builder.getLoc(), entry.text("name")),
        entry_(entry),
        route_(entry.object(entry.has("route") ? "route" : "routed")),
        a_(entry.object("a")),
        b_(entry.object("b")),
        hidden_(entry.integer("hidden")),
        width_(entry.integer("intermediate")),
        dtype_(entry.type("dtype")) {}

  LogicalResult build() {
    if (failed(verifyFactorKeys(entry_)) || failed(permute()) || failed(expand())) return failure();
    output("out", addCombination(*this, contract(), places_, routing_.weights, dtype_), mayAlias({"x", "shared"}));
    if (entry_.has("route")) {
      output("ids", routing_.ids, flag("optional"));
      output("weights", routing_.weights, flag("optional"));
    }
    finish();
    return success();
  }

 private:
  /// The rows at hand times their experts' matrices, which it declares as the input `name`.
  fuse::ScaledMatmulOp multiply(StringRef name, int64_t n, int64_t stacked = 1) {
    const ScaledInput rows{rows_.values, rows_.scales, 1, a_.blockK};
    const ScaledInput weights =
        addScaledInput(*this, name, b_, {groups_, n}, fuse::shapeOf(rows.codes).back(), {}, stacked);
    fuse::ScaledMatmulOp op = addScaledMatmul(*this, fuse::GroupLayout::Offsets, rows, weights, offsets_);
    // A target that lacks a format must name the spec's key, and not a tensor between the stages.
    op->setAttr("names", getDictionaryAttr({{"a", getStringAttr("a")}, {"b", getStringAttr("b")}}));
    return op;
  }

  /// Multiplies a product by the global scales of its weights, `alpha`, and of its rows. Either may be null.
  Value rescale(Value product, Value alpha) {
    const Value factor = alpha && rowsScale_ ? mul(alpha, rowsScale_) : alpha ? alpha : rowsScale_;
    return factor ? mul(product, factor) : product;
  }

  FailureOr<Routing> addOrTakeRouting() {
    if (entry_.has("route")) return addRouting(*this, route_);
    const Value ids = addExpertIds(*this, route_);
    return Routing{input("weights", fuse::shapeOf(ids), getF32Type()), ids};
  }

  /// Routes the tokens, quantises them and groups them by expert.
  LogicalResult permute() {
    const FailureOr<Routing> routing = addOrTakeRouting();
    if (failed(routing)) return failure();
    rowsScale_ = addGlobalScale(*this, a_, "gate_up_input_scale");
    const FailureOr<Quantized> tokens = quantize(*this, input("x", {kRows, hidden_}, dtype_), rowsScale_, entry_, "a");
    if (failed(tokens)) return failure();
    const int64_t experts = route_.integer("experts") + (entry_.has("route") ? route_.integer("shared_experts") : 0);
    const FailureOr<ExpertOrder> order = ExpertOrder::add(*this, routing->ids, experts, /*align=*/1, entry_);
    if (failed(order)) return failure();

    // Other scales may go with a mainloop that needs its tokens in order. With one expert a token, a copy costs no
    // more.
    const bool gathers = a_.scale.isF32() && fuse::shapeOf(routing->ids).back() > 1;
    SmallVector<Value> kept = {gathers ? tokens->values : order->scatter(*this, tokens->values),
                               gathers ? tokens->scales : order->scatter(*this, tokens->scales),
                               order->offsets,
                               order->places,
                               routing->weights,
                               convert(routing->ids, route_.type("index_type"))};
    if (gathers) kept.push_back(order->scatter(*this, iota({kRows}, 0, getI32Type())));
    const SmallVector<Value> stored = addStage(*this, "permute", kept);
    const auto inOrder = [&](Value table) -> Value {
      return gathers ? fuse::GatherOp::create(*this, table.getType(), table, stored.back()) : table;
    };
    rows_ = {inOrder(stored[0]), inOrder(stored[1])};
    offsets_ = stored[2];
    places_ = stored[3];
    routing_ = {stored[4], stored[5]};
    groups_ = order->groups;
    return success();
  }

  FailureOr<Value> activateGateUp() {
    fuse::ScaledMatmulOp op = multiply("gate_up", 2 * width_, stackedMatrices(entry_, 2 * width_));
    if (!b_.hasGlobalScale()) return gatedActivation(*this, rescale(op.getProduct(), {}), entry_);
    const Value gateAlpha = addGroupAlpha(*this, op, "gate_up_alpha");
    const Value gate = rescale(slice(op.getProduct(), 0, width_), gateAlpha);
    const Value upAlpha = addUpAlpha(*this, op, gateAlpha);
    return gatedActivation(*this, gate, rescale(slice(op.getProduct(), width_, width_), upAlpha), entry_);
  }

  /// The first product. Its epilogue activates, and quantises too if a tile holds whole blocks.
  LogicalResult expand() {
    FailureOr<Value> activated = activateGateUp();
    if (failed(activated)) return failure();
    const bool quantizesApart = !tileHoldsBlocks(width_, a_.blockK);
    if (quantizesApart) activated = addStage(*this, "gate_up", *activated).front();
    rowsScale_ = addGlobalScale(*this, a_, "down_input_scale", Trailing::DownInputScale);
    const FailureOr<Quantized> rows = quantize(*this, *activated, rowsScale_, entry_, "a");
    if (failed(rows)) return failure();
    const SmallVector<Value> stored =
        addStage(*this, quantizesApart ? "quantize" : "gate_up", {rows->values, rows->scales});
    rows_ = {stored[0], stored[1]};
    return success();
  }

  /// The second product.
  Value contract() {
    fuse::ScaledMatmulOp op = multiply("down", hidden_);
    const Value y = rescale(op.getProduct(), b_.hasGlobalScale() ? addGroupAlpha(*this, op, "down_alpha") : Value());
    return addStage(*this, "down", convert(y, dtype_)).front();
  }

  const Entry& entry_;
  Entry route_;
  Operand a_, b_;
  int64_t hidden_, width_, groups_ = 0;
  Type dtype_;
  // What the stages so far have left in the workspace.
  Routing routing_;
  Quantized rows_;
  Value offsets_, places_;
  /// The global scale of `rows_`, if they have one.
  Value rowsScale_;
};

LogicalResult build(const Entry& entry, ImplicitLocOpBuilder& builder) {
  if (entry.has("route") && entry.has("routed")) return entry.error("routed") << "cannot go with `route`";
  if (!entry.has("route") && !entry.has("routed"))
    return emitError(entry.location()) << "moe_layer needs `route`, or `routed` if the caller chooses the experts";
  return Layer(entry, builder).build();
}

std::vector<Key> keys() {
  std::vector<Key> keys = {
      Key::object("route", routeKeys(), "How experts are chosen: the keys of moe_route.").optional(),
      Key::object("routed", expertIdKeys(), "In place of `route`: the inputs `ids` and `weights` are given.")
          .optional(),
      Key::integer("hidden", 32, 32768, "The width of a token.").multipleOf(32),
      Key::integer("intermediate", 32, 1 << 19, "The width of an expert on this rank.").multipleOf(32),
      Key::type("dtype", {"bf16", "f16"}, "The type of `x`, `shared` and `out`.").orElse("bf16"),
      operandKey("a", "How activations are quantised."),
      operandKey("b", "The weights."),
      stackedScalesKey().orElse("separate"),
      localExpertsKey()};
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
