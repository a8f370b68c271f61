#include "kernels_spec/recipe.h"
#include "kernels_spec/recipes/moe_steps.h"
#include "kernels_spec/recipes/quantize_steps.h"

namespace warpsmith {
namespace {

/// A group of the contiguous layout starts at a multiple of this many rows.
constexpr int64_t kGroupRows = 128;

class Permutation : public fuse::KernelBuilder {
 public:
  Permutation(const Entry& entry, ImplicitLocOpBuilder& builder)
      : KernelBuilder(builder, builder.getLoc(), entry.text("name")),
        entry_(entry),
        hidden_(entry.integer("hidden")),
        isContiguous_(entry.text("layout") == "contiguous") {}

  LogicalResult build() {
    const FailureOr<SmallVector<Output>> rows = addRows();
    if (failed(rows)) return failure();
    const FailureOr<ExpertOrder> order = ExpertOrder::add(*this, addExpertIds(*this, entry_), entry_.integer("experts"),
                                                          isContiguous_ ? kGroupRows : 1, entry_);
    if (failed(order)) return failure();

    SmallVector<Output> outputs = *rows;
    for (Output& each : outputs) {
      each.value = order->scatter(*this, each.value);
      each.attrs.push_back(order->dims(*this));
    }
    outputs.push_back({"places", order->places});
    outputs.push_back({"offsets", order->offsets, {}});
    outputs.push_back({"counts", order->counts, {flag("optional")}});
    if (isContiguous_) addGroupIds(outputs, *order);
    for (const Output& each : outputs) output(each.name, each.value, each.attrs);
    finish();
    return success();
  }

 private:
  struct Output {
    StringRef name;
    Value value;
    SmallVector<NamedAttribute> attrs;
  };

  /// What each token sends to its experts.
  FailureOr<SmallVector<Output>> addRows() {
    if (entry_.has("operand")) return addQuantizedRows();
    const Value x = input("x", {kRows, hidden_}, entry_.type("dtype"));
    if (!entry_.has("quantize")) return SmallVector<Output>{{"out", x}};
    const Operand to(entry_.object("quantize"));
    const FailureOr<Quantized> made = quantize(*this, x, addGlobalScale(*this, to), entry_, "quantize");
    if (failed(made)) return failure();
    return SmallVector<Output>{{"q", made->values}, {"q_scale", made->scales, scaleAttrs(*this, to, hidden_)}};
  }

  FailureOr<SmallVector<Output>> addQuantizedRows() {
    if (entry_.has("quantize")) return entry_.error("quantize") << "`operand` says that x is quantised already";
    if (failed(verifyRowOperand(entry_, "operand", hidden_))) return failure();
    const Operand operand(entry_.object("operand"));
    const SmallVector<NamedAttribute> attrs = scaleAttrs(*this, operand, hidden_);
    const Value x = input("x", {kRows, hidden_}, operand.type);
    const Value scales =
        input("x_scale", {kRows, llvm::divideCeilSigned(hidden_, operand.blockK)}, operand.scale, attrs);
    return SmallVector<Output>{{"q", x}, {"q_scale", scales, attrs}};
  }

  /// A second stage finds the group of each row. The outputs end with the offsets and the counts.
  void addGroupIds(SmallVector<Output>& outputs, const ExpertOrder& order) {
    outputs[outputs.size() - 2].attrs.push_back(flag("optional"));
    const SmallVector<Value> stored =
        addStage(*this, "permute", llvm::map_to_vector(outputs, [](const Output& each) { return each.value; }));
    for (auto [each, value] : llvm::zip(outputs, stored)) each.value = value;

    const SmallVector<int64_t> shape = {kRows, order.groups};
    const Value starts = broadcast(slice(stored[stored.size() - 2], 0, order.groups), shape, {1});
    const Value isInside =
        lessUnsigned(sub(iota(shape, 0, getI32Type()), starts), broadcast(stored.back(), shape, {1}));
    const Value groups = reduce(fuse::Combiner::Max, select(isInside, iota(shape, 1, getI32Type()), -1));
    outputs.push_back({"group_ids", groups, {order.dims(*this)}});
  }

  const Entry& entry_;
  int64_t hidden_;
  bool isContiguous_;
};

LogicalResult build(const Entry& entry, ImplicitLocOpBuilder& builder) { return Permutation(entry, builder).build(); }

std::vector<Key> keys() {
  std::vector<Key> keys = expertIdKeys();
  keys.insert(
      keys.end(),
      {Key::integer("hidden", 1, 32768, "The width of a row."),
       Key::type("dtype", {"bf16", "f16", "f32"}, "The type of `x`, unless `operand` gives it.").orElse("bf16"),
       localExpertsKey(),
       Key::choice("layout", {"offsets", "contiguous"}, "The layout of the GEMM that follows.").orElse("offsets"),
       operandKey("quantize", "Write the rows quantised, as `q` and `q_scale`.").optional(),
       operandKey("operand", "`x` is quantised already, and comes with `x_scale`.").optional()});
  return keys;
}

const RecipeRegistration kRegistration([] {
  return Recipe{.op = "moe_permute",
                .doc = "Copies each token's row to the groups of its experts, as the operand of a grouped GEMM.",
                .keys = keys(),
                .scheduleKeys = rowScheduleKeys(),
                .build = build};
});

}  // namespace
}  // namespace warpsmith
