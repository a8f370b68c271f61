#include "lowering/target.h"

#include <array>

namespace warpsmith {

ArrayRef<Target> Target::all() {
  static constexpr std::array<Target, 6> kTargets = {{{"sm_80", 80, 166912},
                                                      {"sm_89", 89, 101376},
                                                      {"sm_90a", 90, 232448},
                                                      {"sm_100a", 100, 232448},
                                                      {"sm_120a", 120, 101376},
                                                      {"sm_121a", 121, 101376}}};
  return kTargets;
}

std::optional<Target> Target::find(StringRef name) {
  for (const Target& target : all())
    if (target.name == name) return target;
  return std::nullopt;
}

}  // namespace warpsmith
