// A driver that runs nothing. It records what it is asked, counts what is left alive, and fails on request.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>

#include "tests/unit/runtime/sample_bundle.h"

namespace warpsmith {

struct FakeContext {
  cu::Device device = 0;
  uint64_t id = 0;
};

/// Two devices. There is one at a time, and it checks at its end that nothing has leaked.
class FakeGpu : public testing::Test {
 public:
  FakeGpu();
  ~FakeGpu() override;

  /// Opens `source` in place of the bundle that was open.
  void open(BundleOptions options = {});
  const Kernel& kernel(const char* name = "axpy") const { return **bundle->find(name); }
  static cu::Context handleOf(FakeContext& context) { return reinterpret_cast<cu::Context>(&context); }

  cu::Driver driver{};
  fb::BundleT source = sampleBundle();
  std::unique_ptr<Bundle> bundle;

  int32_t capability = 90;
  int32_t cudaVersion = 13000;
  /// What loading a cubin gives.
  cu::Result cubinResult = cu::Result::Success;
  /// The call with this number fails, counting from 1. Calls that give something back never do.
  int failingCall = 0;
  /// While set, whatever CUDA forbids during a capture fails, unless the thread has relaxed its mode.
  bool capturing = false;
  std::function<void(const cu::LaunchConfig&, void** parameters)> onLaunch;
  std::array<FakeContext, 2> primaries{{{0, 1}, {1, 2}}};

  std::atomic<int> calls = 0, launches = 0, liveLibraries = 0, liveRetains = 0, liveAllocations = 0;
  /// How often the host has waited for the legacy stream.
  std::atomic<int> legacyWaits = 0;
  std::mutex recording;
  /// "cubin" or "ptx", for each load.
  std::vector<std::string> images;
  std::map<cu::FunctionAttribute, int32_t> attributes;
  /// The arguments of the latest cuTensorMapEncodeTiled, as text.
  std::string tensorMap;
};

}  // namespace warpsmith
