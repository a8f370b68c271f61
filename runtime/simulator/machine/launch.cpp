#include "runtime/simulator/machine/launch.h"

#include <cstring>
#include <span>

#include "runtime/simulator/fault.h"

namespace warpsmith::sim {
namespace {

constexpr uint32_t kSharedWithoutOptIn = 48 * 1024;

std::string show(cu::Dim3 size) { return text("(", size.x, ", ", size.y, ", ", size.z, ")"); }
bool same(cu::Dim3 a, cu::Dim3 b) { return a.x == b.x && a.y == b.y && a.z == b.z; }

void checkSize(const char* what, cu::Dim3 size, cu::Dim3 limit, uint64_t mostInAll) {
  if (size.x > limit.x || size.y > limit.y || size.z > limit.z || volume(size) == 0 || volume(size) > mostInAll) {
    fail(Result::InvalidValue, "the ", what, " ", show(size), " is empty or too large");
  }
}

void checkShape(const Launch& launch, const FunctionLimits& limits) {
  const Kernel& kernel = *launch.kernel;
  checkSize("grid", launch.grid, {0x7FFFFFFF, 65535, 65535}, UINT64_MAX);
  checkSize("block", launch.block, {1024, 1024, 64}, kernel.maxThreads);
  checkSize("cluster", launch.cluster, {16, 16, 16}, kernel.target.sm < 90 ? 1 : limits.largeClusters ? 16 : 8);
  if (kernel.requiredBlock && !same(*kernel.requiredBlock, launch.block)) {
    fail(Result::InvalidValue, "the block is ", show(launch.block), ", but .reqntid is ", show(*kernel.requiredBlock));
  }
  if (kernel.requiredCluster && !same(*kernel.requiredCluster, launch.cluster)) {
    fail(Result::InvalidValue, "the cluster is ", show(launch.cluster), ", but .reqnctapercluster is ",
         show(*kernel.requiredCluster));
  }
  if (volume(launch.clusters()) * volume(launch.cluster) != volume(launch.grid)) {
    fail(Result::InvalidValue, "the cluster ", show(launch.cluster), " does not divide the grid ", show(launch.grid));
  }
  const uint32_t allowed = limits.dynamicSharedBytes.value_or(kSharedWithoutOptIn - kernel.staticSharedBytes);
  if (launch.dynamicSharedBytes > allowed) {
    fail(Result::InvalidValue, launch.dynamicSharedBytes, " bytes of dynamic shared memory are more than the ", allowed,
         " that the function allows");
  }
}

}  // namespace

Launch makeLaunch(std::shared_ptr<const Module> module, const Kernel& kernel, const FunctionLimits& limits,
                  const cu::LaunchConfig& config, void** arguments) {
  Launch launch{std::move(module), &kernel, config.grid, config.block, kernel.requiredCluster.value_or(cu::Dim3{}),
                config.sharedBytes};
  for (const cu::LaunchAttribute& attribute : std::span(config.attributes, config.attributeCount)) {
    if (attribute.id == cu::LaunchAttributeId::ClusterDimension) {
      launch.cluster = {attribute.value[0], attribute.value[1], attribute.value[2]};
    } else if (attribute.id == cu::LaunchAttributeId::ProgrammaticStreamSerialization) {
      launch.dependent = attribute.value[0] != 0;
    } else {
      fail(Result::NotSupported, "launch attribute ", static_cast<int>(attribute.id), " is not simulated");
    }
  }
  checkShape(launch, limits);

  launch.parameters.assign(kernel.parameterBytes, kPoison);
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    if (arguments == nullptr || arguments[i] == nullptr) fail(Result::InvalidValue, "argument ", i, " is missing");
    std::copy_n(static_cast<const uint8_t*>(arguments[i]), kernel.parameters[i].bytes,
                launch.parameters.begin() + kernel.parameters[i].offset);
  }
  for (const GlobalVariable& variable : launch.module->variables) {
    launch.regions.push_back(
        {reinterpret_cast<uintptr_t>(variable.data), variable.bytes, variable.writable, variable.name});
  }
  return launch;
}

}  // namespace warpsmith::sim
