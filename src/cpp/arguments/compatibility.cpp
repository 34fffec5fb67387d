#include "arguments/compatibility.hpp"

#include "arguments/argument_types.hpp"

namespace coop {
namespace {

bool refuses_direct(PyObject* argument) {
  const TypeInfo type = type_info(argument);
  return type.kind == Kind::none || type.kind == Kind::compound || type.kind == Kind::python_int ||
         type.kind == Kind::python_float || type.code == '?' || type.code == 'e';
}

// For an integer, PyCUDA takes an allocation or an __index__, and no array.
bool refuses_prepared(PyObject* argument, char code) {
  if (code == 'e') return true;
  const Kind kind = type_info(argument).kind;
  if (!may_be_pointer(code) || kind == Kind::allocation || kind == Kind::pooled_allocation) {
    return false;
  }
  return (is_foreign(kind) && code == 'P') || !try_index(argument);
}

}  // namespace

bool pycuda_would_refuse_a_value(const Call& call, const PackedValues& packed) {
  for (size_t i = 0; i < call.argument_count; ++i) {
    PyObject* argument = call.arguments[i];
    if (call.prepared ? refuses_prepared(argument, packed.values[i].code)
                      : refuses_direct(argument)) {
      return true;
    }
  }
  return false;
}

bool pycuda_would_refuse(const Call& call, const PackedValues& packed) {
  return call.follows_arrays || call.block == nullptr || !PyTuple_Check(call.block) ||
         (call.grid != nullptr && !PyTuple_Check(call.grid)) ||
         call.request.attributes.count != 0 || pycuda_would_refuse_a_value(call, packed);
}

}  // namespace coop
