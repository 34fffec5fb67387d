// The device address of an allocation or an array in a call.
#pragma once

#include "arguments/argument_types.hpp"
#include "arguments/call.hpp"

namespace coop {

// Where an array goes: to a parameter, or to a pointer field of one.
struct Destination {
  size_t index;
  bool is_parameter;          // False if the values are not one for each parameter.
  PyObject* field = nullptr;  // A PointerField.
};

// Empty if `object` is no array. Warns if it does not suit its destination, and throws BadValue.
std::optional<CUdeviceptr> array_address(Call& call, PyObject* object, TypeInfo type,
                                         const Destination& destination);

}  // namespace coop
