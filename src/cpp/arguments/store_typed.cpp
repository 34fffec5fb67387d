#include "arguments/store_typed.hpp"

#include <algorithm>
#include <cmath>

#include "arguments/pointers.hpp"

namespace coop {
namespace {

// CUDA maps nothing below 8 GiB by itself. A fake tensor's address is only its offset.
constexpr CUdeviceptr lowest_usual_address = CUdeviceptr{1} << 33;
constexpr int most_simplifications = 8;

// NOLINTBEGIN(misc-no-recursion): it ends with a struct's depth, and most_simplifications.

// Where a value goes. The chain of these lives on the stack, and is read only to ask the judge.
struct Target {
  Call& call;
  Place& place;
  char* bytes;
  size_t index;  // Of the parameter, the field or the element.
  const Target* whole;
  int simplified = 0;

  size_t parameter() const { return whole != nullptr ? whole->parameter() : index; }
  bool checks_arrays() const { return call.kernel->checks_arrays || place.role != Role::pointer; }
  [[gnu::cold]] Ref path() const {
    if (whole == nullptr) return Ref(PyTuple_New(0));
    return Ref(PySequence_Concat(whole->path().get(), Ref(Py_BuildValue("(n)", index)).get()));
  }
};

struct Given {
  PyObject* value;
  TypeInfo type;
  ValueKind kind;
  const ArrayView* array = nullptr;  // If a kernel can reach it.
};

void store_value(const Target& target, PyObject* value);

// Rounds once, to nearest even. Going through a float would round twice.
[[gnu::noinline]] void store_bfloat16(char* bytes, double number) {
  constexpr int precision = 8;
  constexpr int lowest_exponent = -125;
  int exponent = 0;
  std::frexp(number, &exponent);
  const int shift = std::isfinite(number) ? precision - std::max(exponent, lowest_exponent) : 0;
  const auto rounded =
      static_cast<float>(std::ldexp(std::nearbyint(std::ldexp(number, shift)), -shift));
  std::memcpy(bytes, reinterpret_cast<const char*>(&rounded) + 2, 2);
}

bool store_float(const Plan& plan, double number, char* bytes, size_t size) {
  if (std::fabs(number) >= plan.limit && std::isfinite(number)) return false;
  if (size != 2) {
    store_real(bytes, size, number);
  } else if (plan.is_bfloat16) {
    store_bfloat16(bytes, number);
  } else {
    store_half(bytes, number);
  }
  return true;
}

bool store_floats(const Target& target, const Plan& plan, PyObject* value) {
  const size_t size = target.place.size;
  const Py_complex number =
      plan.parts == 1 ? Py_complex{PyFloat_AsDouble(value), 0} : PyComplex_AsCComplex(value);
  if (number.real == -1 && PyErr_Occurred() != nullptr) {
    PyErr_Clear();  // The judge says what is wrong.
    return false;
  }
  if (plan.parts == 1) return store_float(plan, number.real, target.bytes, size);
  return store_float(plan, number.real, target.bytes, size / 2) &&
         store_float(plan, number.imag, target.bytes + size / 2, size / 2);
}

bool store_within(const Plan& plan, WideInt number, char* bytes, size_t size) {
  if (!plan.range.holds(number)) return false;
  store_integer(bytes, size, number);
  return true;
}

WideInt integer_of(const Given& given) {
  if (given.type.kind != Kind::numpy_scalar) return long_value(given.value);
  return load_integer(numpy_scalar_bytes(given.value), given.type.size,
                      is_signed_code(given.type.code));
}

bool copy_bytes(const Target& target, const Plan& plan, const Given& given) {
  if (given.type.kind == Kind::numpy_scalar) {
    copy_scalar(target.bytes, numpy_scalar_bytes(given.value), given.type.size);
  } else if (!BufferView(given.value, PyBUF_STRIDES).copy_to(target.bytes, target.place.size)) {
    return false;
  }
  return std::none_of(plan.clear_bits.begin(), plan.clear_bits.end(), [&](const auto& bits) {
    return (target.bytes[bits.first] & bits.second) != 0;
  });
}

bool may_have_no_memory(const ArrayView& array) {
  return array.address < lowest_usual_address && array.bytes != 0;
}

[[gnu::noinline]] bool has_shape(PyObject* array, const Ref& shape) {
  const Ref own = optional_attribute(array, COOP_NAME("shape"));
  return own && PyTuple_Check(own.get()) &&
         PyObject_RichCompareBool(own.get(), shape.get(), Py_EQ) == 1;
}

void note_write(const Target& target, const Given& given) {
  if (!has_library(given.type.kind) || !library_of(given.type).tracks_writes()) return;
  target.call.marking_library = &library_of(given.type);
  target.call.written.push_back({target.parameter(), given.value});
}

bool store_address(const Target& target, const Plan& plan, const Given& given, bool is_new_plan) {
  const ArrayView& array = *given.array;
  if (!is_new_plan && ((array.address & plan.alignment_mask) != 0 || may_have_no_memory(array) ||
                       (plan.shape && !has_shape(given.value, plan.shape)))) {
    return false;
  }
  if (plan.view) {
    store_view(*plan.view, array, target.bytes);
  } else {
    std::memcpy(target.bytes, &array.address, sizeof array.address);
  }
  if (plan.may_write) note_write(target, given);
  return true;
}

// Null if there is none. An item's own methods may have changed the list or the dict.
PyObject* item_of(PyObject* items, size_t index, const Place& part) {
  if (!PyDict_CheckExact(items)) {
    const auto count = static_cast<size_t>(PySequence_Fast_GET_SIZE(items));
    return index < count ? PySequence_Fast_GET_ITEM(items, index) : nullptr;
  }
  PyObject* item = PyDict_GetItemWithError(items, part.name.get());
  if (item == nullptr && PyErr_Occurred() != nullptr) throw_pending();
  return item;
}

[[gnu::noinline]] bool store_parts(const Target& target, const Plan& plan, PyObject* items) {
  std::vector<Place>& parts = target.place.parts;
  const size_t count = parts.size() * plan.repeats;
  const Py_ssize_t given = PyDict_CheckExact(items) ? PyDict_GET_SIZE(items) : Py_SIZE(items);
  if (static_cast<size_t>(given) != count) return false;
  for (size_t i = 0; i < count; ++i) {
    const bool is_element = plan.repeats > 1;
    Place& part = parts[is_element ? 0 : i];
    PyObject* item = item_of(items, i, part);
    if (item == nullptr) return false;
    char* bytes = target.bytes + (is_element ? i * part.size : part.offset);
    if (store_usual_number(part, item, bytes)) continue;
    store_value({target.call, part, bytes, i, &target}, borrow(item).get());
  }
  return true;
}

// The depth is limited, since a subclass of ndarray may return itself as its own item.
[[gnu::noinline]] void store_simplified(const Target& target, const Plan& plan, PyObject* value) {
  if (target.simplified == most_simplifications) {
    throw BadValue{hooks.ArgumentError,
                   text("got a %S that holds no plain value", type_name(value).get())};
  }
  Target simpler = target;
  ++simpler.simplified;
  store_value(simpler, call_hook(plan.function.get(), "(O)", value).get());
}

// Returns false if the value is beyond the plan's bounds.
bool follow(const Target& target, const Plan& plan, const Given& given, bool is_new_plan) {
  switch (plan.action) {
    case Action::Copy: return copy_bytes(target, plan, given);
    case Action::StoreInteger:
      return store_within(plan, integer_of(given), target.bytes, target.place.size);
    case Action::StoreFloats: return store_floats(target, plan, given.value);
    case Action::StoreAddress:
    case Action::StoreView: return store_address(target, plan, given, is_new_plan);
    case Action::StoreParts: return store_parts(target, plan, given.value);
    case Action::Simplify: store_simplified(target, plan, given.value); return true;
  }
  return false;
}

// The fields of ArrayFacts in given.py.
Ref facts_of(const ArrayView& array, bool is_checked) {
  const DLDataType& dlpack = array.dlpack_dtype;
  const Ref dtype = array.dtype ? array.dtype
                    : dlpack.bits != 0
                        ? Ref(Py_BuildValue("iii", dlpack.code, dlpack.bits, dlpack.lanes))
                        : borrow(Py_None);
  return Ref(Py_BuildValue("OKiiiiiiii", dtype.get(), array.address, array.device, int{is_checked},
                           int{array.is_contiguous}, int{array.is_in_fortran_order},
                           int{array.is_read_only}, int{array.has_pending_view},
                           int{array.has_mask}, int{may_have_no_memory(array)}));
}

[[gnu::cold, gnu::noinline]] void ask_judge(const Target& target, const Given& given) {
  const Kernel& kernel = *target.call.kernel;
  const Ref facts =
      given.array != nullptr ? facts_of(*given.array, target.checks_arrays()) : borrow(Py_None);
  const Ref verdict = call_hook(hooks.plan_for, "(OnOOO)", kernel.signature.get(),
                                target.parameter(), target.path().get(), given.value, facts.get());
  std::memset(target.bytes, 0, target.place.size);
  if (!follow(target, *target.place.keep(given.kind, verdict.get()), given, true)) {
    throw BadValue{hooks.ArgumentError, text("got a value that changed while it was read")};
  }
}

void store_given(const Target& target, const Given& given) {
  const auto& plans = target.place.plans;
  for (size_t i = 0; i < plans.size(); ++i) {  // NOLINT(modernize-loop-convert): they may change.
    if (!(plans[i]->kind == given.kind)) continue;
    const boost::local_shared_ptr<const Plan> plan = plans[i];
    if (follow(target, *plan, given, false)) return;
  }
  ask_judge(target, given);
}

uint64_t facts_key(const ArrayView& array, bool is_checked) {
  uint32_t dlpack_dtype = 0;
  std::memcpy(&dlpack_dtype, &array.dlpack_dtype, sizeof dlpack_dtype);
  const unsigned flags = unsigned{is_checked} | unsigned{array.is_contiguous} << 1 |
                         unsigned{array.is_read_only} << 2 | unsigned{array.has_pending_view} << 3 |
                         unsigned{array.has_mask} << 4;
  // The top bit tells these facts from those of host memory.
  return uint64_t{1} << 63 | uint64_t{static_cast<uint16_t>(array.device)} << 40 |
         uint64_t{flags} << 32 | dlpack_dtype;
}

bool store_array(const Target& target, PyObject* value, TypeInfo type) {
  Call& call = target.call;
  const bool is_checked = target.checks_arrays();
  const bool is_pointer = target.place.role == Role::pointer || target.place.role == Role::view;
  // In a template, a parameter may turn out to be a view only once the judge has been asked.
  const bool may_be_view = target.place.role != Role::pointer;
  const Detail detail = may_be_view  ? Detail::extent
                        : is_checked ? Detail::checks
                                     : Detail::address;
  Axes axes;
  ArrayView array;
  if (may_be_view) array.axes = &axes;
  if (!read_argument(call, value, type, detail, is_pointer, array)) return false;
  // Only the details tell an empty array from one with no memory.
  if (!is_checked && array.address < lowest_usual_address &&
      (is_foreign(type.kind) || type.kind == Kind::other)) {
    read_argument(call, value, type, Detail::checks, is_pointer, array);
  }
  // Keep the array alive, since the dict or list that held it may change, or it may be a temporary.
  if (target.whole != nullptr || target.simplified != 0) append_to(call.owners, value);
  store_given(
      target,
      {value, type, {Py_TYPE(value), array.dtype.get(), facts_key(array, is_checked)}, &array});
  return true;
}

[[gnu::noinline]] void store_host_memory(const Target& target, PyObject* value, TypeInfo type) {
  const Ref dtype = attribute(value, COOP_NAME("dtype"));
  // A dtype's names can be assigned, which changes its hash.
  const auto names = static_cast<uint64_t>(PyObject_Hash(dtype.get()));
  if (PyErr_Occurred() != nullptr) throw_pending();
  const uint64_t facts = BufferView(value, PyBUF_STRIDES).shape_key() ^ (names >> 1);
  store_given(target, {value, type, {Py_TYPE(value), dtype.get(), facts}});
}

[[noreturn, gnu::cold]] void refuse_unreadable(const Target& target, const BadValue& bad) {
  refuse(hooks.reading_error, "(OnOOO)", target.call.kernel->signature.get(), target.parameter(),
         target.path().get(), bad.error_class, bad.problem.get());
}

void store_value(const Target& target, PyObject* value) try {
  const TypeInfo type = type_info(value);
  const bool is_plain = is_number(type.kind) || type.kind == Kind::compound;
  if (!is_plain && store_array(target, value, type)) return;
  if (type.kind == Kind::host_array || type.kind == Kind::record) {
    store_host_memory(target, value, type);
  } else {
    store_given(target, {value, type, {Py_TYPE(value)}});
  }
} catch (const BadValue& bad) {
  refuse_unreadable(target, bad);
}

// NOLINTEND(misc-no-recursion)

Target parameter_of(Call& call, size_t index, char* bytes) {
  return {call, call.kernel->places[index], bytes, index, nullptr};
}

}  // namespace

void store_argument(Call& call, size_t index, PyObject* value, char* bytes) {
  store_value(parameter_of(call, index, bytes), value);
}

void store_formatted_integer(Call& call, size_t index, WideInt number, char* bytes) {
  const Place& place = call.kernel->places[index];
  for (const auto& plan : place.plans) {
    if (plan->action == Action::StoreInteger && store_within(*plan, number, bytes, place.size)) {
      return;
    }
  }
  const Ref value(number < 0 ? PyLong_FromLong(static_cast<long>(number))
                             : PyLong_FromUnsignedLong(static_cast<unsigned long>(number)));
  store_argument(call, index, value.get(), bytes);
}

bool store_if_array(Call& call, size_t index, PyObject* value, TypeInfo type, char* bytes) {
  return store_array(parameter_of(call, index, bytes), value, type);
}

}  // namespace coop
