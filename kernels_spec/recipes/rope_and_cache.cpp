// What lies between a layer's input projection and its attention: norms, the rotary embedding and the KV-cache write.
#include "kernels_spec/recipe.h"
#include "kernels_spec/recipes/norm_steps.h"
#include "kernels_spec/recipes/row_steps.h"

namespace warpsmith {
namespace {

using fuse::shapeOf;

/// Servers pass i64 indices. One that is no i32 stays out of range.
Value narrowIndices(fuse::Builder& b, Value wide) {
  return b.convert(b.min(b.max(wide, -1), INT32_MAX - 1), b.getI32Type());
}

Value gather(fuse::Builder& b, Value table, Value indices) {
  return fuse::GatherOp::create(b, table.getType(), table, indices);
}

class Rope {
 public:
  /// Declares `positions` and `cos_sin`.
  Rope(fuse::KernelBuilder& kernel, const Entry& entry)
      : b_(kernel), pairs_(entry.integer("rotary_dim") / 2), isInterleaved_(entry.text("style") == "interleaved") {
    const Value positions = kernel.input("positions", {kRows}, kernel.getI64Type());
    const Value table = kernel.input("cos_sin", {kRows, 2 * pairs_}, entry.type("cos_sin_dtype"), kernel.dims({"P"}));
    cosSin_ = gather(kernel, table, narrowIndices(kernel, positions));
  }

  /// Rotates the first `rotary_dim` elements of each f32 line.
  [[nodiscard]] Value rotate(Value x) const {
    const Value first = isInterleaved_ ? everyOther(x, 0) : b_.slice(x, 0, pairs_);
    const Value second = isInterleaved_ ? everyOther(x, 1) : b_.slice(x, pairs_, pairs_);
    const auto factor = [&](int64_t start) {
      return b_.broadcast(b_.toF32(b_.slice(cosSin_, start, pairs_)), shapeOf(first), {0, fuse::rankOf(x) - 1});
    };
    const Value cos = factor(0);
    const Value sin = factor(pairs_);
    SmallVector<Value> parts = {b_.fma(first, cos, b_.neg(b_.mul(second, sin))),
                                b_.fma(second, cos, b_.mul(first, sin))};
    if (isInterleaved_) parts = {b_.flatten(b_.concat({b_.split(parts[0], 1), b_.split(parts[1], 1)}))};
    if (const int64_t rest = shapeOf(x).back() - 2 * pairs_; rest > 0) parts.push_back(b_.slice(x, 2 * pairs_, rest));
    return b_.concat(parts);
  }

 private:
  [[nodiscard]] Value everyOther(Value x, int64_t start) const {
    return b_.flatten(b_.slice(b_.split(b_.slice(x, 0, 2 * pairs_), 2), start, 1));
  }

  fuse::Builder& b_;
  int64_t pairs_;
  bool isInterleaved_;
  Value cosSin_;
};

class PagedCache {
 public:
  /// Declares `slots`. Tokens beyond its end are padding.
  PagedCache(fuse::KernelBuilder& kernel, const Entry& entry) : kernel_(kernel), dtype_(entry.type("cache_dtype")) {
    const Value slots = narrowIndices(kernel, kernel.input("slots", {kRows}, kernel.getI64Type(), kernel.dims({"S"})));
    // A gather gives 0 beyond the end, which so becomes -1.
    const Value own = kernel.sub(gather(kernel, kernel.add(slots, 1), kernel.iota({kRows}, 0, kernel.getI32Type())), 1);
    places_ = kernel.reshape(own, {kRows, 1});
  }

  /// Declares the output `name`, and for an FP8 cache the input `scale`.
  void write(StringRef name, StringRef scale, Value rows) const {
    if (fuse::isNarrowFloat(dtype_)) {
      const Value given =
          kernel_.input(scale, {1}, kernel_.getF32Type(), NamedAttribute("default", kernel_.getF64FloatAttr(1)));
      rows = kernel_.mul(kernel_.toF32(rows), kernel_.reshape(kernel_.div(1.0, given), {}));
    }
    SmallVector<int64_t> shape(shapeOf(rows));
    shape.insert(shape.begin(), kRows);
    const Value pages = fuse::ScatterOp::create(kernel_, RankedTensorType::get(shape, dtype_),
                                                kernel_.convert(rows, dtype_), places_, /*rows=*/nullptr);
    kernel_.output(name, pages, kernel_.dims({"blocks", "block_size"}));
  }

