// The parts of pycuda_coop._native, which _native.pyi describes.
#pragma once

#include <boost/python/def.hpp>
#include <boost/python/extract.hpp>
#include <boost/python/list.hpp>
#include <boost/python/module.hpp>
#include <boost/python/tuple.hpp>

#include "arguments/kernel.hpp"

namespace coop {

namespace py = boost::python;

void export_constants();
void export_queries();
void export_streams();
void export_graphs();
void export_recording();
void export_captures();
void export_nodes();
void export_grid();
void export_check();

// The C++ object in one of our Python objects.
template <class Held>
Held& held_in(const py::object& object) {
  Held* held = py::extract<Held*>(object);
  if (held == nullptr) fail(PyExc_TypeError, "unexpected None");
  return *held;
}

// For a function that CPython calls directly.
template <class Body>
PyObject* to_python(Body body) noexcept {
  try {
    return body().release();
  } catch (const py::error_already_set&) {
    return nullptr;
  } catch (const std::exception&) {
    return PyErr_NoMemory();
  }
}

inline py::object method_of(const py::object& owner, PyMethodDef& definition) {
  if (!PyType_Check(owner.ptr())) fail(PyExc_TypeError, "expected a class");
  return py::object(
      Ref(PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(owner.ptr()), &definition)));
}

inline KernelRef kernel_of(const py::object& function, size_t parameter_count = SIZE_MAX) {
  if (!is_instance(function.ptr(), hooks.Function)) {
    fail(PyExc_TypeError, "expected a pycuda.driver.Function, not %s",
         Py_TYPE(function.ptr())->tp_name);
  }
  return KernelRef(function.ptr(), parameter_count);
}

}  // namespace coop
