// Element types: their names, sizes and DLPack spellings.
#pragma once

#include <dlpack/dlpack.h>

#include <array>
#include <bit>
#include <cstdint>
#include <string>

#include "runtime/schema/bundle_generated.h"

namespace warpsmith {

/// As in a spec, such as "bf16".
const char* dtypeName(fb::DType dtype);
std::string dtypeName(DLDataType dtype);

/// Of one stored element, which for a 4- or 6-bit type is a byte.
int dtypeBytes(fb::DType dtype);

/// The DLPack types in which a tensor of `dtype` may arrive. The first is the usual one.
using DlpackTypes = std::array<DLDataType, 3>;
const DlpackTypes& dlpackTypes(fb::DType dtype);

inline bool accepts(const DlpackTypes& types, DLDataType given) {
  for (const DLDataType& type : types) {
    if (std::bit_cast<uint32_t>(type) == std::bit_cast<uint32_t>(given)) return true;
  }
  return false;
}

/// For a message, such as "ue8m0 or u8".
std::string acceptedNames(fb::DType dtype);

}  // namespace warpsmith
