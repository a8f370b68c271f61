#include "compiler/tuning/identity.h"

#include "kernels_spec/spec.h"

namespace warpsmith {

std::optional<Json> tuningIdentity(fuse::KernelOp kernel) {
  const auto text = kernel->getAttrOfType<StringAttr>(kSpecAttribute);
  if (!text) return std::nullopt;
  FailureOr<Json> spec = parseJson(text, kernel.getSymNameAttr());
  if (failed(spec)) return std::nullopt;
  std::erase_if(spec->members,
                [](const JsonMember& member) { return member.key == "name" || member.key == "$defaults"; });
  return spec;
}

}  // namespace warpsmith
