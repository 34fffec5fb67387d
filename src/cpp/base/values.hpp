// A call's values, packed as PyCUDA would pack them.
#pragma once

#include <boost/container/small_vector.hpp>
#include <boost/container_hash/hash.hpp>
#include <cstdint>
#include <cstring>
#include <vector>

#include "base/python.hpp"

namespace coop {

// The most that any driver takes. It keeps offsets and sizes within 16 bits.
constexpr size_t max_argument_bytes = 32764;

// The most that every driver and device takes.
constexpr size_t portable_argument_bytes = 4096;

// Calls up to this size stay off the heap.
constexpr size_t inline_values = 1024;

// Besides the format's codes: an array or allocation in a direct call, which is no integer.
constexpr char array_code = '*';

struct Span {
  uint16_t offset;
  uint16_t size;

  size_t end() const { return size_t{offset} + size; }
};

struct Value : Span {
  char code;
};

inline bool is_signed_code(char code) {
  return code == 'i' || code == 'l' || code == 'q' || code == 'h' || code == 'b' || code == 'n';
}

inline bool is_unsigned_code(char code) {
  return code == 'I' || code == 'L' || code == 'Q' || code == 'H' || code == 'B' || code == 'N';
}

inline bool is_integer_code(char code) {
  return is_signed_code(code) || is_unsigned_code(code) || code == 'P' || code == '?';
}

// Programs spell a pointer P, Q, np.intp or np.uintp.
inline bool may_be_pointer(char code) {
  return code == 'P' || code == 'Q' || code == 'l' || code == 'L';
}

// memcpy, without a call for the usual sizes.
inline void copy_scalar(char* to, const void* from, size_t size) {
  if (size == 4) {
    std::memcpy(to, from, 4);
  } else if (size == 8) {
    std::memcpy(to, from, 8);
  } else {
    std::memcpy(to, from, size);
  }
}

// Both of these assume a little-endian host, as CUDA does.
inline WideInt load_integer(const char* bytes, size_t size, bool is_signed) {
  uint64_t bits = 0;
  copy_scalar(reinterpret_cast<char*>(&bits), bytes, size);
  if (!is_signed) return bits;
  const size_t unused = 64 - 8 * size;
  return static_cast<int64_t>(bits << unused) >> unused;
}

inline void store_integer(char* bytes, size_t size, WideInt value) {
  const auto bits = static_cast<uint64_t>(value);
  copy_scalar(bytes, &bits, size);
}

inline void store_real(char* bytes, size_t size, double number) {
  const auto narrow = static_cast<float>(number);
  copy_scalar(bytes, size == sizeof narrow ? static_cast<const void*>(&narrow) : &number, size);
}

// Returns false, with no error pending, if `value` is too large for a half.
inline bool store_half(char* bytes, double value) {
#if PY_VERSION_HEX >= 0x030B0000
  const int status = PyFloat_Pack2(value, bytes, 1);
#else
  const int status = _PyFloat_Pack2(value, reinterpret_cast<unsigned char*>(bytes), 1);
#endif
  if (status < 0) PyErr_Clear();
  return status == 0;
}

// Thrown where a value is read. The caller knows which argument it was.
struct BadValue : std::exception {
  BadValue(PyObject* class_, const Ref& what) : error_class(class_), problem(what) {}
  PyObject* error_class;
  Ref problem;  // As in "is memory that has been freed".
};

class BufferView {
 public:
  explicit BufferView(PyObject* object, int flags = PyBUF_SIMPLE) {
    if (PyObject_GetBuffer(object, &view_, flags) < 0) throw_pending();
  }
  ~BufferView() { PyBuffer_Release(&view_); }
  BufferView(const BufferView&) = delete;
  BufferView& operator=(const BufferView&) = delete;

  const void* data() const { return view_.buf; }
  size_t size() const { return view_.len; }

  // In C order. Returns false if there is no room.
  bool copy_to(char* bytes, size_t room) {
    if (size() > room) return false;
    if (PyBuffer_ToContiguous(bytes, &view_, view_.len, 'C') < 0) throw_pending();
    return true;
  }

  // A hash of the shape, with the top bit clear.
  uint64_t shape_key() const {
    size_t key = view_.ndim;
    for (int axis = 0; axis < view_.ndim; ++axis) boost::hash_combine(key, view_.shape[axis]);
    return key >> 1;
  }

 private:
  Py_buffer view_{};
};

struct PackedValues {
  const Value* values = nullptr;
  size_t count = 0;
  const std::vector<Span>* padding = nullptr;  // What a format's `x` skips on purpose.
  boost::container::small_vector<char, 8 * inline_values> bytes;
  boost::container::small_vector<Value, inline_values> direct_values;  // A format has its own.
};

}  // namespace coop
