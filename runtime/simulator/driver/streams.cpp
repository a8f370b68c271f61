// The driver's streams, events and graphs. Work waits in its stream until the host synchronises with anything.
#include <algorithm>

#include "runtime/simulator/driver/state.h"

namespace warpsmith::sim {
namespace {

void streamCreate(State& state, cu::Stream* stream, uint32_t /*flags*/) {
  const cu::Context context = state.currentContext();
  required(stream);
  std::vector<bool>& used = state.streamNumbersInUse;
  const auto number = static_cast<uint32_t>(std::find(used.begin(), used.end(), false) - used.begin());
  used.resize(std::max<size_t>(used.size(), number + 1));
  used[number] = true;
  *stream = state.streams.add({number, context});
}

void streamDestroy(State& state, cu::Stream stream) {
  state.streamNumbersInUse[state.streams[stream].number] = false;
  state.streams.remove(stream);
  state.synchronise();
}

void streamSynchronize(State& state, cu::Stream handle) {
  StreamState* stream = state.findStream(handle);
  if (stream != nullptr && stream->captured) {
    stream->captureInvalidated = true;
    fail(Result::StreamCaptureUnsupported, "a stream cannot be synchronised while it is captured");
  }
  state.synchronise();
}

void eventCreate(State& state, cu::Event* event, uint32_t /*flags*/) {
  state.currentContext();
  required(event);
  *event = state.events.add(std::make_shared<std::optional<uint64_t>>());
}

void eventDestroy(State& state, cu::Event event) { state.events.remove(event); }

void eventRecord(State& state, cu::Event event, cu::Stream stream) {
  state.submit(stream, {.action = [&state, time = state.events[event]] { *time = state.machine.nanoseconds(); }});
}

void eventSynchronize(State& state, cu::Event event) {
  state.events[event];
  state.synchronise();
}

void eventElapsedTime(State& state, float* milliseconds, cu::Event start, cu::Event end) {
  state.synchronise();
  const std::optional<uint64_t> from = *state.events[start], to = *state.events[end];
  if (!from || !to) fail(Result::InvalidHandle, "an event has not been recorded");
  required(milliseconds) = static_cast<float>(static_cast<int64_t>(*to - *from)) * 1e-6F;
}

void threadExchangeStreamCaptureMode(State& /*state*/, cu::CaptureMode* mode) {
  std::swap(required(mode), threadState().captureMode);
}

void streamBeginCapture(State& state, cu::Stream handle, cu::CaptureMode mode) {
  StreamState* stream = state.findStream(handle);
  if (stream == nullptr) fail(Result::StreamCaptureUnsupported, "the default stream cannot be captured");
  if (stream->captured) fail(Result::InvalidValue, "the stream is being captured already");
  stream->captured.emplace();
  if (mode != cu::CaptureMode::Relaxed) threadState().strictCapture = handle;
}

void streamEndCapture(State& state, cu::Stream handle, cu::Graph* graph) {
  required(graph) = nullptr;
  StreamState& stream = state.streams[handle];
  if (!stream.captured) fail(Result::InvalidValue, "the stream is not being captured");
  std::vector<Work> work = *std::exchange(stream.captured, std::nullopt);
  if (threadState().strictCapture == handle) threadState().strictCapture = nullptr;
  if (std::exchange(stream.captureInvalidated, false)) {
    fail(Result::StreamCaptureInvalidated, "an earlier call has spoilt the capture");
  }
  *graph = state.graphs.add(std::move(work));
}

void graphInstantiateWithFlags(State& state, cu::GraphExec* executable, cu::Graph graph, uint64_t /*flags*/) {
  required(executable);
  *executable = state.executables.add(state.graphs[graph]);
}

void graphLaunch(State& state, cu::GraphExec executable, cu::Stream stream) {
  const std::vector<Work>& items = state.executables[executable];
  // Nothing in a graph overlaps the work before it or after it.
  const Work boundary{.action = [] {}};
  state.submit(stream, boundary);
  for (const Work& work : items) state.submit(stream, work);
  state.submit(stream, boundary);
}

void graphExecDestroy(State& state, cu::GraphExec executable) { state.executables.remove(executable); }

void graphDestroy(State& state, cu::Graph graph) { state.graphs.remove(graph); }

}  // namespace

void addStreamEntries(cu::Driver& table) {
  WARPSMITH_SIM_ENTRY(table, streamCreate);
  WARPSMITH_SIM_ENTRY(table, streamDestroy);
  WARPSMITH_SIM_ENTRY(table, streamSynchronize);
  WARPSMITH_SIM_ENTRY(table, eventCreate);
  WARPSMITH_SIM_ENTRY(table, eventDestroy);
  WARPSMITH_SIM_ENTRY(table, eventRecord);
  WARPSMITH_SIM_ENTRY(table, eventSynchronize);
  WARPSMITH_SIM_ENTRY(table, eventElapsedTime);
  WARPSMITH_SIM_ENTRY(table, threadExchangeStreamCaptureMode);
  WARPSMITH_SIM_ENTRY(table, streamBeginCapture);
  WARPSMITH_SIM_ENTRY(table, streamEndCapture);
  WARPSMITH_SIM_ENTRY(table, graphInstantiateWithFlags);
  WARPSMITH_SIM_ENTRY(table, graphLaunch);
  WARPSMITH_SIM_ENTRY(table, graphExecDestroy);
  WARPSMITH_SIM_ENTRY(table, graphDestroy);
}

}  // namespace warpsmith::sim
