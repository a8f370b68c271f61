// Several streams as several GPUs: ordering between them, multicast addresses, and dependent launches.
#include "tests/unit/simulator/fixture.h"

namespace warpsmith::sim::test {
namespace {

// Rank 0 writes a word for each lane and then a flag. Rank 1 waits for the flag and copies the words out.
constexpr const char* kMessage = R"(
  mad.wide.u32 %x1, %t, 4, %in; setp.ne.u64 %p0, %arg, 0; @%p0 bra RECEIVE;
  st.global.b32 [%x1], 5; bar.sync 0; st.release.sys.global.b32 [%in+128], 1;
  REPLY: ld.relaxed.sys.global.b32 %r1, [%in+144]; setp.eq.u32 %p0, %r1, 0; @%p0 bra REPLY;
  ret;
  RECEIVE: ld.acquire.sys.global.b32 %r1, [%in+128]; setp.eq.u32 %p0, %r1, 0; @%p0 bra RECEIVE;
  ld.global.b32 %r1, [%x1]; st.global.b32 [%mine], %r1; st.relaxed.sys.global.b32 [%in+144], 1;
)";

class Ranks : public SimulatorTest {
 protected:
  /// Runs the kernel once on each of `count` streams, with the rank in %arg.
  std::string runRanks(Job job, size_t count) {
    while (streams_.size() < count) streams_.push_back(device.stream());
    for (job.arg = 0; job.arg < count; ++job.arg) {
      job.stream = streams_[job.arg];
      EXPECT_EQ(device.launch(job), "");
    }
    return device.synchronise();
  }

  uint64_t seedsThatDeliver(const std::string& body) {
    return countSeeds([&] {
      const Job job{.ptx = kernelWith(body), .in = device.zeros(256), .out = device.zeros(128)};
      EXPECT_EQ(runRanks(job, 2), "");
      return device.words(job.out, 32) == Words(32, 5);
    });
  }

