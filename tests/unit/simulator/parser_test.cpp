#include <random>

#include "tests/unit/simulator/fixture.h"

namespace warpsmith::sim::test {
namespace {

using Parser = SimulatorTest;

TEST_F(Parser, NamesTheLineAndTheCause) {
  const std::pair<const char*, const char*> refusals[] = {
      {"frob.b32 %r1;", "frob.b32: the simulator does not know this instruction"},
      {"add.cc.u32 %r1, %r1, 1;", "does not support .cc"},
      {"add.u32 %r1, %r1;", "too few operands"},
      {"add.u32 %r1, %r1, 1, 1;", "too many operands"},
      {"add.u32 %r1, %r200, 1;", "%r200 is not declared"},
      {"add.u32 %r1, %x1, 1;", "%x1 has 64 bits where 32 are needed"},
      {"mov.u32 %tid.x, 1;", "is not a declared register"},
      {"add.f32 %r1, %r1, 1;", "an integer stands where .f32 is needed"},
      {"{ INNER: } bra INNER;", "label INNER is not defined"},
      {"A: A:", "label A is defined twice"},
      {"ld.global.v4.b32 {%r1, %r2}, [%in];", "has 2 elements, expected 4"},
      {"mov.u32 %r1, 12z;", "`12z` is not a number"},
      {".local .b8 big[70000];", "does not fit"}};
  for (const auto& [body, message] : refusals) {
    EXPECT_THAT(errorOf(std::string("\n") + body), AllOf(HasSubstr("218: PTX line 12: "), HasSubstr(message)));
  }
}

TEST_F(Parser, RefusesWhatTheTargetLacks) {
  struct Requirement {
    const char *body, *lacking, *having;
  };
  const Requirement requirements[] = {{"cvt.rn.satfinite.e4m3x2.f32 %h0, %r1, %r2;", "sm_80", "sm_89"},
                                      {"cvt.rn.satfinite.e2m3x2.f32 %h0, %r1, %r2;", "sm_90a", "sm_120a"},
                                      {"cvt.rp.satfinite.ue8m0x2.f32 %h0, %r1, %r2;", "sm_120", "sm_100a"},
                                      {"add.rn.f32x2 %x0, %x1, %x2;", "sm_90a", "sm_100a"},
                                      {"mul.rn.bf16x2 %r0, %r1, %r2;", "sm_89", "sm_90"},
                                      {"griddepcontrol.wait;", "sm_89", "sm_90"},
                                      {"wgmma.fence.sync.aligned;", "sm_120a", "sm_90a"},
                                      {"wgmma.fence.sync.aligned;", "sm_90", "sm_90a"}};
  for (const auto& [body, lacking, having] : requirements) {
    EXPECT_THAT(errorOf(body, 128, lacking), HasSubstr(std::string("but the target is ") + lacking));
    EXPECT_EQ(errorOf(body, 128, having), "");
  }
}

TEST_F(Parser, ScopesHideRegistersAndLabels) {
  const std::string loop =
      "{ .reg .b32 %r2; .reg .pred p; mov.u32 %r2, 3; L: add.u32 %r1, %r1, 2; sub.u32 %r2, %r2, 1;"
      "setp.ne.u32 p, %r2, 0; @p bra L; } /* a comment */ // and another\n";
  EXPECT_THAT(valuesOf("mov.u32 %r1, 0; mov.u32 %r2, 100;" + loop + loop + "add.u32 %r1, %r1, %r2;"), Each(112));
}

TEST_F(Parser, ReadsLiteralsAndInitialisedVariables) {
  EXPECT_THAT(valuesOf("add.u32 %r1, 0x10, 010; add.s32 %r1, %r1, -0b11;", 1), ElementsAre(21));
  EXPECT_THAT(valuesOf("add.f32 %r1, 0f3F800000, 0d4000000000000000; mul.f32 %r1, %r1, -0.5;", 1),
              ElementsAre(0xBFC00000));
  const std::string ptx = mutated(kernelWith("ld.const.u16 %r1, [table+4]; st.global.b32 [%mine], %r1;"), ".visible",
                                  ".const .align 2 .u16 table[3] = {5, 6, 7};\n.visible");
  EXPECT_THAT(device.results({ptx, 1}), ElementsAre(7));
}

TEST_F(Parser, SurvivesDamagedText) {
  const std::string ptx = kernelWith(R"(
    .shared .align 8 .b8 tile[64]; .local .b32 stack[4];
    L: ld.global.v2.b32 {%r1, %r2}, [%in+8]; st.local.b32 [stack+4], %r1; mbarrier.init.shared.b64 [tile], 1;
    shfl.sync.bfly.b32 %r1|%p1, %r2, 1, 31, -1; cvt.rn.bf16x2.f32 %r3, %r1, 0f3F800000; @!%p1 bra L; bar.sync 0;)");
  setInstructionLimit(2000);
  const cu::DevicePointer memory = device.allocate(256);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string damaged = ptx;
    const size_t at = ptx.find('{') + random() % (ptx.size() - ptx.find('{'));
    damaged.replace(at, random() % 8, ptx.substr(random() % ptx.size(), random() % 8));
    if (trial % 10 == 0) damaged.resize(at);
    refused += device.run({.ptx = damaged, .in = memory, .out = memory}).empty() ? 0 : 1;
  }
  EXPECT_GT(refused, 1000);
  EXPECT_EQ(device.run({.ptx = ptx, .in = memory}), "");
}

}  // namespace
}  // namespace warpsmith::sim::test
