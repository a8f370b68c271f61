#pragma once

#include <gmock/gmock.h>

#include "absl/strings/str_replace.h"
#include "runtime/simulator/simulator.h"
#include "tests/unit/simulator/device.h"

namespace warpsmith::sim::test {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

class SimulatorTest : public testing::Test {
 protected:
  static constexpr uint64_t kSeeds = 20;

  SimulatorTest() { reset(); }
  ~SimulatorTest() override { reset(); }

  /// With 256 bytes at each of %in and %out, and 1024 of shared memory.
  std::string errorOf(const std::string& body, uint32_t threads = 32, const std::string& target = "sm_90a") {
    return device.run({.ptx = kernelWith(body, target),
                       .threads = threads,
                       .sharedBytes = 1024,
                       .in = device.allocate(256),
                       .out = device.allocate(256)});
  }
  /// %r1 of each thread.
  Words valuesOf(const std::string& body, uint32_t threads = 32, const std::string& target = "sm_90a") {
    return device.results(
        {.ptx = kernelWith(body + "st.global.b32 [%mine], %r1;", target), .threads = threads, .sharedBytes = 1024});
  }

  /// On how many seeds `trial` returns true.
  template <class Trial>
  static uint64_t countSeeds(Trial trial) {
    uint64_t count = 0;
    for (uint64_t seed = 0; seed < kSeeds; ++seed) {
      setSeed(seed);
      count += trial() ? 1 : 0;
    }
    return count;
  }

  /// `ptx` with a fault put in.
  static std::string mutated(const std::string& ptx, const std::string& from, const std::string& to) {
    EXPECT_THAT(ptx, HasSubstr(from));
    return absl::StrReplaceAll(ptx, {{from, to}});
  }

  Device device;
};

}  // namespace warpsmith::sim::test
