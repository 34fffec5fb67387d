// The one answer to "what is this array?", for launches, access policy windows and graphs.
//
// To support a new type of array, add a Kind, choose it in pycuda_coop._arguments.argument_types,
// and call its reader in array_view.cpp.
#pragma once

#include <dlpack/dlpack.h>

#include <optional>

#include "arguments/argument_types.hpp"
#include "base/driver.hpp"
#include "base/values.hpp"

namespace coop {

// How much of an array to read. Each level includes the one before.
enum class Detail : char { address, checks, extent };

struct Axes {
  using Numbers = boost::container::small_vector<int64_t, 8>;

  Numbers lengths;
  Numbers strides;  // In bytes.
  int64_t itemsize = 0;
};

struct ArrayView {
  CUdeviceptr address = 0;
  Ref owner;                               // Keeps the memory alive, where the array alone may not.
  std::optional<CUstream> stream;          // Its library's current stream.
  bool producer_can_order_stream = false;  // Its __dlpack__ can make a given stream wait.
  bool producer_ordered_stream = false;    // It has made Reading::stream wait for its work.
  bool must_be_held = false;               // Its library reuses dropped memory without waiting.

  // From Detail::checks on. Plain memory has neither kind of dtype.
  bool is_contiguous = true;
  bool is_in_fortran_order = false;  // And not in C order too.
  bool is_read_only = false;
  bool has_mask = false;
  bool has_pending_view = false;  // A conjugation or negation that the memory does not show.
  int device = -1;                // If the array says.
  DLDataType dlpack_dtype{};
  Ref dtype;

  // Detail::extent always sets these two. Detail::checks sets them for most arrays, and otherwise
  // leaves them 0.
  int64_t first_byte = 0;  // From `address`.
  int64_t bytes = 0;       // From the first to the last.
  Axes* axes = nullptr;    // If the caller has set this, it is filled in too.
};

struct Reading {
  Detail detail;
  // A producer of DLPack makes this stream wait. Empty if none may.
  std::optional<CUstream> stream;
  KnownStream& known_stream;
  // Whether a NumPy view of managed memory, or an array in mapped memory, counts as a device array.
  // Such an array could also be meant to go by value.
  bool takes_host_views = true;
};

struct InHostMemory : BadValue {
  using BadValue::BadValue;
};

// Throws BadValue. False if `object` is no array that a kernel can reach.
bool read_array(PyObject* object, TypeInfo type, const Reading& reading, ArrayView& view);

// The rest is for the readers.

// `strides` are in units of `unit` bytes, or null for C order.
void set_layout(ArrayView& view, size_t axes, const int64_t* shape, const int64_t* strides,
                int64_t unit, int64_t itemsize);
// From a sequence of lengths, and one of strides in bytes or None. A null `itemsize` is that of
// `view.dtype`.
void set_layout(ArrayView& view, PyObject* shape, PyObject* strides, PyObject* itemsize = nullptr);
// From the attributes that GPUArray and ndarray both have.
void read_numpy_details(PyObject* array, ArrayView& view);

// `memory` is an allocation, anything that int() takes, or None if the array is empty.
CUdeviceptr memory_address(PyObject* memory);
CUdeviceptr live_address(PyObject* allocation);

void read_gpu_array(PyObject* array, const Reading& reading, ArrayView& view);
bool read_host_array(PyObject* array, const Reading& reading, ArrayView& view);
bool read_interface(PyObject* object, const Reading& reading, ArrayView& view);
bool read_dlpack(PyObject* object, const Reading& reading, ArrayView& view);
void read_exchanged(PyObject* array, const Library& library, const Reading& reading,
                    ArrayView& view);
void read_old_tensor(PyObject* tensor, const Library& library, const Reading& reading,
                     ArrayView& view);
void read_jax(PyObject* array, const Reading& reading, ArrayView& view);
void read_cupy(PyObject* array, const Library& library, const Reading& reading, ArrayView& view);

}  // namespace coop
