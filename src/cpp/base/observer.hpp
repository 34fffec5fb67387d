// The object that `python -m pycuda_coop check` tells of every module, kernel and launch. See
// _cli/check/launches.py.
#pragma once

#include "base/python.hpp"

namespace coop {

inline PyObject* observer = nullptr;  // Set once, and never released.

}  // namespace coop
