#include <algorithm>
#include <climits>
#include <cmath>

#include "arguments/array_view.hpp"
#include "arguments/packing.hpp"
#include "arguments/pointers.hpp"
#include "arguments/store_typed.hpp"
#include "base/pycuda_objects.hpp"

namespace coop {
namespace {

// One argument, and the place that the format gives it.
struct Slot {
  Call& call;
  size_t index;
  Value value;
  char* bytes;
  bool format_has_p;

  PyObject* object() const { return call.arguments[index]; }

  [[noreturn, gnu::cold]] void refuse(const char* wanted) const {
    PyErr_Clear();
    refuse_value(call, index, hooks.StructError,
                 text("is not %s, as format '%c' requires, but %s", wanted, value.code,
                      Py_TYPE(object())->tp_name));
  }
};

// If the format has a P, then its other 64-bit integer codes take an allocation but no array.
// PyCUDA's own kernels use them for numbers, and x.fill(array) is a mistake.
bool takes_address(const Slot& slot, Kind kind) {
  return may_be_pointer(slot.value.code) &&
         (slot.value.code == 'P' || !slot.format_has_p || kind == Kind::allocation);
}

std::optional<CUdeviceptr> address_of(const Slot& slot, TypeInfo type) {
  Call& call = slot.call;
  if (!call.kernel->signature) return array_address(call, slot.object(), type, true);
  // The judge takes an array only where the parameter has 8 bytes.
  CUdeviceptr address = 0;
  if (!store_if_array(call, slot.index, slot.object(), type, reinterpret_cast<char*>(&address))) {
    return std::nullopt;
  }
  return address;
}

WideInt pointer_or_index(const Slot& slot, TypeInfo type) {
  // A CUDA tensor of one integer has __index__ too. For P it is an array; elsewhere, its value.
  const Kind kind = type.kind;
  if (kind == Kind::host_array || (is_foreign(kind) && slot.value.code != 'P')) {
    if (const auto index = try_index(slot.object())) return *index;
  } else if (kind == Kind::other && PyIndex_Check(slot.object()) != 0) {
    return index_value(slot.object());
  }
  try {
    if (const auto address = address_of(slot, type)) return *address;
  } catch (const InHostMemory&) {
    // A host tensor of one integer passes as an address only if that integer has 64 bits.
    const Ref itemsize = optional_attribute(slot.object(), COOP_NAME("itemsize"));
    if (itemsize && index_value(itemsize.get()) != sizeof(void*)) throw;
    if (const auto index = try_index(slot.object())) return *index;
    throw;
  }
  if (kind == Kind::host_array) {
    refuse_value(slot.call, slot.index, hooks.ArgumentError,
                 text("is an array in host memory: copy it with gpuarray.to_gpu()"));
  }
  if (PyIndex_Check(slot.object()) == 0) slot.refuse("an integer or a device array");
  return index_value(slot.object());
}

WideInt integer_for(const Slot& slot) {
  PyObject* object = slot.object();
  if (PyLong_Check(object)) return long_value(object);
  const TypeInfo type = type_info(object);
  if (type.kind == Kind::numpy_scalar) {
    const bool is_signed = is_signed_code(type.code);
    if (is_signed || is_unsigned_code(type.code)) {
      return load_integer(numpy_scalar_bytes(object), type.size, is_signed);
    }
  } else if (takes_address(slot, type.kind)) {
    return pointer_or_index(slot, type);
  }
  if (PyIndex_Check(object) == 0) slot.refuse("an integer");
  return index_value(object);
}

Range range_of(const Value& value) {
  if (value.code == 'P') return Range::of_either(sizeof(void*));
  return is_signed_code(value.code) ? Range::of_signed(value.size) : Range::of_unsigned(value.size);
}

WideInt integer_in_range(const Slot& slot) {
  const WideInt number = integer_for(slot);
  if (const Range range = range_of(slot.value); !range.holds(number)) {
    refuse_value(slot.call, slot.index, hooks.StructError,
                 text("is out of range: format '%c' takes %U, not %R", slot.value.code,
                      range.text().get(), slot.object()));
  }
  return number;
}

void pack_real(const Slot& slot) {
  PyObject* object = slot.object();
  if (!PyFloat_CheckExact(object) && type_info(object).code == slot.value.code) {
    copy_scalar(slot.bytes, numpy_scalar_bytes(object), slot.value.size);
    return;
  }
  const double number = PyFloat_AsDouble(object);
  if (number == -1 && PyErr_Occurred() != nullptr) slot.refuse("a float");
  if (slot.value.code != 'e') {
    store_real(slot.bytes, slot.value.size, number);
  } else if (!store_half(slot.bytes, number)) {
    slot.refuse("a float up to 65504");
  }
}

void pack_complex(const Slot& slot) {
  const Py_complex number = PyComplex_AsCComplex(slot.object());
  if (PyErr_Occurred() != nullptr) slot.refuse("a complex");
  const size_t part = slot.value.size / 2;
  store_real(slot.bytes, part, number.real);
  store_real(slot.bytes + part, part, number.imag);
}

void pack_bool(const Slot& slot) { *slot.bytes = static_cast<char>(is_true(slot.object())); }

void pack_char(const Slot& slot) {
  if (!PyBytes_Check(slot.object()) || PyBytes_GET_SIZE(slot.object()) != 1) {
    slot.refuse("a bytes object of length 1");
  }
  *slot.bytes = *PyBytes_AS_STRING(slot.object());
}

void pack_bytes(const Slot& slot) {
  if (PyObject_CheckBuffer(slot.object()) == 0) slot.refuse("a bytes object");
  const BufferView view(slot.object());
  std::copy_n(static_cast<const char*>(view.data()), std::min<size_t>(view.size(), slot.value.size),
              slot.bytes);
}

void pack_pascal_string(const Slot& slot) {
  if (!PyBytes_Check(slot.object()) && !PyByteArray_Check(slot.object())) {
    slot.refuse("a bytes object");
  }
  if (slot.value.size == 0) return;
  const BufferView view(slot.object());
  const size_t length = std::min<size_t>(view.size(), slot.value.size - 1);
  *slot.bytes = static_cast<char>(std::min<size_t>(length, UCHAR_MAX));
  std::copy_n(static_cast<const char*>(view.data()), length, slot.bytes + 1);
}

[[gnu::noinline]] void pack_any(const Slot& slot) try {
  switch (slot.value.code) {
    case 'e':
    case 'f':
    case 'd': pack_real(slot); break;
    case 'F':
    case 'D': pack_complex(slot); break;
    case '?': pack_bool(slot); break;
    case 'c': pack_char(slot); break;
    case 's': pack_bytes(slot); break;
    case 'p': pack_pascal_string(slot); break;
    default: store_integer(slot.bytes, slot.value.size, integer_in_range(slot));
  }
} catch (const BadValue& bad) {
  refuse_value(slot.call, slot.index, bad.error_class, bad.problem);
}

// The usual cases, in few instructions. Returns false for all others, and for every error.
[[gnu::always_inline]] inline bool pack_usual(PyObject* object, const Value& value, char* bytes) {
  if (PyFloat_CheckExact(object)) {
    if (value.code != 'f' && value.code != 'd') return false;
    store_real(bytes, value.size, PyFloat_AS_DOUBLE(object));
    return true;
  }
  if (PyLong_CheckExact(object)) {
    const WideInt number = long_value(object);
    const bool fits = value.code == 'i'
                          ? Range::of_signed(4).holds(number)
                          : may_be_pointer(value.code) && Range{0, INT64_MAX}.holds(number);
    if (fits) store_integer(bytes, value.size, number);
    return fits;
  }
  if (value.code != 'P' || type_info(object).kind != Kind::allocation) return false;
  const auto address = allocation_address(object);
  if (address) std::memcpy(bytes, &*address, sizeof *address);
  return address.has_value();
}

void pack_typed_integer(const Slot& slot) try {
  store_formatted_integer(slot.call, slot.index, integer_in_range(slot), slot.bytes);
} catch (const BadValue& bad) {
  refuse_value(slot.call, slot.index, bad.error_class, bad.problem);
}

bool is_infinite_float(const char* bytes) {
  float number = 0;
  std::memcpy(&number, bytes, sizeof number);
  return std::isinf(number);
}

// Whether packing may have changed the value. PyCUDA's formats let a float overflow to infinity,
// drop an imaginary part, and convert any object to a bool.
bool may_have_changed(const Slot& slot) {
  PyObject* object = slot.object();
  const char code = slot.value.code;
  if (code == '?') return !PyBool_Check(object);
  if (code == 'F') return is_infinite_float(slot.bytes) || is_infinite_float(slot.bytes + 4);
  if (code == 'f' && is_infinite_float(slot.bytes)) return true;
  if (code == 'D' || PyFloat_CheckExact(object)) return false;
  const char given = type_info(object).code;
  return given == 'F' || given == 'D';
}

bool pack_gpu_array(const Slot& slot) {
  if (type_info(slot.object()).kind != Kind::gpu_array) return false;
  store_argument(slot.call, slot.index, slot.object(), slot.bytes);
  return true;
}

bool is_raw(PyObject* object) {
  return PyBytes_Check(object) || PyByteArray_Check(object) || PyMemoryView_Check(object);
}

// check_format() has found that the code suits the parameter. What is left is whether the format
// keeps this value, which the judge decides.
[[gnu::noinline]] void pack_typed(const Slot& slot) {
  const Value& value = slot.value;
  const Place& place = slot.call.kernel->places[slot.index];
  PyObject* object = slot.object();
  if (value.code == 'P' && place.role == Role::pointer && pack_gpu_array(slot)) return;
  const bool is_integer = is_integer_code(value.code) && value.code != '?';
  if (is_integer && place.role != Role::compound) return pack_typed_integer(slot);
  if (value.size > place.size) {
    fail(hooks.ArgumentError, "the format of \"%U\" does not fit", slot.call.kernel->name.get());
  }
  if (value.code == 's') {
    if (!is_raw(object)) return store_argument(slot.call, slot.index, object, slot.bytes);
    if (const size_t size = BufferView(object).size(); size > value.size) {
      refuse_value(slot.call, slot.index, hooks.ArgumentError,
                   text("has %zu bytes, and the format takes only %zu", size, size_t{value.size}));
    }
  }
  pack_any(slot);
  if (may_have_changed(slot)) store_argument(slot.call, slot.index, object, slot.bytes);
}

bool pack_usual_typed(PyObject* object, const Value& value, const Place& place, char* bytes) {
  if (value.size != place.size || !pack_usual(object, value, bytes)) return false;
  if (PyFloat_CheckExact(object)) return value.code == 'd' || !is_infinite_float(bytes);
  return place.integers.holds(load_integer(bytes, value.size, value.code == 'i'));
}

}  // namespace

void pack_prepared(Call& call, const Format& format, PackedValues& packed) {
  if (call.argument_count != format.values.size()) {
    fail(hooks.StructError,
         "pack requires exactly %zu arguments: \"%U\" was prepared with %R, and got %zu",
         format.values.size(), call.kernel->name.get(), format.text.get(), call.argument_count);
  }
  if (const Kernel& kernel = *call.kernel; kernel.signature) {
    make_room_for_typed(kernel, packed);
    for (size_t i = 0; i < packed.count; ++i) {
      char* bytes = packed.bytes.data() + kernel.places[i].offset;
      if (pack_usual_typed(call.arguments[i], format.values[i], kernel.places[i], bytes)) continue;
      pack_typed({call, i, format.values[i], bytes, format.has_p});
    }
    return;
  }
  packed.values = format.values.data();
  packed.count = format.values.size();
  packed.padding = &format.padding;
  packed.bytes.resize(format.size);

  for (size_t i = 0; i < packed.count; ++i) {
    const Value& value = format.values[i];
    char* bytes = packed.bytes.data() + value.offset;
    if (pack_usual(call.arguments[i], value, bytes)) continue;
    pack_any({call, i, value, bytes, format.has_p});
  }
}

void pack_one_prepared(Call& call, const Format& format, size_t index, PackedValues& packed) {
  const Value& value = format.values[index];
  // `check` leaves the numbers to the format, which it compares with the signature itself.
  if (call.kernel->signature && call.is_for_one_argument) {
    char* bytes = make_room_for_one(call.kernel->places[index].size, 's', packed);
    pack_typed({call, index, value, bytes, format.has_p});
    return;
  }
  pack_any({call, index, value, make_room_for_one(value.size, value.code, packed), format.has_p});
}

}  // namespace coop