 private:
  fuse::KernelBuilder& kernel_;
  Type dtype_;
  Value places_;
};

LogicalResult buildGrouped(const Entry& entry, ImplicitLocOpBuilder& builder) {
  const int64_t size = entry.integer("head_dim");
  const int64_t queries = entry.integer("heads") * size;
  const int64_t keys = entry.integer("kv_heads") * size;
  if (entry.integer("rotary_dim") > size)
    return entry.error("rotary_dim") << entry.integer("rotary_dim") << " is more than the " << size << " of head_dim";
  const Type dtype = entry.type("dtype");
  fuse::KernelBuilder kernel(builder, builder.getLoc(), entry.text("name"));
  const Value qkv = kernel.input("qkv", {kRows, queries + 2 * keys}, dtype);
  const Rope rope(kernel, entry);
  const auto heads = [&](int64_t start, int64_t width) { return kernel.split(kernel.slice(qkv, start, width), size); };
  Value q = kernel.toF32(heads(0, queries));
  Value k = kernel.toF32(heads(queries, keys));
  if (entry.boolean("qk_norm")) {
    const Value qWeight = kernel.input("q_weight", {size}, dtype);
    const Value kWeight = kernel.input("k_weight", {size}, dtype);
    const Value eps = kernel.scalar("eps", entry.number("eps"));
    q = rmsNorm(kernel, q, qWeight, eps, entry.number("weight_offset"));
    k = rmsNorm(kernel, k, kWeight, eps, entry.number("weight_offset"));
  }
  k = kernel.convert(rope.rotate(k), dtype);
  kernel.output("q", kernel.convert(rope.rotate(q), dtype));
  if (entry.has("cache_dtype")) {
    kernel.output("k", k, kernel.flag("optional"));
    const PagedCache cache(kernel, entry);
    cache.write("k_cache", "k_scale", k);
    cache.write("v_cache", "v_scale", heads(queries + keys, keys));
  } else {
    kernel.output("k", k);
  }
  kernel.finish();
  return success();
}

LogicalResult buildLatent(const Entry& entry, ImplicitLocOpBuilder& builder) {
  const int64_t size = entry.integer("rotary_dim");
  const Type dtype = entry.type("dtype");
  fuse::KernelBuilder kernel(builder, builder.getLoc(), entry.text("name"));
  const Value q = kernel.input("q_pe", {kRows, entry.integer("heads"), size}, dtype);
  Value k = kernel.input("k_pe", {kRows, size}, dtype);
  Value latent = kernel.input("latent", {kRows, entry.integer("latent_dim")}, dtype);
  const Rope rope(kernel, entry);
  k = kernel.convert(rope.rotate(kernel.toF32(k)), dtype);
  kernel.output("q_out", kernel.convert(rope.rotate(kernel.toF32(q)), dtype), kernel.mayAlias({"q_pe"}));
  kernel.output("k_out", k, {kernel.mayAlias({"k_pe"}), kernel.flag("optional")});
  if (entry.boolean("latent_norm")) {
    const Value weight = kernel.input("weight", {entry.integer("latent_dim")}, dtype);
    const Value eps = kernel.scalar("eps", entry.number("eps"));
    latent = kernel.convert(rmsNorm(kernel, kernel.toF32(latent), weight, eps, /*weightOffset=*/0), dtype);
    kernel.output("latent_out", latent, {kernel.mayAlias({"latent"}), kernel.flag("optional")});
  }
  PagedCache(kernel, entry).write("cache", "scale", kernel.concat({latent, k}));
  kernel.finish();
  return success();
}

std::vector<Key> withSharedKeys(std::vector<Key> keys, StringRef style, Key last) {
  keys.insert(
      keys.end(),
      {Key::choice("style", {"neox", "interleaved"}, "Whether a pair is one element of each half, or two neighbours.")
           .orElse(style),
       Key::type("dtype", {"bf16", "f16"}, "The type of the activations and of the norms' weights."),
       Key::type("cos_sin_dtype", {"bf16", "f16", "f32"}, "The type of `cos_sin`.").orKey("dtype"),
       Key::number("eps", "Added to a norm's mean square. The default of the launch argument.").atLeast(0).orElse(1e-6),
       std::move(last)});
  return keys;
}

Key cacheKey(std::string doc) { return Key::type("cache_dtype", {"bf16", "f16", "e4m3", "e5m2"}, std::move(doc)); }

const RecipeRegistration kGrouped([] {
  return Recipe{
      .op = "rope_and_cache",
      .doc = "Normalises and rotates each head of q and k, and writes k and v to a paged cache.",
      .keys = withSharedKeys({Key::integer("heads", 1, 128, "The query heads."),
                              Key::integer("kv_heads", 1, 128, "The key heads, and the value heads."),
                              Key::integer("head_dim", 8, 512, "The width of a head.").multipleOf(8),
                              Key::integer("rotary_dim", 2, 512, "How many of a head's first elements are rotated.")
                                  .multipleOf(2)
                                  .orKey("head_dim"),
                              Key::boolean("qk_norm", "Apply RMSNorm to each head of q and k first.").orElse(false),
                              Key::number("weight_offset", "Added to the norms' weights: 1 for Gemma.").orElse(0)},
                             "neox", cacheKey("The type of the cache. Without it, nothing is cached.").optional()),
      .scheduleKeys = rowScheduleKeys(),
      .build = buildGrouped};
});

const RecipeRegistration kLatent([] {
  return Recipe{
      .op = "mla_rope_and_cache",
      .doc = "Rotates the positional parts of MLA's q and k, and writes the latent and k's part to a paged cache.",
      .keys = withSharedKeys(
          {Key::integer("heads", 1, 256, "The query heads."),
           Key::integer("latent_dim", 8, 8192, "The width of the latent: kv_lora_rank.").multipleOf(8),
           Key::integer("rotary_dim", 8, 256, "The width of a positional part: qk_rope_head_dim.").multipleOf(8),
           Key::boolean("latent_norm", "Apply RMSNorm to the latent first.").orElse(false)},
          "interleaved", cacheKey("The type of the cache.").orKey("dtype")),
      .scheduleKeys = rowScheduleKeys(),
      .build = buildLatent};
});

}  // namespace
}  // namespace warpsmith
