#include "runtime/harness/timing.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <random>
#include <thread>

namespace warpsmith {
namespace {

constexpr size_t kMostCopies = 64;
constexpr size_t kMostCalls = 256;
/// Enough work in a graph to hide the cost of starting it.
constexpr double kGraphMicroseconds = 300;
constexpr int kReplays = 5;
/// A card that has no pause between bursts lowers its clock.
constexpr std::chrono::milliseconds kPause{5};

/// Ordinary finite values: the bits that are kept from a random word, and those that are then set.
struct BitPattern {
  uint32_t random, set;
};

BitPattern patternOf(fb::DType dtype) {
  switch (dtype) {
    case fb::DType::F32: return {0x807FFFFF, 0x3F000000};
    case fb::DType::F16: return {0x87FF87FF, 0x38003800};
    case fb::DType::BF16: return {0x81FF81FF, 0x3E003E00};
    case fb::DType::E4M3:
    case fb::DType::E5M2: return {0xBFBFBFBF, 0};
    case fb::DType::UE4M3: return {0x0F0F0F0F, 0x30303030};
    // The only i32 without a fill are scale bytes in fours.
    case fb::DType::UE8M0:
    case fb::DType::I32: return {0x03030303, 0x7C7C7C7C};
    default: return {0xFFFFFFFF, 0};
  }
}

void fillRandomly(HostTensor& tensor) {
  constexpr size_t kWords = 65521;
  const BitPattern pattern = patternOf(tensor.dtype);
  std::mt19937 generator(tensor.bytes.size());
  std::vector<uint32_t> words(kWords);
  for (uint32_t& word : words) word = (generator() & pattern.random) | pattern.set;
  for (size_t at = 0; at < tensor.bytes.size(); at += kWords * sizeof(uint32_t))
    std::memcpy(&tensor.bytes[at], words.data(), std::min(kWords * sizeof(uint32_t), tensor.bytes.size() - at));
}

void fillEvenly(HostTensor& tensor, const EvenFill& fill) {
  std::mt19937 generator(tensor.bytes.size());
  for (size_t i = 0; i < tensor.bytes.size() / sizeof(int32_t); ++i) {
    const size_t runs = i / std::max<int64_t>(fill.run, 1);
    const double steps = fill.run == 0 ? std::uniform_real_distribution<>()(generator) : static_cast<double>(runs);
    const auto value = static_cast<int32_t>(std::clamp<double>(fill.from + fill.step * steps, 0, INT32_MAX));
    std::memcpy(&tensor.bytes[i * sizeof value], &value, sizeof value);
  }
}

}  // namespace

HostTensors madeUpInputs(const Kernel& kernel, int64_t size, const std::map<std::string, EvenFill>& fills) {
  const auto frame = std::make_unique<Frame>();
  for (BoundArgument& argument : frame->arguments) argument.sizes.fill(size);
  std::ranges::copy(constantValues(kernel.stored()), frame->values.begin());
  ExpressionSet known;
  HostTensors inputs;
  for (const Argument& argument : kernel.signature().arguments()) {
    if (argument.role != fb::Role::Input || argument.optional) continue;
    Stage(kernel.stored(), argument.sizeExprs, known).evaluate(*frame);
    std::vector<int64_t> shape;
    shape.reserve(argument.sizeExprs.size());
    for (const int32_t expr : argument.sizeExprs) shape.push_back(frame->values.at(expr));
    HostTensor& tensor = inputs[argument.name] = HostTensor::zeros(argument.dtype, shape);
    if (const auto fill = fills.find(argument.name); fill != fills.end())
      fillEvenly(tensor, fill->second);
    else
      fillRandomly(tensor);
  }
  return inputs;
}

Stopwatch::~Stopwatch() {
  if (graph_ != nullptr) driver_.graphExecDestroy(graph_);
  if (start_ != nullptr) driver_.eventDestroy(start_);
  if (end_ != nullptr) driver_.eventDestroy(end_);
  if (stream_ != nullptr) driver_.streamDestroy(stream_);
}

absl::Status Stopwatch::load(const Kernel& kernel, const HostTensors& inputs) {
  WARPSMITH_TRY(session_.open());
  WARPSMITH_TRY(check(driver_, driver_.streamCreate(&stream_, 0), "cuStreamCreate"));
  WARPSMITH_TRY(check(driver_, driver_.eventCreate(&start_, 0), "cuEventCreate"));
  WARPSMITH_TRY(check(driver_, driver_.eventCreate(&end_, 0), "cuEventCreate"));
  options_.stream = stream_;

  int32_t cacheBytes = 0;
  if (session_.device().device_type == kDLCUDA) {
    WARPSMITH_TRY(check(
        driver_, driver_.deviceGetAttribute(&cacheBytes, cu::DeviceAttribute::L2CacheSize, session_.device().device_id),
        "cuDeviceGetAttribute"));
  }
  size_t bytes = 1;
  for (const auto& [name, tensor] : inputs) bytes += tensor.bytes.size();
  while (copies_.size() < std::min(2 * static_cast<size_t>(cacheBytes) / bytes + 1, kMostCopies))
    WARPSMITH_TRY(copies_.emplace_back(kernel, session_).upload(inputs));
  return absl::OkStatus();
}

absl::Status Stopwatch::capture(const Kernel& kernel, size_t calls) {
  if (graph_ != nullptr) driver_.graphExecDestroy(std::exchange(graph_, nullptr));
  WARPSMITH_TRY(
      check(driver_, driver_.streamBeginCapture(stream_, cu::CaptureMode::ThreadLocal), "cuStreamBeginCapture"));
  absl::Status status;
  for (size_t i = 0; i < calls && status.ok(); ++i)
    status = kernel.launch(copies_[i % copies_.size()].values(), options_);
  cu::Graph graph = nullptr;
  status.Update(check(driver_, driver_.streamEndCapture(stream_, &graph), "cuStreamEndCapture"));
  if (status.ok()) status = check(driver_, driver_.graphInstantiateWithFlags(&graph_, graph, 0), "cuGraphInstantiate");
  if (graph != nullptr) driver_.graphDestroy(graph);
  return status;
}

/// An untimed replay goes first, so that the timed one does not wait for the host.
absl::StatusOr<double> Stopwatch::replay() {
  for (const cu::Event event : {start_, end_}) {
    WARPSMITH_TRY(check(driver_, driver_.graphLaunch(graph_, stream_), "cuGraphLaunch"));
    WARPSMITH_TRY(check(driver_, driver_.eventRecord(event, stream_), "cuEventRecord"));
  }
  float milliseconds = 0;
  WARPSMITH_TRY(check(driver_, driver_.eventSynchronize(end_), "the kernel"));
  WARPSMITH_TRY(check(driver_, driver_.eventElapsedTime(&milliseconds, start_, end_), "cuEventElapsedTime"));
  return milliseconds * 1e3;
}

absl::StatusOr<double> Stopwatch::microseconds(const Kernel& kernel) {
  WARPSMITH_TRY(kernel.prepare(session_.device()));
  WARPSMITH_TRY_ASSIGN(const LaunchPlan plan, kernel.plan(copies_.front().values(), options_));
  if (plan.workspaceBytes > options_.workspace_bytes) {
    WARPSMITH_TRY_ASSIGN(options_.workspace, session_.allocate(plan.workspaceBytes));
    options_.workspace_bytes = plan.workspaceBytes;
  }
  size_t calls = copies_.size();
  WARPSMITH_TRY(capture(kernel, calls));
  WARPSMITH_TRY_ASSIGN(const double once, replay());
  // The simulator's clock counts work, so one run says all.
  if (session_.device().device_type != kDLCUDA) return once;

  calls *= static_cast<size_t>(
      std::clamp(kGraphMicroseconds / once, 1.0, static_cast<double>(kMostCalls) / static_cast<double>(calls)));
  WARPSMITH_TRY(capture(kernel, calls));
  std::this_thread::sleep_for(kPause);
  std::array<double, kReplays> times{};
  for (double& time : times) {
    WARPSMITH_TRY_ASSIGN(time, replay());
  }
  std::ranges::sort(times);
  return times[kReplays / 2] / static_cast<double>(calls);
}

}  // namespace warpsmith
