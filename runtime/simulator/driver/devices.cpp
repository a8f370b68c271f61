// The driver's devices, contexts and memory. All devices share one address space, as peers do.
#include <cstdio>
#include <cstring>

#include "runtime/simulator/driver/state.h"

namespace warpsmith::sim {
namespace {

void init(State& state, uint32_t flags) {
  if (flags != 0) fail(Result::InvalidValue, "the flags must be 0");
  if (state.devices.empty()) fail(Result::NoDevice, "the simulator has no device");
}

void driverGetVersion(State& /*state*/, int32_t* version) { required(version) = 13000; }

void deviceGetCount(State& state, int32_t* count) { required(count) = static_cast<int32_t>(state.devices.size()); }

void deviceGet(State& state, cu::Device* device, int32_t ordinal) {
  state.device(ordinal);
  required(device) = ordinal;
}

void deviceGetName(State& state, char* name, int32_t capacity, cu::Device device) {
  state.device(device);
  if (capacity <= 0) fail(Result::InvalidValue, "the name needs room");
  std::snprintf(&required(name), capacity, "%s", "PTX simulator");
}

int32_t attributeOf(const DeviceOptions& device, cu::DeviceAttribute attribute) {
  switch (attribute) {
    case cu::DeviceAttribute::MultiprocessorCount: return device.smCount;
    case cu::DeviceAttribute::L2CacheSize: return 1 << 20;
    case cu::DeviceAttribute::ComputeCapabilityMajor: return device.major;
    case cu::DeviceAttribute::ComputeCapabilityMinor: return device.minor;
    case cu::DeviceAttribute::MaxSharedMemoryPerBlockOptin:
      return static_cast<int32_t>(
          Target{device.major == 0 ? 90 : device.major * 10 + device.minor}.sharedBytesPerBlock());
  }
  fail(Result::InvalidValue, "device attribute ", static_cast<int>(attribute), " is not simulated");
}

void deviceGetAttribute(State& state, int32_t* value, cu::DeviceAttribute attribute, cu::Device device) {
  required(value) = attributeOf(state.device(device), attribute);
}

void destroyContext(State& state, cu::Context context) {
  state.contexts.remove(context);
  state.functions.removeIf([&](const FunctionState& function) { return function.context == context; });
}

void devicePrimaryCtxRetain(State& state, cu::Context* context, cu::Device device) {
  state.device(device);
  required(context);
  auto& [primary, users] = state.primaryContexts[device];
  if (users++ == 0) primary = state.contexts.add(device);
  *context = primary;
}

void devicePrimaryCtxRelease(State& state, cu::Device device) {
  const auto found = state.primaryContexts.find(device);
  if (found == state.primaryContexts.end()) fail(Result::InvalidContext, "the primary context is not retained");
  if (--found->second.second != 0) return;
  destroyContext(state, state.primaryContexts.extract(found).mapped().first);
}

void ctxCreate(State& state, cu::Context* context, uint32_t /*flags*/, cu::Device device) {
  state.device(device);
  required(context);
  *context = threadState().contexts.emplace_back(state.contexts.add(device));
}

void ctxDestroy(State& state, cu::Context context) {
  const auto primary = state.primaryContexts.find(state.contexts[context]);
  if (primary != state.primaryContexts.end() && primary->second.first == context) {
    fail(Result::InvalidContext, "a primary context is released, not destroyed");
  }
  destroyContext(state, context);
  std::vector<cu::Context>& stack = threadState().contexts;
  if (!stack.empty() && stack.back() == context) stack.pop_back();
}

void ctxGetCurrent(State& /*state*/, cu::Context* context) {
  required(context) = threadState().contexts.empty() ? nullptr : threadState().contexts.back();
}

void ctxPushCurrent(State& state, cu::Context context) {
  state.contexts[context];
  threadState().contexts.push_back(context);
}

void ctxPopCurrent(State& /*state*/, cu::Context* context) {
  std::vector<cu::Context>& stack = threadState().contexts;
  if (stack.empty()) fail(Result::InvalidContext, "the thread has no current context");
  if (context != nullptr) *context = stack.back();
  stack.pop_back();
}

void ctxGetDevice(State& state, cu::Device* device) { required(device) = state.contexts[state.currentContext()]; }

void ctxGetId(State& state, cu::Context context, uint64_t* id) {
  if (context == nullptr) context = state.currentContext();
  state.contexts[context];
  required(id) = state.contexts.number(context);
}

void memAlloc(State& state, cu::DevicePointer* address, size_t bytes) {
  state.currentContext();
  state.refuseDuringCapture();
  required(address);
  *address = state.machine.memory.allocate(bytes);
}

void memFree(State& state, cu::DevicePointer address) {
  state.refuseDuringCapture();
  // The memory goes even if queued work faults.
  try {
    state.synchronise();
  } catch (const Fault&) {
    state.machine.memory.release(address);
    throw;
  }
  state.machine.memory.release(address);
}

uint8_t* deviceBytes(State& state, cu::DevicePointer address, size_t bytes) {
  if (state.machine.memory.find(address, bytes, true) == nullptr) {
    fail(Result::InvalidValue, "the ", bytes, " bytes at ", hex(address), " are not in one allocation");
  }
  return hostPointer(address);
}

void prepareCopy(State& state) {
  state.currentContext();
  state.refuseDuringCapture();
  state.synchronise();
}

void memcpyHtoD(State& state, cu::DevicePointer to, const void* from, size_t bytes) {
  prepareCopy(state);
  if (bytes != 0) std::memmove(deviceBytes(state, to, bytes), &required(static_cast<const uint8_t*>(from)), bytes);
}

void memcpyDtoH(State& state, void* to, cu::DevicePointer from, size_t bytes) {
  prepareCopy(state);
  if (bytes != 0) std::memmove(&required(static_cast<uint8_t*>(to)), deviceBytes(state, from, bytes), bytes);
}

void memcpyDtoHAsync(State& state, void* to, cu::DevicePointer from, size_t bytes, cu::Stream stream) {
  state.currentContext();
  deviceBytes(state, from, bytes);
  auto* const target = &required(static_cast<uint8_t*>(to));
  state.submit(stream, {.action = [=, &state] { std::memmove(target, deviceBytes(state, from, bytes), bytes); }});
}

void pointerGetAttribute(State& state, void* value, cu::PointerAttribute attribute, cu::DevicePointer address) {
  if (attribute != cu::PointerAttribute::DevicePointer) {
    fail(Result::InvalidValue, "pointer attribute ", static_cast<int>(attribute), " is not simulated");
  }
  deviceBytes(state, address, 1);
  required(static_cast<cu::DevicePointer*>(value)) = address;
}

void memsetD8Async(State& state, cu::DevicePointer to, uint8_t value, size_t bytes, cu::Stream stream) {
  state.currentContext();
  if (bytes == 0) return;
  deviceBytes(state, to, bytes);
  state.submit(stream, {.action = [=, &state] { std::memset(deviceBytes(state, to, bytes), value, bytes); }});
}

}  // namespace

void addDeviceEntries(cu::Driver& table) {
  WARPSMITH_SIM_ENTRY(table, init);
  WARPSMITH_SIM_ENTRY(table, driverGetVersion);
  WARPSMITH_SIM_ENTRY(table, deviceGetCount);
  WARPSMITH_SIM_ENTRY(table, deviceGet);
  WARPSMITH_SIM_ENTRY(table, deviceGetName);
  WARPSMITH_SIM_ENTRY(table, deviceGetAttribute);
  WARPSMITH_SIM_ENTRY(table, devicePrimaryCtxRetain);
  WARPSMITH_SIM_ENTRY(table, devicePrimaryCtxRelease);
  WARPSMITH_SIM_ENTRY(table, ctxCreate);
  WARPSMITH_SIM_ENTRY(table, ctxDestroy);
  WARPSMITH_SIM_ENTRY(table, ctxGetCurrent);
  WARPSMITH_SIM_ENTRY(table, ctxPushCurrent);
  WARPSMITH_SIM_ENTRY(table, ctxPopCurrent);
  WARPSMITH_SIM_ENTRY(table, ctxGetDevice);
  WARPSMITH_SIM_ENTRY(table, ctxGetId);
  WARPSMITH_SIM_ENTRY(table, memAlloc);
  WARPSMITH_SIM_ENTRY(table, memFree);
  WARPSMITH_SIM_ENTRY(table, memcpyHtoD);
  WARPSMITH_SIM_ENTRY(table, memcpyDtoH);
  WARPSMITH_SIM_ENTRY(table, memcpyDtoHAsync);
  WARPSMITH_SIM_ENTRY(table, pointerGetAttribute);
  WARPSMITH_SIM_ENTRY(table, memsetD8Async);
}

}  // namespace warpsmith::sim
