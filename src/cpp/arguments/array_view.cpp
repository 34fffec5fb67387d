#include "arguments/array_view.hpp"

#include "base/pycuda_objects.hpp"

namespace coop {
namespace {

[[gnu::noinline]] CUdeviceptr integer_address(PyObject* memory) {
  const WideInt address = long_value(Ref(PyNumber_Long(memory)).get());
  if (!Range::of_either(sizeof(CUdeviceptr)).holds(address)) {
    throw BadValue{hooks.PackingError, text("has the address %R, past 64 bits", memory)};
  }
  return static_cast<CUdeviceptr>(address);
}

void read_numbers(PyObject* sequence, Axes::Numbers& numbers) {
  const Ref items(PySequence_Tuple(sequence));
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items.get()); ++i) {
    numbers.push_back(static_cast<int64_t>(index_value(PyTuple_GET_ITEM(items.get(), i))));
  }
}

[[gnu::noinline]] void keep_axes(Axes& kept, size_t axes, const int64_t* shape,
                                 const int64_t* strides, int64_t unit, int64_t itemsize) {
  kept.itemsize = itemsize;
  kept.lengths.assign(shape, shape + axes);
  kept.strides.resize(axes, boost::container::default_init);
  uint64_t dense = itemsize;
  for (size_t axis = axes; axis-- > 0; dense *= shape[axis]) {
    kept.strides[axis] = static_cast<int64_t>(
        strides != nullptr ? strides[axis] * static_cast<uint64_t>(unit) : dense);
  }
}

[[gnu::noinline]] bool is_in_fortran_order(size_t axes, const int64_t* shape,
                                           const int64_t* strides, int64_t unit, int64_t itemsize) {
  uint64_t dense = itemsize;
  for (size_t axis = 0; axis < axes; dense *= shape[axis++]) {
    if (shape[axis] != 1 && strides[axis] * static_cast<uint64_t>(unit) != dense) return false;
  }
  return true;
}

// For an object whose type does not tell what kind of array it is. Tries each protocol in turn.
[[gnu::noinline]] bool read_any(PyObject* object, const Reading& reading, ArrayView& view) {
  if (PyWeakref_CheckProxy(object) && PyObject_IsInstance(object, hooks.allocation_types) == 1) {
    view.address = integer_address(object);
    return true;
  }
  if (read_interface(object, reading, view)) return true;
  view.owner = optional_attribute(object, COOP_NAME("gpudata"));
  if (!view.owner) return read_dlpack(object, reading, view);
  view.address = memory_address(view.owner.get());
  return view.owner.get() != Py_None;
}

[[noreturn]] void refuse_freed_memory() {
  throw BadValue{hooks.ArgumentError, text("is memory that has been freed")};
}

}  // namespace

CUdeviceptr live_address(PyObject* allocation) {
  const auto address = allocation_address(allocation);
  if (!address) refuse_freed_memory();
  return *address;
}

[[gnu::noinline]] void read_numpy_details(PyObject* array, ArrayView& view) {
  view.dtype = attribute(array, COOP_NAME("dtype"));
  // Only a MaskedArray has this. A recarray may well have a field called "mask".
  view.has_mask = static_cast<bool>(optional_attribute(array, COOP_NAME("sharedmask")));
  set_layout(view, attribute(array, COOP_NAME("shape")).get(),
             attribute(array, COOP_NAME("strides")).get());
}

CUdeviceptr memory_address(PyObject* memory) {
  if (memory == Py_None) return 0;
  const Kind kind = type_info(memory).kind;
  if (kind == Kind::allocation) return live_address(memory);
  if (kind == Kind::pooled_allocation && is_marked_freed(memory)) refuse_freed_memory();
  return integer_address(memory);
}

void set_layout(ArrayView& view, size_t axes, const int64_t* shape, const int64_t* strides,
                int64_t unit, int64_t itemsize) {
  if (view.axes != nullptr) keep_axes(*view.axes, axes, shape, strides, unit, itemsize);
  // Unsigned, so that a malformed array overflows harmlessly.
  uint64_t dense = itemsize;
  uint64_t first = 0;
  uint64_t bytes = itemsize;
  bool is_contiguous = true;
  for (size_t axis = axes; axis-- > 0;) {
    const uint64_t length = shape[axis];
    if (length == 0) return;
    const uint64_t stride =
        strides != nullptr ? strides[axis] * static_cast<uint64_t>(unit) : dense;
    is_contiguous &= stride == dense || length == 1;
    const bool descends = static_cast<int64_t>(stride) < 0;
    first += descends ? stride * (length - 1) : 0;
    bytes += (descends ? -stride : stride) * (length - 1);
    dense *= length;
  }
  view.is_contiguous = is_contiguous;
  view.is_in_fortran_order =
      !is_contiguous && is_in_fortran_order(axes, shape, strides, unit, itemsize);
  view.first_byte = static_cast<int64_t>(first);
  view.bytes = static_cast<int64_t>(bytes);
}

void set_layout(ArrayView& view, PyObject* shape, PyObject* strides, PyObject* itemsize) {
  Axes::Numbers lengths;
  Axes::Numbers steps;
  read_numbers(shape, lengths);
  if (strides != Py_None) read_numbers(strides, steps);
  if (strides != Py_None && steps.size() != lengths.size()) {
    throw BadValue{hooks.PackingError, text("has the strides %R for the shape %R", strides, shape)};
  }
  const WideInt bytes = index_value(
      itemsize != nullptr ? itemsize : attribute(view.dtype.get(), COOP_NAME("itemsize")).get());
  set_layout(view, lengths.size(), lengths.data(), strides != Py_None ? steps.data() : nullptr, 1,
             static_cast<int64_t>(bytes));
}

bool read_array(PyObject* object, TypeInfo type, const Reading& reading, ArrayView& view) {
  switch (type.kind) {
    case Kind::none:
    case Kind::allocation:
    case Kind::pooled_allocation: view.address = memory_address(object); return true;
    case Kind::gpu_array: read_gpu_array(object, reading, view); return true;
    case Kind::exchanged_array:
      read_exchanged(object, library_of(type), reading, view);
      return true;
    case Kind::old_tensor: read_old_tensor(object, library_of(type), reading, view); return true;
    case Kind::cupy_array: read_cupy(object, library_of(type), reading, view); return true;
    case Kind::jax_array: read_jax(object, reading, view); return true;
    case Kind::host_array: return read_host_array(object, reading, view);
    case Kind::foreign_array:
    case Kind::other: return read_any(object, reading, view);
    default: return false;
  }
}

}  // namespace coop
