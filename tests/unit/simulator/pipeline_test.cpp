// A right TMA and wgmma pipeline passes under every seed, and each way to break it is caught.
#include <bit>

#include "tests/unit/simulator/fixture.h"

namespace warpsmith::sim::test {
namespace {

// One stage of 64 rows by 128 bytes is loaded six times. The mbarriers "full" and "empty" follow it, and then the
// result.
constexpr const char* kPipeline = R"(
  setp.eq.u32 %p0, %t, 0; mov.u32 %r1, 0;
  @%p0 mbarrier.init.shared.b64 [%s+8192], 1; @%p0 mbarrier.init.shared.b64 [%s+8200], 128;
  bar.sync 0;
  setp.lt.u32 %p1, %t, 128; @%p1 bra CONSUME;
  setp.ne.u32 %p1, %t, 128; @%p1 ret;
PRODUCE:
  and.b32 %r2, %r1, 1; xor.b32 %r2, %r2, 1;
  EMPTY: mbarrier.try_wait.parity.shared.b64 %p1, [%s+8200], %r2; @!%p1 bra EMPTY;
  mbarrier.arrive.expect_tx.shared.b64 _, [%s+8192], 8192;
  mul.lo.u32 %r3, %r1, 64; add.u32 %r4, %r3, 32;
  cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%map, {0, %r3}], [%s+8192];
  cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%s+4096], [%map, {0, %r4}], [%s+8192];
  add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, 6; @%p1 bra PRODUCE;
  ret;
CONSUME:
  and.b32 %r2, %r1, 1;
  FULL: mbarrier.try_wait.parity.shared.b64 %p1, [%s+8192], %r2; @!%p1 bra FULL;
  shr.u32 %r3, %s, 4; mov.b64 %x1, {%r3, 0x40000040}; setp.ne.u32 %p2, %r1, 0;
  wgmma.fence.sync.aligned;
  wgmma.mma_async.sync.aligned.m64n8k32.f32.e4m3.e4m3 {%r10, %r11, %r12, %r13}, %x1, %x1, %p2, 1, 1;
  wgmma.commit_group.sync.aligned; mov.b32 %r20, %r10;
  wgmma.wait_group.sync.aligned 0; mbarrier.arrive.shared.b64 _, [%s+8200];
  add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, 6; @%p1 bra CONSUME;
  mad.lo.u32 %r3, %t, 4, %s; st.shared.b32 [%r3+9216], %r20;
  fence.proxy.async.shared::cta; bar.sync 1, 128; @!%p0 ret;
  cp.async.bulk.global.shared::cta.bulk_group [%out], [%s+9216], 512; cp.async.bulk.commit_group;
  cp.async.bulk.wait_group.read 0; st.shared.b32 [%s+9216], 0;
)";

class Pipeline : public SimulatorTest {
 protected:
  /// The error, or "wrong" for a wrong result, or nothing.
  std::string outcomeOf(const std::string& body) {
    constexpr size_t kStage = 8192;
    Bytes tiles(6 * kStage);
    // Step i holds 2^(i - 2) throughout.
    for (size_t i = 0; i < tiles.size(); ++i) tiles[i] = 0x28 + 8 * (i / kStage);
    Job job{.ptx = kernelWith(body), .threads = 160, .sharedBytes = 10240, .out = device.allocate(512)};
    job.map = device.tensorMap(device.upload(tiles), cu::TensorMapType::Uint8, {128, 384}, {128}, {128, 32},
                               cu::TensorMapSwizzle::Bytes128);
    std::string error = device.run(job);
    const auto expected = std::bit_cast<uint32_t>(32 * (0.0625F + 0.25F + 1 + 4 + 16 + 64));
    return !error.empty() || device.words(job.out, 128) == Words(128, expected) ? error : "wrong";
  }

  /// Under every seed the fault gives an error or a wrong result, and under most an error that says `message`.
  void expectCaught(const std::string& from, const std::string& to, const std::string& message) {
    const std::string body = mutated(kPipeline, from, to);
    std::string outcome;
    const uint64_t named = countSeeds([&] {
      outcome = outcomeOf(body);
      EXPECT_NE(outcome, "");
      return outcome.find(message) != std::string::npos;
    });
    EXPECT_GT(named, kSeeds / 2) << outcome;
  }
};

TEST_F(Pipeline, PassesUnderEverySeed) {
  EXPECT_EQ(countSeeds([&] { return outcomeOf(kPipeline).empty(); }), kSeeds) << outcomeOf(kPipeline);
}

