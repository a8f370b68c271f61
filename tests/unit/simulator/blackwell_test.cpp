// Instructions that Hopper lacks, against tables and loops written from the PTX ISA's own formulas.
#include <bit>
#include <cmath>

#include "absl/strings/substitute.h"
#include "tests/unit/simulator/conformance.h"
#include "tests/unit/simulator/fixture.h"

namespace warpsmith::sim::test {
namespace {

struct Element {
  const char* name;
  int exponentBits, mantissaBits;

  int bits() const { return 1 + exponentBits + mantissaBits; }
  double value(uint32_t code) const {
    const int field = static_cast<int>(code >> mantissaBits) % (1 << exponentBits);
    const double fraction = std::ldexp(code % (1 << mantissaBits), -mantissaBits);
    const double size = std::ldexp(fraction + (field > 0 ? 1 : 0), std::max(field, 1) + 1 - (1 << (exponentBits - 1)));
    return (code >> (bits() - 1) & 1) != 0 ? -size : size;
  }
};

constexpr Element kE4m3{"e4m3", 4, 3}, kE5m2{"e5m2", 5, 2}, kE3m2{"e3m2", 3, 2}, kE2m3{"e2m3", 2, 3},
    kE2m1{"e2m1", 2, 1};

class Blackwell : public SimulatorTest {
 protected:
  /// %r1 of each thread, which starts with its input there.
  Words mapped(const std::string& body, const std::vector<float>& inputs) {
    return device.results({.ptx = kernelWith(".reg .b8 %b; mad.wide.u32 %x1, %t, 4, %in; ld.global.b32 %r1, [%x1];" +
                                                 body + "st.global.b32 [%mine], %r1;",
                                             "sm_120a"),
                           .threads = static_cast<uint32_t>(inputs.size()),
                           .in = device.upload(reinterpret<uint8_t>(inputs))});
  }
};

TEST_F(Blackwell, NarrowFloatsRoundToNearestEvenAndSaturate) {
  for (const Element& element : {kE3m2, kE2m3, kE2m1}) {
    const uint32_t sign = 1 << (element.bits() - 1);
    std::vector<float> inputs = {NAN, INFINITY, -1e9F};
    Words expected = {sign - 1, sign - 1, 2 * sign - 1};
    for (uint32_t code = 0; code + 1 < sign; ++code) {
      const auto middle = static_cast<float>((element.value(code) + element.value(code + 1)) / 2);
      inputs.insert(inputs.end(), {std::nextafter(middle, 0.0F), middle, -std::nextafter(middle, 99.0F)});
      expected.insert(expected.end(), {code, code + code % 2, sign + code + 1});
    }
    const bool nibbles = element.bits() == 4;
    const std::string pack =
        absl::Substitute("cvt.rn.satfinite.$0x2.f32 $1, %r1, 0f00000000;", element.name, nibbles ? "%b" : "%h1");
    EXPECT_EQ(mapped(pack + (nibbles ? "cvt.u32.u8 %r1, %b; shr.u32 %r1, %r1, 4;"
                                     : "cvt.u32.u16 %r1, %h1; shr.u32 %r1, %r1, 8;"),
                     inputs),
              expected);
    const Words back =
        mapped(absl::Substitute("$0 cvt.rn.f16x2.$1x2 %r1, $2; mov.b32 {%h2, %h3}, %r1; cvt.f32.f16 %r1, %h3;", pack,
                                element.name, nibbles ? "%b" : "%h1"),
               inputs);
    for (size_t i = 0; i < inputs.size(); ++i) EXPECT_EQ(std::bit_cast<float>(back[i]), element.value(expected[i]));
  }
}

TEST_F(Blackwell, ScalesRoundToPowersOfTwo) {
  const std::vector<float> inputs = {0, 0x1p-127F, 0x1.1p-127F, 1, 1.001F, 0x1.1p127F, INFINITY, NAN};
  const auto codes = [&](const char* modifiers) {
    return mapped(absl::Substitute("cvt.$0.ue8m0x2.f32 %h1, 0f00000000, %r1; cvt.u32.u16 %r1, %h1;", modifiers),
                  inputs);
  };
  EXPECT_THAT(codes("rz"), ElementsAre(0, 0, 0, 127, 127, 254, 255, 255));
  EXPECT_THAT(codes("rp.satfinite"), ElementsAre(0, 0, 1, 127, 128, 254, 254, 255));
  EXPECT_THAT(valuesOf("mov.b16 %h1, 0x8000; cvt.rn.bf16x2.ue8m0x2 %r1, %h1;", 1, "sm_120a"), ElementsAre(0x40000040));
}

TEST_F(Blackwell, PackedAndMixedFloatArithmetic) {
  const auto result = [&](const char* body) { return reinterpret<float>(mapped(body, {3}))[0]; };
  EXPECT_EQ(result("mov.b64 %x2, {0f40000000, %r1}; fma.rn.f32x2 %x2, %x2, %x2, %x2; mov.b64 {%r2, %r3}, %x2; sub.f32 "
                   "%r1, %r3, %r2;"),
            6);
  EXPECT_EQ(result("mov.b16 %h1, 0x4500; sub.rn.f32.f16 %r1, %h1, %r1;"), 2);
  EXPECT_EQ(result("mov.b16 %h1, 0x4080; fma.rn.f32.bf16 %r1, %h1, %h1, %r1;"), 19);
  EXPECT_EQ(result("max.abs.f32 %r1, %r1, 0f00000000, 0fC0A00000;"), 5);
}

TEST_F(Blackwell, LdmatrixGivesEachPackedElementAByte) {
  const Bytes rows = randomBytes(128, 1);
  for (const int bits : {4, 6}) {
    const std::string body = absl::Substitute(
        "$0 mad.lo.u32 %r2, %t, 16, %s; ldmatrix.sync.aligned.m8n16.x1.shared.b8x16.$1 {%r1}, [%r2]; st.global.b32 "
        "[%mine], %r1;",
        fillShared(128), bits == 4 ? "b4x16_p64" : "b6x16_p32");
    Bytes expected(128);
    for (int i = 0; i < 128 * bits; ++i) {
      const int bit = i % (16 * bits);
      expected[i / bits] |= (rows[i / bits / 16 * 16 + bit / 8] >> bit % 8 & 1) << i % bits;
    }
    EXPECT_EQ(reinterpret<uint8_t>(
                  device.results({.ptx = kernelWith(body, "sm_120a"), .sharedBytes = 128, .in = device.upload(rows)})),
              expected);
  }
}

struct ScaledMma {
  const char* kind;
  Element a, b;
  int scales;
  /// The byte and thread selectors of A, and then of B.
  std::array<int, 4> selectors;

