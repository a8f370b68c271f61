// Decoding, comparing and storing host tensors.
#include <cmath>
#include <cstring>

#include "absl/strings/str_join.h"
#include "runtime/harness/comparison.h"
#include "runtime/harness/safetensors.h"
#include "tests/unit/runtime/sample_bundle.h"

namespace warpsmith {
namespace {

using fb::DType;
using testing::ElementsAre;
using testing::IsNan;

std::vector<double> decode(DType dtype, std::vector<uint8_t> bytes) {
  return HostTensor{dtype, {}, std::move(bytes)}.values();
}

TEST(HostTensor, DecodesEachTypesLandmarks) {
  EXPECT_THAT(decode(DType::F16, {0x00, 0x3C, 0xFF, 0x7B, 0x01, 0x80, 0x00, 0xFC, 0x01, 0x7C}),
              ElementsAre(1, 65504, -0x1p-24, -INFINITY, IsNan()));
  EXPECT_THAT(decode(DType::BF16, {0x49, 0x40}), ElementsAre(3.140625));
  EXPECT_THAT(decode(DType::E4M3, {0x38, 0x7E, 0x01, 0xFF}), ElementsAre(1, 448, 0x1p-9, IsNan()));
  EXPECT_THAT(decode(DType::E5M2, {0x3C, 0x7B, 0x7C, 0x7D}), ElementsAre(1, 57344, INFINITY, IsNan()));
  EXPECT_THAT(decode(DType::UE8M0, {0, 127, 255}), ElementsAre(0x1p-127, 1, IsNan()));
  EXPECT_THAT(decode(DType::E2M1, {0x71, 0xF2}), ElementsAre(0.5, 6, 1, -6));
  // The codes 1, 31, 63 and 8.
  EXPECT_THAT(decode(DType::E3M2, {0xC1, 0xF7, 0x23}), ElementsAre(0.0625, 28, -28, 0.5));
  EXPECT_THAT(decode(DType::E2M3, {0xC1, 0xF7, 0x23}), ElementsAre(0.125, 7.5, -7.5, 1));
  EXPECT_THAT(decode(DType::I32, {0xFE, 0xFF, 0xFF, 0xFF}), ElementsAre(-2));
}

HostTensor square(const std::array<float, 4>& values) {
  HostTensor tensor = HostTensor::zeros(DType::F32, {2, 2});
  std::memcpy(tensor.bytes.data(), values.data(), sizeof values);
  return tensor;
}

TEST(Comparison, EachElementHasItsOwnBound) {
  const auto compare = [](const std::array<float, 4>& bounds) {
    return compareTensors(square({0, 0, 11, NAN}), square({0, 0, 10, NAN}), square(bounds));
  };
  EXPECT_EQ(compare({9, 9, 0.5, 9}).failure, "[1, 0] is 11, expected 10 within 0.5 (1 of 4 differ)");
  EXPECT_EQ(compare({0, 0, 1, 0}).failure, "");
  EXPECT_DOUBLE_EQ(compare({0, 0, 1, 0}).frobeniusError, 0.1);
  EXPECT_EQ(compare({0, 0, INFINITY, 0}).uncheckedShare, 0.25);
}

TEST(Comparison, NoFiniteBoundExcusesAWrongNaNOrInfinity) {
  const HostTensor wide = square({1e30F, 1e30F, 1e30F, 1e30F});
  EXPECT_THAT(compareTensors(square({0, NAN}), square({0, 1}), wide).failure, testing::StartsWith("[0, 1] is nan"));
  EXPECT_NE(compareTensors(square({INFINITY}), square({-INFINITY}), wide).failure, "");
  EXPECT_NE(compareTensors(square({}), HostTensor::zeros(DType::F32, {4}), wide).failure, "");
}

std::string fileWith(const std::string& header, size_t dataBytes) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + std::string(dataBytes, '\0');
}

std::string entry(const char* name, const char* dtype, const char* shape, const char* offsets) {
  return absl::StrCat("\"", name, R"(": {"dtype": ")", dtype, R"(", "shape": )", shape, R"(, "data_offsets": )",
                      offsets, "}");
}

TEST(Safetensors, WhatIsWrittenReadsBack) {
  const HostTensors tensors = {{"a \"quoted\" name", {DType::U8, {3}, {1, 2, 3}}},
                               {"empty", HostTensor::zeros(DType::BF16, {0, 8})},
                               {"scalar", HostTensor::zeros(DType::I64, {})},
                               {"square", square({1, 2, 3, 4})}};
  const std::string file = serializeSafetensors(tensors);
  const HostTensors read = parseSafetensors(file).value();
  ASSERT_EQ(read.size(), tensors.size());
  for (const auto& [name, tensor] : tensors) {
    EXPECT_EQ(std::tie(read.at(name).dtype, read.at(name).shape, read.at(name).bytes),
              std::tie(tensor.dtype, tensor.shape, tensor.bytes));
  }
  for (size_t size = 0; size < file.size(); ++size) EXPECT_FALSE(parseSafetensors(file.substr(0, size)).ok()) << size;
}

TEST(Safetensors, NamesEachFault) {
  const auto parse = [](const std::string& entries, size_t bytes) {
    return parseSafetensors(fileWith("{" + entries + "}", bytes));
  };
  const std::string good = entry("a", "F32", "[2]", "[0, 8]");
  EXPECT_OK(parse(good + R"(, "__metadata__": {"by": "hand"})", 8));
  EXPECT_THAT(parse(entry("a", "F4", "[2, 4]", "[0, 4]"), 4).value().at("a").shape, ElementsAre(2, 2));
  EXPECT_REFUSED(parseSafetensors("PK\3\4 a zip file"), "not a safetensors file");
  EXPECT_REFUSED(parse(good, 7), "tensor \"a\": its data_offsets are not within the file's 7 bytes");
  EXPECT_REFUSED(parse(good, 9), "1 bytes of data belong to no tensor");
  EXPECT_REFUSED(parse(good + ", " + good, 8), "the key \"a\" stands twice");
  EXPECT_REFUSED(parse(good + ", " + entry("b", "F32", "[2]", "[0, 8]"), 8), "shares its data");
  EXPECT_REFUSED(parse(entry("a", "F32", "[3]", "[0, 8]"), 8), "it has 8 bytes, but its shape needs 12");
  EXPECT_REFUSED(parse(entry("a", "F32", "[-2]", "[0, 8]"), 8), "\"shape\" is not a list of whole numbers");
  EXPECT_REFUSED(parse(entry("a", "F32", "[4294967296, 4294967296]", "[0, 0]"), 0), "its shape is too large");
  EXPECT_REFUSED(parse(entry("a", "C64", "[1]", "[0, 8]"), 8), "no kernel takes the type C64");
  EXPECT_REFUSED(parse(entry("a", "F64", "[2]", "[0, 16]"), 16), "only a scalar may be F64");
  EXPECT_REFUSED(parse("\"a\": " + std::string(100000, '['), 0), "nests more than 32 deep");
  EXPECT_REFUSED(parse("\"a\": [" + absl::StrJoin(std::vector(500'000, 0), ",") + "]", 0), "more than 500000 values");
}

}  // namespace
}  // namespace warpsmith