TEST_F(Pipeline, CatchesAConsumerThatDoesNotWait) { expectCaught("@!%p1 bra FULL;", "", "in flight"); }
TEST_F(Pipeline, CatchesAProducerThatDoesNotWait) { expectCaught("@!%p1 bra EMPTY;", "", "mbarrier that is in phase"); }
TEST_F(Pipeline, CatchesAProducerInTheWrongPhase) { expectCaught("xor.b32 %r2, %r2, 1;", "", "deadlock"); }
TEST_F(Pipeline, CatchesAConsumerThatKeepsItsPhase) { expectCaught("[%s+8192], %r2;", "[%s+8192], 0;", "PTX line"); }
TEST_F(Pipeline, CatchesTooFewBytes) {
  expectCaught("[%s+8192], 8192;", "[%s+8192], 4096;", "copy into it is in flight");
}
TEST_F(Pipeline, CatchesTooManyBytes) {
  expectCaught("[%s+8192], 8192;", "[%s+8192], 8208;", "0 of 1 arrivals and 16 bytes");
}
TEST_F(Pipeline, CatchesAnAccumulatorReadInFlight) {
  expectCaught("mov.b32 %r20, %r10;", "mov.b32 %r20, %r10; add.f32 %r21, %r20, %r20;", "accumulator of a wgmma");
}
TEST_F(Pipeline, CatchesAWaitThatLeavesAGroupInFlight) {
  expectCaught("wait_group.sync.aligned 0;", "wait_group.sync.aligned 1;", "a wgmma or bulk store that reads it");
}
TEST_F(Pipeline, CatchesAMissingProxyFence) {
  expectCaught("fence.proxy.async.shared::cta;", "", "no fence.proxy.async");
}
TEST_F(Pipeline, CatchesAStoreBufferReusedEarly) {
  expectCaught("cp.async.bulk.wait_group.read 0;", "", "a wgmma or bulk store that reads it");
}
TEST_F(Pipeline, CatchesAnMBarrierThatIsNotInitialised) {
  expectCaught("@%p0 mbarrier.init.shared.b64 [%s+8192], 1;", "", "is not initialised");
}

TEST_F(Pipeline, ACopyThatIgnoresItsSourceWritesZerosAndReadsNothing) {
  const std::string body = R"(
    st.global.b32 [%out], 7; setp.eq.u32 %p0, 1, 0; mov.b64 %x1, %out;
    cp.async.ca.shared.global [%s], [%x1], 4, %p0; cp.async.wait_all; ld.shared.b32 %r1, [%s];)";
  EXPECT_THAT(valuesOf(body, 1), ElementsAre(7));
  EXPECT_THAT(valuesOf(mutated(body, "1, 0; mov.b64 %x1, %out", "1, 1; mov.b64 %x1, 4"), 1), ElementsAre(0));
}

TEST_F(Pipeline, SmallCopiesLandOnlyWhenWaitedFor) {
  const std::string body = R"(
    st.global.b32 [%out], 7; st.shared.v2.b32 [%s], {0, 0};
    cp.async.ca.shared.global [%s], [%out], 4; cp.async.commit_group;
    cp.async.ca.shared.global [%s+4], [%out], 4; cp.async.commit_group;
    cp.async.wait_group 1; ld.shared.b32 %r1, [%s];)";
  EXPECT_THAT(valuesOf(body, 1), ElementsAre(7));
  EXPECT_THAT(valuesOf(mutated(body, "%r1, [%s]", "%r1, [%s+4]"), 1), ElementsAre(0xFFFFFFFF));
  EXPECT_THAT(valuesOf(mutated(body, "cp.async.wait_group 1;", R"(
    mbarrier.init.shared.b64 [%s+8], 1; cp.async.mbarrier.arrive.shared.b64 [%s+8]; mbarrier.arrive.shared.b64 %x1, [%s+8];
    L: mbarrier.test_wait.shared.b64 %p0, [%s+8], %x1; @!%p0 bra L;)"),
                       1),
              ElementsAre(7));
}

TEST_F(Pipeline, AnArrivalCoversOnlyTheCopiesBeforeIt) {
  const std::string body = R"(
    st.global.b32 [%out], 7; mbarrier.init.shared.b64 [%s+8], 1;
    cp.async.ca.shared.global [%s], [%out], 4; cp.async.mbarrier.arrive.shared.b64 [%s+8];
    cp.async.ca.shared.global [%s+4], [%out], 4; mbarrier.arrive.shared.b64 %x1, [%s+8];
    L: mbarrier.test_wait.shared.b64 %p0, [%s+8], %x1; @!%p0 bra L; ld.shared.b32 %r1, [%s];)";
  EXPECT_THAT(valuesOf(body, 1), ElementsAre(7));
  EXPECT_THAT(valuesOf(mutated(body, "%r1, [%s]", "%r1, [%s+4]"), 1), ElementsAre(0xFFFFFFFF));
}

TEST_F(Pipeline, CatchesABlockThatExitsWhileItsPeerNeedsIt) {
  const std::string body = R"(
    st.shared.b32 [%s], %block; barrier.cluster.arrive; barrier.cluster.wait;
    xor.b32 %r2, %block, 1; mapa.shared::cluster.u32 %r2, %s, %r2; ld.shared::cluster.b32 %r1, [%r2];
    st.global.b32 [%mine], %r1; barrier.cluster.arrive.relaxed; barrier.cluster.wait.acquire;)";
  EXPECT_THAT(device.results({kernelWith(body), 1, 2, 2, 16}), ElementsAre(1, 0));
  const Job early{.ptx = kernelWith(mutated(body, "barrier.cluster.wait.acquire;", "")),
                  .blocks = 2,
                  .cluster = 2,
                  .sharedBytes = 16,
                  .out = device.allocate(256)};
  EXPECT_GT(countSeeds([&] { return device.run(early).find("which has exited") != std::string::npos; }), kSeeds / 2);
}

}  // namespace
}  // namespace warpsmith::sim::test