  int depth() const { return scales == 1 ? 32 : 64; }

  std::string ptx() const {
    return kernelWith(absl::Substitute(R"(
      mad.wide.u32 %x1, %t, 32, %in; ld.global.v8.b32 {%r1, %r2, %r3, %r4, %r5, %r6, %r7, %r8}, [%x1];
      mma.sync.aligned.m16n8k$0.row.col.kind::$1.block_scale.scale_vec::$2X.f32.$3.$4.f32.$5
        {%r10, %r11, %r12, %r13}, {%r1, %r2, %r3, %r4}, {%r5, %r6}, {0f3F800000, 0f3F800000, 0f3F800000, 0f3F800000},
        %r7, {$6, $7}, %r8, {$8, $9};
      mad.wide.u32 %x1, %t, 16, %out; st.global.v4.b32 [%x1], {%r10, %r11, %r12, %r13};)",
                                       depth(), kind, scales, a.name, b.name, scales == 4 ? "ue4m3" : "ue8m0",
                                       selectors[0], selectors[1], selectors[2], selectors[3]),
                      "sm_120a");
  }

  /// Eight registers for each lane: A, B and the two scales. All values are finite.
  Words registers() const {
    Words words = reinterpret<uint32_t>(randomBytes(1024, 2));
    for (size_t i = 0; i < words.size(); ++i) {
      const int bits = (i % 8 < 4 ? a : b).bits();
      if (i % 8 >= 6) {
        words[i] = scales == 4 ? words[i] & 0x77777777 : (words[i] & 0x07070707) + 0x7C7C7C7C;
      } else if (scales == 1) {
        words[i] &= bits == 8 ? 0xBFBFBFBF : bits == 6 ? 0x3F3F3F3F : 0x3C3C3C3C;
      }
    }
    return words;
  }

