#include "arguments/placement.hpp"

#include <algorithm>

#include "arguments/argument_types.hpp"
#include "arguments/compatibility.hpp"
#include "base/observer.hpp"

namespace coop {
namespace {

// Tells whether a span overlaps any item of a sorted list. Ask in order of offset, so that all
// questions together take linear time.
template <class Item>
class Sweep {
 public:
  Sweep(const Item* items, size_t count) : next_(items), end_(items + count) {}

  bool meets(const Span& span) {
    while (next_ != end_ && (next_->end() <= span.offset || next_->size == 0)) ++next_;
    return next_ != end_ && next_->offset < span.end();
  }

 private:
  const Item* next_;
  const Item* end_;
};

std::optional<size_t> first_unreached(const Kernel& kernel, const PackedValues& packed) {
  const bool padded = packed.padding != nullptr;
  Sweep<Value> values(packed.values, packed.count);
  Sweep<Span> padding(padded ? packed.padding->data() : nullptr,
                      padded ? packed.padding->size() : 0);
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    if (!values.meets(kernel.parameters[i]) && !padding.meets(kernel.parameters[i])) return i;
  }
  return std::nullopt;
}

// Tail padding is shorter than the parameter's alignment, which the driver does not tell. The
// alignment divides the size, and an alignment of up to 16 divides the offset too. Larger
// alignments count from the start of a constant bank, where the parameters do not start.
bool lacks_only_tail_padding(const Value& value, const Span& parameter) {
  constexpr unsigned largest_alignment = 256;
  const unsigned either = parameter.offset % 16 | parameter.size | largest_alignment;
  return value.code == 's' && value.size < parameter.size &&
         static_cast<unsigned>(parameter.size - value.size) < (either & -either);
}

bool may_resize(const Value& value, const Span& parameter) {
  return value.size == parameter.size || is_integer_code(value.code) ||
         lacks_only_tail_padding(value, parameter);
}

// Whether the values fill the parameters as one run of bytes, though there are as many values as
// parameters. An example is "ffq" for a float2 and two ints.
bool values_span_parameters(const Kernel& kernel, const PackedValues& packed) {
  if (packed.bytes.size() != kernel.parameter_bytes) return false;
  bool same_offsets = true;
  bool all_resizable = true;
  size_t value_bytes = 0;
  size_t parameter_bytes = 0;
  for (size_t i = 0; i < packed.count; ++i) {
    same_offsets &= packed.values[i].offset == kernel.parameters[i].offset;
    all_resizable &= may_resize(packed.values[i], kernel.parameters[i]);
    value_bytes += packed.values[i].size;
    parameter_bytes += kernel.parameters[i].size;
  }
  // Padding can make the totals agree too. So where each value could also go to its own
  // parameter, the totals without padding must agree as well.
  return !same_offsets && !first_unreached(kernel, packed) &&
         (!all_resizable || value_bytes == parameter_bytes);
}

[[noreturn, gnu::cold]] void refuse_size(const Call& call, size_t index, const Value& value,
                                         const char* reason) {
  const Ref given =
      call.prepared ? text("format '%c'", value.code) : type_name(call.arguments[index]);
  fail(hooks.ArgumentError, "parameter %zu of \"%U\" has %d bytes, got %S (%d bytes)%s", index,
       call.kernel->name.get(), call.kernel->parameters[index].size, given.get(), value.size,
       reason);
}

void resize_integer(const Call& call, const PackedValues& packed, size_t index, const Value& value,
                    char* target) {
  const size_t size = call.kernel->parameters[index].size;
  const WideInt number = load_integer(packed.bytes.data() + value.offset, value.size,
                                      is_signed_code(value.code) || value.code == 'P');
  if (value.size < size) {
    if (number < 0) {
      refuse_size(call, index, value, ": it is negative, and the parameter may be unsigned");
    }
  } else if (call.is_for_one_argument || pycuda_would_refuse_a_value(call, packed) ||
             packed.bytes.size() > call.kernel->parameter_bytes) {
    // The parameter may be a float, so only calls that PyCUDA already takes are narrowed.
    refuse_size(call, index, value, "");
  } else if (!Range::of_either(size).holds(number)) {
    refuse_size(call, index, value, ": its value does not fit");
  }
  store_integer(target, std::min<size_t>(size, value.size), number);
}

// Whether a host array was given for an 8-byte parameter, which may be a pointer. An array of 5 to
// 8 bytes passes, since it may be a struct by value, with or without its tail padding.
bool looks_like_forgotten_copy(const Call& call, size_t index, const Value& value) {
  return !call.prepared && call.kernel->parameters[index].size == sizeof(void*) &&
         (value.size <= 4 || value.size > sizeof(void*)) &&
         type_info(call.arguments[index]).kind == Kind::host_array;
}

void place_value(const Call& call, const PackedValues& packed, size_t index, const Value& value,
                 char* target) {
  const Span& parameter = call.kernel->parameters[index];
  if (looks_like_forgotten_copy(call, index, value)) {
    refuse_size(call, index, value, ": a host array goes by value. Use gpuarray.to_gpu() or In()");
  }
  if (!may_resize(value, parameter)) refuse_size(call, index, value, "");
  if (value.size != parameter.size && is_integer_code(value.code)) {
    resize_integer(call, packed, index, value, target);
  } else {
    std::copy_n(packed.bytes.data() + value.offset, value.size, target);
  }
}

void report_unreached(const Call& call, const PackedValues& packed, size_t index) {
  Kernel& kernel = *call.kernel;
  // The driver refuses PyCUDA's buffer if it is empty.
  const bool is_error = pycuda_would_refuse(call, packed) || packed.bytes.empty();
  if (!is_error && kernel.warned_of_missing_values) return;
  const Ref problem =
      text("parameter %zu of \"%U\" gets no value: it takes %zu arguments, and got %zu", index,
           kernel.name.get(), kernel.parameters.size(), packed.count);
  if (is_error) {
    fail(packed.bytes.empty() ? hooks.NoArgumentsError : hooks.ArgumentError, "%U", problem.get());
  }
  if (observer != nullptr) {
    const Ref result(
        PyObject_CallMethod(observer, "find_wrong_arguments", "OO", call.function, problem.get()));
  } else if (PyErr_WarnFormat(hooks.ArgumentWarning, 1, "%U. It is filled with zeros.",
                              problem.get()) < 0) {
    throw_pending();
  }
  kernel.warned_of_missing_values = true;
}

void place_as_packed(const Call& call, const PackedValues& packed, char* bytes) {
  const Kernel& kernel = *call.kernel;
  if (packed.bytes.size() > kernel.parameter_bytes) {
    fail(hooks.ArgumentError, "\"%U\" takes %zu arguments in %zu bytes, and got %zu in %zu bytes%s",
         kernel.name.get(), kernel.parameters.size(), kernel.parameter_bytes, packed.count,
         packed.bytes.size(), kernel.advice_on_surplus());
  }
  if (const auto index = first_unreached(kernel, packed)) report_unreached(call, packed, *index);
  std::copy(packed.bytes.begin(), packed.bytes.end(), bytes);
}

[[gnu::noinline]] void rearrange(const Call& call, const PackedValues& packed,
                                 Placement& placement) {
  const Kernel& kernel = *call.kernel;
  placement.bytes.resize(kernel.parameter_bytes);
  char* bytes = placement.bytes.data();
  if (packed.count == kernel.parameters.size() && !values_span_parameters(kernel, packed)) {
    for (size_t i = 0; i < packed.count; ++i) {
      place_value(call, packed, i, packed.values[i], bytes + kernel.parameters[i].offset);
    }
  } else {
    place_as_packed(call, packed, bytes);
  }
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    placement.pointers[i] = bytes + kernel.parameters[i].offset;
  }
}

}  // namespace

void place(const Call& call, PackedValues& packed, Placement& placement) {
  const std::vector<Span>& parameters = call.kernel->parameters;
  placement.pointers.resize(parameters.size(), boost::container::default_init);

  // Usually each value has its parameter's size, and the driver copies it to the right offset.
  bool sizes_match = packed.count == parameters.size();
  for (size_t i = 0; sizes_match && i < packed.count; ++i) {
    placement.pointers[i] = packed.bytes.data() + packed.values[i].offset;
    sizes_match = packed.values[i].size == parameters[i].size;
  }
  if (!sizes_match) rearrange(call, packed, placement);
}

void place_one(const Call& call, const PackedValues& packed, size_t index, char* target) {
  place_value(call, packed, index, packed.values[0], target);
}

}  // namespace coop
