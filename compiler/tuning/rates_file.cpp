#include "compiler/tuning/rates_file.h"

#include "dialects/fuse/ops.h"
#include "kernels_spec/keys/spelling.h"
#include "kernels_spec/spec.h"

namespace warpsmith {

std::vector<Key> cardKeys() {
  constexpr int64_t kFormat = 1;
  return {Key::integer("format", kFormat, kFormat, ""), Key::text("arch", ""), Key::text("gpu", "").optional(),
          Key::integer("sms", 1, Card::kMostSms, "")};
}

LogicalResult applyRatesFile(ModuleOp kernels, StringAttr path, ArrayRef<Target> targets) {
  const FailureOr<Json> file = readJsonFile(path);
  if (failed(file)) return failure();
  std::vector<Key> keys = cardKeys(), rateKeys;
  for (const Rates::Field& field : Rates::fields())
    rateKeys.push_back(Key::number(field.name.str(), "").atLeast(1e-9).optional());
  keys.push_back(Key::object("rates", rateKeys, "").orElse(Json::object()));
  const FailureOr<Entry> card = Entry::parse(*file, keys, {path, ""});
  if (failed(card)) return failure();
  const auto* target =
      llvm::find_if(targets, [&](const Target& each) { return each.name == canonicalArchName(card->text("arch")); });
  if (target == targets.end() || !target->card.rates)
    return card->error("arch") << card->text("arch") << " is no architecture of --arch that has a cost model";
  Builder builder(kernels.getContext());
  NamedAttrList described(cast<DictionaryAttr>(toAttribute(*card->json().find("rates"), keys.back(), builder)));
  described.set("arch", builder.getStringAttr(target->name));
  described.set("sms", builder.getI64IntegerAttr(card->integer("sms")));
  const DictionaryAttr attribute = described.getDictionary(kernels.getContext());
  if (!target->card.with(attribute)) return card->error("rates") << Card::kValidRates;
  for (fuse::KernelOp kernel : kernels.getOps<fuse::KernelOp>()) kernel->setAttr(Card::kAttribute, attribute);
  return success();
}

}  // namespace warpsmith
