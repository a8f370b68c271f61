#include "runtime/core/arch.h"

#include <algorithm>
#include <charconv>
#include <memory>

#include "absl/strings/str_cat.h"

namespace warpsmith {

std::optional<Arch> Arch::parse(std::string_view name) {
  if (!name.starts_with("sm_")) return std::nullopt;
  name.remove_prefix(3);
  Arch arch;
  if (name.ends_with('a') || name.ends_with('f')) {
    arch.suffix = name.back();
    name.remove_suffix(1);
  }
  const char* const end = std::to_address(name.end());
  const auto [stop, error] = std::from_chars(std::to_address(name.begin()), end, arch.number);
  if (error != std::errc() || stop != end || arch.number < 10) return std::nullopt;
  return arch;
}

std::string_view Arch::bestFor(int capability) {
  for (const std::string_view name : {"sm_121a", "sm_120a", "sm_120f", "sm_103a", "sm_100a", "sm_100f", "sm_90a",
                                      "sm_89", "sm_87", "sm_86", "sm_80"}) {
    if (parse(name)->runsOn(capability)) return name;
  }
  return {};
}

bool Arch::runsOn(int capability) const {
  if (suffix == 'a') return capability == number;
  return capability >= number && (suffix != 'f' || capability / 10 == number / 10);
}

int oldestCudaForPtx(const fb::Code& code) {
  const int major = code.ptx_version() / 10;
  int minor = code.ptx_version() % 10;
  // PTX M.m came with CUDA (M + 4).m, except that CUDA 12.6 kept PTX 8.5.
  if (major == 8 && minor >= 6) ++minor;
  return std::max(kOldestCuda, ((major + 4) * 1000) + (minor * 10));
}

// A driver loads the cubins of any toolkit with its own major version.
int oldestCudaForCubin(const fb::Code& code) { return std::max(kOldestCuda, code.cubin_cuda_version() / 1000 * 1000); }

std::string cudaVersionText(int version) { return absl::StrCat(version / 1000, ".", version % 1000 / 10); }

}  // namespace warpsmith
