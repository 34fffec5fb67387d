// The way back into Python: error classes, and the hooks that do everything that is not hot.
#pragma once

#include <boost/python/errors.hpp>
#include <boost/python/handle.hpp>

namespace coop {

// An owned reference. Constructing one from null throws the pending Python error.
using Ref = boost::python::handle<>;

inline Ref borrow(PyObject* object) { return Ref(boost::python::borrowed(object)); }

// An attribute of pycuda_coop._hooks: a function, an error class or a type.
Ref hook(const char* name);
void set_hooks(PyObject* module);

// Never released, so that names compare by address for the life of the process.
PyObject* intern(const char* text);

bool is_instance(PyObject* object, const char* hook_name);

// `format` is Py_BuildValue's, in parentheses.
template <class... Arguments>
Ref call_hook(const char* name, const char* format, Arguments... arguments) {
  return Ref(PyObject_CallFunction(hook(name).get(), format, arguments...));
}

[[noreturn, gnu::cold]] void throw_pending();

// `format` is PyErr_Format's.
[[noreturn, gnu::cold]] void fail(PyObject* error_class, const char* format, ...);

// Wide enough for every signed and unsigned 64-bit value, and for "beyond both".
using WideInt = __int128;

WideInt long_value(PyObject* python_int);

// The value of anything with __index__.
inline WideInt index_value(PyObject* object) {
  return PyLong_Check(object) ? long_value(object) : long_value(Ref(PyNumber_Index(object)).get());
}

struct Range {
  WideInt low;
  WideInt high;

  static Range of_signed(unsigned bytes) {
    const WideInt half = WideInt{1} << (8 * bytes - 1);
    return {-half, half - 1};
  }
  static Range of_unsigned(unsigned bytes) { return {0, (WideInt{1} << (8 * bytes)) - 1}; }
  static Range of_either(unsigned bytes) { return {of_signed(bytes).low, of_unsigned(bytes).high}; }

  bool holds(WideInt value) const { return low <= value && value <= high; }
  Ref text() const;
};

}  // namespace coop
