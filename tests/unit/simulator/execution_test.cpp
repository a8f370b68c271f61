// Control flow, scheduling and the checks on ordinary memory.
#include <set>

#include "tests/unit/simulator/fixture.h"

namespace warpsmith::sim::test {
namespace {

using Execution = SimulatorTest;

TEST_F(Execution, LanesLoopAsOftenAsEachNeedsAndThenRejoin) {
  const Words values = valuesOf(R"(
    mov.u32 %r1, 0; mov.u32 %r2, %t;
    L: setp.eq.u32 %p0, %r2, 0; @%p0 bra DONE; add.u32 %r1, %r1, %r2; sub.u32 %r2, %r2, 1; bra L;
    DONE: shfl.sync.bfly.b32 %r1, %r1, 31, 31, -1;)");
  for (uint32_t lane = 0; lane < 32; ++lane) EXPECT_EQ(values[31 - lane], lane * (lane + 1) / 2);
}

TEST_F(Execution, LanesRejoinAboveTheCodeThatTheyTook) {
  EXPECT_THAT(valuesOf(R"(
    mov.u32 %r1, 1; setp.lt.u32 %p0, %t, 5; @%p0 bra COLD;
    JOIN: redux.sync.add.u32 %r1, %r1, -1; bra END;
    COLD: mov.u32 %r1, 10; bra JOIN;
    END:)"),
              Each(77));
}

TEST_F(Execution, BranchesThroughATable) {
  EXPECT_THAT(valuesOf(R"(
    T: .branchtargets A, B, C; brx.idx %t, T;
    A: mov.u32 %r1, 7; bra END; B: mov.u32 %r1, 8; bra END; C: mov.u32 %r1, 9; END:)",
                       3),
              ElementsAre(7, 8, 9));
  EXPECT_THAT(errorOf("T: .branchtargets A; brx.idx %t, T; A:"), HasSubstr("lane 1 chooses branch target 1"));
}

TEST_F(Execution, LanesOfOneWarpCanShareALock) {
  EXPECT_THAT(valuesOf(R"(
    st.shared.v2.b32 [%s], {0, 0}; bar.sync 0;
    LOCK: atom.shared.cas.b32 %r2, [%s], 0, 1; setp.ne.u32 %p0, %r2, 0; @%p0 bra LOCK;
    ld.shared.b32 %r1, [%s+4]; add.u32 %r1, %r1, 1; st.shared.b32 [%s+4], %r1; atom.shared.exch.b32 %r2, [%s], 0;
    bar.sync 0; ld.shared.b32 %r1, [%s+4];)",
                       70),
              Each(70));
}

TEST_F(Execution, WarpBarriersMeetAcrossBranches) {
  EXPECT_THAT(valuesOf(R"(
    setp.eq.u32 %p0, %t, 9; @%p0 bra WRITE;
    bar.warp.sync -1; bra READ;
    WRITE: st.shared.b32 [%s], 5; bar.warp.sync -1;
    READ: ld.shared.b32 %r1, [%s];)"),
              Each(5));
}

TEST_F(Execution, BarriersDoNotWaitForThreadsThatHaveExited) {
  const Words values = valuesOf("setp.ge.u32 %p0, %t, 40; @%p0 ret; bar.red.popc.u32 %r1, 0, !%p0;", 128);
  EXPECT_THAT(Words(values.begin(), values.begin() + 40), Each(40));
}

TEST_F(Execution, AMissingBarrierShowsUnderSomeSeeds) {
  const std::string body = R"(
    mad.lo.u32 %r2, %t, 4, %s; st.shared.b32 [%r2], 1; bar.sync 0; xor.b32 %r2, %r2, 128; ld.shared.b32 %r1, [%r2];)";
  const auto right = [&](const std::string& ptx) {
    return countSeeds([&] { return valuesOf(ptx, 64) == Words(64, 1); });
  };
  EXPECT_EQ(right(body), kSeeds);
  EXPECT_LT(right(mutated(body, "bar.sync 0;", "")), kSeeds / 2);
}

TEST_F(Execution, TheSeedAloneDecidesTheOrder) {
  const auto tickets = [&](uint64_t seed) {
    setSeed(seed);
    return device.results({.ptx = kernelWith("atom.global.add.u32 %r1, [%in], 1; st.global.b32 [%mine], %r1;"),
                           .threads = 128,
                           .blocks = 4,
                           .in = device.zeros(4)});
  };
  const Words first = tickets(1);
  EXPECT_EQ(std::set(first.begin(), first.end()).size(), 512);
  EXPECT_NE(tickets(2), first);
  EXPECT_EQ(tickets(1), first);
}

