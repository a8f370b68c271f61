// Single tcgen05 instructions: what they compute and what they refuse. tests/outside holds their layouts to Triton's.
#include <cmath>

#include "absl/strings/str_cat.h"
#include "tests/unit/simulator/fixture.h"

namespace warpsmith::sim::test {
namespace {

// One warpgroup with 64 columns at %d, of which this warp's lanes start at %own. The first 8192 bytes of shared memory
// are those at %in. %a and %b describe K-major matrices at 0 and 4096, with no swizzle and 256 bytes for 8 rows.
constexpr const char* kPrologue = R"(
  .reg .b32 %d, %own; .reg .b64 %a, %b; .reg .pred %one, %done;
  setp.eq.u32 %one, %t, 0; setp.lt.u32 %p7, %t, 32;
  @%p7 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%s+8208], 64;
  @%one mbarrier.init.shared.b64 [%s+8192], 1; @%one mbarrier.init.shared.b64 [%s+8200], 1;
  @%one mbarrier.arrive.expect_tx.shared.b64 _, [%s+8192], 8192;
  @%one cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%in], 8192, [%s+8192];
  bar.sync 0; { W: mbarrier.try_wait.parity.shared.b64 %done, [%s+8192], 0; @!%done bra W; }
  tcgen05.fence::after_thread_sync;
  ld.shared.b32 %d, [%s+8208]; shr.u32 %own, %t, 5; mad.lo.u32 %own, %own, 0x200000, %d;
  shr.u32 %r1, %s, 4; add.u32 %r1, %r1, 0x80000; mov.b64 %a, {%r1, 0x4010}; add.u64 %b, %a, 256;
)";
constexpr const char* kSync = "tcgen05.fence::before_thread_sync; bar.sync 0; tcgen05.fence::after_thread_sync;";
constexpr const char* kComplete = R"(
  @%one tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%s+8200];
  { W: mbarrier.try_wait.parity.shared.b64 %done, [%s+8200], 0; @!%done bra W; } tcgen05.fence::after_thread_sync;
)";
constexpr const char* kFree = "@%p7 tcgen05.dealloc.cta_group::1.sync.aligned.b32 %d, 64;";
constexpr const char* kWaitForStores = "tcgen05.wait::st.sync.aligned;";

// Instruction descriptors for 128 x 8.
constexpr uint32_t kPlain = 0x0802'0010, kScaled = 0x0882'0000, kNibbles = kScaled | 1 << 7 | 1 << 10;
constexpr uint8_t kOne = 0x38;

std::string mma(const std::string& kind, uint32_t descriptor, const std::string& rest = "0", const char* a = "%a") {
  return absl::StrCat("@%one tcgen05.mma.cta_group::1.kind::", kind, " [%d], ", a, ", %b, ", descriptor, ", ", rest,
                      ";");
}

std::string store(int column, const std::string& value) {
  return absl::StrCat("tcgen05.st.sync.aligned.32x32b.x1.b32 [%own+", column, "], {", value, "};");
}

/// Columns 16 to 19 hold `word` for the scales of A, and column 20 holds ones for B.
std::string storeScales(const std::string& word) {
  return store(16, word) + store(17, word) + store(18, word) + store(19, word) + store(20, "0x7F7F7F7F") +
         kWaitForStores + kSync;
}

class Tcgen05 : public SimulatorTest {
 protected:
  Job jobFor(const std::string& body, const std::string& target = "sm_100a") {
    return {.ptx = kernelWith(kPrologue + body + kSync + kFree, target),
            .threads = 128,
            .sharedBytes = 8212,
            .in = device.upload(shared_),
            .out = device.allocate(512)};
  }
  std::string faultOf(const std::string& body) { return device.run(jobFor(body + kComplete)); }

