// All that the extension uses of the package. pycuda_coop._install.hooks has each of these names.
#pragma once

#include "base/python.hpp"

// clang-format off
#define COOP_HOOKS(X) \
  /* Classes */ \
  X(AccessPolicyWindow) X(Context) X(Event) X(Function) X(HostPointer) X(LaunchConfig) \
  X(ManagedAllocation) X(Module) X(ProgrammaticEvent) X(Stream) X(allocation_types) \
  /* Error classes */ \
  X(ArgumentError) X(ArgumentWarning) X(ContextError) X(GridNameError) X(LogicError) X(NoArgumentsError) \
  X(PackingError) X(SizeError) X(StructError) X(UnsupportedError) \
  /* Functions that return an error */ \
  X(attribute_value_error) X(driver_error) X(keyword_error) X(launch_error) X(plain_launch_error) \
  X(missing_argument_error) X(repeated_argument_error) \
  X(foreign_stop_error) X(query_error) X(unknown_layout_error) \
  /* What is worked out once, and then remembered */ \
  X(allow_shared) X(capacity) \
  X(check_argument_bytes) X(check_residency) X(check_support) X(classify) \
  X(display_name) X(format_layout) X(max_grid) X(register_count) X(reported_handle) \
  /* Arguments */ \
  X(check_format) X(foreign_stream_handle) X(interface_dtype) X(plan_for) X(reading_error) \
  /* Slow launches */ \
  X(bind_textures) X(copy_in) X(copy_out) X(start_event_timer) \
  X(start_wall_timer) \
  /* Ctrl-C */ \
  X(catch_interrupts) X(main_thread_ident) \
  /* Graphs */ \
  X(expect_launch) X(gpu_array_class) X(pin_argument) X(pycuda_owners) X(recorded_gpudata)
// clang-format on

namespace coop {

// Never released: destructors of statics run after the interpreter has gone.
struct Hooks {
#define COOP_DECLARE(name) PyObject* name = nullptr;
  COOP_HOOKS(COOP_DECLARE)
#undef COOP_DECLARE
};

extern Hooks hooks;

// Raises AttributeError if `module` lacks one.
void resolve_hooks(PyObject* module);

// With no driver, PyCUDA's classes are missing, and nothing is an instance of them.
inline bool is_instance(PyObject* object, PyObject* type) {
  return PyType_Check(type) && PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(type));
}

// `format` is Py_BuildValue's, in parentheses.
template <class... Arguments>
[[gnu::cold, gnu::noinline]] Ref call_hook(PyObject* hook, const char* format,
                                           Arguments... arguments) {
  return Ref(PyObject_CallFunction(hook, format, arguments...));
}

// Raises the error that `hook` returns.
template <class... Arguments>
[[noreturn, gnu::cold]] void refuse(PyObject* hook, const char* format, Arguments... arguments) {
  raise_error(call_hook(hook, format, arguments...));
}

}  // namespace coop
