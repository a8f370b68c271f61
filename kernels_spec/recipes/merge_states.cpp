// merge_states: the softmax-weighted sum of partial attention results. See docs/ops/merge_states.md.
#include "kernels_spec/recipe.h"
#include "kernels_spec/recipes/row_steps.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace warpsmith {
namespace {

using fuse::Combiner;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct State {
  Value values;
  Value lse;
};

class Merge : public fuse::KernelBuilder {
 public:
  Merge(const Entry& entry, ImplicitLocOpBuilder& builder)
      : KernelBuilder(builder, builder.getLoc(), entry.text("name")),
        entry_(&entry),
        outType_(entry.type("out_dtype")) {}

  void pair() {
    const State a = stateInput("_a", {"T", "H"});
    const State b = stateInput("_b", {"T", "H"});
    const Value mask =
        input("mask", {kRows}, getI8Type(), {defaultOf(1), flag("any_strides"), sample("{low = 0, high = 1}")});
    const Value lseA = liveOnly(a.lse);
    const Value lseB = select(notEqual(mask, 0), liveOnly(b.lse), -kInfinity);
    const Value peak = maximum(lseA, lseB);
    const Value weightA = power(sub(lseA, peak));
    const Value weightB = power(sub(lseB, peak));
    const Value total = add(weightA, weightB);
    const Value inverse = approximate(div(1.0, total));
    const Value mixed = fma(toF32(a.values), mul(weightA, inverse), mul(toF32(b.values), mul(weightB, inverse)));

    // A state that has no partner passes through no arithmetic.
    const Value noA = equal(lseA, -kInfinity);
    const Value noB = equal(lseB, -kInfinity);
    const Value alone = select(noA, select(noB, 0.0, b.values), a.values);
    const Value unpaired = bitOr(noA, noB);
    const Value values = getElementTypeOrSelf(alone) == outType_ ? select(unpaired, alone, toOutput(mixed))
                                                                 : toOutput(select(unpaired, toF32(alone), mixed));
    finishWith({values, select(unpaired, peak, add(peak, logarithm(total)))}, /*inPlace=*/true);
  }

  void stacked() {
    const State in = stateInput("_in", {"T", "N", "H"});
    const auto reduceStates = [&](Combiner combiner, Value x) -> Value {
      return fuse::ReduceOp::create(*this, RankedTensorType::get(fuse::shapeOf(x).drop_front(), getF32Type()), combiner,
                                    x, 1);
    };
    finishWith(merged(in, reduceStates, [&](Value x) { return broadcast(x, fuse::shapeOf(in.lse), {0, 2}); }));
  }

  void ragged() {
    const State in = stateInput("_in", {"nnz", "H"});
    const Value indptr = input("indptr", {kRows}, getI32Type(),
                               {dims({"T+1"}), flag("any_strides"), sample(R"({low = 0, high = "nnz", sorted})")});
    const Value validRows =
        input("valid_rows", {1}, getI32Type(), {defaultOf(INT32_MAX), sample(R"({low = 0, high = "T"})")});
    Value written = less(iota({kRows}, 0, getI32Type()), reshape(validRows, {}));
    if (entry_->boolean("write_through"))
      written = bitAnd(written, less(1, fuse::SegmentLengthOp::create(*this, indptr.getType(), in.lse, indptr)));
    const State out = merged(
        in,
        [&](Combiner combiner, Value x) -> Value {
          return fuse::SegmentReduceOp::create(*this, x.getType(), combiner, x, indptr);
        },
        [&](Value x) -> Value { return fuse::SegmentBroadcastOp::create(*this, x.getType(), x, indptr); });
    const auto masked = [&](Value x) -> Value { return fuse::WriteIfOp::create(*this, x.getType(), written, x); };
    finishWith({masked(out.values), masked(out.lse)});
  }

 private:
  NamedAttribute defaultOf(int64_t value) { return getNamedAttr("default", getI64IntegerAttr(value)); }
  NamedAttribute sample(StringRef text) { return getNamedAttr("sample", parseAttribute(text, getContext())); }

  State stateInput(const std::string& suffix, ArrayRef<StringRef> names) {
    const SmallVector<int64_t> lseShape(names.size(), kRows);
    SmallVector<int64_t> shape(lseShape);
    shape.push_back(entry_->integer("head_dim"));
    return {input("v" + suffix, shape, entry_->type("dtype"), {dims(names)}),
            input("s" + suffix, lseShape, getF32Type(), {dims(names), flag("any_strides")})};
  }

