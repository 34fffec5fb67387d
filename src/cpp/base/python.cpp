#include "base/python.hpp"

#include <cstdarg>

namespace coop {

PyObject* intern(const char* text) { return Ref(PyUnicode_InternFromString(text)).release(); }

[[gnu::noinline]] PyObject* DictKey::search(PyObject* dict) {
  constexpr Py_ssize_t worth_scanning = 16;
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t position = 0; position < worth_scanning;) {
    const Py_ssize_t before = position;
    if (PyDict_Next(dict, &position, &key, &value) == 0) break;
    if (key != name_) continue;
    last_position_ = before;
    return value;
  }
  value = PyDict_GetItemWithError(dict, name_);
  if (value == nullptr && PyErr_Occurred() != nullptr) throw_pending();
  return value;
}

[[gnu::noinline]] Ref tuple_of(PyObject* const* items, size_t count) {
  const Ref tuple(PyTuple_New(static_cast<Py_ssize_t>(count)));
  for (size_t i = 0; i < count; ++i) PyTuple_SET_ITEM(tuple.get(), i, Py_NewRef(items[i]));
  return tuple;
}

[[gnu::noinline]] void append_to(Ref& list, PyObject* item) {
  if (!list) list = Ref(PyList_New(0));
  if (PyList_Append(list.get(), item) < 0) throw_pending();
}

Ref optional_attribute(PyObject* object, PyObject* name) {
  if (PyObject* value = PyObject_GetAttr(object, name)) return Ref(value);
  if (PyErr_ExceptionMatches(PyExc_AttributeError) == 0) throw_pending();
  PyErr_Clear();
  return {};
}

Ref type_name(PyObject* object) {
  return attribute(reinterpret_cast<PyObject*>(Py_TYPE(object)), COOP_NAME("__name__"));
}

Ref take_error() {
  PyObject* error_class = nullptr;
  PyObject* error = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&error_class, &error, &traceback);
  PyErr_NormalizeException(&error_class, &error, &traceback);
  Py_XDECREF(error_class);
  Py_XDECREF(traceback);
  return Ref(error);
}

// NOLINTNEXTLINE(bugprone-std-exception-baseclass): Boost.Python catches just this
void throw_pending() { throw boost::python::error_already_set(); }

void raise_error(const Ref& error) {
  PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(error.get())), error.get());
  throw_pending();
}

void fail(PyObject* error_class, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  PyErr_FormatV(error_class, format, arguments);
  va_end(arguments);
  throw_pending();
}

[[gnu::noinline]] WideInt large_long_value(PyObject* python_int) {
  constexpr WideInt beyond = WideInt{1} << 100;
  int overflow = 0;
  const long value = PyLong_AsLongAndOverflow(python_int, &overflow);
  if (overflow == 0) return value;
  if (overflow < 0) return -beyond;
  const unsigned long large = PyLong_AsUnsignedLong(python_int);
  if (PyErr_Occurred() == nullptr) return large;
  PyErr_Clear();
  return beyond;
}

std::optional<WideInt> try_index(PyObject* object) {
  if (PyIndex_Check(object) == 0) return std::nullopt;
  PyObject* index = PyNumber_Index(object);
  if (index != nullptr) return long_value(Ref(index).get());
  if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw_pending();
  PyErr_Clear();
  return std::nullopt;
}

Ref Range::text() const {
  return Ref(
      PyUnicode_FromFormat("%ld to %lu", static_cast<long>(low), static_cast<unsigned long>(high)));
}

}  // namespace coop
