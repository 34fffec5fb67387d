// The context of a driver object that we own. It may be detached before that object is dropped.
#pragma once

#include <utility>

#include "base/driver.hpp"
#include "base/threads.hpp"

namespace coop {

// Null for a default stream, whose context is the current one.
CUcontext context_of(CUstream stream);

CUcontext current_context_handle();

// Whether `stream` and the legacy stream wait for each other.
bool is_blocking(CUstream stream);

// It grows by one in each forked child.
unsigned fork_count();

class OwningContext {
 public:
  // `context` is a pycuda.driver.Context.
  explicit OwningContext(PyObject* context);

  PyObject* object() const { return object_.get(); }
  CUcontext handle() const { return handle_; }

  // In a forked child, any use of the parent's driver objects may crash.
  bool is_inherited() const;
  bool is_usable() const;

 private:
  Ref object_;
  CUcontext handle_;
  unsigned forks_;
};

// For clean-up at a time that the program did not choose. It makes the context current, and lets
// this thread call what would otherwise invalidate another library's capture.
class CleanUpScope {
 public:
  explicit CleanUpScope(const OwningContext& context)
      : CleanUpScope(context.is_usable() ? context.handle() : nullptr) {}
  explicit CleanUpScope(CUcontext context);  // Null leaves the current one.
  ~CleanUpScope();
  CleanUpScope(const CleanUpScope&) = delete;
  CleanUpScope& operator=(const CleanUpScope&) = delete;

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool pushed_ = false;
};

// A driver object that is destroyed with this one, unless its context has gone.
template <class Pointer, CUresult (*Driver::*destroy)(Pointer)>
class Owned {
 public:
  explicit Owned(OwningContext owner) : context(std::move(owner)) {}
  ~Owned() {
    // A context that a kernel has killed refuses, and there is nobody to tell.
    if (handle != nullptr && context.is_usable()) (driver.*destroy)(handle);
  }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;

  // For an object whose destruction waits for the device.
  void destroy_without_gil() {
    Pointer dying = std::exchange(handle, nullptr);
    if (dying == nullptr || !context.is_usable()) return;
    const WithoutGil unlocked;
    (driver.*destroy)(dying);
  }

  const OwningContext context;
  Pointer handle = nullptr;
};

using OwnedStream = Owned<CUstream, &Driver::cuStreamDestroy>;
using OwnedEvent = Owned<CUevent, &Driver::cuEventDestroy>;
using OwnedGraph = Owned<CUgraph, &Driver::cuGraphDestroy>;
using OwnedExecutable = Owned<CUgraphExec, &Driver::cuGraphExecDestroy>;

}  // namespace coop
