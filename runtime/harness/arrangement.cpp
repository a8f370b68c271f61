#include "runtime/harness/arrangement.h"

#include <array>

#include "absl/strings/str_join.h"

namespace warpsmith {
namespace {

const char* nameOf(Spacing spacing) {
  static constexpr std::array kNames = {"compact", "padded", "misaligned", "transposed"};
  return kNames[static_cast<size_t>(spacing)];
}

bool startAlike(const HostTensors& tensors, const Argument& a, const Argument& b) {
  const auto first = tensors.find(a.name);
  const auto second = tensors.find(b.name);
  return first != tensors.end() && second != tensors.end() && first->second.shape == second->second.shape &&
         first->second.bytes == second->second.bytes;
}

}  // namespace

Spacing Arrangement::spacingOf(size_t argument) const {
  const auto exception = exceptions.find(argument);
  return exception != exceptions.end() ? exception->second : usual;
}

std::string Arrangement::describe(const Kernel& kernel) const {
  const std::vector<Argument>& arguments = kernel.signature().arguments();
  std::vector<std::string> parts;
  if (usual != Spacing::Compact) parts.push_back(absl::StrCat("tensors ", nameOf(usual)));
  for (const auto [index, spacing] : exceptions)
    parts.push_back(absl::StrCat(arguments[index].name, " ", nameOf(spacing)));
  for (const auto [output, input] : inPlace)
    parts.push_back(absl::StrCat(arguments[output].name, " in place of ", arguments[input].name));
  if (!withOptionalOutputs) parts.emplace_back("no optional output");
  if (smLimit != 0) parts.push_back(absl::StrCat("sm_limit ", smLimit));
  for (const auto [index, option] : forced) {
    const fb::Override& choice = *kernel.stored().overrides()->Get(index);
    parts.push_back(absl::StrCat(choice.name()->c_str(), " forced to ", choice.options()->Get(option)->c_str()));
  }
  return parts.empty() ? "" : ", with " + absl::StrJoin(parts, " and ");
}

bool isOptionalOutput(const Argument& argument) { return argument.role == fb::Role::Output && argument.optional; }

std::map<size_t, size_t> pairsInPlace(const Signature& signature, const HostTensors& tensors) {
  const std::vector<Argument>& arguments = signature.arguments();
  std::map<size_t, size_t> pairs;
  uint64_t taken = 0;
  for (size_t output = 0; output < arguments.size(); ++output) {
    for (size_t input = 0; input < arguments.size(); ++input) {
      const uint64_t bit = uint64_t{1} << input;
      if ((arguments[output].mayAlias & ~taken & bit) == 0) continue;
      if (!startAlike(tensors, arguments[output], arguments[input])) continue;
      pairs[output] = input;
      taken |= bit;
      break;
    }
  }
  return pairs;
}

}  // namespace warpsmith
