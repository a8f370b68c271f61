#include "tests/unit/simulator/device.h"

#include <stdexcept>
#include <utility>

namespace warpsmith::sim::test {
namespace {

void require(const std::string& error) {
  if (!error.empty()) throw std::runtime_error(error);
}

}  // namespace

std::string kernelWith(const std::string& body, const std::string& target) {
  return std::string(target.starts_with("sm_1") ? ".version 8.8" : ".version 8.4") + "\n.target " + target + R"(
.address_size 64
.extern .shared .align 1024 .b8 dynamic[];
.visible .entry k(.param .align 64 .b8 map[128], .param .u64 in, .param .u64 out, .param .u64 arg) {
  .reg .b64 %in, %out, %arg, %map, %mine, %x<16>; .reg .b32 %t, %block, %s, %r<200>; .reg .b16 %h<8>; .reg .pred %p<8>;
  ld.param.u64 %in, [in]; ld.param.u64 %out, [out]; ld.param.u64 %arg, [arg];
  mov.b64 %map, map; cvta.param.u64 %map, %map;
  mov.u32 %t, %tid.x; mov.u32 %block, %ctaid.x; mov.u32 %s, dynamic;
  mov.u32 %r0, %ntid.x; mad.lo.u32 %r0, %r0, %block, %t; mad.wide.u32 %mine, %r0, 4, %out;
)" + body +
         "\n}\n";
}

Device::Device(const cu::Driver& driver) : driver(driver) {
  cu::Context context = nullptr;
  check(driver.devicePrimaryCtxRetain(&context, 0));
  check(driver.ctxPushCurrent(context));
}

Device::~Device() {
  for (const cu::Stream stream : streams_) driver.streamDestroy(stream);
  for (const cu::DevicePointer address : allocations_) driver.memFree(address);
  for (const cu::Library library : libraries_) driver.libraryUnload(library);
  cu::Context context = nullptr;
  driver.ctxPopCurrent(&context);
  driver.devicePrimaryCtxRelease(0);
}

std::string Device::describe(cu::Result result) const {
  if (result == cu::Result::Success) return {};
  return std::to_string(static_cast<int>(result)) + ": " +
         (driver.errorDetail != nullptr ? driver.errorDetail() : "CUDA error");
}

void Device::check(cu::Result result) const { require(describe(result)); }

cu::DevicePointer Device::allocate(size_t bytes) {
  cu::DevicePointer address = 0;
  check(driver.memAlloc(&address, bytes));
  return allocations_.emplace_back(address);
}

cu::DevicePointer Device::upload(const Bytes& bytes) {
  const cu::DevicePointer address = allocate(bytes.size());
  check(driver.memcpyHtoD(address, bytes.data(), bytes.size()));
  return address;
}

Bytes Device::download(cu::DevicePointer address, size_t bytes) {
  Bytes copy(bytes);
  check(driver.memcpyDtoH(copy.data(), address, bytes));
  return copy;
}

cu::Stream Device::stream() {
  cu::Stream stream = nullptr;
  check(driver.streamCreate(&stream, cu::kStreamNonBlocking));
  return streams_.emplace_back(stream);
}

cu::TensorMap Device::tensorMap(cu::DevicePointer address, cu::TensorMapType type, const std::vector<uint64_t>& sizes,
                                const std::vector<uint64_t>& strides, const std::vector<uint32_t>& box,
                                cu::TensorMapSwizzle swizzle) {
  cu::TensorMap map{};
  const std::vector<uint32_t> ones(sizes.size(), 1);
  check(driver.tensorMapEncodeTiled(&map, type, sizes.size(), reinterpret_cast<void*>(address), sizes.data(),
                                    strides.data(), box.data(), ones.data(), cu::TensorMapInterleave::None, swizzle,
                                    cu::TensorMapL2Promotion::None, cu::TensorMapFill::Zero));
  // A copy, since GCC for aarch64 does not align the place of a returned value.
  return std::as_const(map);
}

std::string Device::launch(const Job& run) {
  cu::Library library = nullptr;
  const cu::Result loaded = driver.libraryLoadData(&library, run.ptx.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  if (loaded != cu::Result::Success) return describe(loaded);
  libraries_.push_back(library);
  cu::Kernel kernel = nullptr;
  cu::Function function = nullptr;
  check(driver.libraryGetKernel(&kernel, library, "k"));
  check(driver.kernelGetFunction(&function, kernel));
  check(driver.funcSetAttribute(function, cu::FunctionAttribute::MaxDynamicSharedSizeBytes,
                                static_cast<int32_t>(run.sharedBytes)));

  std::vector<cu::LaunchAttribute> attributes;
  if (run.cluster > 1) attributes.push_back({cu::LaunchAttributeId::ClusterDimension, {run.cluster, 1, 1}});
  if (run.dependent) attributes.push_back({cu::LaunchAttributeId::ProgrammaticStreamSerialization, {1}});
  const cu::LaunchConfig config{{run.blocks}, {run.threads},     run.sharedBytes,
                                run.stream,   attributes.data(), static_cast<uint32_t>(attributes.size())};
  Job copy = run;
  void* arguments[] = {&copy.map, &copy.in, &copy.out, &copy.arg};
  return describe(driver.launchKernelEx(&config, function, arguments, nullptr));
}

std::string Device::synchronise() { return describe(driver.streamSynchronize(nullptr)); }

std::string Device::run(const Job& run) {
  const std::string error = launch(run);
  return error.empty() ? synchronise() : error;
}

Words Device::results(Job run) {
  const size_t count = size_t{run.threads} * run.blocks;
  run.out = allocate(4 * count);
  require(this->run(run));
  return words(run.out, count);
}

}  // namespace warpsmith::sim::test
