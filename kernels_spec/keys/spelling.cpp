#include "kernels_spec/keys/spelling.h"

#include <array>

#include "llvm/ADT/StringExtras.h"
#include "mlir/IR/BuiltinTypes.h"

namespace warpsmith {
namespace {

template <typename T>
mlir::Type makeFloat(mlir::MLIRContext* context) {
  return T::get(context);
}

template <unsigned kBits>
mlir::Type makeInteger(mlir::MLIRContext* context) {
  return mlir::IntegerType::get(context, kBits);
}

struct NamedType {
  llvm::StringLiteral name;
  mlir::Type (*make)(mlir::MLIRContext*);
};

constexpr std::array<NamedType, 14> kTypes = {{
    {"u4", makeInteger<4>},
    {"f32", makeFloat<mlir::Float32Type>},
    {"f16", makeFloat<mlir::Float16Type>},
    {"bf16", makeFloat<mlir::BFloat16Type>},
    {"e4m3", makeFloat<mlir::Float8E4M3FNType>},
    {"e5m2", makeFloat<mlir::Float8E5M2Type>},
    {"e3m2", makeFloat<mlir::Float6E3M2FNType>},
    {"e2m3", makeFloat<mlir::Float6E2M3FNType>},
    {"e2m1", makeFloat<mlir::Float4E2M1FNType>},
    {"ue8m0", makeFloat<mlir::Float8E8M0FNUType>},
    {"ue4m3", makeFloat<mlir::Float8E4M3FNType>},
    {"i32", makeInteger<32>},
    {"i64", makeInteger<64>},
    {"u8", makeInteger<8>},
}};

constexpr llvm::StringLiteral kTypeNames =
#include "kernels_spec/type_names.inc"
    ;

std::string without(std::string word, char dropped) {
  std::erase(word, dropped);
  return word;
}

}  // namespace

std::string foldSpelling(llvm::StringRef word) {
  std::string folded = word.trim().lower();
  std::ranges::replace_if(folded, [](char c) { return c == '-' || c == ' '; }, '_');
  return folded;
}

std::string canonicalTypeName(llvm::StringRef spelling) {
  std::string folded = foldSpelling(spelling);
  // The part after a module's name, as in "torch.float16".
  const std::string bare = without(folded.substr(folded.rfind('.') + 1), '_');
  for (const llvm::StringRef line : llvm::split(kTypeNames.rtrim(), '\n'))
    if (!line.starts_with('#') && llvm::is_contained(llvm::split(line, ' '), bare)) return line.split(' ').first.str();
  return folded;
}

mlir::Type typeNamed(llvm::StringRef name, mlir::MLIRContext* context) {
  const auto* type = llvm::find_if(kTypes, [&](const NamedType& candidate) { return candidate.name == name; });
  return type == kTypes.end() ? mlir::Type() : type->make(context);
}

std::string canonicalArchName(llvm::StringRef spelling) {
  const std::string bare = without(without(foldSpelling(spelling), '_'), '.');
  llvm::StringRef version = bare;
  if (!version.consume_front("sm")) version.consume_front("compute");
  return !version.empty() && llvm::isDigit(version.front()) ? "sm_" + version.str() : spelling.str();
}

std::string listOfChoices(llvm::ArrayRef<std::string> choices) {
  if (choices.size() < 2) return llvm::join(choices, "");
  return llvm::join(choices.drop_back(), ", ") + " or " + choices.back();
}

std::string suggestion(llvm::StringRef word, llvm::ArrayRef<std::string> candidates) {
  if (candidates.empty()) return "none is expected here";
  const std::string folded = foldSpelling(word.take_front(64));
  const auto distance = [&](llvm::StringRef candidate) -> size_t {
    const size_t edits = candidate.edit_distance(folded);
    // "num_experts" is as near to "experts" as a slip of two letters.
    const bool overlaps = candidate.contains(folded) || llvm::StringRef(folded).contains(candidate);
    return overlaps && std::min(candidate.size(), folded.size()) > 3 ? std::min<size_t>(edits, 2) : edits;
  };
  const std::string& nearest = *std::ranges::min_element(candidates, {}, distance);
  if (distance(nearest) <= (folded.size() > 3 ? 2 : 1)) return "did you mean \"" + nearest + "\"?";
  return "expected " + listOfChoices(candidates);
}

}  // namespace warpsmith
