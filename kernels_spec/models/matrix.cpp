#include "kernels_spec/models/matrix.h"

#include <array>
#include <numeric>

#include "llvm/ADT/StringExtras.h"

namespace warpsmith {
namespace {

llvm::ArrayRef<Json> itemsAt(const Json& object, llvm::StringRef key) {
  const Json* value = object.find(key);
  if (value == nullptr) return {};
  return value->is(Json::Kind::List) ? llvm::ArrayRef(value->items) : llvm::ArrayRef(*value);
}

int64_t numberAt(const Json& object, llvm::StringRef key) {
  const Json* value = object.find(key);
  return value != nullptr ? static_cast<int64_t>(value->number) : 0;
}

Extent extentOf(const Json& share, const Json& whole) {
  const auto own = std::max<int64_t>(std::llround(share.number), 1);
  const auto all = std::max<int64_t>(std::llround(whole.number), 1);
  return {all, own, std::max<int64_t>((all + own / 2) / own, 1)};
}

/// A block that covers a whole side covers any share of it.
int64_t dividing(int64_t block, int64_t size) { return block >= kWholeSide ? block : std::gcd(block, size); }

Json listOf(llvm::ArrayRef<std::string> texts) { return Json::list({texts.begin(), texts.end()}); }
Json listOf(const Extent& extent) { return Json::list({extent.whole, extent.share, extent.ways}); }

}  // namespace

std::vector<std::string> spellingsOf(llvm::StringRef name) {
  std::vector<std::string> spellings = {""};
  for (const llvm::StringRef component : llvm::split(name, '.'))
    for (const std::string& start : std::exchange(spellings, {}))
      for (const llvm::StringRef choice : llvm::split(component, '|'))
        spellings.push_back(start + (start.empty() || choice.empty() ? "" : ".") + choice.str());
  return spellings;
}

std::string moduleName(llvm::StringRef prefix, llvm::StringRef module, int64_t layer, int64_t expert) {
  std::string name = (prefix + module).str();
  for (const auto& [mark, number] : {std::pair<llvm::StringRef, int64_t>("{layer}", layer), {"{expert}", expert}})
    if (const size_t at = name.find(mark); at != std::string::npos)
      name.replace(at, mark.size(), std::to_string(number));
  return name;
}

Matrix Matrix::of(const Json& share, const Json& whole) {
  Matrix matrix{.k = extentOf(*share.find("k"), *whole.find("k")),
                .experts = numberAt(share, "experts"),
                .hasBias = numberAt(share, "bias") != 0,
                .isHead = numberAt(share, "is_head") != 0,
                .isNeverQuantised = numberAt(share, "never_quantised") != 0,
                .isTransposed = numberAt(share, "transposed") != 0};
  for (const Json& prefix : itemsAt(share, "prefixes")) matrix.prefixes.push_back(prefix.text);
  for (const Json& name : itemsAt(share, "fused")) llvm::append_range(matrix.fused, spellingsOf(name.text));
  for (const auto [module, own, all] : llvm::zip(itemsAt(share, "modules"), itemsAt(share, "n"), itemsAt(whole, "n"))) {
    MatrixPart part{spellingsOf(module.text), extentOf(own, all)};
    if (const int64_t stored = numberAt(share, "stored_rows")) part.rows.whole = stored;
    if (!matrix.parts.empty() && matrix.parts.back().modules == part.modules)
      part.firstRow = matrix.parts.back().moduleRows;
    matrix.parts.push_back(part);
    for (MatrixPart& each : matrix.parts)
      if (each.modules == part.modules) each.moduleRows = part.firstRow + part.rows.whole;
  }
  return matrix;
}

int64_t Matrix::rows() const {
  int64_t sum = 0;
  for (const MatrixPart& part : parts) sum += part.rows.share;
  return sum;
}

Matrix Matrix::withPartAlone(size_t part) const {
  Matrix alone = *this;
  alone.parts = {parts[part]};
  alone.fused.clear();
  return alone;
}

ModuleNames Matrix::namesOf(const MatrixPart& part, int64_t layer, int64_t expert) const {
  ModuleNames names{.isExpert = experts != 0, .isHead = isHead};
  for (const std::string& prefix : prefixes) {
    for (const std::string& module : part.modules) names.own.push_back(moduleName(prefix, module, layer, expert));
    for (const std::string& module : fused) names.fused.push_back(moduleName(prefix, module, layer, expert));
  }
  return names;
}

BlockShape Matrix::blocksWithinShares(BlockShape stored) const {
  if (k.ways > 1) stored.k = dividing(stored.k, k.share);
  // Each module has its own scale for the whole tensor.
  if (stored.rows >= kWholeSide && (parts.size() > 1 || experts != 0)) stored.rows = 1;
  for (const MatrixPart& part : parts)
    if (part.rows.ways > 1) stored.rows = dividing(stored.rows, std::gcd(part.rows.share, part.firstRow));
  return stored;
}

BlockShape Matrix::blocksWithinParts(BlockShape stored) const {
  BlockShape block = blocksWithinShares(stored);
  for (const MatrixPart& part : llvm::drop_end(parts)) block.rows = dividing(block.rows, part.rows.share);
  return block;
}

Json Matrix::describe(const WeightFormat& format) const {
  constexpr std::array<llvm::StringLiteral, 5> kPackings = {"rows", "int32", "awq", "gptq", "gptq_v2"};
  Json described = Json::list();
  for (const MatrixPart& part : parts)
    described.items.push_back(
        Json::object({{"modules", listOf(part.modules)}, {"first", part.firstRow}, {"rows", listOf(part.rows)}}));
  Json all = Json::object({{"prefixes", listOf(prefixes)},
                           {"parts", described},
                           {"fused", listOf(fused)},
                           {"k", listOf(k)},
                           {"block", Json::list({format.block.rows, format.block.k})},
                           {"packing", kPackings.at(llvm::to_underlying(format.packing))}});
  if (experts != 0) all.set("experts", experts);
  if (isTransposed) all.set("transposed", true);
  if (format.hasReciprocalGlobalScales) all.set("reciprocal", true);
  return all;
}

}  // namespace warpsmith