 private:
  std::vector<cu::Stream> streams_;
};

TEST_F(Ranks, ReleaseAndAcquireAtSystemScopeDeliver) {
  EXPECT_EQ(seedsThatDeliver(kMessage), kSeeds);
  EXPECT_EQ(seedsThatDeliver(mutated(kMessage, "st.release.sys", "fence.acq_rel.sys; st.relaxed.sys")), kSeeds);
  EXPECT_EQ(seedsThatDeliver(mutated(kMessage, "st.release.sys.global.b32", "red.release.sys.global.or.b32")), kSeeds);
}

TEST_F(Ranks, AnythingWeakerFails) {
  const std::pair<const char*, const char*> faults[] = {{"st.release.sys", "st.relaxed.sys"},
                                                        {"st.release.sys", "st.release.gpu"},
                                                        {"st.release.sys", "membar.gl; st.volatile"},
                                                        {"ld.acquire.sys", "ld.relaxed.sys"},
                                                        {"ld.acquire.sys", "ld.acquire.gpu"}};
  for (const auto& [from, to] : faults) EXPECT_LT(seedsThatDeliver(mutated(kMessage, from, to)), kSeeds / 4) << to;
}

TEST_F(Ranks, BlocksOfOneRankNeedOnlyGpuScope) {
  const auto delivered = [&](const std::string& release) {
    const std::string body = mutated(mutated(mutated(kMessage, "st.release.sys", release), ".sys", ".gpu"),
                                     "u64 %p0, %arg", "u32 %p0, %block");
    return countSeeds(
        [&] { return device.results({.ptx = kernelWith(body), .blocks = 2, .in = device.zeros(256)})[63] == 5; });
  };
  EXPECT_EQ(delivered("st.release.gpu"), kSeeds);
  EXPECT_LT(delivered("st.release.cta"), kSeeds / 4);
}

TEST_F(Ranks, AVectorLandsWordByWord) {
  const std::string ptx = kernelWith(R"(
    mad.wide.u32 %x1, %t, 16, %in; setp.ne.u64 %p0, %arg, 0; @%p0 bra POLL;
    st.relaxed.sys.global.v4.b32 [%x1], {1, 1, 1, 1};
    POLL: ld.relaxed.sys.global.v4.b32 {%r1, %r2, %r3, %r4}, [%x1]; setp.eq.u32 %p1, %r1, 0; @%p1 bra POLL;
    @%p0 st.global.b32 [%mine], %r4; @%p0 red.relaxed.sys.global.add.u32 [%in+512], 1;
    END: ld.relaxed.sys.global.b32 %r1, [%in+512]; setp.lt.u32 %p1, %r1, 32; @%p1 bra END;)");
  EXPECT_GT(countSeeds([&] {
              const Job job{.ptx = ptx, .in = device.zeros(1024), .out = device.zeros(128)};
              return runRanks(job, 2).empty() && device.words(job.out, 32) != Words(32, 1);
            }),
            kSeeds / 2);
}

TEST_F(Ranks, SixtyFourRanksReduceThroughAMulticastAddress) {
  constexpr uint32_t kRanks = 64;
  std::vector<cu::DevicePointer> members;
  // A counter, two bf16 that each rank contributes (1 and 2^-8), and room for one result from each rank.
  for (uint32_t rank = 0; rank < kRanks; ++rank) {
    Words words(2 + kRanks);
    words[1] = rank == 0 ? 0x3F803F80 : 0x3B803F80;
    members.push_back(device.upload(reinterpret<uint8_t>(words)));
  }
  Job job{kernelWith(R"(
    multimem.red.release.sys.global.add.u32 [%in], 1;
    L: multimem.ld_reduce.acquire.sys.global.min.u32 %r1, [%in]; setp.lt.u32 %p0, %r1, 64; @%p0 bra L;
    multimem.ld_reduce.relaxed.sys.global.add.acc::f32.bf16x2 %r1, [%in+4];
    mad.lo.u64 %x1, %arg, 4, %in; multimem.st.relaxed.sys.global.b32 [%x1+8], %r1;)"),
          1};
  ASSERT_EQ(createMulticast(&job.in, members, 8 + 4 * kRanks), cu::Result::Success);
  ASSERT_EQ(runRanks(job, kRanks), "");
  // 1 + 63/256 rounds to 1.25.
  for (const cu::DevicePointer member : members) EXPECT_THAT(device.words(member + 8, kRanks), Each(0x3FA04280));

  EXPECT_THAT(runRanks(job, 1) + device.run({.ptx = kernelWith("st.global.b32 [%in], 0;"), .in = job.in}),
              HasSubstr("needs multimem"));
  EXPECT_EQ(device.driver.memFree(std::exchange(job.in, members[0])), cu::Result::Success);
  EXPECT_THAT(runRanks(job, 1), HasSubstr("not in a multicast range"));
}

TEST_F(Ranks, ADependentLaunchOverlapsUntilItWaits) {
  const std::string first = kernelWith(
      "griddepcontrol.launch_dependents; L: add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 300; @%p0 bra L; st.global.b32 "
      "[%in], 5;");
  const std::string copy = "ld.global.b32 %r1, [%in]; st.global.b32 [%mine], %r1;";
  const auto seedsThatSee = [&](const std::string& second, bool dependent) {
    return countSeeds([&] {
      const cu::DevicePointer in = device.zeros(4), out = device.zeros(128);
      EXPECT_EQ(device.launch({.ptx = first, .in = in}), "");
      EXPECT_EQ(device.run({.ptx = kernelWith(second), .in = in, .out = out, .dependent = dependent}), "");
      return device.words(out, 1)[0] == 5;
    });
  };
  EXPECT_EQ(seedsThatSee(copy, false), kSeeds);
  EXPECT_EQ(seedsThatSee("griddepcontrol.wait;" + copy, true), kSeeds);
  EXPECT_LT(seedsThatSee(copy + "griddepcontrol.wait;", true), kSeeds * 3 / 4);
}

}  // namespace
}  // namespace warpsmith::sim::test
