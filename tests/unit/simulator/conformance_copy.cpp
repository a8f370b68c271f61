// Asynchronous copies, mbarriers and clusters.
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "tests/unit/simulator/conformance.h"

namespace warpsmith::sim::test {
namespace {

using cu::TensorMapSwizzle;
constexpr size_t kShared = 4096, kTensorBytes = 32768;

/// Thread 0 (%p0) runs `issue`, with an mbarrier in %r2 that expects `bytes`. The result is all of shared memory.
ConformanceCase receiving(const std::string& name, const std::string& issue, size_t bytes, uint32_t cluster = 1) {
  const std::string body = absl::Substitute(R"(
    setp.eq.u32 %p0, %t, 0; add.u32 %r2, %s, $0;
    @%p0 mbarrier.init.shared.b64 [%r2], 1; fence.mbarrier_init.release.cluster;
    $1 barrier.cluster.arrive; barrier.cluster.wait;
    @!%p0 bra WAIT;
    $2
    mbarrier.arrive.expect_tx.shared.b64 _, [%r2], $3;
    WAIT: mbarrier.try_wait.parity.shared.b64 %p1, [%r2], 0; @!%p1 bra WAIT;
    mad.wide.u32 %out, %block, $0, %out; $4 barrier.cluster.arrive; barrier.cluster.wait;
  )",
                                            kShared, fillShared(kShared), issue, bytes, dumpShared(kShared));
  return {
      {name}, {kernelWith(body), 64, cluster, cluster, kShared + 8}, randomBytes(kTensorBytes, 3), kShared * cluster};
}

struct Tile {
  TensorMapSwizzle swizzle;
  /// In 16-bit elements, of a tensor of 100 by 20 by 3 whose rows are 256 bytes apart.
  std::vector<uint32_t> box;
  std::vector<int> corner;
  uint32_t sharedOffset = 0;

  std::string name(const char* verb) const {
    return absl::StrCat("tile ", verb, ", swizzle ", static_cast<int>(swizzle), ", box ", absl::StrJoin(box, "x"),
                        " at ", absl::StrJoin(corner, ","), ", offset ", sharedOffset);
  }
  cu::TensorMap map(Device& device, cu::DevicePointer address) const {
    return device.tensorMap(address, cu::TensorMapType::Uint16, {100, 20, 3}, {256, 8192}, box, swizzle);
  }
};

ConformanceCase loading(const Tile& tile) {
  ConformanceCase test = receiving(
      tile.name("load"),
      absl::Substitute(
          "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%s+$0], [%map, {$1}], [%r2];",
          tile.sharedOffset, absl::StrJoin(tile.corner, ", ")),
      size_t{2} * tile.box[0] * tile.box[1] * tile.box[2]);
  test.prepare = [tile](Device& device, Job& run) { run.map = tile.map(device, run.in); };
  return test;
}

ConformanceCase storing(const Tile& tile) {
  const std::string body = absl::Substitute(R"(
    $0 setp.ne.u32 %p0, %t, 0; @%p0 ret;
    cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%map, {$1}], [%s+$2];
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
  )",
                                            fillShared(kShared), absl::StrJoin(tile.corner, ", "), tile.sharedOffset);
  return {{tile.name("store")},
          {.ptx = kernelWith(body), .sharedBytes = kShared},
          randomBytes(kShared, 4),
          kTensorBytes,
          [tile](Device& device, Job& run) { run.map = tile.map(device, run.out); }};
}

ConformanceCase smallCopies() {
  const std::string body = fillShared(kShared) + R"(
    mad.lo.u32 %r1, %t, 32, %s; mad.wide.u32 %x1, %t, 48, %in; rem.u32 %r2, %t, 17;
    cp.async.cg.shared.global [%r1], [%x1+16], 16, %r2; cp.async.commit_group;
    cp.async.ca.shared.global [%r1+16], [%x1+8], 8; cp.async.ca.shared.global [%r1+28], [%x1+4], 4;
    cp.async.wait_all; bar.sync 0;
  )" + dumpShared(kShared);
  return {{"cp.async"}, {.ptx = kernelWith(body), .sharedBytes = kShared}, randomBytes(kShared, 5), kShared};
}

std::string copyLoop(size_t bytes, const char* base, const char* copy) {
  return absl::Substitute(R"({
    .reg .b32 at, shared, word, step; .reg .b64 global; .reg .pred more;
    mov.u32 step, %ntid.x; mul.lo.u32 at, %t, 4;
    NEXT: add.u32 shared, %s, at; mad.wide.u32 global, at, 1, $1; $2
    mad.lo.u32 at, step, 4, at; setp.lt.u32 more, at, $0; @more bra NEXT;
    fence.proxy.async; bar.sync 0;
  })",
                          bytes, base, copy);
}

}  // namespace

Bytes randomBytes(size_t count, uint32_t seed) {
  std::mt19937 random(seed);
  Bytes bytes(count);
  for (uint8_t& byte : bytes) byte = random();
  return bytes;
}

std::string fillShared(size_t bytes) {
  return copyLoop(bytes, "%in", "ld.global.b32 word, [global]; st.shared.b32 [shared], word;");
}
std::string dumpShared(size_t bytes) {
  return copyLoop(bytes, "%out", "ld.shared.b32 word, [shared]; st.global.b32 [global], word;");
}

std::vector<ConformanceCase> copyCases() {
  std::vector<ConformanceCase> cases = {
      smallCopies(),
      receiving("bulk load",
                "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%s+48], [%in+16], 208, [%r2];",
                208),
      receiving("multicast", R"(mad.lo.u32 %r3, %block, 512, %s; mad.wide.u32 %x1, %block, 1024, %in;
        cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%r3], [%x1+64], 256, [%r2], 3;)",
                512, 2),
      receiving("st.async and a copy to the other block", R"(xor.b32 %r3, %block, 1;
        mapa.shared::cluster.u32 %r4, %s, %r3; mapa.shared::cluster.u32 %r5, %r2, %r3;
        st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%r4+8], {%r3, %block}, [%r5];
        cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%r4+64], [%s+1024], 96, [%r5];)",
                104, 2)};
  for (const Tile& tile : std::initializer_list<Tile>{{TensorMapSwizzle::None, {24, 5, 2}, {8, 3, 1}},
                                                      {TensorMapSwizzle::Bytes32, {16, 16, 2}, {88, 10, 2}},
                                                      {TensorMapSwizzle::Bytes64, {32, 16, 1}, {80, 0, 0}},
                                                      {TensorMapSwizzle::Bytes128, {64, 16, 1}, {64, 8, 1}},
                                                      {TensorMapSwizzle::Bytes128, {64, 8, 1}, {0, 0, 0}, 384},
                                                      {TensorMapSwizzle::Bytes128, {64, 8, 1}, {128, 40, 0}},
                                                      {TensorMapSwizzle::Bytes128, {32, 16, 1}, {0, 0, 0}}}) {
    cases.push_back(loading(tile));
    cases.push_back(storing(tile));
  }
  cases.push_back(loading({TensorMapSwizzle::Bytes128, {64, 8, 2}, {-16, -3, -1}}));
  return cases;
}

}  // namespace warpsmith::sim::test
