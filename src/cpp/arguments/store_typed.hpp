// Stores a value for a parameter of a typed kernel. pycuda_coop/_arguments/judge.py has the steps.
//
// Nothing here decides whether a value suits a type. It checks the bounds of the plans that the
// judge has made, and asks the judge if none holds.
#pragma once

#include "arguments/array_view.hpp"
#include "arguments/call.hpp"

namespace coop {

// Each writes the parameter's bytes, which must be zero before, or raises.
void store_argument(Call& call, size_t index, PyObject* value, char* bytes);
// For a format, which has already made an integer of the value.
void store_formatted_integer(Call& call, size_t index, WideInt number, char* bytes);
// Returns false, and writes nothing, if `value` is no device array.
bool store_if_array(Call& call, size_t index, PyObject* value, TypeInfo type, char* bytes);

}  // namespace coop
