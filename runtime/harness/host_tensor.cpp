#include "runtime/harness/host_tensor.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "runtime/core/dtype.h"

namespace warpsmith {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

enum class TopExponent : uint8_t { Finite, LastIsNaN, Ieee };

double smallFloat(uint64_t code, int exponentBits, int mantissaBits, TopExponent top) {
  const int mantissaMask = (1 << mantissaBits) - 1;
  const int exponentMask = (1 << exponentBits) - 1;
  const int mantissa = static_cast<int>(code) & mantissaMask;
  const int exponent = static_cast<int>(code >> mantissaBits) & exponentMask;
  const double sign = ((code >> (exponentBits + mantissaBits)) & 1) != 0 ? -1 : 1;
  if (exponent == exponentMask && top == TopExponent::Ieee) return mantissa == 0 ? sign * HUGE_VAL : kNaN;
  if (exponent == exponentMask && top == TopExponent::LastIsNaN && mantissa == mantissaMask) return kNaN;
  const int significand = exponent == 0 ? mantissa : mantissa + mantissaMask + 1;
  return sign * std::ldexp(significand, std::max(exponent, 1) - (exponentMask / 2) - mantissaBits);
}

double valueOf(fb::DType dtype, uint64_t code) {
  switch (dtype) {
    case fb::DType::F32: return std::bit_cast<float>(static_cast<uint32_t>(code));
    case fb::DType::F16: return smallFloat(code, 5, 10, TopExponent::Ieee);
    case fb::DType::BF16: return std::bit_cast<float>(static_cast<uint32_t>(code << 16));
    case fb::DType::E4M3:
    case fb::DType::UE4M3: return smallFloat(code, 4, 3, TopExponent::LastIsNaN);
    case fb::DType::E5M2: return smallFloat(code, 5, 2, TopExponent::Ieee);
    case fb::DType::E3M2: return smallFloat(code, 3, 2, TopExponent::Finite);
    case fb::DType::E2M3: return smallFloat(code, 2, 3, TopExponent::Finite);
    case fb::DType::E2M1: return smallFloat(code, 2, 1, TopExponent::Finite);
    case fb::DType::UE8M0: return code == 0xFF ? kNaN : std::ldexp(1.0, static_cast<int>(code) - 127);
    case fb::DType::I32: return static_cast<int32_t>(code);
    case fb::DType::I64: return static_cast<double>(static_cast<int64_t>(code));
    case fb::DType::I8: return static_cast<int8_t>(code);
    case fb::DType::U8: return static_cast<double>(code);
  }
  return kNaN;
}

size_t elementBits(fb::DType dtype) {
  if (dtype == fb::DType::E2M1) return 4;
  if (dtype == fb::DType::E3M2 || dtype == fb::DType::E2M3) return 6;
  return size_t{8} * dtypeBytes(dtype);
}

}  // namespace

HostTensor HostTensor::zeros(fb::DType dtype, std::vector<int64_t> shape) {
  size_t bytes = dtypeBytes(dtype);
  for (const int64_t size : shape) {
    // Saturating leaves it to the vector to refuse an impossible size.
    if (__builtin_mul_overflow(bytes, size, &bytes)) bytes = std::numeric_limits<size_t>::max();
  }
  return {dtype, std::move(shape), std::vector<uint8_t>(bytes)};
}

std::vector<double> HostTensor::values() const {
  const size_t bits = elementBits(dtype);
  std::vector<double> result(bytes.size() * 8 / bits);
  for (size_t i = 0; i < result.size(); ++i) {
    const size_t first = i * bits / 8;
    uint64_t word = 0;
    std::memcpy(&word, &bytes[first], std::min(sizeof word, bytes.size() - first));
    result[i] = valueOf(dtype, (word >> (i * bits % 8)) & (~uint64_t{0} >> (64 - bits)));
  }
  return result;
}

}  // namespace warpsmith
