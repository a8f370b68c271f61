// The hazards between proxies: each kernel is right as it stands, and is caught without its fence.
#include "tests/unit/simulator/fixture.h"

namespace warpsmith::sim::test {
namespace {

// Warp 0 uses 64 bytes at %s and arrives. Warp 1 then refills them with a bulk copy.
constexpr const char* kRefill = R"(
  setp.eq.u32 %p0, %t, 0; setp.eq.u32 %p2, %t, 32;
  @%p0 mbarrier.init.shared.b64 [%s+512], 32; @%p0 mbarrier.init.shared.b64 [%s+520], 1;
  bar.sync 0; setp.lt.u32 %p1, %t, 32; @!%p1 bra PRODUCE;
  USE
  mbarrier.arrive.shared.b64 _, [%s+512]; ret;
PRODUCE:
  @!%p2 ret;
  FREE: mbarrier.try_wait.parity.shared.b64 %p1, [%s+512], 0; @!%p1 bra FREE;
  mbarrier.arrive.expect_tx.shared.b64 _, [%s+520], 64;
  cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%in], 64, [%s+520];
  FULL: mbarrier.try_wait.parity.shared.b64 %p1, [%s+520], 0; @!%p1 bra FULL;
)";
constexpr const char* kFence = "fence.proxy.async.shared::cta;";

constexpr const char* kMultiply = R"(
  shr.u32 %r3, %s, 4; mov.b64 %x1, {%r3, 0}; add.u32 %r4, %t, 0; BEFORE
  wgmma.fence.sync.aligned; FENCED
  wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r10, %r11, %r12, %r13}, {%r4, %r4, %r4, %r4}, %x1, 1, 1, 1, 0;
  wgmma.commit_group.sync.aligned; RUNNING
  wgmma.wait_group.sync.aligned 0; AFTER
)";

class Proxies : public SimulatorTest {
 protected:
  std::string refillAfter(const std::string& use, const std::string& producerFence = "") {
    return errorOf(mutated(mutated(kRefill, "USE", use), "bra FREE;", "bra FREE;" + producerFence), 64);
  }

  /// With `code` at one of the named places.
  std::string multiplyWith(const std::string& place, const std::string& code) {
    return errorOf(absl::StrReplaceAll(mutated(kMultiply, place, code),
                                       {{"BEFORE", ""}, {"FENCED", ""}, {"RUNNING", ""}, {"AFTER", ""}}),
                   128);
  }
};

TEST_F(Proxies, ALoadIsInFlightUntilAFence) {
  for (const std::string load : {"ld.shared.b32 %r1, [%s+20];", "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [%s];",
                                 "ld.shared.b32 %r1, [%s]; add.u32 %r2, %r1, 1; bar.sync 1, 32;"}) {
    EXPECT_EQ(countSeeds([&] { return refillAfter(load).find("may be in flight") != std::string::npos; }), kSeeds);
    EXPECT_THAT(refillAfter(kFence + load), HasSubstr("a load of it by warp 0 may be in flight"));
    EXPECT_THAT(refillAfter(load + "fence.proxy.async.global;"), HasSubstr("may be in flight"));
    EXPECT_EQ(countSeeds([&] { return refillAfter(load + kFence).empty() && refillAfter(load, kFence).empty(); }),
              kSeeds);
  }
  EXPECT_EQ(refillAfter("ld.shared.b32 %r1, [%s+64];"), "");
}

TEST_F(Proxies, ALoadIsDoneOnceAStoreHasItsValue) {
  const std::string load = "ld.shared.b32 %r1, [%s]; add.u32 %r2, %r1, 1;";
  EXPECT_EQ(refillAfter(load + "st.global.b32 [%mine], %r2;"), "");
  EXPECT_THAT(refillAfter(load + "st.global.b32 [%mine], %t;"), HasSubstr("may be in flight"));
  EXPECT_THAT(refillAfter(load + "st.global.b32 [%mine], %r2;" + load), HasSubstr("may be in flight"));
}

