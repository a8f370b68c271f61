#include "runtime/simulator/machine/shared_memory.h"

#include "runtime/simulator/fault.h"

namespace warpsmith::sim {
namespace {

int64_t fromStart(uint32_t offset) { return int64_t{offset} - kSharedBase; }

}  // namespace

SharedMemory::SharedMemory(uint32_t end, bool trackHazards)
    : bytes_(end, kPoison), granules_(trackHazards ? end / kGranule + 1 : 0) {}

void SharedMemory::failBounds(SharedSpan span) const {
  fail(Result::IllegalAddress, "the ", span.bytes, " bytes at offset ", fromStart(span.offset),
       " are out of bounds of shared memory, which has ", bytes_.size() - kSharedBase);
}

void SharedMemory::failHazard(uint32_t offset, bool write) const {
  misuse("shared memory at offset ", fromStart(offset), " is ", write ? "written" : "read", " while ",
         granules_[offset / kGranule].beingWritten ? "an asynchronous copy into it is in flight"
                                                   : "a wgmma or bulk store that reads it is in flight");
}

void SharedMemory::beginAsyncRead(SharedSpan span, uint32_t warp) {
  at(span);
  for (uint32_t offset = span.offset; offset < span.offset + span.bytes; offset += kGranule) {
    check(offset, false);
    Granule& granule = granules_[offset / kGranule];
    if (granule.writtenAt != 0 && granule.writtenAt >= std::max(fencedAt_[granule.writer], fencedAt_[warp])) {
      misuse("shared memory at offset ", fromStart(offset), " is read by the async proxy, but warp ", granule.writer,
             " wrote it and no fence.proxy.async has followed");
    }
    ++granule.readers;
  }
}

void SharedMemory::endAsyncRead(SharedSpan span) {
  for (uint32_t offset = span.offset; offset < span.offset + span.bytes; offset += kGranule) {
    --granules_[offset / kGranule].readers;
  }
}

void SharedMemory::beginAsyncWrite(SharedSpan span) {
  at(span);
  for (uint32_t offset = span.offset; offset < span.offset + span.bytes; offset += kGranule) {
    check(offset, true);
    granules_[offset / kGranule] = {.beingWritten = true};
  }
}

void SharedMemory::endAsyncWrite(SharedSpan span) {
  for (uint32_t offset = span.offset; offset < span.offset + span.bytes; offset += kGranule) {
    granules_[offset / kGranule].beingWritten = false;
  }
}

}  // namespace warpsmith::sim
