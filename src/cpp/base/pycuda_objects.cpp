#include "base/pycuda_objects.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <boost/python/instance_holder.hpp>
#include <boost/python/object/instance.hpp>
#include <cstring>

// Boost.Python compares types by name, so empty classes can stand in for PyCUDA's.
// NOLINTBEGIN(misc-use-internal-linkage): that would change the names
namespace pycuda {
class function {};
class stream {};
class event {};
class device_allocation {};
class managed_allocation {};
class pagelocked_host_allocation {};
class module {};
class context {};
class primary_context {};
}  // namespace pycuda
// NOLINTEND(misc-use-internal-linkage)

namespace coop {
namespace {

// Offsets in PyCUDA's C++ objects. The last four follow a base class of two shared_ptrs.
constexpr size_t function_handle_at = 0;
constexpr size_t function_symbol_at = 8;
constexpr size_t context_handle_at = 8;
constexpr size_t context_valid_at = 16;
constexpr size_t owning_context_at = 0;  // A host allocation has its vtable there.
constexpr size_t host_owning_context_at = 8;
constexpr size_t stream_handle_at = 32;
constexpr size_t event_handle_at = 32;
constexpr size_t allocation_valid_at = 32;
constexpr size_t allocation_address_at = 40;

[[noreturn]] void refuse_layout(PyObject* object) {
  refuse(hooks.unknown_layout_error, "(O)", object);
}

template <class Field>
Field field(const char* held, size_t offset) {
  Field value;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a field may be a pointer
  std::memcpy(static_cast<void*>(&value), held + offset, sizeof(Field));
  return value;
}

using Holder = boost::python::instance_holder;

Holder* holder_of(PyObject* object) {
  Holder* holder = reinterpret_cast<boost::python::objects::instance<>*>(object)->objects;
  if (holder == nullptr) {
    fail(hooks.ArgumentError, "this %s was never initialized: __init__ has not run",
         Py_TYPE(object)->tp_name);
  }
  return holder;
}

template <class... Candidates>
const char* held_object(PyObject* object) {
  // Compared by name, since PyCUDA has its own copy of Boost.
  static const PyTypeObject* known_metaclass = nullptr;
  if (const PyTypeObject* metaclass = Py_TYPE(Py_TYPE(object)); metaclass != known_metaclass) {
    const PyTypeObject* base = metaclass;
    while (base != nullptr && std::strcmp(base->tp_name, "Boost.Python.class") != 0) {
      base = base->tp_base;
    }
    if (base == nullptr) refuse_layout(object);
    known_metaclass = base;
  }
  Holder* holder = holder_of(object);
  for (const boost::python::type_info type : {boost::python::type_id<Candidates>()...}) {
    if (const void* held = holder->holds(type, false)) return static_cast<const char*>(held);
  }
  refuse_layout(object);
}

// Compares the word that we read with the one that PyCUDA reports.
void verify(bool& verified, PyObject* object, Handle ours, const Ref& reported) {
  if (index_value(reported.get()) != ours) refuse_layout(object);
  verified = true;
}

// holds() compares names, which would be most of an argument's cost. A holder with this vtable has
// been seen to keep a pointer to its allocation right behind its base class.
const void* known_allocation_holder = nullptr;

[[gnu::noinline]] const char* learn_allocation(PyObject* allocation) {
  const char* held = held_object<pycuda::device_allocation, pycuda::managed_allocation>(allocation);
  static bool verified = false;
  if (!verified) {
    verify(verified, allocation, field<CUdeviceptr>(held, allocation_address_at),
           call_hook(hooks.reported_handle, "(O)", allocation));
  }
  const auto* holder = reinterpret_cast<const char*>(holder_of(allocation));
  if (field<const char*>(holder, sizeof(Holder)) == held) {
    known_allocation_holder = field<const void*>(holder, 0);
  }
  return held;
}

}  // namespace

bool is_marked_freed(PyObject* allocation) {
  PyObject* dict = reinterpret_cast<boost::python::objects::instance<>*>(allocation)->dict;
  return dict != nullptr && PyDict_GetItem(dict, COOP_NAME("_pycuda_coop_is_freed")) == Py_True;
}

CUfunction function_handle(PyObject* function) {
  auto* const handle =
      field<CUfunction>(held_object<pycuda::function>(function), function_handle_at);
  static bool verified = false;
  if (!verified) {
    // PyCUDA asks first: its failure is the context's fault, and only ours is the layout's.
    const Ref reported = call_hook(hooks.register_count, "(O)", function);
    int registers = 0;
    if (driver.cuFuncGetAttribute(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, handle) != CUDA_SUCCESS) {
      refuse_layout(function);
    }
    verify(verified, function, registers, reported);
  }
  return handle;
}

std::string function_symbol(PyObject* function) {
  constexpr size_t longest = 65536;
  const char* held = held_object<pycuda::function>(function);
  const auto length = field<size_t>(held, function_symbol_at + sizeof(char*));
  if (length <= longest) {
    // Nothing confirms the layout of this std::string. A read by the kernel fails, not crashes.
    std::string symbol(length, '\0');
    const iovec into{symbol.data(), length};
    const iovec from{field<char*>(held, function_symbol_at), length};
    if (process_vm_readv(getpid(), &into, 1, &from, 1, 0) == static_cast<ssize_t>(length)) {
      return symbol;
    }
  }
  return "kernel";
}

CUstream stream_handle(PyObject* stream) {
  const auto handle = field<Handle>(held_object<pycuda::stream>(stream), stream_handle_at);
  static bool verified = false;
  if (!verified) verify(verified, stream, handle, call_hook(hooks.reported_handle, "(O)", stream));
  return from_handle<CUstream>(handle);
}

CUevent event_handle(PyObject* event) {
  // An Event reports no handle, but it has the same base classes as a Stream.
  static bool verified = false;
  if (!verified) {
    stream_handle(call_hook(hooks.Stream, "()").get());
    verified = true;
  }
  return field<CUevent>(held_object<pycuda::event>(event), event_handle_at);
}

std::optional<CUdeviceptr> allocation_address(PyObject* allocation) {
  const auto* holder = reinterpret_cast<const char*>(holder_of(allocation));
  const char* held = field<const void*>(holder, 0) == known_allocation_holder
                         ? field<const char*>(holder, sizeof(Holder))
                         : learn_allocation(allocation);
  if (field<char>(held, allocation_valid_at) == 0) return std::nullopt;
  return field<CUdeviceptr>(held, allocation_address_at);
}

CUdeviceptr owned_address(PyObject* allocation) {
  if (!is_instance(allocation, hooks.HostPointer))
    return allocation_address(allocation).value_or(0);
  return index_value(Ref(PyObject_CallMethod(allocation, "get_device_pointer", nullptr)).get());
}

// The pointer is only compared, so a layout that we do not know gives false.
bool belongs_to(PyObject* object, PyObject* context) {
  const char* held = held_object<pycuda::device_allocation, pycuda::managed_allocation,
                                 pycuda::pagelocked_host_allocation, pycuda::module>(object);
  const size_t offset =
      is_instance(object, hooks.HostPointer) ? host_owning_context_at : owning_context_at;
  return field<const char*>(held, offset) ==
         held_object<pycuda::context, pycuda::primary_context>(context);
}

CUcontext context_handle(PyObject* context) {
  const char* held = held_object<pycuda::context, pycuda::primary_context>(context);
  const auto handle = field<Handle>(held, context_handle_at);
  static bool verified = false;
  if (!verified)
    verify(verified, context, handle, call_hook(hooks.reported_handle, "(O)", context));
  return from_handle<CUcontext>(handle);
}

bool context_is_alive(PyObject* context) {
  const char* held = held_object<pycuda::context, pycuda::primary_context>(context);
  return field<char>(held, context_valid_at) != 0;
}

}  // namespace coop