  /// A column of tensor memory, once the tensor core has finished.
  Words columnAfter(const std::string& body, int column = 0) {
    return device.results(
        jobFor(absl::StrCat(body, kComplete, "tcgen05.ld.sync.aligned.32x32b.x1.b32 {%r1}, [%own+", column,
                            "]; tcgen05.wait::ld.sync.aligned;", "st.global.b32 [%mine], %r1;")));
  }
  std::vector<float> productOf(const std::string& body) { return reinterpret<float>(columnAfter(body)); }

  Bytes shared_ = Bytes(8192, kOne);
};

TEST_F(Tcgen05, RunsOnTheFamilyOfItsTarget) {
  const auto runs = [&](const std::string& target, int32_t minor) {
    const DeviceOptions card{10, minor, 148};
    setDevices({&card, 1});
    return device.run(jobFor("", target));
  };
  EXPECT_EQ(runs("sm_100a", 0) + runs("sm_103a", 3) + runs("sm_100f", 0) + runs("sm_100f", 3), "");
  EXPECT_ANY_THROW(runs("sm_100a", 3));
  for (const char* target : {"sm_90a", "sm_100", "sm_120a"}) EXPECT_THAT(runs(target, 0), HasSubstr("needs sm_100a"));
}

TEST_F(Tcgen05, AddsNegatesAndKeepsDisabledLanes) {
  const std::string first = mma("f8f6f4", kPlain);
  EXPECT_THAT(productOf(first + first), Each(32));
  EXPECT_THAT(productOf(first + mma("f8f6f4", kPlain, "1")), Each(64));
  EXPECT_THAT(productOf(mma("f8f6f4", kPlain | 1 << 14)), Each(-32));
  EXPECT_THAT(productOf(mma("f8f6f4", kPlain | 3 << 13)), Each(32));
  std::vector<float> want(128, 64);
  want[1] = want[32 + 16] = 32;
  EXPECT_EQ(productOf(first + mma("f8f6f4", kPlain, "{2, 0x10000, 0, 0}, 1")), want);
}

TEST_F(Tcgen05, NarrowElementsArePackedAheadOfTheirPadding) {
  // Four e2m3 of 1, 2, 3 and 4 fill three bytes, and two e2m1 of 0.5 and 6 fill one.
  constexpr uint32_t kFour = 0x08 | 0x10 << 6 | 0x14 << 12 | 0x18 << 18;
  for (size_t i = 0; i < 4096; ++i) {
    shared_[i] = i % 16 < 12 ? kFour >> 8 * (i % 16 % 3) : 0xFF;
    shared_[4096 + i] = i % 16 < 8 ? 0x71 : 0xFF;
  }
  constexpr uint32_t kDescriptor = kPlain | 3 << 7 | 5 << 10;
  constexpr float kSum = 8 * (0.5 + 12 + 1.5 + 24);
  EXPECT_THAT(productOf(mma("f8f6f4", kDescriptor)), Each(kSum));
  const std::string copy = "@%one tcgen05.cp.cta_group::1.128x256b.b8x16.b6x16_p32 [%d+8], %a;";
  EXPECT_THAT(productOf(copy + mma("f8f6f4", kDescriptor, "0", "[%d+8]")), Each(kSum));
}

TEST_F(Tcgen05, TheDescriptorChoosesTheScaleBytes) {
  const std::string scales = storeScales("0x8281807F"), operands = "[%d+16], [%d+20], 0";
  for (uint32_t byte = 0; byte < 4; ++byte) {
    EXPECT_THAT(productOf(scales + mma("mxf8f6f4.block_scale", kScaled | byte << 29, operands)), Each(32 << byte));
  }
  std::ranges::fill(shared_, 0x22);
  EXPECT_THAT(productOf(scales + mma("mxf4.block_scale", kNibbles | 2 << 29, operands)), Each(32 * (4 + 8)));
  EXPECT_THAT(productOf(scales + mma("mxf4nvf4.block_scale.block16", kNibbles | 1 << 13, operands)), Each(-16 * 15));
}

