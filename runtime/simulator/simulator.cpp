#include "runtime/simulator/simulator.h"

#include "runtime/simulator/driver/state.h"

namespace warpsmith::sim {
namespace {

const char* describe(Result result) {
  switch (result) {
    case Result::Success: return "no error";
    case Result::InvalidValue: return "invalid argument";
    case Result::OutOfMemory: return "out of memory";
    case Result::NoDevice: return "no device";
    case Result::InvalidDevice: return "invalid device";
    case Result::InvalidImage:
    case Result::InvalidPtx:
    case Result::UnsupportedPtxVersion: return "the code cannot be loaded";
    case Result::NoBinaryForGpu: return "the code does not fit the device";
    case Result::InvalidContext:
    case Result::ContextIsDestroyed: return "invalid context";
    case Result::InvalidHandle: return "invalid handle";
    case Result::NotFound: return "symbol not found";
    case Result::IllegalAddress: return "illegal memory access";
    case Result::MisalignedAddress: return "misaligned address";
    case Result::LaunchTimeout: return "the kernel does not end";
    case Result::LaunchFailed: return "the kernel failed";
    case Result::NotSupported: return "not supported";
    case Result::StreamCaptureUnsupported:
    case Result::StreamCaptureInvalidated: return "stream capture failed";
    default: return "simulated driver error";
  }
}

void getErrorString(State& /*state*/, Result error, const char** description) {
  required(description) = describe(error);
}

void beforeLaunch(cu::ListRanges listRanges) {
  std::vector<Region>& declared = threadState().declaredRanges;
  declared.clear();
  listRanges([&](const cu::HostRange& range) {
    declared.push_back(
        {range.address, range.bytes, range.writable, range.name != nullptr ? range.name : "host memory"});
  });
}

Result afterCall(cu::Stream stream) { return stream == nullptr ? driver().streamSynchronize(stream) : Result::Success; }

constexpr cu::SimulatorCalls kSimulatorCalls = {setSeed, createMulticast};

cu::Driver makeTable() {
  cu::Driver table{};
  addDeviceEntries(table);
  addKernelEntries(table);
  addStreamEntries(table);
  WARPSMITH_SIM_ENTRY(table, getErrorString);
  table.beforeLaunch = beforeLaunch;
  table.afterCall = afterCall;
  table.simulator = &kSimulatorCalls;
  table.errorDetail = [] { return threadState().errorDetail.c_str(); };
  return table;
}

}  // namespace

const cu::Driver& driver() {
  static const cu::Driver table = makeTable();
  return table;
}

void setSeed(uint64_t seed) {
  const std::scoped_lock lock(state().mutex);
  state().machine.random = Random(seed);
}

void setDevices(std::span<const DeviceOptions> devices) {
  const std::scoped_lock lock(state().mutex);
  state().devices.assign(devices.begin(), devices.end());
  for (DeviceOptions& device : state().devices) device.smCount = std::max(device.smCount, 1);
}

void setInstructionLimit(uint64_t limit) {
  const std::scoped_lock lock(state().mutex);
  state().instructionLimit = limit;
}

bool waive(std::string_view rule) {
  const std::scoped_lock lock(state().mutex);
  return state().machine.rules.waive(rule);
}

void injectFailure(std::string_view function, Result result, uint64_t skipped) {
  const std::scoped_lock lock(state().mutex);
  CallRecord& record = state().calls[std::string(function)];
  record.failures[record.count + skipped] = result;
}

uint64_t callCount(std::string_view function) {
  const std::scoped_lock lock(state().mutex);
  return state().calls[std::string(function)].count;
}

uint64_t liveObjects() {
  const std::scoped_lock lock(state().mutex);
  const State& all = state();
  return all.machine.memory.size() + all.libraries.size() + all.streams.size() + all.events.size() + all.graphs.size() +
         all.executables.size() + all.contexts.size() - all.primaryContexts.size();
}

void reset() {
  const std::scoped_lock lock(state().mutex);
  state().resetOptions();
}

Result registerHostMemory(void* address, uint64_t bytes) {
  return guarded("registerHostMemory",
                 [&](State& locked) { locked.machine.memory.adopt(reinterpret_cast<uintptr_t>(address), bytes); });
}

Result createMulticast(cu::DevicePointer* address, std::span<const cu::DevicePointer> members, uint64_t bytes) {
  return guarded("createMulticast", [&](State& locked) {
    required(address);
    *address = locked.machine.memory.createMulticast(members, bytes);
  });
}

}  // namespace warpsmith::sim

const warpsmith::cu::Driver* warpsmith_simulator_driver(size_t tableBytes) {
  return tableBytes == sizeof(warpsmith::cu::Driver) ? &warpsmith::sim::driver() : nullptr;
}
