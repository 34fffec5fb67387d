// What each Python type means as an argument: Python decides once, and the answer is cached.
#pragma once

#include <dlpack/dlpack.h>

#include <boost/unordered/unordered_flat_map.hpp>

#include "base/driver.hpp"
#include "base/named_enum.hpp"

namespace coop {

COOP_NAMED_ENUM(Kind, other, numpy_scalar, odd_numpy_scalar, python_int, python_float, none,
                allocation, pooled_allocation, gpu_array, handler, host_array, record, compound,
                foreign_array, exchanged_array, old_tensor, cupy_array, jax_array, stream)

struct TypeInfo {
  Kind kind = Kind::other;
  char code = ' ';  // The format code and size, for a NumPy scalar.
  unsigned char size = 0;
  unsigned char library = 0;
};

inline bool is_number(Kind kind) {
  return kind == Kind::numpy_scalar || kind == Kind::python_int || kind == Kind::python_float;
}
inline bool is_foreign(Kind kind) { return Kind::foreign_array <= kind && kind <= Kind::jax_array; }

// The fields of Library in pycuda_coop._arguments.libraries.
struct Library {
  Ref description;
  const DLPackExchangeAPI* exchange = nullptr;
  intptr_t (*stream_in_c)() = nullptr;
  PyObject* stream_in_python = nullptr;
  PyObject* is_conjugate = nullptr;
  PyObject* is_negative = nullptr;
  PyObject* increment_versions = nullptr;

  CUstream current_stream(int device) const;
  bool tracks_writes() const { return increment_versions != Py_None; }
  void mark_written(const Ref& tuple_of_tensors) const;
};

// A call asks for a library's current stream once, not for each array.
struct KnownStream {
  const Library* library = nullptr;
  int device = 0;
  CUstream stream = nullptr;

  CUstream of(const Library& asked, int asked_device) {
    if (library != &asked || device != asked_device) {
      *this = {&asked, asked_device, asked.current_stream(asked_device)};
    }
    return stream;
  }
};

inline bool has_library(Kind kind) {
  return kind == Kind::exchanged_array || kind == Kind::old_tensor || kind == Kind::cupy_array;
}

const Library& library_of(TypeInfo type);

struct KnownType {
  TypeInfo info;
  Ref type;  // Keeps the type alive, so that no other type gets its address.
};

// The lookup is inline, since a function call would cost as much as the lookup itself.
inline NeverDestroyed<boost::unordered_flat_map<const PyTypeObject*, KnownType>> known_types;

TypeInfo learn_type(PyTypeObject* type);

inline TypeInfo type_info(PyObject* object) {
  const auto found = known_types.value.find(Py_TYPE(object));
  return found != known_types.value.end() ? found->second.info : learn_type(Py_TYPE(object));
}

// NumPy's ABI keeps the value of a numeric scalar right behind the object header.
inline const char* numpy_scalar_bytes(PyObject* scalar) {
  return reinterpret_cast<const char*>(scalar) + sizeof(PyObject);
}

}  // namespace coop
