// References, errors and numbers of CPython's.
#pragma once

#include <boost/python/errors.hpp>
#include <boost/python/handle.hpp>
#include <optional>

namespace coop {

// An owned reference. Constructing one from null throws the pending Python error.
using Ref = boost::python::handle<>;

inline Ref borrow(PyObject* object) { return Ref(boost::python::borrowed(object)); }

// For a static that holds references. Its destructor would run after the interpreter has gone.
template <class Value>
union NeverDestroyed {
  NeverDestroyed() noexcept : value() {}
  ~NeverDestroyed() {}
  Value value;
};

// Never released, so that names compare by address for the life of the process.
[[gnu::cold]] PyObject* intern(const char* text);

#define COOP_NAME(text)                                 \
  [] {                                                  \
    static PyObject* const name = ::coop::intern(text); \
    return name;                                        \
  }()

// A key of many small dicts that are laid out alike. To look where it was last is faster than
// to hash.
class DictKey {
 public:
  explicit DictKey(const char* text) : name_(intern(text)) {}

  PyObject* name() const { return name_; }

  // A borrowed reference, or null.
  PyObject* find_in(PyObject* dict) {
    Py_ssize_t position = last_position_;
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    return PyDict_Next(dict, &position, &key, &value) != 0 && key == name_ ? value : search(dict);
  }

 private:
  PyObject* search(PyObject* dict);

  PyObject* name_;
  Py_ssize_t last_position_ = 0;
};

Ref tuple_of(PyObject* const* items, size_t count);

// Makes the list on first use.
void append_to(Ref& list, PyObject* item);

inline Ref attribute(PyObject* object, PyObject* name) {
  return Ref(PyObject_GetAttr(object, name));
}
// Null if there is none.
Ref optional_attribute(PyObject* object, PyObject* name);
Ref type_name(PyObject* object);

// `format` is PyUnicode_FromFormat's.
template <class... Arguments>
[[gnu::cold]] Ref text(const char* format, Arguments... arguments) {
  return Ref(PyUnicode_FromFormat(format, arguments...));
}

// PyMethodDef has one type for the functions of all calling conventions.
template <class Function>
PyCFunction as_c_function(Function* function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

// The pending error, which it clears.
Ref take_error();

[[noreturn, gnu::cold]] void throw_pending();
[[noreturn, gnu::cold]] void raise_error(const Ref& error);

// `format` is PyErr_Format's.
[[noreturn, gnu::cold]] void fail(PyObject* error_class, const char* format, ...);

inline bool is_true(PyObject* value) {
  const int truth = PyObject_IsTrue(value);
  if (truth < 0) throw_pending();
  return truth != 0;
}

// Wide enough for every signed and unsigned 64-bit value, and for "beyond both".
using WideInt = __int128;

WideInt large_long_value(PyObject* python_int);

inline WideInt long_value(PyObject* python_int) {
  auto* number = reinterpret_cast<PyLongObject*>(python_int);
#if PY_VERSION_HEX >= 0x030C0000
  if (PyUnstable_Long_IsCompact(number) != 0) return PyUnstable_Long_CompactValue(number);
#else
  if (Py_SIZE(number) == 1) return number->ob_digit[0];
#endif
  return large_long_value(python_int);
}

// The value of anything with __index__.
inline WideInt index_value(PyObject* object) {
  return PyLong_Check(object) ? long_value(object) : long_value(Ref(PyNumber_Index(object)).get());
}

// Empty if __index__ declines, as that of an array of several elements does.
std::optional<WideInt> try_index(PyObject* object);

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
