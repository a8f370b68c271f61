#pragma once

#include "runtime/driver/driver.h"

namespace warpsmith::cu {

/// Calls `visit(member, symbol)` for each CUDA function of the table, with the symbol that has that signature.
template <typename Visit>
constexpr void forEachSymbol(const Visit& visit) {
  visit(&Driver::init, "cuInit");
  visit(&Driver::driverGetVersion, "cuDriverGetVersion");
  visit(&Driver::getErrorString, "cuGetErrorString");
  visit(&Driver::deviceGetCount, "cuDeviceGetCount");
  visit(&Driver::deviceGet, "cuDeviceGet");
  visit(&Driver::deviceGetName, "cuDeviceGetName");
  visit(&Driver::deviceGetAttribute, "cuDeviceGetAttribute");
  visit(&Driver::devicePrimaryCtxRetain, "cuDevicePrimaryCtxRetain");
  visit(&Driver::devicePrimaryCtxRelease, "cuDevicePrimaryCtxRelease_v2");
  visit(&Driver::ctxCreate, "cuCtxCreate_v2");
  visit(&Driver::ctxDestroy, "cuCtxDestroy_v2");
  visit(&Driver::ctxGetCurrent, "cuCtxGetCurrent");
  visit(&Driver::ctxPushCurrent, "cuCtxPushCurrent_v2");
  visit(&Driver::ctxPopCurrent, "cuCtxPopCurrent_v2");
  visit(&Driver::ctxGetDevice, "cuCtxGetDevice");
  visit(&Driver::ctxGetId, "cuCtxGetId");
  visit(&Driver::libraryLoadData, "cuLibraryLoadData");
  visit(&Driver::libraryUnload, "cuLibraryUnload");
  visit(&Driver::libraryGetKernel, "cuLibraryGetKernel");
  visit(&Driver::kernelGetFunction, "cuKernelGetFunction");
  visit(&Driver::funcSetAttribute, "cuFuncSetAttribute");
  visit(&Driver::launchKernelEx, "cuLaunchKernelEx");
  visit(&Driver::tensorMapEncodeTiled, "cuTensorMapEncodeTiled");
  visit(&Driver::memAlloc, "cuMemAlloc_v2");
  visit(&Driver::memFree, "cuMemFree_v2");
  visit(&Driver::memcpyHtoD, "cuMemcpyHtoD_v2");
  visit(&Driver::memcpyDtoH, "cuMemcpyDtoH_v2");
  visit(&Driver::memcpyDtoHAsync, "cuMemcpyDtoHAsync_v2");
  visit(&Driver::pointerGetAttribute, "cuPointerGetAttribute");
  visit(&Driver::memsetD8Async, "cuMemsetD8Async");
  visit(&Driver::streamCreate, "cuStreamCreate");
  visit(&Driver::streamDestroy, "cuStreamDestroy_v2");
  visit(&Driver::streamSynchronize, "cuStreamSynchronize");
  visit(&Driver::eventCreate, "cuEventCreate");
  visit(&Driver::eventDestroy, "cuEventDestroy_v2");
  visit(&Driver::eventRecord, "cuEventRecord");
  visit(&Driver::eventSynchronize, "cuEventSynchronize");
  visit(&Driver::eventElapsedTime, "cuEventElapsedTime");
  visit(&Driver::threadExchangeStreamCaptureMode, "cuThreadExchangeStreamCaptureMode");
  visit(&Driver::streamBeginCapture, "cuStreamBeginCapture_v2");
  visit(&Driver::streamEndCapture, "cuStreamEndCapture");
  visit(&Driver::graphInstantiateWithFlags, "cuGraphInstantiateWithFlags");
  visit(&Driver::graphLaunch, "cuGraphLaunch");
  visit(&Driver::graphExecDestroy, "cuGraphExecDestroy");
  visit(&Driver::graphDestroy, "cuGraphDestroy");
}

}  // namespace warpsmith::cu
