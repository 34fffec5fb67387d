// Numbers converted by value, for a parameter whose type is known.
#pragma once

#include "arguments/argument_types.hpp"
#include "arguments/kernel.hpp"

namespace coop {

inline bool is_number(Kind kind) {
  return kind == Kind::numpy_scalar || kind == Kind::python_int || kind == Kind::python_float;
}

// Writes `parameter.size` bytes, or throws BadValue.
void convert_number(PyObject* object, TypeInfo given, ParameterType parameter, char* bytes);

// As in "a 32-bit float".
Ref describe_type(ParameterType parameter);

}  // namespace coop
