#include "base/context.hpp"

#include <pthread.h>

#include "base/pycuda_objects.hpp"

namespace coop {
namespace {

void exchange_capture_mode(CUstreamCaptureMode& mode) {
  if (driver.cuThreadExchangeStreamCaptureMode != nullptr) {
    driver.cuThreadExchangeStreamCaptureMode(&mode);
  }
}

}  // namespace

CUcontext context_of(CUstream stream) {
  CUcontext context = nullptr;
  // Any question about the default stream would invalidate the capture of a blocking one.
  if (!is_default(stream)) COOP_CHECKED(cuStreamGetCtx, stream, &context);
  return context;
}

CUcontext current_context_handle() {
  CUcontext context = nullptr;
  COOP_CHECKED(cuCtxGetCurrent, &context);
  return context;
}

bool is_blocking(CUstream stream) {
  unsigned flags = CU_STREAM_DEFAULT;
  if (!is_default(stream)) COOP_CHECKED(cuStreamGetFlags, stream, &flags);
  return (flags & CU_STREAM_NON_BLOCKING) == 0 && !is_legacy(stream);
}

unsigned fork_count() {
  static unsigned count = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count;
}

OwningContext::OwningContext(PyObject* context) : object_(borrow(context)), forks_(fork_count()) {
  if (!is_instance(context, hooks.Context))
    fail(PyExc_TypeError, "expected a pycuda.driver.Context");
  handle_ = context_handle(context);
}

bool OwningContext::is_inherited() const { return forks_ != fork_count(); }

bool OwningContext::is_usable() const { return !is_inherited() && context_is_alive(object()); }

CleanUpScope::CleanUpScope(CUcontext context) {
  exchange_capture_mode(mode_);
  CUcontext current = nullptr;
  if (context != nullptr && driver.cuCtxGetCurrent(&current) == CUDA_SUCCESS &&
      current != context) {
    pushed_ = driver.cuCtxPushCurrent(context) == CUDA_SUCCESS;
  }
}

CleanUpScope::~CleanUpScope() {
  CUcontext popped = nullptr;
  if (pushed_) driver.cuCtxPopCurrent(&popped);
  exchange_capture_mode(mode_);
}

}  // namespace coop