  void finishWith(const State& out, bool inPlace = false) {
    SmallVector<NamedAttribute> valueAttrs{dims({"T", "H"})};
    SmallVector<NamedAttribute> lseAttrs{dims({"T", "H"}), flag("any_strides"), flag("optional")};
    if (inPlace && outType_ == entry_->type("dtype")) valueAttrs.push_back(mayAlias({"v_a"}));
    if (inPlace) lseAttrs.push_back(mayAlias({"s_a"}));
    output("v", out.values, valueAttrs);
    output("s", out.lse, lseAttrs);
    finish();
  }

  Value power(Value x) { return approximate(entry_->text("lse_base") == "2" ? exp2(x) : exp(x)); }
  Value logarithm(Value x) { return approximate(entry_->text("lse_base") == "2" ? log2(x) : log(x)); }
  /// Both infinities mark an empty state.
  Value liveOnly(Value lse) { return select(equal(lse, kInfinity), -kInfinity, lse); }

  /// Declares `out_scale` if it is needed, so it is called once.
  Value toOutput(Value values) {
    if (fuse::isNarrowFloat(outType_))
      values = mul(
          values, div(1.0, reshape(input("out_scale", {1}, getF32Type(), {sample("{low = 0.005, high = 0.02}")}), {})));
    return convert(values, outType_);
  }

  /// Written so that with one state every weight is plainly 1, and the schedule folds the arithmetic away.
  State merged(const State& in, function_ref<Value(Combiner, Value)> reduceStates, function_ref<Value(Value)> spread) {
    const Value lse = liveOnly(in.lse);
    const Value peak = reduceStates(Combiner::Max, lse);
    const Value peaks = spread(peak);
    const Value isPeak = equal(bitcast(lse, getI32Type()), bitcast(peaks, getI32Type()));
    const Value weights = select(isPeak, 1.0, power(sub(lse, peaks)));
    const Value total = reduceStates(Combiner::Add, weights);

    // An empty state adds -0, which changes no sum. If all are empty, they add up to +0.
    const Value nothing = select(isPeak, as(0.0, entry_->type("dtype")), -0.0);
    const Value values = toF32(select(equal(lse, -kInfinity), nothing, in.values));
    const Value terms =
        arith::MulFOp::create(*this, values, as(weights, values.getType()), arith::FastMathFlags::contract);
    const Value sum = reduceStates(Combiner::Add, terms);
    const Value isAlone = lessEqual(total, 1.0);
    return {toOutput(mul(sum, select(isAlone, 1.0, approximate(div(1.0, total))))),
            select(isAlone, peak, add(peak, logarithm(total)))};
  }

  const Entry* entry_;
  Type outType_;
};

LogicalResult build(const Entry& entry, ImplicitLocOpBuilder& builder) {
  const StringRef form = entry.text("form");
  if (entry.boolean("write_through") && form != "ragged")
    return entry.error("write_through") << "needs the ragged form, where each row has its own number of states";
  Merge merge(entry, builder);
  if (form == "pair") merge.pair();
  if (form == "stacked") merge.stacked();
  if (form == "ragged") merge.ragged();
  return success();
}

/// A pair has no segments, so it takes the rows schedule.
std::vector<Key> scheduleKeys() {
  std::vector<Key> keys = segmentScheduleKeys();
  llvm::append_range(keys, rowScheduleKeys());
  return keys;
}

const RecipeRegistration kRegistration([] {
  return Recipe{
      .op = "merge_states",
      .doc = "Merges partial attention results by their log-sum-exps.",
      .keys = {Key::choice("form", {"pair", "stacked", "ragged"}, "How the states of a row are given."),
               Key::integer("head_dim", 8, 1024, "The values of one head.").multipleOf(8),
               Key::type("dtype", {"f32", "f16", "bf16"}, "The type of the states' values."),
               Key::type("out_dtype", {"f32", "f16", "bf16", "e4m3"}, "The type of the merged values.").orKey("dtype"),
               Key::choice("lse_base", {"e", "2"}, "The base of the log-sum-exps."),
               Key::boolean("write_through", "Neither read nor write a ragged row of fewer than two states.")
                   .orElse(false)},
      .scheduleKeys = scheduleKeys(),
      .build = build};
});

}  // namespace
}  // namespace warpsmith
