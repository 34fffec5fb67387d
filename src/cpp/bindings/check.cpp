// For `python -m pycuda_coop check`.
#include <cstdio>
#include <cstdlib>

#include "arguments/packing.hpp"
#include "base/context.hpp"
#include "base/observer.hpp"
#include "base/pycuda_objects.hpp"
#include "base/threads.hpp"
#include "bindings/exports.hpp"

namespace coop {
namespace {

void set_observer(const py::object& object) { observer = borrow(object.ptr()).release(); }

py::object get_observer() { return py::object(borrow(observer != nullptr ? observer : Py_None)); }

py::object pack_argument(const py::object& function, const py::object& format,
                         const py::tuple& arguments, size_t index) {
  kernel_of(function);
  Call call(function.ptr());
  call.arguments = &PyTuple_GET_ITEM(arguments.ptr(), 0);
  call.argument_count = py::len(arguments);
  call.prepared = !format.is_none();
  const auto parsed = call.prepared ? parse_format(format.ptr()) : nullptr;
  if (index >= call.argument_count || index >= call.kernel->places.size() ||
      (parsed && index >= parsed->values.size())) {
    fail(PyExc_IndexError, "no argument %zu", index);
  }
  PackedValues packed;
  if (parsed) {
    pack_one_prepared(call, *parsed, index, packed);
  } else {
    pack_one_direct(call, index, packed);
  }
  return py::object(
      Ref(PyBytes_FromStringAndSize(packed.bytes.data(), py::ssize_t(packed.bytes.size()))));
}

// The program has not asked for these, so they must not invalidate another library's capture.
int wait_for_stream(Handle stream) {
  const CleanUpScope scope(nullptr);
  const WithoutGil unlocked;
  return driver.cuStreamSynchronize(from_handle<CUstream>(stream));
}

bool is_event_pending(const py::object& context, const py::object& event) {
  if (!is_instance(event.ptr(), hooks.Event)) fail(PyExc_TypeError, "expected an Event");
  const OwningContext owner(context.ptr());
  if (!owner.is_usable()) return false;
  const CleanUpScope scope(owner);
  return driver.cuEventQuery(event_handle(event.ptr())) == CUDA_ERROR_NOT_READY;
}

// PyCUDA's register_host_memory() crashes. The memory stays registered while its context lives.
CUdeviceptr map_host_memory(Handle address, size_t size) {
  const CleanUpScope scope(nullptr);
  COOP_CHECKED(cuMemHostRegister, from_handle<void*>(address), size, CU_MEMHOSTREGISTER_DEVICEMAP);
  CUdeviceptr mapped = 0;
  COOP_CHECKED(cuMemHostGetDevicePointer, &mapped, from_handle<void*>(address), 0);
  return mapped;
}

// Python takes no new status from an exit handler. This waits until it has closed its files.
void set_exit_status(int status) {
  static int final_status = 0;
  final_status = status;
  Py_AtExit([] {
    std::fflush(nullptr);
    std::_Exit(final_status);
  });
}

}  // namespace

void export_check() {
  py::def("set_observer", set_observer);
  py::def("get_observer", get_observer);
  py::def("pack_argument", pack_argument);
  py::def("wait_for_stream", wait_for_stream);
  py::def("map_host_memory", map_host_memory);
  py::def("set_exit_status", set_exit_status);
  py::def("is_event_pending", is_event_pending);
}

}  // namespace coop
