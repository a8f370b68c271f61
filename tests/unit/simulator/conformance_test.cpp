// Holds the simulator against a Hopper GPU: directly where there is one, and otherwise against digests of its results.
#include "tests/unit/simulator/conformance.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <map>
#include <span>

#include "runtime/driver/libcuda.h"

namespace warpsmith::sim::test {
namespace {

constexpr const char* kDigests = "tests/unit/simulator/hopper_digests.txt";

std::vector<ConformanceCase> allCases() {
  std::vector<ConformanceCase> all;
  for (const auto family : {scalarCases, matrixCases, copyCases}) {
    for (ConformanceCase& test : family()) all.push_back(std::move(test));
  }
  return all;
}

Words resultsOn(Device& device, const ConformanceCase& test) {
  Job run = test.run;
  run.in = device.upload(test.input);
  run.out = device.zeros(test.outputBytes);
  if (test.prepare) test.prepare(device, run);
  EXPECT_EQ(device.run(run), "") << test.parts[0];
  return device.words(run.out, test.outputBytes / 4);
}

std::span<const uint32_t> partOf(const Words& results, const ConformanceCase& test, size_t part) {
  const size_t size = results.size() / test.parts.size();
  return std::span(results).subspan(part * size, size);
}

/// FNV-1a, in hexadecimal.
std::string digest(std::span<const uint32_t> words) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const std::byte byte : std::as_bytes(words)) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
  return (std::ostringstream() << std::hex << hash).str();
}

/// The ISA bounds lg2's error absolutely near 1, and the others' by two units in the last place.
bool close(uint32_t a, uint32_t b, bool logarithm) {
  const auto x = std::bit_cast<float>(a), y = std::bit_cast<float>(b);
  return a == b || std::fabs(x - y) <= 0x1p-21F * std::max(std::fabs(y), logarithm ? 1 : 0x1p-126F);
}

void expectSame(std::span<const uint32_t> simulated, std::span<const uint32_t> real, const std::string& name,
                bool approximate) {
  for (size_t i = 0; i < real.size(); ++i) {
    if (approximate ? close(simulated[i], real[i], name.starts_with("lg2")) : simulated[i] == real[i]) continue;
    ADD_FAILURE() << name << ": word " << i << " is " << std::hex << simulated[i] << ", but " << real[i]
                  << " on the GPU";
    return;
  }
}

TEST(Conformance, MatchesTheGpu) {
  const auto& cuda = cu::cudaDriver();
  int32_t major = 0;
  if (cuda.ok()) cuda->deviceGetAttribute(&major, cu::DeviceAttribute::ComputeCapabilityMajor, 0);
  if (major != 9) GTEST_SKIP() << "needs a Hopper GPU";
  std::ofstream record;
  if (const char* path = std::getenv("WARPSMITH_RECORD_DIGESTS")) record.open(path);
  Device simulator, gpu(*cuda);
  for (const ConformanceCase& test : allCases()) {
    const Words real = resultsOn(gpu, test), simulated = resultsOn(simulator, test);
    for (size_t i = 0; i < test.parts.size(); ++i) {
      expectSame(partOf(simulated, test, i), partOf(real, test, i), test.parts[i], test.approximate);
      if (!test.approximate) record << digest(partOf(real, test, i)) << ' ' << test.parts[i] << '\n';
    }
  }
}

TEST(Conformance, MatchesWhatAGpuGave) {
  std::map<std::string, std::string> recorded;
  std::ifstream file(kDigests);
  for (std::string hash, name; file >> hash >> std::ws && std::getline(file, name);) recorded[name] = hash;
  Device simulator;
  for (const ConformanceCase& test : allCases()) {
    const Words simulated = resultsOn(simulator, test);
    for (size_t i = 0; i < test.parts.size() && !test.approximate; ++i) {
      EXPECT_EQ(digest(partOf(simulated, test, i)), recorded[test.parts[i]]) << test.parts[i];
    }
  }
}

}  // namespace
}  // namespace warpsmith::sim::test
