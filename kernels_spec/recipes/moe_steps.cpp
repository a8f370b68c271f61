#include "kernels_spec/recipes/moe_steps.h"

namespace warpsmith {

std::vector<Key> expertIdKeys() {
  return {Key::integer("experts", 1, kMostExperts, "The ids run from 0 up to this."),
          Key::integer("top_k", 1, kMostExpertsPerToken, "How many ids a token has."),
          Key::type("index_type", {"i32", "i64"}, "The type of `ids`.").orElse("i32")};
}

Value addExpertIds(fuse::KernelBuilder& kernel, const Entry& entry) {
  const int64_t experts = entry.integer("experts");
  const Value ids = kernel.input("ids", {kRows, entry.integer("top_k")}, entry.type("index_type"),
                                 sampleRange(kernel, -1, experts - 1));
  if (entry.type("index_type").isInteger(32)) return ids;
  return kernel.convert(kernel.select(kernel.lessUnsigned(ids, experts), ids, -1), kernel.getI32Type());
}

Key localExpertsKey() {
  return Key::integer("local_experts", 1, kMostExperts, "The experts of this rank. Adds the input `expert_map`.")
      .optional();
}

FailureOr<ExpertOrder> ExpertOrder::add(fuse::KernelBuilder& kernel, Value ids, int64_t experts, int64_t align,
                                        const Entry& entry) {
  ExpertOrder order;
  order.groups = entry.has("local_experts") ? entry.integer("local_experts") : experts;
  if (order.groups > experts)
    return entry.error("local_experts") << order.groups << " is more than the " << experts << " experts";
  const Type i32 = kernel.getI32Type();
  if (entry.has("local_experts")) {
    const Value map = kernel.input("expert_map", {experts}, i32, sampleRange(kernel, -1, order.groups - 1));
    const Value local = kernel.take(kernel.broadcast(map, {kRows, experts}, {1}), ids);
    ids = kernel.select(kernel.lessUnsigned(ids, experts), local, -1);
  }
  auto sort = fuse::CountingSortOp::create(kernel, ids.getType(), RankedTensorType::get(order.groups + 1, i32),
                                           RankedTensorType::get(order.groups, i32), ids, align);
  order.places = sort.getPlaces();
  order.offsets = sort.getOffsets();
  order.counts = sort.getCounts();
  order.rows_ = fuse::NamedSize{"T", order.groups * (align - 1), fuse::shapeOf(ids).back()}.str();
  return order;
}

Value ExpertOrder::scatter(fuse::Builder& builder, Value x) const {
  return fuse::ScatterOp::create(builder, x.getType(), x, places, builder.getStringAttr(rows_));
}

NamedAttribute ExpertOrder::dims(fuse::KernelBuilder& kernel) const { return kernel.dims({rows_}); }

Value addCombination(fuse::KernelBuilder& kernel, Value y, Value places, Value weights, Type dtype) {
  const int64_t hidden = fuse::shapeOf(y).back();
  const Value shared = kernel.input("shared", {kRows, hidden}, dtype, {{"default", kernel.getF64FloatAttr(0)}});
  const auto picked = RankedTensorType::get({kRows, fuse::shapeOf(places).back(), hidden}, getElementTypeOrSelf(y));
  const Value rows = kernel.toF32(fuse::GatherOp::create(kernel, picked, y, places));
  // A skipped slot reads zeros, but its weight may be anything.
  const Value weighted = kernel.mul(rows, kernel.select(kernel.less(places, 0), 0.0, weights));
  const Value sum = fuse::ReduceOp::create(kernel, RankedTensorType::get({kRows, hidden}, kernel.getF32Type()),
                                           fuse::Combiner::Add, weighted, 1);
  return kernel.convert(kernel.add(sum, kernel.toF32(shared)), dtype);
}

}  // namespace warpsmith
