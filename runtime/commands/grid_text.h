#pragma once

#include <array>
#include <string>

#include "runtime/core/kernel.h"

namespace warpsmith {

/// The grid that a launch has whenever it starts, as formulas such as "(T + 3) / 4". A long one is cut down to what it
/// depends on: "f(T, SMs)".
std::array<std::string, 3> gridText(const Kernel& kernel, const fb::Launch& launch);

}  // namespace warpsmith
