#include "runtime/simulator/driver/state.h"

#include <charconv>
#include <cstdlib>
#include <cstring>

namespace warpsmith::sim {
namespace {

constexpr uint64_t kDefaultInstructionLimit = uint64_t{1} << 32;
constexpr uint64_t kMostSms = 1024;

/// A value that is not a number counts as absent.
uint64_t fromEnvironment(const char* name, uint64_t fallback) {
  if (const char* value = std::getenv(name)) std::from_chars(value, value + std::strlen(value), fallback);
  return fallback;
}

}  // namespace

State::State() { resetOptions(); }

void State::resetOptions() {
  machine.random = Random(fromEnvironment("WARPSMITH_SIM_SEED", 0));
  const uint64_t smCount = fromEnvironment("WARPSMITH_SIM_SMS", DeviceOptions().smCount);
  devices = {{.smCount = static_cast<int32_t>(std::min(std::max<uint64_t>(smCount, 1), kMostSms))}};
  instructionLimit = fromEnvironment("WARPSMITH_SIM_INSTRUCTIONS", kDefaultInstructionLimit);
  machine.rules = {};
  calls.clear();
}

const DeviceOptions& State::device(cu::Device ordinal) const {
  if (static_cast<size_t>(ordinal) >= devices.size()) fail(Result::InvalidDevice, "there is no device ", ordinal);
  return devices[ordinal];
}

cu::Context State::currentContext() {
  const std::vector<cu::Context>& stack = threadState().contexts;
  if (stack.empty()) fail(Result::InvalidContext, "the thread has no current context");
  if (!contexts.contains(stack.back())) fail(Result::ContextIsDestroyed, "the current context has been destroyed");
  return stack.back();
}

StreamState* State::findStream(cu::Stream stream) {
  constexpr uintptr_t kPerThreadStream = 2;
  return streams.number(stream) <= kPerThreadStream ? nullptr : &streams[stream];
}

void State::submit(cu::Stream handle, Work work) {
  StreamState* stream = findStream(handle);
  if (stream == nullptr || !stream->captured)
    return machine.enqueue(stream == nullptr ? 0 : stream->number, std::move(work));
  if (stream->captureInvalidated) fail(Result::StreamCaptureInvalidated, "an earlier call has spoilt the capture");
  stream->captured->push_back(std::move(work));
}

void State::refuseDuringCapture() {
  const ThreadState& thread = threadState();
  if (thread.captureMode == cu::CaptureMode::Relaxed || !streams.contains(thread.strictCapture)) return;
  streams[thread.strictCapture].captureInvalidated = true;
  fail(Result::StreamCaptureUnsupported, "the call is not allowed while a stream is captured");
}

State& state() {
  // Never destroyed, since other libraries may release objects while the process exits.
  static State& instance = *new State;
  return instance;
}

ThreadState& threadState() {
  thread_local ThreadState instance;
  return instance;
}

Result guarded(std::string_view function, const std::function<void(State&)>& body) {
  try {
    const std::scoped_lock lock(state().mutex);
    CallRecord& record = state().calls[std::string(function)];
    if (const auto failure = record.failures.extract(record.count++)) {
      fail(failure.mapped(), "a test made ", function, " fail");
    }
    body(state());
    return Result::Success;
  } catch (Fault& fault) {
    threadState().errorDetail = std::move(fault.message);
    return fault.result;
  } catch (const std::bad_alloc&) {
    threadState().errorDetail = "out of memory";
    return Result::OutOfMemory;
  }
}

}  // namespace warpsmith::sim
