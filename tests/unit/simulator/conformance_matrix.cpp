// Tensor cores: fragments, descriptors, and the rounding of their sums.
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "tests/unit/simulator/conformance.h"

namespace warpsmith::sim::test {
namespace {

/// The input is the contents of shared memory, and then 128 accumulators for each thread.
constexpr size_t kShared = 32768, kThreads = 128, kAccumulatorBytes = 512;

enum class Values { Finite, Any };

std::string registers(int first, int count) {
  std::string list;
  for (int i = 0; i < count; ++i) absl::StrAppend(&list, i == 0 ? "{" : ", ", "%r", first + i);
  return list + "}";
}

/// Under `Any`, one word in 256 has random bits, and one in 16 is zero.
Bytes operands(const std::string& type, Values values) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed)
  Words words((kShared + kThreads * kAccumulatorBytes) / 4);
  for (size_t i = 0; i < words.size(); ++i) {
    const auto bits = static_cast<uint32_t>(random());
    if (i >= kShared / 4) {
      words[i] = (bits & 0x87FFFFFF) | 0x38000000;
    } else {
      words[i] = type == "bf16"  ? (bits & 0x83FF83FF) | 0x3C003C00
                 : type == "f16" ? bits & 0xBFFFBFFF
                                 : bits & 0xBFBFBFBF;
      if (type == "e4m3") words[i] = bits & (random() % 2 == 0 ? 0xFEFEFEFE : 0xF7F7F7F7);
    }
    if (values == Values::Any && random() % 16 == 0) words[i] = random() % 16 == 0 ? bits : 0;
  }
  return reinterpret<uint8_t>(words);
}

/// Before `body`, %r20 to %r27 hold elements and %r32 onward accumulators. The accumulators are the result.
ConformanceCase around(const std::string& name, const std::string& body, int accumulators, const std::string& type,
                       Values values) {
  std::string loads, stores;
  for (int i = 0; i < accumulators; i += 4) {
    absl::StrAppend(&loads, "ld.global.v4.b32 ", registers(32 + i, 4), ", [%x1+", kShared + 4 * i, "];\n");
    absl::StrAppend(&stores, "st.global.v4.b32 [%x2+", 4 * i, "], ", registers(32 + i, 4), ";\n");
  }
  const std::string ptx = kernelWith(absl::StrCat(
      fillShared(kShared), "mad.wide.u32 %x1, %t, 32, %in; ld.global.v4.b32 ", registers(20, 4),
      ", [%x1]; ld.global.v4.b32 ", registers(24, 4), ", [%x1+16];\nmad.wide.u32 %x1, %t, ", kAccumulatorBytes,
      ", %in; mad.wide.u32 %x2, %t, ", 4 * accumulators, ", %out;\n", loads, body, stores));
  return {{name + (values == Values::Any ? ", any values" : "")},
          {.ptx = ptx, .threads = kThreads, .sharedBytes = kShared},
          operands(type, values),
          kThreads * accumulators * 4};
}

struct Layout {
  /// As in the descriptor: 0 for none, and 1, 2 and 3 for the swizzles of 128, 64 and 32 bytes.
  uint64_t mode;
  uint64_t leading, stride;
  /// What the second instruction adds to the start.
  uint64_t step;
};

struct Wgmma {
  std::string typeA, typeB;
  int columns;
  Layout layout;
  /// The operands after the descriptors.
  std::string rest;
  bool inRegisters = false;
  Values values = Values::Finite;
};

ConformanceCase caseOf(const Wgmma& w) {
  const std::string opcode = absl::Substitute("wgmma.mma_async.sync.aligned.m64n$0k$1.f32.$2.$3", w.columns,
                                              w.typeA.starts_with('e') ? 32 : 16, w.typeA, w.typeB);
  const uint64_t fields = w.layout.mode << 62 | w.layout.stride / 16 << 32 | w.layout.leading / 16 << 16;
  std::string body = absl::Substitute(R"(
    shr.u32 %r1, %s, 4; cvt.u64.u32 %x3, %r1; or.b64 %x4, %x3, $0; add.u64 %x3, %x4, 1024;
    add.u64 %x5, %x3, $1; add.u64 %x6, %x4, $1; wgmma.fence.sync.aligned;
  )",
                                      fields, w.layout.step / 16);
  for (int i = 0; i < 2; ++i) {
    absl::StrAppend(&body, opcode, " ", registers(32, w.columns / 2), ", ",
                    w.inRegisters ? registers(20 + 4 * i, 4) : absl::StrCat("%x", 3 + 2 * i), ", %x", 4 + 2 * i, ", ",
                    w.rest, ";\n");
  }
  body += "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;\n";
  return around(absl::StrCat(opcode, w.inRegisters ? " from registers" : "", ", layout ", w.layout.mode, ", ", w.rest),
                body, w.columns / 2, w.typeA == w.typeB ? w.typeA : "e5m2", w.values);
}

