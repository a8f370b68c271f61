// Reads what `warpsmith tune` wrote.
#include "compiler/tuning/identity.h"
#include "compiler/tuning/tuning.h"
#include "kernels_spec/keys/spelling.h"
#include "kernels_spec/limits.h"
#include "kernels_spec/recipe.h"
#include "kernels_spec/recipes/matmul_steps.h"
#include "kernels_spec/recipes/row_steps.h"
#include "kernels_spec/spec.h"
#include "kernels_spec/spec_outline.h"

namespace warpsmith {
namespace {

constexpr int64_t kFormat = 1;
constexpr int64_t kLargestSize = int64_t{1} << 40;
constexpr size_t kMostRanges = 64;

/// One kernel on one architecture.
struct TuningEntry {
  Json identity;
  std::string arch;
  SmallVector<Attribute> ranges;
};

/// The keys of a spec entry without its name, or those of the identity of a user's IR.
FailureOr<std::vector<Key>> identityKeys(const Json& spec, const JsonPath& path) {
  if (const Json* op = spec.find("op"); op != nullptr && *op == Json(kMlirOp))
    return std::vector{Key::text("op", ""), Key::text("digest", "")};
  const Recipe* recipe = recipeOf(spec, path);
  if (recipe == nullptr) return failure();
  std::vector<Key> keys = recipe->allKeys();
  std::erase_if(keys, [](const Key& key) { return key.name == "name"; });
  return keys;
}

/// An op's own keys, if it has been tuned as one launch. Otherwise any that `tune` writes, alone or under a stage's
/// name.
Key scheduleKey(ArrayRef<Key> specKeys, const Json* ranges) {
  std::vector<Key> tuned = matmulScheduleKeys();
  llvm::append_range(tuned, rowScheduleKeys());
  for (Key& key : tuned) key.required = false;
  const auto* own = llvm::find_if(specKeys, [](const Key& key) { return key.name == "schedule"; });
  Key schedule = own != specKeys.end() ? *own : Key::object("schedule", tuned, "").orElse(Json::object());
  const auto add = [&](Key key) {
    if (llvm::none_of(schedule.fields, [&](const Key& known) { return known.name == key.name; }))
      schedule.fields.push_back(std::move(key));
  };
  for (const Json& range : ranges != nullptr ? ArrayRef(ranges->items) : ArrayRef<Json>())
    if (const Json* pins = range.find("schedule"))
      for (const JsonMember& member : pins->members)
        if (member.value.is(Json::Kind::Object)) add(Key::object(member.key, tuned, "").optional());
  // A GEMM may quantise its result in a last launch of rows.
  if (llvm::any_of(specKeys, [](const Key& key) { return key.name == "epilogue"; })) llvm::for_each(tuned, add);
  return schedule;
}

FailureOr<TuningEntry> readEntry(const Json& object, const JsonPath& path) {
  const Json* spec = object.find("spec");
  if (spec == nullptr) return path.error(object.position) << "an entry needs the `spec` of the kernel that it tunes";
  const FailureOr<std::vector<Key>> specKeys = identityKeys(*spec, path.member("spec"));
  if (failed(specKeys)) return failure();
  const Key schedule = scheduleKey(*specKeys, object.find("ranges"));
  const Key range = Key::object("ranges",
                                {Key::integer("from", 0, kLargestSize, "").orElse(0),
                                 Key::integer("to", 0, kLargestSize, "").orElse(kLargestSize), schedule},
                                "");
  const FailureOr<Entry> entry = Entry::parse(object,
                                              {Key::text("arch", ""), Key::text("gpu", "").optional(),
                                               Key::object("spec", *specKeys, ""), Key::list(range, 0, kMostRanges)},
                                              path);
  if (failed(entry)) return failure();

  TuningEntry result{*entry->json().find("spec"), canonicalArchName(entry->text("arch"))};
  if (!Target::find(result.arch)) return entry->error("arch") << "there is no architecture " << result.arch;
  mlir::Builder builder(entry->context());
  for (const Entry& each : entry->objects("ranges")) {
    if (each.integer("to") < each.integer("from"))
      return each.error("to") << each.integer("to") << " is less than `from`";
    result.ranges.push_back(
        builder.getDictionaryAttr({{"arch", builder.getStringAttr(result.arch)},
                                   {"from", builder.getI64IntegerAttr(each.integer("from"))},
                                   {"to", builder.getI64IntegerAttr(each.integer("to"))},
                                   {"schedule", toAttribute(*each.json().find("schedule"), schedule, builder)}}));
  }
  return result;
}

FailureOr<std::vector<TuningEntry>> readTuningFile(StringAttr path) {
  const FailureOr<Json> file = readJsonFile(path);
  if (failed(file)) return failure();
  const JsonPath root{path, ""};
  const Json* format = file->find("format");
  const Json* kernels = file->find("kernels");
  if (format != nullptr && format->isInteger() && format->number > kFormat)
    return root.member("format").error(format->position) << "this tuning file has format " << format->compact()
                                                         << ", but this warpsmith reads up to format " << kFormat;
  if (format != nullptr && *format != Json(kFormat))
    return root.member("format").error(format->position)
           << "a tuning file has the form {\"format\": 1, ...}, not " << format->excerpt();
  if (format == nullptr || kernels == nullptr || !kernels->is(Json::Kind::List))
    return root.error(file->position)
           << R"(a tuning file has the form {"format": 1, "kernels": [...]}; `warpsmith tune` writes one)";
  if (kernels->items.size() > kMaxKernelsInFile)
    return root.member("kernels").error(kernels->position)
           << kernels->items.size() << " entries are more than the limit of " << kMaxKernelsInFile;

  std::vector<TuningEntry> entries;
  for (const auto [index, object] : llvm::enumerate(kernels->items)) {
    FailureOr<TuningEntry> entry = readEntry(object, root.member("kernels").item(index));
    if (failed(entry)) return failure();
    entries.push_back(*std::move(entry));
  }
  return entries;
}

}  // namespace

LogicalResult applyTuningFile(ModuleOp kernels, StringAttr path, ArrayRef<Target> targets) {
  const FailureOr<std::vector<TuningEntry>> entries = readTuningFile(path);
  if (failed(entries)) return failure();
  bool matched = false;
  for (fuse::KernelOp kernel : kernels.getOps<fuse::KernelOp>()) {
    const Json identity = tuningIdentity(kernel);
    SmallVector<Attribute> ranges;
    for (const TuningEntry& entry : *entries) {
      if (identity != entry.identity || llvm::none_of(targets, [&](const Target& t) { return t.name == entry.arch; }))
        continue;
      matched = true;
      ranges.append(entry.ranges);
    }
    if (!ranges.empty()) kernel->setAttr("tuned", ArrayAttr::get(kernel.getContext(), ranges));
  }
  if (!matched)
    emitWarning(kernels.getLoc()) << path.getValue() << " has no entry for any of these kernels on these architectures";
  return success();
}

}  // namespace warpsmith
