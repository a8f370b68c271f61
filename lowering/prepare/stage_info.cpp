#include "lowering/prepare/stage_info.h"

namespace warpsmith {
namespace {

template <class Kind>
bool holdsOnly(DictionaryAttr entries) {
  return entries && llvm::all_of(entries, [](NamedAttribute entry) { return isa<Kind>(entry.getValue()); });
}

}  // namespace

std::optional<StageInfo> StageInfo::of(Operation* op) {
  const auto fields = op->getAttrOfType<DictionaryAttr>(kAttribute);
  if (!fields) return std::nullopt;
  const auto stored = fields.getAs<DictionaryAttr>("stored");
  const auto sizes = fields.getAs<DictionaryAttr>("sizes");
  StageInfo info{fields.getAs<StringAttr>("of"),
                 fields.getAs<StringAttr>("name"),
                 stored,
                 sizes,
                 fields.getAs<StringAttr>("reports"),
                 fields.getAs<StringAttr>("awaits"),
                 fields.contains("reports_columns"),
                 fields.contains("hands_over_early")};
  const bool isWhole = info.chain && info.name && holdsOnly<IntegerAttr>(stored) && holdsOnly<StringAttr>(sizes);
  return isWhole ? std::optional(info) : std::nullopt;
}

void StageInfo::attachTo(Operation* op) const {
  MLIRContext* context = op->getContext();
  NamedAttrList fields({{"of", chain},
                        {"name", name},
                        {"stored", stored.getDictionary(context)},
                        {"sizes", sizes.getDictionary(context)}});
  if (reports) fields.set("reports", reports);
  if (reportsColumns) fields.set("reports_columns", UnitAttr::get(context));
  if (handsOverEarly) fields.set("hands_over_early", UnitAttr::get(context));
  if (awaits) fields.set("awaits", awaits);
  op->setAttr(kAttribute, fields.getDictionary(context));
}

SmallVector<Value> storedValues(fuse::KernelOp kernel) {
  SmallVector<Value> values;
  for (fuse::StageOp stage : kernel.getOps<fuse::StageOp>()) llvm::append_range(values, stage.getResults());
  return values;
}

}  // namespace warpsmith
