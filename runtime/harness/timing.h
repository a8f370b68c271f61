// Times kernels on made-up arguments.
#pragma once

#include <deque>

#include "runtime/harness/device_memory.h"

namespace warpsmith {

/// Element i of an integer input is `from` + `step` * (i / `run`), rounded down. With a run of 0, a random
/// fraction stands for i / `run`.
struct EvenFill {
  double from = 0, step = 0;
  int64_t run = 1;
};

/// Random values for the required inputs of a kernel whose sizes given at launch are all `size`.
HostTensors madeUpInputs(const Kernel& kernel, int64_t size, const std::map<std::string, EvenFill>& fills);

/// Holds enough copies of one set of arguments on the device that each call finds its own out of the cache.
class Stopwatch {
 public:
  Stopwatch(const cu::Driver& driver, DLDevice device) : driver_(driver), session_(driver, device) {}
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch();

  absl::Status load(const Kernel& kernel, const HostTensors& inputs);
  /// The median time of one call in a CUDA graph, with no overlap between calls. The kernel has the loaded one's
  /// signature.
  absl::StatusOr<double> microseconds(const Kernel& kernel);

 private:
  absl::Status capture(const Kernel& kernel, size_t calls);
  absl::StatusOr<double> replay();

  const cu::Driver& driver_;
  DeviceSession session_;
  std::deque<DeviceArguments> copies_;
  LaunchOptions options_{.flags = WARPSMITH_LAUNCH_NO_PDL};
  cu::Stream stream_ = nullptr;
  cu::Event start_ = nullptr, end_ = nullptr;
  cu::GraphExec graph_ = nullptr;
};

}  // namespace warpsmith
