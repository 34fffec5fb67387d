#include <algorithm>

#include "arguments/packing.hpp"
#include "arguments/pointers.hpp"
#include "arguments/store_typed.hpp"

namespace coop {
namespace {

[[gnu::noinline]] void make_room(const Call& call, PackedValues& packed, size_t end) {
  if (end > max_argument_bytes) {
    refuse_value(
        call, packed.count, hooks.ArgumentError,
        text("brings the arguments to %zu bytes, and no kernel takes more than %zu. A host "
             "array goes by value: to pass its address, use gpuarray.to_gpu() or In()",
             end, max_argument_bytes));
  }
  packed.bytes.resize(max_argument_bytes, boost::container::default_init);
}

size_t used_bytes(const PackedValues& packed) {
  return packed.count == 0 ? 0 : packed.direct_values[packed.count - 1].end();
}

// Returns the place of a new value, behind zeroed padding.
char* append(const Call& call, PackedValues& packed, char code, size_t size, size_t alignment) {
  const size_t used = used_bytes(packed);
  const size_t offset = (used + alignment - 1) & ~(alignment - 1);
  if (offset + size > packed.bytes.size()) make_room(call, packed, offset + size);
  if (offset != used) std::memset(packed.bytes.data() + used, 0, offset - used);
  packed.direct_values[packed.count++] = {
      {static_cast<uint16_t>(offset), static_cast<uint16_t>(size)}, code};
  return packed.bytes.data() + offset;
}

[[noreturn, gnu::cold]] void refuse_type(const Call& call, size_t index, Kind kind) {
  PyObject* name = call.kernel->name.get();
  const char* type = Py_TYPE(call.arguments[index])->tp_name;
  const Ref problem =
      is_number(kind)
          ? text(
                "a Python %s has no size. Pass a NumPy scalar, such as np.int32(n) or "
                "np.float32(x), or a record, or compile with pycuda_coop.SourceModule, which knows "
                "the types",
                type)
          : text("%s is no number, record or array that a kernel can take", type);
  fail(kind == Kind::odd_numpy_scalar ? hooks.PackingError : hooks.ArgumentError,
       "invalid type on parameter #%zu (0-based) of \"%U\": %U", index, name, problem.get());
}

void pack_number(Call& call, size_t index, TypeInfo given, PackedValues& packed) {
  if (given.kind != Kind::numpy_scalar) refuse_type(call, index, given.kind);
  const bool is_complex = given.code == 'F' || given.code == 'D';
  copy_scalar(append(call, packed, given.code, given.size, given.size / (is_complex ? 2 : 1)),
              numpy_scalar_bytes(call.arguments[index]), given.size);
}

[[gnu::noinline]] void pack_by_value(Call& call, size_t index, Kind kind, PackedValues& packed) {
  if (kind != Kind::host_array && kind != Kind::record) refuse_type(call, index, kind);
  const BufferView view(call.arguments[index]);
  std::copy_n(static_cast<const char*>(view.data()), view.size(),
              append(call, packed, 's', view.size(), 1));
}

// PyCUDA alone passes a view of managed memory by value, and a program may rely on that. So a view
// goes by address only if its parameter has the size of a pointer.
bool may_be_for_pointer(const Call& call, size_t index) {
  const std::vector<Span>& parameters = call.kernel->parameters;
  return parameters.size() == call.argument_count && parameters[index].size == sizeof(void*);
}

void pack_as_bytes(Call& call, size_t begin, size_t end, PackedValues& packed) {
  packed.direct_values.resize(end - begin, boost::container::default_init);
  packed.bytes.resize(packed.bytes.capacity(), boost::container::default_init);
  for (size_t i = begin; i < end; ++i) try {
      PyObject* value = call.arguments[i];
      const TypeInfo given = type_info(value);
      if (is_number(given.kind)) {
        pack_number(call, i, given, packed);
      } else if (const auto address =
                     array_address(call, value, given,
                                   given.kind == Kind::host_array && may_be_for_pointer(call, i))) {
        constexpr size_t size = sizeof(CUdeviceptr);
        std::memcpy(append(call, packed, array_code, size, size), &*address, size);
      } else {
        pack_by_value(call, i, given.kind, packed);
      }
    } catch (const BadValue& bad) {
      refuse_value(call, i, bad.error_class, bad.problem);
    }
  packed.values = packed.direct_values.data();
  packed.bytes.resize(used_bytes(packed));
}

[[noreturn, gnu::cold]] void refuse_count(const Call& call) {
  const Kernel& kernel = *call.kernel;
  fail(call.argument_count == 0 ? hooks.NoArgumentsError : hooks.ArgumentError,
       "\"%U\" takes %zu arguments, and got %zu%s. Pass one value for each parameter of %S",
       kernel.name.get(), kernel.places.size(), call.argument_count, kernel.advice_on_surplus(),
       kernel.signature.get());
}

}  // namespace

void make_room_for_typed(const Kernel& kernel, PackedValues& packed) {
  packed.values = kernel.typed_values.data();
  packed.count = kernel.typed_values.size();
  packed.bytes.resize(packed.count == 0 ? 0 : kernel.typed_values.back().end());
}

char* make_room_for_one(size_t size, char code, PackedValues& packed) {
  packed.direct_values.push_back({{0, static_cast<uint16_t>(size)}, code});
  packed.values = packed.direct_values.data();
  packed.count = 1;
  packed.bytes.resize(size);
  return packed.bytes.data();
}

void pack_direct(Call& call, PackedValues& packed) {
  const Kernel& kernel = *call.kernel;
  if (!kernel.signature) {
    pack_as_bytes(call, 0, call.argument_count, packed);
    return;
  }
  if (call.argument_count != kernel.places.size()) refuse_count(call);
  make_room_for_typed(kernel, packed);
  for (size_t i = 0; i < call.argument_count; ++i) {
    char* bytes = packed.bytes.data() + kernel.places[i].offset;
    if (store_usual_number(kernel.places[i], call.arguments[i], bytes)) continue;
    store_argument(call, i, call.arguments[i], bytes);
  }
}

void pack_one_direct(Call& call, size_t index, PackedValues& packed) {
  if (!call.kernel->signature) {
    pack_as_bytes(call, index, index + 1, packed);
    return;
  }
  store_argument(call, index, call.arguments[index],
                 make_room_for_one(call.kernel->places[index].size, 's', packed));
}

}  // namespace coop
