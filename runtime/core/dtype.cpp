#include "runtime/core/dtype.h"

#include "absl/strings/str_cat.h"

namespace warpsmith {
namespace {

// DLPack 1.1 has these codes, but the header that a distribution ships may be older.
constexpr DLDataType kBool{6, 8, 1};
constexpr DLDataType kE4M3{10, 8, 1};
constexpr DLDataType kE5M2{12, 8, 1};
constexpr DLDataType kE8M0{14, 8, 1};
constexpr DLDataType kE2M1Pair{17, 4, 2};
constexpr DLDataType kU8{kDLUInt, 8, 1};
constexpr DLDataType kI8{kDLInt, 8, 1};

constexpr DlpackTypes only(DLDataType type) { return {type, type, type}; }

struct Description {
  const char* name;
  DlpackTypes dlpack;
};

// In the order of fb::DType.
constexpr std::array<Description, static_cast<size_t>(fb::DType::MAX) + 1> kDescriptions = {{
    {"f32", only({kDLFloat, 32, 1})},
    {"f16", only({kDLFloat, 16, 1})},
    {"bf16", only({kDLBfloat, 16, 1})},
    {"e4m3", only(kE4M3)},
    {"e5m2", only(kE5M2)},
    {"e3m2", only(kU8)},
    {"e2m3", only(kU8)},
    {"e2m1", {kU8, kE2M1Pair, kI8}},
    {"ue8m0", {kU8, kE8M0, kE8M0}},
    {"ue4m3", {kU8, kE4M3, kE4M3}},
    {"i32", only({kDLInt, 32, 1})},
    {"i64", only({kDLInt, 64, 1})},
    {"u8", {kU8, kBool, kBool}},
    {"i8", only(kI8)},
}};

const Description& describe(fb::DType dtype) { return kDescriptions[static_cast<size_t>(dtype)]; }

}  // namespace

const char* dtypeName(fb::DType dtype) { return describe(dtype).name; }

std::string dtypeName(DLDataType dtype) {
  for (const auto& [type, name] : {std::pair{kBool, "bool"}, std::pair{kE4M3, "e4m3"}, std::pair{kE5M2, "e5m2"},
                                   std::pair{kE8M0, "ue8m0"}, std::pair{kE2M1Pair, "e2m1x2"}}) {
    if (accepts(only(type), dtype)) return name;
  }
  const std::string size = absl::StrCat(dtype.bits, dtype.lanes == 1 ? "" : absl::StrCat("x", dtype.lanes));
  switch (dtype.code) {
    case kDLInt: return "i" + size;
    case kDLUInt: return "u" + size;
    case kDLFloat: return "f" + size;
    case kDLBfloat: return "bf" + size;
    default: return absl::StrCat("DLPack code ", dtype.code, " of ", size, " bits");
  }
}

int dtypeBytes(fb::DType dtype) { return describe(dtype).dlpack[0].bits / 8; }

const DlpackTypes& dlpackTypes(fb::DType dtype) { return describe(dtype).dlpack; }

std::string acceptedNames(fb::DType dtype) {
  switch (dtype) {
    case fb::DType::E3M2:
    case fb::DType::E2M3:
    case fb::DType::E2M1: return absl::StrCat(dtypeName(dtype), " packed in u8");
    case fb::DType::UE8M0: return "ue8m0 or u8";
    case fb::DType::UE4M3: return "ue4m3 as e4m3 or u8";
    case fb::DType::U8: return "u8 or bool";
    default: return dtypeName(dtype);
  }
}

}  // namespace warpsmith
