// GPUArray, and NumPy's arrays in managed or mapped memory.
#include <array>
#include <string_view>

#include "arguments/array_view.hpp"

namespace coop {
namespace {

// A quick test for C order. It also returns false for anything but plain tuples of ints.
bool is_plainly_contiguous(PyObject* shape, PyObject* strides, PyObject* itemsize) {
  if (!PyTuple_CheckExact(shape) || !PyTuple_CheckExact(strides) || !PyLong_CheckExact(itemsize) ||
      PyTuple_GET_SIZE(shape) != PyTuple_GET_SIZE(strides)) {
    return false;
  }
  auto dense = static_cast<uint64_t>(long_value(itemsize));
  for (Py_ssize_t axis = PyTuple_GET_SIZE(shape); axis-- > 0;) {
    PyObject* length = PyTuple_GET_ITEM(shape, axis);
    PyObject* stride = PyTuple_GET_ITEM(strides, axis);
    if (!PyLong_CheckExact(length) || !PyLong_CheckExact(stride) || long_value(stride) != dense) {
      return false;
    }
    dense *= static_cast<uint64_t>(long_value(length));
  }
  return true;
}

Handle data_pointer(PyObject* array) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES) < 0) throw_pending();
  const Handle data = to_handle(buffer.buf);
  PyBuffer_Release(&buffer);
  return data;
}

}  // namespace

void read_gpu_array(PyObject* array, const Reading& reading, ArrayView& view) {
  // Five attributes are read this way in the time that getattr takes for two.
  static DictKey gpudata("gpudata");
  const Ref dict(PyObject_GenericGetDict(array, nullptr));
  PyObject* memory = gpudata.find_in(dict.get());
  view.owner = memory != nullptr ? borrow(memory) : attribute(array, gpudata.name());
  if (reading.detail != Detail::address) {
    static std::array<DictKey, 4> keys{DictKey("dtype"), DictKey("shape"), DictKey("strides"),
                                       DictKey("itemsize")};
    std::array<PyObject*, 4> found{};
    bool is_usual = true;
    for (size_t i = 0; i < keys.size(); ++i) {
      found[i] = keys[i].find_in(dict.get());
      is_usual &= found[i] != nullptr;
    }
    if (!is_usual) {
      read_numpy_details(array, view);
    } else {
      view.dtype = borrow(found[0]);
      if (reading.detail == Detail::extent ||
          !is_plainly_contiguous(found[1], found[2], found[3])) {
        set_layout(view, borrow(found[1]).get(), borrow(found[2]).get(), borrow(found[3]).get());
      }
    }
  }
  view.address = memory_address(view.owner.get());
}

[[gnu::noinline]] bool read_host_array(PyObject* array, const Reading& reading, ArrayView& view) {
  Ref whole = borrow(array);
  Ref base = attribute(array, COOP_NAME("base"));
  while (reading.takes_host_views) {
    // NumPy's as_strided() puts an object of its own between two arrays.
    if (std::string_view(Py_TYPE(base.get())->tp_name) == "DummyArray") {
      base = attribute(base.get(), COOP_NAME("base"));
    }
    if (type_info(base.get()).kind != Kind::host_array) break;
    whole = base;
    base = attribute(whole.get(), COOP_NAME("base"));
  }
  if (is_instance(base.get(), hooks.ManagedAllocation)) {
    view.address = live_address(base.get());
  } else if (reading.takes_host_views && is_instance(base.get(), hooks.HostPointer)) {
    PyObject* mapped = PyObject_CallMethod(base.get(), "get_device_pointer", nullptr);
    if (mapped == nullptr) {
      if (PyErr_ExceptionMatches(hooks.LogicError) == 0) throw_pending();
      PyErr_Clear();  // It is not mapped.
      return false;
    }
    view.address = memory_address(Ref(mapped).get());
  } else {
    return false;
  }
  if (whole.get() != array) view.address += data_pointer(array) - data_pointer(whole.get());
  if (reading.detail != Detail::address) {
    read_numpy_details(array, view);
    const Ref flags = attribute(array, COOP_NAME("flags"));
    view.is_read_only = !is_true(attribute(flags.get(), COOP_NAME("writeable")).get());
  }
  return true;
}

}  // namespace coop
