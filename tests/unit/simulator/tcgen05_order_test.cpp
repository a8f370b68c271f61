// A warp-specialised product that is right as it stands, and is caught under every seed without any one of its waits,
// fences and commits.
#include "absl/strings/str_split.h"
#include "tests/unit/simulator/fixture.h"

namespace warpsmith::sim::test {
namespace {

// Three tiles of 128 x 16 x 32 for each block, through one stage and one accumulator. Warps 0 to 3 sum the tiles' first
// columns, warp 4 loads, and warp 5 of the first block multiplies. The stage holds A, B at 4096 and scales at 4608. The
// mbarriers from 5120 are: loaded, ready (in all blocks), empty, multiplied, drained. A tag in $...$ names what
// follows.
constexpr const char* kProduct = R"(
  .reg .b32 %warp, %tile, %now, %before, %leader, %d, %sum; .reg .pred %first, %done;
  shr.u32 %warp, %t, 5; elect.sync _|%first, -1; mov.u32 %tile, 0; mov.b32 %sum, 0;
  mapa.shared::cluster.u32 %leader, %s, 0; setp.eq.u32 %p0, %t, 0; setp.eq.u32 %p1, %warp, 5;
  @%p0 mbarrier.init.shared.b64 [%s+5120], 1; @%p0 mbarrier.init.shared.b64 [%s+5128], GROUP;
  @%p0 mbarrier.init.shared.b64 [%s+5136], 1; @%p0 mbarrier.init.shared.b64 [%s+5144], 1;
  mul.lo.u32 %r1, GROUP, 128; @%p0 mbarrier.init.shared.b64 [%s+5152], %r1;
  @%p1 tcgen05.alloc.cta_group::GROUP.sync.aligned.shared::cta.b32 [%s+5160], 32;
  barrier.cluster.arrive; barrier.cluster.wait; ld.shared.b32 %d, [%s+5160];
TILE:
  and.b32 %now, %tile, 1; xor.b32 %before, %now, 1;
  setp.eq.u32 %p0, %warp, 4; @%p0 bra LOAD; @%p1 bra MULTIPLY;

  $multiplied$ { W: mbarrier.try_wait.parity.shared.b64 %done, [%s+5144], %now; @!%done bra W; } $
  $after multiplied$ tcgen05.fence::after_thread_sync; $
  mad.lo.u32 %r1, %warp, 0x200000, %d; tcgen05.ld.sync.aligned.32x32b.x2.b32 {%r2, %r3}, [%r1];
  $wait::ld$ tcgen05.wait::ld.sync.aligned; $
  $before drained$ tcgen05.fence::before_thread_sync; $
  mbarrier.arrive.shared::cluster.b64 _, [%leader+5152];
  add.f32 %sum, %sum, %r2;
  bra NEXT;
LOAD:
  $empty$ { W: mbarrier.try_wait.parity.shared.b64 %done, [%s+5136], %before; @!%done bra W; } $
  @%first mbarrier.arrive.expect_tx.shared.b64 _, [%s+5120], 5120;
  @%first cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%in], 5120, [%s+5120];
  $loaded$ { W: mbarrier.try_wait.parity.shared.b64 %done, [%s+5120], %now; @!%done bra W; } $
  @%first mbarrier.arrive.shared::cluster.b64 _, [%leader+5128];
  bra NEXT;
MULTIPLY:
  setp.ne.u32 %p0, %s, %leader; @%p0 bra NEXT;
  $drained$ { W: mbarrier.try_wait.parity.shared.b64 %done, [%s+5152], %before; @!%done bra W; } $
  $ready$ { W: mbarrier.try_wait.parity.shared.b64 %done, [%s+5128], %now; @!%done bra W; } $
  $after ready$ tcgen05.fence::after_thread_sync; $
  shr.u32 %r1, %s, 4; add.u32 %r2, %r1, 288; mov.b64 %x3, {%r2, 0x4008};
  add.u32 %r1, %r1, 0x80000; mov.b64 %x1, {%r1, 0x4010}; add.u64 %x2, %x1, 256;
  mad.lo.u32 %r4, GROUP, 0x8000000, 0x840000;
  @%first tcgen05.cp.cta_group::GROUP.32x128b.warpx4 [%d+16], %x3;
  @%first tcgen05.mma.cta_group::GROUP.kind::mxf8f6f4.block_scale [%d], %x1, %x2, %r4, [%d+16], [%d+16], 0;
  mad.lo.u16 %h0, GROUP, 2, -1;
  $commit empty$ @%first COMMIT [%s+5136], %h0; $
  $commit multiplied$ @%first COMMIT [%s+5144], %h0; $
NEXT:
  add.u32 %tile, %tile, 1; setp.lt.u32 %p0, %tile, 3; @%p0 bra TILE;
  st.global.b32 [%mine], %sum;
  $end$ barrier.cluster.arrive; barrier.cluster.wait; $
  $dealloc$ @%p1 tcgen05.dealloc.cta_group::GROUP.sync.aligned.b32 %d, 32; $
)";

