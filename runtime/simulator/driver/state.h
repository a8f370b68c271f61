// Everything that the simulated driver remembers. One lock guards all of it.
#pragma once

#include <map>
#include <mutex>
#include <new>

#include "runtime/simulator/fault.h"
#include "runtime/simulator/machine/machine.h"
#include "runtime/simulator/simulator.h"

namespace warpsmith::sim {

/// Objects behind opaque handles. A handle is never used twice, so a stale one is an error and not a crash.
template <class Handle, class Object>
class Handles {
 public:
  explicit Handles(const char* kind, Result invalid = Result::InvalidHandle) : kind_(kind), invalid_(invalid) {}

  Handle add(Object object) {
    objects_.emplace(next_, std::move(object));
    return reinterpret_cast<Handle>(next_++);
  }
  bool contains(Handle handle) const { return objects_.contains(number(handle)); }
  Object& operator[](Handle handle) {
    if (!contains(handle)) fail(invalid_, "the ", kind_, " does not exist, or no longer");
    return objects_.at(number(handle));
  }
  void remove(Handle handle) {
    (*this)[handle];
    objects_.erase(number(handle));
  }
  template <class Condition>
  void removeIf(Condition condition) {
    std::erase_if(objects_, [&](const auto& entry) { return condition(entry.second); });
  }
  size_t size() const { return objects_.size(); }
  static uintptr_t number(Handle handle) { return reinterpret_cast<uintptr_t>(handle); }

 private:
  const char* kind_;
  Result invalid_;
  std::map<uintptr_t, Object> objects_;
  /// Above the handles that CUDA gives to its default streams.
  uintptr_t next_ = 16;
};

struct KernelState {
  cu::Library library;
  std::shared_ptr<const Module> module;
  const Kernel* kernel;
  std::map<cu::Context, cu::Function> functions;
};

struct FunctionState {
  cu::Kernel kernel;
  cu::Library library;
  cu::Context context;
  FunctionLimits limits;
};

struct StreamState {
  /// Small, since it names the stream in messages. The default stream has 0.
  uint32_t number;
  cu::Context context;
  std::optional<std::vector<Work>> captured;
  bool captureInvalidated = false;
};

struct LibraryState {
  std::shared_ptr<const Module> module;
  std::map<const Kernel*, cu::Kernel> kernels;
};

struct CallRecord {
  uint64_t count = 0;
  /// By the number of the call.
  std::map<uint64_t, Result> failures;
};

struct State {
  State();
  /// Takes the defaults, or what the environment asks for.
  void resetOptions();

  const DeviceOptions& device(cu::Device ordinal) const;
  /// Faults unless the thread has a live one.
  cu::Context currentContext();
  const DeviceOptions& currentDevice() { return device(contexts[currentContext()]); }

  /// Null for a default stream.
  StreamState* findStream(cu::Stream stream);
  void submit(cu::Stream stream, Work work);
  /// Runs the work of all streams.
  void synchronise() { machine.run(instructionLimit); }
  /// Fails, and spoils the capture, if this thread is capturing in a mode that forbids unsafe calls.
  void refuseDuringCapture();

  std::mutex mutex;
  Machine machine;
  std::vector<DeviceOptions> devices;
  uint64_t instructionLimit = 0;
  std::map<std::string, CallRecord, std::less<>> calls;

  Handles<cu::Context, cu::Device> contexts{"context", Result::InvalidContext};
  /// With the number of times that each is retained.
  std::map<cu::Device, std::pair<cu::Context, uint64_t>> primaryContexts;
  Handles<cu::Library, LibraryState> libraries{"library"};
  Handles<cu::Kernel, KernelState> kernels{"kernel"};
  Handles<cu::Function, FunctionState> functions{"function"};
  Handles<cu::Stream, StreamState> streams{"stream"};
  std::vector<bool> streamNumbersInUse{true};
  /// The time of the last record, once it has happened.
  Handles<cu::Event, std::shared_ptr<std::optional<uint64_t>>> events{"event"};
  Handles<cu::Graph, std::vector<Work>> graphs{"graph"};
  Handles<cu::GraphExec, std::vector<Work>> executables{"executable graph"};
};

struct ThreadState {
  std::vector<cu::Context> contexts;
  std::vector<Region> declaredRanges;
  std::string errorDetail;
  cu::CaptureMode captureMode = cu::CaptureMode::Global;
  /// The stream that it captures in a mode other than relaxed.
  cu::Stream strictCapture = nullptr;
};

State& state();
ThreadState& threadState();

/// Runs the body of a driver call under the lock, and turns its faults into a result.
Result guarded(std::string_view function, const std::function<void(State&)>& body);

template <class T>
T& required(T* pointer) {
  if (pointer == nullptr) fail(Result::InvalidValue, "an argument is null");
  return *pointer;
}

/// Makes an entry of the driver table from `void function(State&, Arguments...)`.
template <auto kFunction>
struct Entry;

template <class... Arguments, void (*kFunction)(State&, Arguments...)>
struct Entry<kFunction> {
  static inline std::string_view name;

  static Result call(Arguments... arguments) {
    return guarded(name, [&](State& locked) { kFunction(locked, arguments...); });
  }
  static auto named(std::string_view function) {
    name = function;
    return call;
  }
};

/// Sets the member `function` of `table` to the local function of that name.
#define WARPSMITH_SIM_ENTRY(table, function) (table).function = Entry<function>::named(#function)

void addDeviceEntries(cu::Driver& table);
void addKernelEntries(cu::Driver& table);
void addStreamEntries(cu::Driver& table);

}  // namespace warpsmith::sim