void addWgmma(std::vector<ConformanceCase>& cases) {
  const Layout none{0, 128, 512, 256}, bytes128{1, 16, 1024, 32}, bytes64{2, 16, 512, 32}, bytes32{3, 16, 256, 2048};
  for (const Layout& layout : {none, bytes128, bytes64, bytes32}) {
    cases.push_back(caseOf({"e4m3", "e4m3", 24, layout, "1, 1, 1"}));
    cases.push_back(caseOf({"bf16",
                            "bf16",
                            128,
                            {layout.mode, 2048, layout.mode == 0 ? 256U : 1024U, layout.mode == 0 ? 128U : 0U},
                            "1, 1, 1, 1, 1"}));
  }
  for (const Wgmma& wgmma :
       std::initializer_list<Wgmma>{{"e4m3", "e4m3", 256, bytes128, "0, 1, 1"},
                                    {"e4m3", "e5m2", 8, bytes128, "1, -1, 1"},
                                    {"e4m3", "e4m3", 16, bytes128, "1, 1, -1", true},
                                    {"bf16", "bf16", 64, bytes128, "1, 1, 1, 0", true},
                                    {"f16", "f16", 64, bytes64, "1, 1, 1, 0, 0"},
                                    {"e4m3", "e4m3", 64, bytes128, "1, 1, 1", false, Values::Any},
                                    {"e5m2", "e5m2", 64, bytes128, "1, 1, 1", false, Values::Any},
                                    {"bf16", "bf16", 64, bytes128, "1, 1, 1, 0, 0", false, Values::Any},
                                    {"f16", "f16", 64, bytes128, "1, 1, 1, 0, 0", false, Values::Any}}) {
    cases.push_back(caseOf(wgmma));
  }
}

void addMma(std::vector<ConformanceCase>& cases) {
  for (const std::string type : {"bf16", "f16", "e4m3", "e5m2"}) {
    const std::string opcode =
        absl::Substitute("mma.sync.aligned.m16n8k$0.row.col.f32.$1.$1.f32", type.starts_with('e') ? 32 : 16, type);
    std::string body;
    for (int i = 0; i < 2; ++i) {
      absl::SubstituteAndAppend(&body, "$0 $1, $2, $3, $1;\n", opcode, registers(32 + 4 * i, 4), registers(20, 4),
                                registers(24 + 2 * i, 2));
    }
    for (const Values values : {Values::Finite, Values::Any}) cases.push_back(around(opcode, body, 8, type, values));
  }
}

void addMatrixMoves(std::vector<ConformanceCase>& cases) {
  for (const char* transpose : {"", ".trans"}) {
    const std::string body = absl::Substitute(R"(
      mad.lo.u32 %r1, %t, 80, %s;
      ldmatrix.sync.aligned.m8n8.x4$0.shared.b16 {%r32, %r33, %r34, %r35}, [%r1];
      ldmatrix.sync.aligned.m8n8.x2$0.shared.b16 {%r36, %r37}, [%r1+16];
      ldmatrix.sync.aligned.m8n8.x1$0.shared.b16 {%r38}, [%r1+32];
      stmatrix.sync.aligned.m8n8.x4$0.shared.b16 [%r1+48], {%r20, %r21, %r22, %r23};
      stmatrix.sync.aligned.m8n8.x2$0.shared.b16 [%r1+64], {%r24, %r25};
      bar.sync 0; ld.shared.v4.b32 {%r40, %r41, %r42, %r43}, [%r1+48]; ld.shared.v4.b32 {%r44, %r45, %r46, %r47}, [%r1+64];
    )",
                                              transpose);
    cases.push_back(around(absl::StrCat("ldmatrix and stmatrix", transpose), body, 16, "f16", Values::Finite));
  }
}

}  // namespace

std::vector<ConformanceCase> matrixCases() {
  std::vector<ConformanceCase> cases;
  addMatrixMoves(cases);
  addMma(cases);
  addWgmma(cases);
  return cases;
}

}  // namespace warpsmith::sim::test