TEST_F(Execution, BlocksWaitForEachOtherOnlyIfAllFit) {
  Job job{kernelWith(R"(
    red.global.add.u32 [%in], 1;
    L: ld.acquire.gpu.global.u32 %r1, [%in]; setp.lt.u32 %p0, %r1, 4096; @%p0 bra L;)"),
          1024, 4};
  setDevices({{{.smCount = 2}}});
  job.in = device.zeros(4);
  EXPECT_EQ(device.run(job), "");
  setDevices({{{.smCount = 1}}});
  job.in = device.zeros(4);
  EXPECT_THAT(device.run(job), AllOf(HasSubstr("deadlock"), HasSubstr("2 blocks of k have not started")));
}

TEST_F(Execution, ReportsWhereWarpsAreStuck) {
  EXPECT_THAT(errorOf("setp.lt.u32 %p0, %t, 32; @%p0 bar.sync 1;\n@!%p0 bar.sync 2;", 96),
              AllOf(HasSubstr("702: deadlock"), HasSubstr("1 warps at kernel k, PTX line 11 `@%p0 bar.sync 1`"),
                    HasSubstr("2 warps at kernel k, PTX line 12")));
  setInstructionLimit(10000);
  EXPECT_THAT(errorOf("L: bra L;"), HasSubstr("still running after 10000 warp instructions"));
  EXPECT_THAT(errorOf("setp.eq.u32 %p0, %t, 35; @%p0 trap;", 64), HasSubstr("warp 1: lane 3 trapped"));
}

TEST_F(Execution, ABoundedWaitEnds) {
  EXPECT_EQ(errorOf(R"(
    mov.u64 %x1, %globaltimer; add.u64 %x1, %x1, 60000000000;
    L: ld.volatile.global.u32 %r1, [%in]; mov.u64 %x2, %globaltimer; setp.lt.u64 %p0, %x2, %x1; @%p0 bra L;)"),
            "");
}

TEST_F(Execution, ChecksBoundsAndAlignment) {
  const std::pair<const char*, const char*> faults[] = {
      {"mad.wide.u32 %x1, %t, 4, %in; ld.global.b32 %r1, [%x1+132];", "in lane 31, the global read of 4 bytes"},
      {"st.b8 [%out+-1], 0;", "offset -1 of an allocation, which has 256 bytes"},
      {"ld.global.v4.b32 {%r1, %r2, %r3, %r4}, [%in+8];", "is not aligned to 16 bytes"},
      {"st.shared.b32 [%s+1024], 0;", "at offset 1024 are out of bounds of shared memory"},
      {"ld.shared.b32 %r1, [%s+-4];", "at offset -4 are out of bounds of shared memory"},
      {"ld.shared.b16 %h1, [%s+1];", "is not aligned to 2 bytes"},
      {".local .b32 stack[2]; st.local.b32 [stack+8], 0;", "out of bounds of local memory"},
      {"st.b32 [%map], 0;", "parameters are read-only"},
      {"atom.global.add.u32 %r1, [0], 1;", "far from any tensor"},
      {"shfl.sync.idx.b32 %r1, %r1, 0, 31, 1;", "lane 1 is not in its own member mask"}};
  for (const auto& [body, message] : faults) EXPECT_THAT(errorOf(body), HasSubstr(message));
}

TEST_F(Execution, GenericAddressesReachEverySpace) {
  EXPECT_THAT(valuesOf(R"(
    .local .b32 stack[2]; mov.u64 %x1, stack; cvta.local.u64 %x1, %x1; st.b32 [%x1+4], %t;
    cvt.u64.u32 %x2, %s; cvta.shared.u64 %x2, %x2; st.b32 [%x2], 10;
    ld.local.b32 %r1, [stack+4]; ld.shared.b32 %r2, [dynamic]; add.u32 %r1, %r1, %r2;)",
                       3),
              ElementsAre(10, 11, 12));
}

TEST_F(Execution, FreshMemoryAndRegistersArePoisoned) {
  for (const char* body : {"", "ld.shared.b32 %r1, [%s];", "ld.global.b32 %r1, [%mine];"}) {
    EXPECT_THAT(valuesOf(body), Each(0xFFFFFFFF));
  }
}

TEST_F(Execution, HostRangesAreExactAndLastOneLaunch) {
  Words host(4, 1);
  const auto address = reinterpret_cast<uintptr_t>(host.data());
  const auto store = [&](uint32_t threads, bool writable) {
    const cu::HostRange range{address, 12, writable, "y"};
    device.driver.beforeLaunch([&](cu::VisitRange visit) { visit(range); });
    return device.run({.ptx = kernelWith("st.global.b32 [%mine], 2;"), .threads = threads, .out = address});
  };
  EXPECT_THAT(store(4, true), HasSubstr("offset 12 of y, which has 12 bytes"));
  EXPECT_THAT(store(3, false), HasSubstr("y, which is read-only"));
  EXPECT_EQ(store(3, true), "");
  EXPECT_THAT(host, ElementsAre(2, 2, 2, 1));
  EXPECT_THAT(device.run({.ptx = kernelWith("st.global.b32 [%out], 2;"), .out = address}), HasSubstr("out of bounds"));
}

}  // namespace
}  // namespace warpsmith::sim::test