TEST_F(Tcgen05, ScaledNibblesOverflowAndUnderflowAsFloatsDo) {
  std::ranges::fill(shared_, 0x22);
  const auto withScales = [&](const std::string& word) {
    return productOf(storeScales(word) + mma("mxf4.block_scale", kNibbles, "[%d+16], [%d+16], 0"));
  };
  EXPECT_THAT(withScales("0x3939"), Each(64 * 0x1p-140F));
  EXPECT_THAT(withScales("0xC0C0"), Each(INFINITY));
  EXPECT_THAT(withScales("0x7FFF"), Each(testing::IsNan()));
}

TEST_F(Tcgen05, EveryQuarterNeedsTheScales) {
  EXPECT_THAT(faultOf(storeScales("%t") + mma("mxf8f6f4.block_scale", kScaled, "[%d+16], [%d+20], 0")),
              HasSubstr("lanes 0 and 32 of column 16 hold different scales"));
}

TEST_F(Tcgen05, CopiesSendRowsToSeveralQuarters) {
  for (size_t i = 0; i < 4096; ++i) shared_[i] = i / 256 * 8 + i % 128 / 16;
  const auto firstRows = [&](const std::string& shape) {
    const Words column = columnAfter("@%one tcgen05.cp.cta_group::1." + shape + " [%d], %a;", 3);
    EXPECT_EQ(column[31], 31 * 0x01010101U);
    return Words{column[0] & 0xFF, column[32] & 0xFF, column[64] & 0xFF, column[96] & 0xFF};
  };
  EXPECT_THAT(firstRows("128x128b"), ElementsAre(0, 32, 64, 96));
  EXPECT_THAT(firstRows("64x128b.warpx2::02_13"), ElementsAre(0, 32, 0, 32));
  EXPECT_THAT(firstRows("64x128b.warpx2::01_23"), ElementsAre(0, 0, 32, 32));
  EXPECT_THAT(firstRows("32x128b.warpx4"), ElementsAre(0, 0, 0, 0));
}

TEST_F(Tcgen05, HalvesOfARegisterTakeAColumnEach) {
  const std::string unpack =
      std::string("tcgen05.st.sync.aligned.32x32b.x1.unpack::16b.b32 [%own], {0x12345678};") + kWaitForStores;
  EXPECT_THAT(columnAfter(unpack, 1), Each(0x1234));
  EXPECT_THAT(columnAfter(unpack + "tcgen05.ld.sync.aligned.32x32b.x1.pack::16b.b32 {%r2}, [%own];" +
                              "tcgen05.wait::ld.sync.aligned;" + store(2, "%r2") + kWaitForStores,
                          2),
              Each(0x12345678));
}

TEST_F(Tcgen05, AStoreIsInFlightUntilItsWait) {
  const std::string multiply = mma("f8f6f4", kPlain, "0", "[%d+8]");
  EXPECT_EQ(faultOf(store(8, "0") + kWaitForStores + kSync + multiply), "");
  EXPECT_THAT(faultOf(store(8, "0") + kSync + multiply),
              AllOf(HasSubstr("reads lane 0, column 8"), HasSubstr("no tcgen05.wait::st has followed")));
  EXPECT_THAT(faultOf(store(8, "0") + kWaitForStores + "tcgen05.fence::before_thread_sync; bar.sync 0;" + multiply),
              HasSubstr("[fence-after]"));
  EXPECT_THAT(faultOf(store(8, "0") + "tcgen05.fence::before_thread_sync;" + kWaitForStores +
                      "bar.sync 0; tcgen05.fence::after_thread_sync;" + multiply),
              HasSubstr("[fence-before]"));
}

TEST_F(Tcgen05, TheResultOfALoadMayOnlyBeMovedBeforeItsWait) {
  const std::string load = "tcgen05.ld.sync.aligned.32x32b.x1.b32 {%r2}, [%own]; mov.b32 %r3, %r2;";
  const std::string wait = "tcgen05.wait::ld.sync.aligned;", use = "add.u32 %r4, %r3, 1;";
  EXPECT_EQ(faultOf(load + wait + use), "");
  EXPECT_THAT(faultOf(load + use + wait), HasSubstr("[wait-before-use]"));
}

