// Runs small PTX kernels through a driver table, be it the simulator's or CUDA's.
#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "runtime/simulator/simulator.h"

namespace warpsmith::sim::test {

using Bytes = std::vector<uint8_t>;
using Words = std::vector<uint32_t>;

template <class To, class From>
std::vector<To> reinterpret(const std::vector<From>& from) {
  std::vector<To> to(from.size() * sizeof(From) / sizeof(To));
  std::memcpy(to.data(), from.data(), to.size() * sizeof(To));
  return to;
}

/// A module with the kernel `k(map, in, out, arg)`. Before `body` it sets %in, %out, %arg, %map, %t (the thread's
/// index in its block), %block, and %s (dynamic shared memory, aligned to 1024). %r0, %h0, %x0 and %p0 onward are
/// free, with 32, 16, 64 and 1 bits. %mine is %out plus four bytes for each earlier thread of the grid.
std::string kernelWith(const std::string& body, const std::string& target = "sm_90a");

struct Job {
  std::string ptx;
  uint32_t threads = 32;
  uint32_t blocks = 1;
  uint32_t cluster = 1;
  uint32_t sharedBytes = 0;
  cu::DevicePointer in = 0;
  cu::DevicePointer out = 0;
  uint64_t arg = 0;
  cu::TensorMap map{};
  cu::Stream stream = nullptr;
  bool dependent = false;
};

/// Every call that must succeed throws if it does not.
class Device {
 public:
  explicit Device(const cu::Driver& driver = sim::driver());
  Device(const Device&) = delete;
  ~Device();

  cu::DevicePointer allocate(size_t bytes);
  cu::DevicePointer upload(const Bytes& bytes);
  cu::DevicePointer zeros(size_t bytes) { return upload(Bytes(bytes)); }
  Bytes download(cu::DevicePointer address, size_t bytes);
  Words words(cu::DevicePointer address, size_t count) { return reinterpret<uint32_t>(download(address, 4 * count)); }
  cu::Stream stream();
  cu::TensorMap tensorMap(cu::DevicePointer address, cu::TensorMapType type, const std::vector<uint64_t>& sizes,
                          const std::vector<uint64_t>& strides, const std::vector<uint32_t>& box,
                          cu::TensorMapSwizzle swizzle);

  // These return the error, or nothing.

  std::string launch(const Job& run);
  std::string synchronise();
  std::string run(const Job& run);

  /// Runs the kernel with a fresh %out, and returns one word of it for each thread.
  Words results(Job run);

  const cu::Driver& driver;

 private:
  std::string describe(cu::Result result) const;
  void check(cu::Result result) const;

  std::vector<cu::DevicePointer> allocations_;
  std::vector<cu::Library> libraries_;
  std::vector<cu::Stream> streams_;
};

}  // namespace warpsmith::sim::test
