// The CUDA driver, opened at run time. Every symbol newer than CUDA 9 may be null.
#pragma once

#include <cuda.h>

#include "base/hooks.hpp"

// cuda.h's macros turn these names into the versioned symbols that its declarations describe.
#define COOP_DRIVER_FUNCTIONS(X)                 \
  X(cuLaunchKernel)                              \
  X(cuLaunchCooperativeKernel)                   \
  X(cuLaunchKernelEx)                            \
  X(cuDriverGetVersion)                          \
  X(cuGetErrorString)                            \
  X(cuCtxGetCurrent)                             \
  X(cuCtxPushCurrent)                            \
  X(cuCtxPopCurrent)                             \
  X(cuDeviceGetCount)                            \
  X(cuDevicePrimaryCtxGetState)                  \
  X(cuDevicePrimaryCtxRetain)                    \
  X(cuDevicePrimaryCtxRelease)                   \
  X(cuPointerGetAttribute)                       \
  X(cuMemAlloc)                                  \
  X(cuMemGetInfo)                                \
  X(cuMemGetAddressRange)                        \
  X(cuMemHostAlloc)                              \
  X(cuMemsetD8Async)                             \
  X(cuMemcpyHtoDAsync)                           \
  X(cuMemcpyDtoHAsync)                           \
  X(cuUserObjectCreate)                          \
  X(cuUserObjectRelease)                         \
  X(cuGraphRetainUserObject)                     \
  X(cuCtxGetId)                                  \
  X(cuCtxGetDevResource)                         \
  X(cuCtxSynchronize)                            \
  X(cuFuncGetAttribute)                          \
  X(cuFuncSetAttribute)                          \
  X(cuFuncGetName)                               \
  X(cuFuncGetParamInfo)                          \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor) \
  X(cuOccupancyMaxPotentialBlockSize)            \
  X(cuOccupancyMaxActiveClusters)                \
  X(cuOccupancyMaxPotentialClusterSize)          \
  X(cuEventCreate)                               \
  X(cuEventRecord)                               \
  X(cuEventSynchronize)                          \
  X(cuEventQuery)                                \
  X(cuEventDestroy)                              \
  X(cuStreamCreate)                              \
  X(cuStreamDestroy)                             \
  X(cuStreamWaitEvent)                           \
  X(cuStreamSynchronize)                         \
  X(cuStreamQuery)                               \
  X(cuStreamGetId)                               \
  X(cuStreamGetFlags)                            \
  X(cuMemHostRegister)                           \
  X(cuMemHostGetDevicePointer)                   \
  X(cuStreamGetCtx)                              \
  X(cuThreadExchangeStreamCaptureMode)           \
  X(cuStreamBeginCapture)                        \
  X(cuStreamBeginCaptureToGraph)                 \
  X(cuGraphConditionalHandleCreate)              \
  X(cuGraphAddNode)                              \
  X(cuGraphAddChildGraphNode)                    \
  X(cuGraphChildGraphNodeGetGraph)               \
  X(cuGraphNodeFindInClone)                      \
  X(cuStreamEndCapture)                          \
  X(cuStreamGetCaptureInfo)                      \
  X(cuGraphGetNodes)                             \
  X(cuGraphGetEdges)                             \
  X(cuGraphNodeGetType)                          \
  X(cuGraphKernelNodeGetAttribute)               \
  X(cuGraphMemcpyNodeGetParams)                  \
  X(cuGraphMemsetNodeGetParams)                  \
  X(cuGraphInstantiateWithFlags)                 \
  X(cuGraphUpload)                               \
  X(cuGraphLaunch)                               \
  X(cuGraphExecDestroy)                          \
  X(cuGraphDestroy)

namespace coop {

struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declarator
#define COOP_DECLARE(name) decltype(&::name) name = nullptr;
  COOP_DRIVER_FUNCTIONS(COOP_DECLARE)
#undef COOP_DECLARE

  // Earlier forms, which cuda.h no longer declares. They keep graphs working from CUDA 11.4.
  CUresult (*cuStreamGetCaptureInfo_v2)(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                                        const CUgraphNode**, size_t*) = nullptr;
  CUresult (*cuGraphGetEdges_v1)(CUgraph, CUgraphNode*, CUgraphNode*, size_t*) = nullptr;
  CUresult (*cuGraphKernelNodeGetParams_v1)(CUgraphNode, CUDA_KERNEL_NODE_PARAMS_v1*) = nullptr;
  CUresult (*cuGraphKernelNodeSetParams_v1)(CUgraphNode,
                                            const CUDA_KERNEL_NODE_PARAMS_v1*) = nullptr;
  CUresult (*cuGraphExecKernelNodeSetParams_v1)(CUgraphExec, CUgraphNode,
                                                const CUDA_KERNEL_NODE_PARAMS_v1*) = nullptr;
  CUresult (*cuStreamUpdateCaptureDependencies_v1)(CUstream, CUgraphNode*, size_t,
                                                   unsigned) = nullptr;
  CUresult (*cuGraphExecUpdate_v1)(CUgraphExec, CUgraph, CUgraphNode*,
                                   CUgraphExecUpdateResult*) = nullptr;
};

extern Driver driver;

// Returns the driver's version, as in 12040.
int open_driver();

[[noreturn, gnu::cold]] void fail_in_driver(const char* function, CUresult result);

inline void check(const char* function, CUresult result) {
  if (result != CUDA_SUCCESS) fail_in_driver(function, result);
}

template <class Function>
Function require(const char* name, Function function) {
  if (function == nullptr) {
    fail(hooks.UnsupportedError, "this CUDA driver has no %s: update the driver", name);
  }
  return function;
}

// Calls the driver, and raises what PyCUDA would raise for its result.
#define COOP_CHECKED(function, ...) \
  ::coop::check(#function, ::coop::require(#function, ::coop::driver.function)(__VA_ARGS__))

// Python holds the driver's handles as integers.
using Handle = uintptr_t;

template <class Pointer>
Pointer from_handle(Handle handle) {
  return reinterpret_cast<Pointer>(handle);  // NOLINT(performance-no-int-to-ptr)
}

inline Handle to_handle(const void* pointer) { return reinterpret_cast<Handle>(pointer); }

// PyCUDA's default stream, 0, is the legacy one.
inline bool is_legacy(CUstream stream) { return to_handle(stream) <= 1; }

inline bool is_same_stream(CUstream first, CUstream second) {
  return first == second || (is_legacy(first) && is_legacy(second));
}

// The legacy stream, or this thread's default one. Either belongs to the current context.
inline bool is_default(CUstream stream) {
  return to_handle(stream) <= to_handle(CU_STREAM_PER_THREAD);
}

}  // namespace coop