TEST_F(Tcgen05, StoresToAnOperandNeedTheProxyFence) {
  const std::string write = "setp.eq.u32 %p0, %t, 100; @%p0 st.shared.b32 [%s+64], 0;";
  const std::string fence = "fence.proxy.async.shared::cta;", multiply = mma("f8f6f4", kPlain);
  EXPECT_EQ(faultOf(write + fence + kSync + multiply), "");
  EXPECT_EQ(faultOf(write + kSync + fence + multiply), "");
  EXPECT_THAT(faultOf(fence + write + kSync + multiply), HasSubstr("no fence.proxy.async has followed the store"));
  EXPECT_THAT(faultOf(multiply + kSync + write), HasSubstr("overwrites shared memory at offset 64"));
}

TEST_F(Tcgen05, OnlySomePairsOfOneThreadFormAPipeline) {
  const std::string copy = "@%one tcgen05.cp.cta_group::1.128x256b [%d+32], %a;";
  const std::string multiply = mma("f8f6f4", kPlain, "0", "[%d+32]");
  EXPECT_EQ(faultOf(copy + multiply + multiply), "");
  EXPECT_THAT(faultOf(copy + multiply + copy), HasSubstr("[issue-order]"));
  EXPECT_EQ(faultOf(copy + multiply + "tcgen05.fence::after_thread_sync;" + copy), "");
  EXPECT_THAT(faultOf(copy + multiply + mma("f8f6f4", kPlain + (1 << 17))), HasSubstr("[issue-order]"));
  EXPECT_THAT(faultOf(mma("f8f6f4", kPlain, "0", "[%d+4]")), HasSubstr("also holds one of the instruction's operands"));
}

TEST_F(Tcgen05, ACopyOfAnotherWarpIsPipelinedThroughTheFences) {
  const std::string copy = "setp.eq.u32 %p0, %t, 64; @%p0 tcgen05.cp.cta_group::1.128x256b [%d+32], %a;";
  const std::string body = copy + kSync + mma("f8f6f4", kPlain, "0", "[%d+32]");
  EXPECT_THAT(productOf(body), Each(32));
  EXPECT_THAT(faultOf(mutated(body, "tcgen05.fence::before_thread_sync;", "")), HasSubstr("tcgen05.cp at line"));
}

TEST_F(Tcgen05, AWarpKeepsToItsLanesAndToAllocatedColumns) {
  const auto load = [&](const std::string& shape, const std::string& address) {
    return faultOf("tcgen05.ld.sync.aligned." + shape + ".x1.b32 {%r2}, " + address +
                   "; tcgen05.wait::ld.sync.aligned;");
  };
  EXPECT_EQ(load("16x64b", "[%own+0x10003E]"), "");
  EXPECT_THAT(load("32x32b", "[%d]"), AllOf(HasSubstr("reaches lanes 0 to 31"), HasSubstr("[own-lanes]")));
  EXPECT_THAT(load("32x32b", "[%own+0x100000]"), HasSubstr("[own-lanes]"));
  EXPECT_THAT(load("16x64b", "[%own+0x80000]"), HasSubstr("is not a multiple of 16"));
  EXPECT_THAT(load("16x64b", "[%own+63]"), HasSubstr("column 64 of tensor memory is not allocated"));
  EXPECT_THAT(load("32x32b", "[%t]"), HasSubstr("disagree"));
  EXPECT_THAT(faultOf(mma("f8f6f4", kPlain + (8 << 17))), HasSubstr("column 64 of tensor memory is not allocated"));
}

