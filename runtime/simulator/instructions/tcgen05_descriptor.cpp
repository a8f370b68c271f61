#include "runtime/simulator/instructions/tcgen05_descriptor.h"

#include <array>

#include "runtime/simulator/fault.h"

namespace warpsmith::sim {
namespace {

/// By family: the bits that must be 0, and the type of each code.
constexpr uint32_t kReserved[] = {0xE080'0048, 0xE080'0048, 0x8700'004B, 0x0700'104B, 0x0700'104B};
constexpr std::array<std::string_view, 8> kBytesOrLess = {"e4m3", "e5m2", "", "e2m3", "e3m2", "e2m1"};
constexpr std::array<std::string_view, 8> kTypes[] = {
    {"f16", "bf16"}, kBytesOrLess, kBytesOrLess, {"", "e2m1"}, {"", "e2m1"}};

class Fields {
 public:
  explicit Fields(uint32_t bits) : bits_(bits) {}

  uint32_t operator()(int first, int count = 1) const { return bits_ >> first & ((1U << count) - 1); }

  template <class... Parts>
  void require(bool condition, const Parts&... parts) const {
    if (!condition) fail(Result::IllegalInstruction, "the instruction descriptor ", hex(bits_), " ", parts...);
  }

 private:
  uint32_t bits_;
};

InstructionDescriptor::Operand operandOf(const Fields& field, const MmaKind& kind, bool isA) {
  const char* name = isA ? "A" : "B";
  const uint32_t code = field(isA ? 7 : 10, 3);
  const std::string_view type = kTypes[kind.family][code];
  field.require(!type.empty(), "gives ", name, " the type ", code, ", which this kind lacks");
  const InstructionDescriptor::Operand operand{findType(type), field(isA ? 13 : 14) != 0, field(isA ? 15 : 16) != 0,
                                               kind.scales == 0 ? 0 : field(isA ? 29 : 4, 2)};
  field.require(!operand.mnMajor || operand.type->format->bits() >= 8, "transposes ", name, ", which is ", type);
  field.require(kind.scales == 0 || operand.scaleByte % kind.scales == 0, "starts the ", kind.scales, " scales of ",
                name, " at byte ", operand.scaleByte);
  return operand;
}

}  // namespace

InstructionDescriptor::InstructionDescriptor(uint32_t bits, const MmaKind& kind) {
  const Fields field(bits);
  field.require((bits & kReserved[kind.family]) == 0, "sets the reserved bits ", hex(bits & kReserved[kind.family]));
  field.require(field(2) == 0, "is sparse, but the instruction is not");
  if (kind.scales == 0) {
    if (field(4, 2) == 0) fail(Result::NotSupported, "f16 accumulators are not simulated");
    field.require(field(4, 2) == 1, "gives D the type ", field(4, 2), ", which this kind lacks");
  }
  if (field(31) != 0) fail(Result::NotSupported, "K = 96 is not simulated");

  a = operandOf(field, kind, true);
  b = operandOf(field, kind, false);
  field.require(kind.family != MmaKind::F16 || a.type == b.type, "mixes f16 and bf16");
  scalesArePowersOfTwo = field(23) != 0;
  field.require(kind.scales == 0 || kind.scales == 4 || scalesArePowersOfTwo, "has ue4m3 scales, which need .block16");

  m = 16 * field(24, 5);
  n = 8 * field(17, 6);
  const uint32_t leastM = 64 * kind.ctaGroup;
  const uint32_t stepOfN = 8 * kind.ctaGroup * (b.mnMajor && kind.family != MmaKind::F16 ? 2 : 1);
  field.require(m == leastM || m == 2 * leastM, "has M = ", m, ", but .cta_group::", kind.ctaGroup, " has ", leastM,
                " or ", 2 * leastM);
  field.require(n != 0 && n <= 256 && n % stepOfN == 0, "has N = ", n, ", not a multiple of ", stepOfN, " up to 256");
}

}  // namespace warpsmith::sim
