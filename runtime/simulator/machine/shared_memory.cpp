#include "runtime/simulator/machine/shared_memory.h"

#include "runtime/simulator/fault.h"
#include "runtime/simulator/lanes.h"

namespace warpsmith::sim {
namespace {

int64_t fromStart(uint32_t offset) { return int64_t{offset} - kSharedBase; }

}  // namespace

SharedMemory::SharedMemory(uint32_t end, bool trackHazards, Rules rules)
    : bytes_(end, kPoison), granules_(trackHazards ? end / kGranule + 1 : 0), rules_(rules) {}

void SharedMemory::failBounds(SharedSpan span) const {
  fail(Result::IllegalAddress, "the ", span.bytes, " bytes at offset ", fromStart(span.offset),
       " are out of bounds of shared memory, which has ", bytes_.size() - kSharedBase);
}

void SharedMemory::failHazard(uint32_t offset, bool write) const {
  misuse("shared memory at offset ", fromStart(offset), " is ", write ? "written" : "read", " while ",
         granules_[offset / kGranule].beingWritten ? "an asynchronous copy into it is in flight"
                                                   : "a wgmma or bulk store that reads it is in flight");
}

void SharedMemory::track(uint32_t offset, bool write, uint32_t warp) {
  check(offset, write);
  Granule& granule = granules_[offset / kGranule];
  if (write) {
    granule = {.writtenAt = warp == kRemote ? 0 : clock_, .writer = static_cast<uint8_t>(warp)};
  } else if (warp != kRemote) {
    std::vector<uint32_t>& loadedAt = warps_[warp].loadedAt;
    loadedAt.resize(granules_.size());
    loadedAt[offset / kGranule] = clock_;
    granule.loaders |= 1U << warp;
    loaded_ = true;
  }
}

bool SharedMemory::isFenced(uint32_t time, uint32_t accessor, uint32_t issuer) const {
  return time < std::max(warps_[accessor].fencedAt, warps_[issuer].fencedAt);
}

void SharedMemory::requireStoreFenced(uint32_t offset, bool write, uint32_t issuer) const {
  const Granule& granule = granules_[offset / kGranule];
  if (granule.writtenAt == 0 || isFenced(granule.writtenAt, granule.writer, issuer)) return;
  misuse("shared memory at offset ", fromStart(offset), " is ", write ? "written" : "read",
         " by the async proxy, but warp ", granule.writer, " wrote it and no fence.proxy.async has followed");
}

void SharedMemory::requireLoadsDone(uint32_t offset, uint32_t issuer) const {
  for (const int warp : LanesOf(granules_[offset / kGranule].loaders)) {
    const uint32_t time = warps_[warp].loadedAt[offset / kGranule];
    if (time <= warps_[warp].loadsDoneAt || isFenced(time, warp, issuer)) continue;
    Rules::broken(Rule::FenceAfterLoads, "shared memory at offset ", fromStart(offset),
                  " is written by the async proxy while a load of it by warp ", warp,
                  " may be in flight: no store or wgmma has taken its value, and no fence.proxy.async has followed");
  }
}

void SharedMemory::beginAsyncRead(SharedSpan span, uint32_t warp) {
  at(span);
  for (uint32_t offset = span.offset; offset < span.offset + span.bytes; offset += kGranule) {
    check(offset, false);
    requireStoreFenced(offset, false, warp);
    ++granules_[offset / kGranule].asyncReaders;
  }
}

void SharedMemory::endAsyncRead(SharedSpan span) {
  for (uint32_t offset = span.offset; offset < span.offset + span.bytes; offset += kGranule) {
    --granules_[offset / kGranule].asyncReaders;
  }
}

void SharedMemory::beginAsyncWrite(SharedSpan span, uint32_t warp) {
  at(span);
  for (uint32_t offset = span.offset; offset < span.offset + span.bytes; offset += kGranule) {
    check(offset, true);
    requireStoreFenced(offset, true, warp);
    if (rules_.enforces(Rule::FenceAfterLoads)) requireLoadsDone(offset, warp);
    granules_[offset / kGranule] = {.beingWritten = true};
  }
}

void SharedMemory::endAsyncWrite(SharedSpan span) {
  for (uint32_t offset = span.offset; offset < span.offset + span.bytes; offset += kGranule) {
    granules_[offset / kGranule].beingWritten = false;
  }
}

}  // namespace warpsmith::sim
