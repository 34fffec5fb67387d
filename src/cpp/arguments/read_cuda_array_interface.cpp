// The CUDA Array Interface.
#include "arguments/array_view.hpp"

namespace coop {
namespace {

Ref optional_item(PyObject* interface, const char* key) {
  return Ref(PyObject_CallMethod(interface, "get", "s", key));
}

CUstream read_stream(PyObject* stream) {
  const WideInt handle = index_value(stream);
  if (!Range::of_unsigned(sizeof(Handle)).holds(handle)) {
    throw BadValue{
        hooks.PackingError,
        text("has stream %S in its __cuda_array_interface__, which is no handle", stream)};
  }
  // The specification forbids 0 as ambiguous, but PyCUDA takes it. The legacy stream is ordered
  // with the per-thread one too, so it is right for either meaning.
  return from_handle<CUstream>(static_cast<Handle>(handle));
}

void read_items(PyObject* interface, const Reading& reading, ArrayView& view) {
  const Ref data(PyMapping_GetItemString(interface, "data"));
  const Ref address(PyNumber_Index(Ref(PySequence_GetItem(data.get(), 0)).get()));
  view.address = memory_address(address.get());
  if (const Ref stream = optional_item(interface, "stream"); stream.get() != Py_None) {
    view.stream = read_stream(stream.get());
  }
  if (reading.detail == Detail::address) return;
  view.is_read_only =
      PySequence_Size(data.get()) > 1 && is_true(Ref(PySequence_GetItem(data.get(), 1)).get());
  view.has_mask = optional_item(interface, "mask").get() != Py_None;
  view.dtype = call_hook(hooks.interface_dtype, "(O)", interface);
  if (view.dtype.get() == Py_None) {
    view.dtype.reset();
    return;
  }
  set_layout(view, optional_item(interface, "shape").get(),
             optional_item(interface, "strides").get());
}

}  // namespace

bool read_interface(PyObject* object, const Reading& reading, ArrayView& view) {
  const Ref interface = optional_attribute(object, COOP_NAME("__cuda_array_interface__"));
  if (!interface || !is_true(interface.get())) return false;
  try {
    read_items(interface.get(), reading, view);
  } catch (const boost::python::error_already_set&) {
    if (PyErr_ExceptionMatches(PyExc_AttributeError) == 0 &&
        PyErr_ExceptionMatches(PyExc_LookupError) == 0 &&
        PyErr_ExceptionMatches(PyExc_TypeError) == 0) {
      throw;
    }
    throw BadValue{hooks.PackingError,
                   text("has a malformed __cuda_array_interface__: %R", take_error().get())};
  }
  return true;
}

}  // namespace coop
