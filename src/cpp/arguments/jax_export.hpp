// JAX counts a buffer's DLPack exports with no lock, and without the GIL. If an export begins while
// another begins or ends, the count goes wrong, and JAX later aborts. So this file runs our exports
// and their releases one at a time.
#pragma once

#include "base/python.hpp"

namespace coop {

struct JaxExport {
  PyObject* capsule;  // From __dlpack__.
  Ref owner;          // Of the capsule. It may be dropped in any thread, at any time.
};

JaxExport export_jax_array(PyObject* array);

}  // namespace coop
