// Frees that would wait for a kernel that can be stopped.
//
// cuMemFree() and cuModuleUnload() wait for the whole device. So a call with a temporary array
// would return only when its kernel ends, and wait() would come too late for a timeout. A finalizer
// on PyCUDA's classes keeps such an object until those kernels have ended. A launch pays nothing.
#pragma once

#include "base/python.hpp"

namespace coop {

// The __del__ of an allocation or a module.
void postpone_free(PyObject* dying);

// Frees what is kept in the current context, if its kernels have ended or if it may wait for them.
void free_postponed(bool may_wait);

}  // namespace coop
