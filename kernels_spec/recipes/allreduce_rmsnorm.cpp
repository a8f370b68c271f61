#include "dialects/fuse/collective.h"
#include "kernels_spec/recipe.h"
#include "kernels_spec/recipes/norm_steps.h"
#include "kernels_spec/recipes/row_steps.h"

namespace warpsmith {
namespace {

DictionaryAttr ranksOf(const Entry& entry, OpBuilder& builder) {
  NamedAttrList ranks;
  for (const StringRef key : {"transport", "mode"}) ranks.set(key, builder.getStringAttr(entry.text(key)));
  for (const StringRef key : {"world", "one_shot_tokens", "low_latency_tokens"})
    if (entry.has(key)) ranks.set(key, builder.getI64IntegerAttr(entry.integer(key)));
  return builder.getDictionaryAttr(ranks);
}

LogicalResult build(const Entry& entry, ImplicitLocOpBuilder& builder) {
  const bool isSharded = entry.text("residual") == "sharded";
  if (isSharded && entry.has("one_shot_tokens") && entry.integer("one_shot_tokens") > 0)
    return entry.error("one_shot_tokens") << "the one-shot form needs a replicated residual";
  fuse::KernelBuilder kernel(builder, builder.getLoc(), entry.text("name"));
  const Value x = kernel.input("x", {kRows, entry.integer("hidden")}, entry.type("dtype"));
  const Value sum = fuse::ReduceScatterOp::create(kernel, x.getType(), x);

  // One tensor is gathered either way: a replicated residual is normalised on each rank, a sharded one by its owner.
  Value residualOut = addResidual(kernel, sum, isSharded ? ArrayRef<NamedAttribute>() : kernel.flag("replicated"));
  if (!isSharded) residualOut = fuse::AllGatherOp::create(kernel, x.getType(), residualOut);
  Value out = normalize(kernel, residualOut, entry, kernel.flag("replicated"));
  if (isSharded) out = fuse::AllGatherOp::create(kernel, x.getType(), out);

  if (failed(addNormOutputs(kernel, out, residualOut, entry))) return failure();
  kernel.finish()->setAttr(fuse::Collective::kAttribute, ranksOf(entry, builder));
  return success();
}

const RecipeRegistration kRegistration([] {
  std::vector<Key> keys = normKeys();
  keys.insert(
      keys.end(),
      {Key::integer("world", 2, fuse::kMostRanks, "The number of ranks."),
       Key::choice("transport", {"auto", "multimem", "peer"}, "`auto` is `multimem` if the group has multicast.")
           .orElse("auto"),
       Key::choice("mode", {"auto", "high_throughput", "low_latency"}, "`auto` chooses by the number of tokens.")
           .orElse("auto"),
       Key::choice("residual", {"replicated", "sharded"}, "Whether every rank has every row, or only a row's owner.")
           .orElse("replicated"),
       Key::integer("one_shot_tokens", 0, 1 << 22, "The most tokens for the one-shot form.").optional(),
       Key::integer("low_latency_tokens", 0, 1 << 22, "The most tokens for which `auto` is `low_latency`.")
           .optional()});
  std::vector<Key> scheduleKeys = rowScheduleKeys();
  std::erase_if(scheduleKeys, [](const Key& key) { return key.name != "row_threads" && key.name != "streaming"; });
  return Recipe{.op = "allreduce_rmsnorm",
                .doc = "Sums a tensor over ranks, adds a residual and applies RMSNorm, and can quantise the result.",
                .keys = keys,
                .scheduleKeys = scheduleKeys,
                .build = build};
});

}  // namespace
}  // namespace warpsmith
