// Kernels whose results the simulator and a Hopper GPU must agree on.
#pragma once

#include <functional>

#include "tests/unit/simulator/device.h"

namespace warpsmith::sim::test {

struct ConformanceCase {
  /// The output is cut into equal parts, one for each name.
  std::vector<std::string> parts;
  Job run;
  Bytes input;
  size_t outputBytes;
  /// Makes the tensor map, once %in and %out are known.
  std::function<void(Device&, Job&)> prepare;
  /// The words are floats of an approximate instruction, and need only be close.
  bool approximate = false;
};

std::vector<ConformanceCase> scalarCases();
std::vector<ConformanceCase> matrixCases();
std::vector<ConformanceCase> copyCases();

Bytes randomBytes(size_t count, uint32_t seed);
/// PTX that copies bytes between global and shared memory with all threads, and then synchronises the block.
std::string fillShared(size_t bytes);
std::string dumpShared(size_t bytes);

}  // namespace warpsmith::sim::test