TEST_F(Proxies, AStoreNeedsAFenceBeforeABulkCopyOverwritesIt) {
  const std::string store = "st.shared.b32 [%s], 1;";
  EXPECT_THAT(refillAfter(store), HasSubstr("is written by the async proxy, but warp 0 wrote it"));
  EXPECT_EQ(refillAfter(store + kFence), "");
  EXPECT_EQ(refillAfter(store, kFence), "");
}

TEST_F(Proxies, AGlobalStoreNeedsAFenceBeforeABulkCopyReadsIt) {
  const std::string store = "st.global.b32 [%in+48], 1;";
  EXPECT_THAT(refillAfter(store), HasSubstr("by an ordinary store, and no fence.proxy.async"));
  EXPECT_THAT(refillAfter(store + kFence), HasSubstr("by an ordinary store, and no fence.proxy.async"));
  EXPECT_EQ(refillAfter(store + "fence.proxy.async.global;"), "");
  EXPECT_EQ(refillAfter(store, "fence.proxy.async;"), "");
  EXPECT_EQ(refillAfter("st.global.b32 [%in+64], 1;"), "");
}

TEST_F(Proxies, AMulticastAddressIsAnAlias) {
  const cu::DevicePointer member = device.zeros(16);
  cu::DevicePointer multicast = 0;
  ASSERT_EQ(createMulticast(&multicast, {&member, 1}, 16), cu::Result::Success);
  const auto run = [&](const std::string& body) {
    return device.run({.ptx = kernelWith(body), .threads = 1, .in = multicast, .out = member});
  };
  for (const std::string body :
       {"st.global.b32 [%out], 1; fence.proxy.alias; multimem.ld_reduce.relaxed.sys.global.add.u32 %r1, [%in];",
        "multimem.st.relaxed.sys.global.b32 [%in], 1; fence.proxy.alias; ld.global.b32 %r1, [%out];"}) {
    EXPECT_EQ(run(body), "");
    EXPECT_THAT(run(mutated(body, "fence.proxy.alias", "fence.sc.sys")), HasSubstr("no fence.proxy.alias"));
  }
  EXPECT_EQ(device.driver.memFree(multicast), cu::Result::Success);
}

TEST_F(Proxies, AWgmmasRegistersAreItsOwnFromTheFenceToTheWait) {
  for (const std::string touch : {"add.u32 %r4, %t, 1;", "add.f32 %r10, %r5, %r5;"}) {
    EXPECT_EQ(multiplyWith("BEFORE", touch), "");
    EXPECT_THAT(multiplyWith("FENCED", touch), HasSubstr("no wgmma.fence"));
    EXPECT_THAT(multiplyWith("RUNNING", touch), HasSubstr("writes a register of a wgmma that is still in flight"));
    EXPECT_EQ(multiplyWith("AFTER", touch), "");
  }
  EXPECT_THAT(multiplyWith("wgmma.fence.sync.aligned;", ""), HasSubstr("no wgmma.fence"));
}

TEST_F(Proxies, AnMBarrierIsReleasedBeforeAnotherBlockUsesIt) {
  const std::string body = R"(
    mbarrier.init.shared.b64 [%s], 1; fence.mbarrier_init.release.cluster;
    barrier.cluster.arrive.relaxed; barrier.cluster.wait;
    xor.b32 %r2, %block, 1; mapa.shared::cluster.u32 %r2, %s, %r2; mbarrier.arrive.shared::cluster.b64 _, [%r2];
    L: mbarrier.try_wait.parity.shared.b64 %p0, [%s], 0; @!%p0 bra L;)";
  const auto run = [&](const std::string& text) { return device.run({kernelWith(text), 1, 2, 2, 16}); };
  const std::string unfenced = mutated(body, "fence.mbarrier_init.release.cluster;", "");
  EXPECT_EQ(run(body), "");
  EXPECT_EQ(run(mutated(unfenced, ".relaxed", ".release")), "");
  EXPECT_THAT(run(unfenced), HasSubstr("no fence.mbarrier_init"));
}

}  // namespace
}  // namespace warpsmith::sim::test
