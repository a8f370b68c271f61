#include "runtime/simulator/machine/mbarrier.h"

#include <cstdlib>

#include "runtime/simulator/fault.h"

namespace warpsmith::sim {
namespace {

constexpr uint32_t kLargestCount = (1 << 20) - 1;

}  // namespace

MBarrier::MBarrier(uint32_t expected, std::optional<uint32_t> sequence)
    : expected_(expected), pending_(expected), sequence_(sequence) {
  if (expected == 0 || expected > kLargestCount) misuse("an mbarrier cannot expect ", expected, " arrivals");
}

void MBarrier::arrive(uint32_t count, const VectorClock& known) {
  if (count == 0 || count > pending_) misuse(count, " arrivals come to an mbarrier that ", describe());
  clocks_.arrived.join(known);
  pending_ -= count;
  completeIfDone();
}

void MBarrier::addBytes(int64_t bytes) {
  bytes_ += bytes;
  if (std::abs(bytes_) > kLargestCount) misuse("the byte count overflows in an mbarrier that ", describe());
  completeIfDone();
}

void MBarrier::drop(uint32_t count) {
  if (count > expected_) misuse(count, " arrivals are dropped from an mbarrier that ", describe());
  expected_ -= count;
}

void MBarrier::completeIfDone() {
  if (pending_ != 0 || bytes_ != 0) return;
  clocks_.arrived.add(endOfPhase());
  clocks_.completePhase();
  ++phase_;
  pending_ = expected_;
}

std::string MBarrier::describe() const {
  return text("is in phase ", phase_, " and waits for ", pending_, " of ", expected_, " arrivals and ", bytes_,
              " bytes");
}

}  // namespace warpsmith::sim
