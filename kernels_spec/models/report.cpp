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
  if (const Json* archs = entry.find("arch"))
    for (const Json& arch : archs->items) sizes.push_back("on " + arch.text);
  return llvm::join(sizes, ", ");
}

std::string byReason(llvm::ArrayRef<Gap> lines) {
  llvm::MapVector<llvm::StringRef, std::vector<llvm::StringRef>> subjects;
  for (const Gap& line : lines) subjects[line.why].push_back(line.what);
  std::string text;
  for (const auto& [why, names] : subjects) text += llvm::formatv("  {0}:\n      {1}\n", llvm::join(names, ", "), why);
  return text;
}

}  // namespace

Json Plan::spec() const { return Json::object({{"kernels", Json::list(kernels)}, {"$weights", weights}}); }

std::string Plan::report() const {
  std::string text = title + "\n\nCovered:\n";
  for (const Json& entry : kernels) {
    text += llvm::formatv("  {0,-32} {1,-18} {2}\n", entry.find("name")->text, entry.find("op")->text, sizesOf(entry));
  }
  return text + "\nWeights:\n" + byReason(formats) + "\nNot covered:\n" + byReason(gaps);
}

}  // namespace warpsmith