  double product(const Words& words, int row, int column, int k) const {
    const int inWord = depth() / 8;
    const auto element = [&](const Element& type, int quad, int index) {
      const uint32_t bits = words[8 * (4 * quad + k / inWord % 4) + index] >> k % inWord * (32 / inWord);
      return type.value(scales == 1 && type.bits() == 4 ? bits >> 2 : bits);
    };
    const auto scale = [&](int lane, int index, int byte) {
      const uint32_t code = words[8 * lane + index] >> 8 * (byte + k * scales / depth()) & 0xFF;
      return scales == 4 ? kE4m3.value(code) : std::ldexp(1, static_cast<int>(code) - 127);
    };
    const int half = 2 * k / depth();
    return element(a, row % 8, row / 8 + 2 * half) *
           scale(4 * (row % 8) + 2 * selectors[1] + row / 8, 6, selectors[0]) * element(b, column, 4 + half) *
           scale(4 * column + selectors[3], 7, selectors[2]);
  }
};

TEST_F(Blackwell, BlockScaledMmaFollowsTheLayouts) {
  std::vector<ScaledMma> forms = {{"mxf4", kE2m1, kE2m1, 2, {0, 0, 2, 3}},
                                  {"mxf4nvf4", kE2m1, kE2m1, 2, {2, 1, 0, 1}},
                                  {"mxf4nvf4", kE2m1, kE2m1, 4, {0, 1, 0, 2}}};
  for (const Element& a : {kE4m3, kE5m2, kE3m2, kE2m3, kE2m1}) {
    for (const Element& b : {kE4m3, kE5m2, kE3m2, kE2m3, kE2m1}) {
      const int i = static_cast<int>(forms.size());
      forms.push_back({"mxf8f6f4", a, b, 1, {i % 4, i / 4 % 2, i / 2 % 4, i / 3 % 4}});
    }
  }
  for (const ScaledMma& form : forms) {
    const Words words = form.registers();
    const Job job{.ptx = form.ptx(), .in = device.upload(reinterpret<uint8_t>(words)), .out = device.allocate(512)};
    ASSERT_EQ(device.run(job), "");
    const auto results = reinterpret<float>(device.words(job.out, 128));
    for (int i = 0; i < 128; ++i) {
      double sum = 1, size = 1;
      for (int k = 0; k < form.depth(); ++k) {
        const double product = form.product(words, i / 16 + i % 4 / 2 * 8, i / 4 % 4 * 2 + i % 2, k);
        sum += product;
        size += std::fabs(product);
      }
      ASSERT_NEAR(results[i], sum, size * 0x1p-19) << job.ptx;
    }
  }
}

TEST_F(Blackwell, BlockScaledMmaRefusesASelectorOutOfRange) {
  const ScaledMma form{"mxf4", kE2m1, kE2m1, 2, {1, 0, 0, 0}};
  EXPECT_THAT(device.run({.ptx = form.ptx(), .in = device.zeros(1024)}),
              HasSubstr("selector {1, 0} of A is not valid"));
}

}  // namespace
}  // namespace warpsmith::sim::test
