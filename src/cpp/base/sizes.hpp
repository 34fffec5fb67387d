// Grid, block and shared-memory sizes, read from Python.
#pragma once

#include "base/hooks.hpp"

namespace coop {

struct Dim3 {
  unsigned x;
  unsigned y;
  unsigned z;
};

inline WideInt volume(const Dim3& size) { return WideInt{size.x} * size.y * size.z; }

// `what` names the keyword in errors.
unsigned read_size(PyObject* value, const char* what);
Dim3 read_dim3(PyObject* value, const char* what);

inline Ref as_tuple(const Dim3& size) { return Ref(Py_BuildValue("III", size.x, size.y, size.z)); }

}  // namespace coop
