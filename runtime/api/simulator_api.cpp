// The C API over the simulator's streams, graphs and memory.
#include <bit>
#include <vector>

#include "runtime/api/guarded.h"
#include "runtime/driver/calls.h"
#include "runtime/driver/simulator.h"
#include "runtime/include/warpsmith_simulator.h"

namespace warpsmith {
namespace {

/// Runs `call` on the simulator's driver, in a context that is never released.
template <typename Call>
warpsmith_status simulated(const Call& call) {
  return guarded([&]() -> absl::Status {
    WARPSMITH_TRY_ASSIGN(const cu::Driver* const table, cu::simulatorDriver());
    const cu::Driver& driver = *table;
    static const cu::Context context = [&] {
      cu::Context primary = nullptr;
      driver.init(0);
      driver.devicePrimaryCtxRetain(&primary, 0);
      return primary;
    }();
    cu::ContextScope scope;
    WARPSMITH_TRY(scope.enter(driver, context));
    return cu::check(driver, call(driver), "the simulator");
  });
}

cu::Stream streamOf(void* stream) { return static_cast<cu::Stream>(stream); }
cu::DevicePointer* resultOf(void** address) { return reinterpret_cast<cu::DevicePointer*>(address); }

}  // namespace

// Inside a namespace, GCC does not give a function the visibility that the header declares.
#pragma GCC visibility push(default)
extern "C" {

warpsmith_status warpsmith_simulator_seed(uint64_t seed) {
  return simulated([&](const cu::Driver& driver) {
    driver.simulator->setSeed(seed);
    return cu::Result::Success;
  });
}

warpsmith_status warpsmith_simulator_synchronize(void) {
  return simulated([](const cu::Driver& driver) { return driver.streamSynchronize(nullptr); });
}

warpsmith_status warpsmith_simulator_stream_create(void** stream) {
  return simulated([&](const cu::Driver& driver) {
    return driver.streamCreate(reinterpret_cast<cu::Stream*>(stream), cu::kStreamNonBlocking);
  });
}

warpsmith_status warpsmith_simulator_stream_destroy(void* stream) {
  return simulated([&](const cu::Driver& driver) { return driver.streamDestroy(streamOf(stream)); });
}

warpsmith_status warpsmith_simulator_allocate(size_t bytes, void** address) {
  return simulated([&](const cu::Driver& driver) { return driver.memAlloc(resultOf(address), bytes); });
}

warpsmith_status warpsmith_simulator_multicast(void* const* members, size_t count, size_t bytes, void** address) {
  return simulated([&](const cu::Driver& driver) {
    if (members == nullptr) return cu::Result::InvalidValue;
    std::vector<cu::DevicePointer> addresses;
    for (void* member : std::span(members, count)) addresses.push_back(std::bit_cast<cu::DevicePointer>(member));
    return driver.simulator->createMulticast(resultOf(address), addresses, bytes);
  });
}

warpsmith_status warpsmith_simulator_free(void* address) {
  return simulated([&](const cu::Driver& driver) { return driver.memFree(std::bit_cast<cu::DevicePointer>(address)); });
}

warpsmith_status warpsmith_simulator_capture_begin(void* stream) {
  return simulated(
      [&](const cu::Driver& driver) { return driver.streamBeginCapture(streamOf(stream), cu::CaptureMode::Relaxed); });
}

warpsmith_status warpsmith_simulator_capture_end(void* stream, void** graph) {
  return simulated([&](const cu::Driver& driver) {
    cu::Graph captured = nullptr;
    cu::Result result = driver.streamEndCapture(streamOf(stream), &captured);
    if (result != cu::Result::Success) return result;
    result = driver.graphInstantiateWithFlags(reinterpret_cast<cu::GraphExec*>(graph), captured, 0);
    driver.graphDestroy(captured);
    return result;
  });
}

warpsmith_status warpsmith_simulator_graph_launch(void* graph, void* stream) {
  return simulated([&](const cu::Driver& driver) {
    return driver.graphLaunch(static_cast<cu::GraphExec>(graph), streamOf(stream));
  });
}

warpsmith_status warpsmith_simulator_graph_destroy(void* graph) {
  return simulated(
      [&](const cu::Driver& driver) { return driver.graphExecDestroy(static_cast<cu::GraphExec>(graph)); });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace warpsmith
