// Stores a value for a parameter of a typed kernel. pycuda_coop/_arguments/judge.py has the steps.
//
// Nothing here decides whether a value suits a type. It checks the bounds of the plans that the
// judge has made, and asks the judge if none holds.
#pragma once

#include <cmath>

#include "arguments/array_view.hpp"
#include "arguments/call.hpp"

namespace coop {

// Each writes the parameter's bytes, which must be zero before, or raises.
void store_argument(Call& call, size_t index, PyObject* value, char* bytes);
// For a format, which has already made an integer of the value.
void store_formatted_integer(Call& call, size_t index, WideInt number, char* bytes);
// Returns false, and writes nothing, if `value` is no device array.
bool store_if_array(Call& call, size_t index, PyObject* value, TypeInfo type, char* bytes);

// Returns false for all but a Python number that a kept plan takes.
inline bool store_usual_number(const Place& place, PyObject* value, char* bytes) {
  if (PyFloat_CheckExact(value) && std::fabs(PyFloat_AS_DOUBLE(value)) < place.float_limit) {
    store_real(bytes, place.size, PyFloat_AS_DOUBLE(value));
    return true;
  }
  if (!PyLong_CheckExact(value)) return false;
  const WideInt number = long_value(value);
  if (!place.integers.holds(number)) return false;
  store_integer(bytes, place.size, number);
  return true;
}

}  // namespace coop
