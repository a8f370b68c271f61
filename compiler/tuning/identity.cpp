#include "compiler/tuning/identity.h"

#include "kernels_spec/spec.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"
#include "lowering/card.h"

namespace warpsmith {
namespace {

Json digestOf(fuse::KernelOp kernel) {
  OwningOpRef<fuse::KernelOp> nameless = kernel.clone();
  nameless->setSymName("kernel");
  nameless.get()->removeAttr(Card::kAttribute);
  std::string text;
  llvm::raw_string_ostream stream(text);
  nameless->print(stream);
  return Json::object(
      {{"op", kMlirOp.str()}, {"digest", llvm::utohexstr(llvm::xxh3_64bits(text), /*LowerCase=*/true, 16)}});
}

}  // namespace

Json tuningIdentity(fuse::KernelOp kernel) {
  const auto text = kernel->getAttrOfType<StringAttr>(kSpecAttribute);
  if (!text) return digestOf(kernel);
  FailureOr<Json> spec = parseJson(text, kernel.getSymNameAttr());
  if (failed(spec)) return digestOf(kernel);
  std::erase_if(spec->members,
                [](const JsonMember& member) { return member.key == "name" || member.key == "$defaults"; });
  return *spec;
}

}  // namespace warpsmith