TEST_F(Tcgen05, AllocationsFollowTheRules) {
  const auto allocate = [](int columns) {
    return absl::StrCat("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%s], ", columns, ";");
  };
  const auto fault = [&](const std::string& body, uint32_t threads = 32) { return errorOf(body, threads, "sm_100a"); };
  const std::string free = "ld.shared.b32 %r1, [%s]; tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r1, 32;";
  EXPECT_THAT(valuesOf(allocate(64) + allocate(32) + free + "tcgen05.dealloc.cta_group::1.sync.aligned.b32 0, 64;", 32,
                       "sm_100a"),
              Each(64));
  EXPECT_THAT(fault(allocate(48)), HasSubstr("not a power of two"));
  EXPECT_THAT(fault(allocate(32) + allocate(64)), HasSubstr("may not grow"));
  EXPECT_THAT(fault(allocate(512) + allocate(32)), HasSubstr("holds too many"));
  EXPECT_THAT(fault(allocate(64) + free), HasSubstr("not what a tcgen05.alloc gave"));
  EXPECT_THAT(fault(allocate(32)), HasSubstr("leaks 32 columns"));
  EXPECT_THAT(fault(allocate(32), 16), HasSubstr("all 32 threads"));
  EXPECT_THAT(fault("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;" + allocate(32)),
              HasSubstr("after tcgen05.relinquish_alloc_permit"));
  EXPECT_THAT(fault(mutated(allocate(32), "::1", "::2")), HasSubstr("needs pairs of blocks"));
  EXPECT_THAT(fault(mutated(allocate(32), "::1", "::2") + free), HasSubstr("has .cta_group::2"));
  EXPECT_THAT(device.run(jobFor(mma("f8f6f4", kPlain))),
              AllOf(HasSubstr("frees lane 0"), HasSubstr("still be running")));
}

TEST_F(Tcgen05, IllegalDescriptorsAreNamed) {
  const auto scaled = [&](const std::string& kind, uint32_t descriptor) {
    return faultOf(mma(kind + ".block_scale", descriptor, "[%d+16], [%d+20], 0"));
  };
  EXPECT_THAT(faultOf(mma("f16", kPlain + (8 << 24))), HasSubstr("has M = 256, but .cta_group::1 has 64 or 128"));
  EXPECT_THAT(faultOf(mma("f16", kPlain + (32 << 17))), HasSubstr("has N = 264"));
  EXPECT_THAT(faultOf(mma("f8f6f4", kPlain | 1 << 16)), HasSubstr("not a multiple of 16"));
  EXPECT_THAT(faultOf(mma("f16", kPlain | 1 << 7)), HasSubstr("mixes f16 and bf16"));
  EXPECT_THAT(faultOf(mma("f8f6f4", kPlain | 2 << 10)), HasSubstr("gives B the type 2"));
  EXPECT_THAT(faultOf(mma("f16", kPlain | 1 << 6)), HasSubstr("reserved bits 0x40"));
  EXPECT_THAT(faultOf(mma("f16", kPlain | 1 << 2)), HasSubstr("is sparse"));
  EXPECT_THAT(scaled("mxf8f6f4", kScaled - (4 << 24)), HasSubstr("reserved bits 0x4000000"));
  EXPECT_THAT(scaled("mxf8f6f4", kScaled - (1 << 23)), HasSubstr("ue4m3 scales"));
  EXPECT_THAT(scaled("mxf4", kNibbles | 4 << 7), HasSubstr("gives A the type 5"));
  EXPECT_THAT(scaled("mxf4", kNibbles | 1 << 15), HasSubstr("transposes A"));
  EXPECT_THAT(scaled("mxf4", kNibbles | 1 << 4), HasSubstr("starts the 2 scales of B at byte 1"));
  EXPECT_THAT(scaled("mxf4nvf4", kNibbles), HasSubstr("needs one of .scale_vec::2X"));

  const auto withBits = [&](const std::string& bits) {
    return faultOf("xor.b64 %a, %a, " + bits + ";" + mma("f16", kPlain));
  };
  EXPECT_THAT(withBits("0x400000000000"), HasSubstr("needs 1 in bits 46 to 48"));
  EXPECT_THAT(withBits("0x6000000000000000"), HasSubstr("invalid swizzle 3"));
  EXPECT_THAT(withBits("0x10000000000"), HasSubstr("out of bounds of shared memory"));
}

}  // namespace
}  // namespace warpsmith::sim::test