/// Puts `replacement` in the place of the part with that tag, and drops all tags.
std::string withPart(std::string_view text, std::string_view tag, std::string_view replacement) {
  const std::vector<std::string> pieces = absl::StrSplit(std::string(text), '$');
  std::string result = pieces[0];
  for (size_t i = 1; i < pieces.size(); i += 3) {
    result += (pieces[i] == tag ? std::string(replacement) : pieces[i + 1]) + pieces[i + 2];
  }
  return result;
}

class Tcgen05Order : public SimulatorTest, public testing::WithParamInterface<uint32_t> {
 protected:
  static constexpr uint32_t kThreads = 192;

  /// Every element is 1 and every scale 2.
  Tcgen05Order() {
    Bytes stage(4608, 0x38);
    stage.resize(5120, 128);
    job_.in = device.upload(stage);
    job_.out = device.allocate(size_t{8} * kThreads);
  }

  std::string run(const std::string& body) {
    const std::string commit =
        "tcgen05.commit.cta_group::GROUP.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64";
    job_.ptx = kernelWith(
        absl::StrReplaceAll(absl::StrReplaceAll(body, {{"COMMIT", commit}}), {{"GROUP", std::to_string(GetParam())}}),
        "sm_100a");
    return device.run(job_);
  }

  void expectAlways(const std::string& body, const testing::Matcher<std::string>& error) {
    for (uint64_t seed = 0; seed < kSeeds; ++seed) {
      setSeed(seed);
      ASSERT_THAT(run(body), error) << "with seed " << seed;
    }
  }
  void expectWithout(std::string_view tag, const testing::Matcher<std::string>& error) {
    SCOPED_TRACE(tag);
    expectAlways(withPart(kProduct, tag, ""), error);
  }

  Job job_{.threads = kThreads, .blocks = GetParam(), .cluster = GetParam(), .sharedBytes = 5168};
};

INSTANTIATE_TEST_SUITE_P(CtaGroups, Tcgen05Order, testing::Values(1, 2));

TEST_P(Tcgen05Order, TheWholeKernelIsRight) {
  expectWithout("", "");
  const std::vector<float> sums = reinterpret<float>(device.words(job_.out, size_t{kThreads} * GetParam()));
  for (size_t thread = 0; thread < sums.size(); ++thread) {
    EXPECT_EQ(sums[thread], thread % kThreads < 128 ? 3 * 32 * 4 : 0);
  }
}

// Which rule is broken first may depend on the seed: a warp that does not wait can run so far ahead that it upsets an
// mbarrier before anything else.
TEST_P(Tcgen05Order, NoWaitOrCommitCanGo) {
  for (const char* tag : {"multiplied", "empty", "drained", "loaded", "ready", "end"})
    expectWithout(tag, testing::Ne(""));
  expectWithout("commit empty", HasSubstr("deadlock"));
  expectWithout("commit multiplied", HasSubstr("deadlock"));
  expectWithout("dealloc", HasSubstr("leaks 32 columns of tensor memory"));
}

TEST_P(Tcgen05Order, NoFenceCanGo) {
  expectWithout("after multiplied", AllOf(HasSubstr("`tcgen05.ld"), HasSubstr("[fence-after]")));
  expectWithout("after ready", AllOf(HasSubstr("reads shared memory"), HasSubstr("[fence-after-operands]")));
  expectWithout("before drained", AllOf(HasSubstr("tcgen05.mma"), HasSubstr("[fence-before]")));
}

TEST_P(Tcgen05Order, ALoadOwnsItsRegistersAndItsColumnsUntilTheWait) {
  expectWithout("wait::ld", testing::AnyOf(HasSubstr("[wait-before-use]"), HasSubstr("no tcgen05.wait::ld")));
  ASSERT_TRUE(waive("wait-before-use"));
  expectWithout("wait::ld", AllOf(HasSubstr("writes lane"), HasSubstr("the tcgen05.ld at line")));
}

TEST_P(Tcgen05Order, AnArrivalIsNoCommit) {
  const std::string arrivals = R"(
    mov.u32 %r5, %laneid; setp.lt.u32 %p2, %r5, GROUP; mapa.shared::cluster.u32 %r5, %s, %r5;
    @%p2 mbarrier.arrive.shared::cluster.b64 _, [%r5+5136];)";
  expectAlways(withPart(kProduct, "commit empty", arrivals),
               AllOf(HasSubstr("overwrites shared memory"), HasSubstr("has not waited for a tcgen05.commit")));
}

TEST_P(Tcgen05Order, ACommitCoversOnlyItsOwnThread) {
  expectAlways(withPart(kProduct, "commit multiplied", "setp.eq.u32 %p2, %t, 161; @%p2 COMMIT [%s+5144], %h0;"),
               AllOf(HasSubstr("reads lane"), HasSubstr("has not waited for a tcgen05.commit")));
}

TEST_P(Tcgen05Order, AWaivedRuleIsTheOnlyOneThatGoes) {
  EXPECT_FALSE(waive("all"));
  ASSERT_TRUE(waive("fence-before"));
  expectWithout("before drained", "");
  expectWithout("after multiplied", HasSubstr("[fence-after]"));
  reset();
  expectWithout("before drained", HasSubstr("[fence-before]"));
}

}  // namespace
}  // namespace warpsmith::sim::test
