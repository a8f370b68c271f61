#include "kernels_spec/models/plan.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace warpsmith {
namespace {

/// The sizes of an entry, such as "n 4096, k 7168".
std::string sizesOf(const Json& entry) {
  std::vector<std::string> sizes;
  for (const JsonMember& member : entry.members) {
    if (member.value.isInteger() && member.value.number > 1) sizes.push_back(member.key + " " + member.value.compact());
  }
  return llvm::join(sizes, ", ");
}

}  // namespace

Json Plan::spec() const { return Json::object({{"kernels", Json::list(kernels)}}); }

std::string Plan::report() const {
  std::string text = title + "\n\nCovered:\n";
  for (const Json& entry : kernels) {
    text += llvm::formatv("  {0,-32} {1,-18} {2}\n", entry.find("name")->text, entry.find("op")->text, sizesOf(entry));
  }
  llvm::MapVector<llvm::StringRef, std::vector<llvm::StringRef>> byReason;
  for (const Gap& gap : gaps) byReason[gap.why].push_back(gap.what);
  text += "\nNot covered:\n";
  for (const auto& [why, names] : byReason) text += llvm::formatv("  {0}:\n      {1}\n", llvm::join(names, ", "), why);
  return text;
}

}  // namespace warpsmith
