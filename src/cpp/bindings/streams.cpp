// Contexts and streams by handle, since PyCUDA cannot wrap those of other libraries.
#include "launch/streams.hpp"

#include "base/context.hpp"
#include "base/pycuda_objects.hpp"
#include "base/threads.hpp"
#include "bindings/exports.hpp"

namespace coop {
namespace {

Handle current_context() { return to_handle(current_context_handle()); }

Handle any_stream_handle(const py::object& stream) {
  return to_handle(resolve_stream(stream.ptr()));
}

Handle stream_context(Handle stream) {
  CUcontext context = nullptr;
  COOP_CHECKED(cuStreamGetCtx, from_handle<CUstream>(stream), &context);
  return to_handle(context);
}

void synchronize_stream(Handle stream) {
  const auto synchronize = require("cuStreamSynchronize", driver.cuStreamSynchronize);
  CUresult result = CUDA_SUCCESS;
  {
    const WithoutGil unlocked;
    result = synchronize(from_handle<CUstream>(stream));
  }
  check("cuStreamSynchronize", result);
}

void record_event(const py::object& event, Handle stream) {
  if (!is_instance(event.ptr(), hooks.Event)) fail(PyExc_TypeError, "expected an Event");
  COOP_CHECKED(cuEventRecord, event_handle(event.ptr()), from_handle<CUstream>(stream));
}

void order_handles(Handle first, Handle second) {
  order_streams(from_handle<CUstream>(first), from_handle<CUstream>(second));
}

}  // namespace

void export_streams() {
  py::def("current_context", current_context);
  py::def("stream_handle", any_stream_handle);
  py::def("is_blocking", +[](Handle stream) { return is_blocking(from_handle<CUstream>(stream)); });
  py::def("stream_context", stream_context);
  py::def("synchronize_stream", synchronize_stream);
  py::def("record_event", record_event);
  py::def("order_streams", order_handles);
}

}  // namespace coop
