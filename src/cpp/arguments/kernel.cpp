#include "arguments/kernel.hpp"

#include <boost/smart_ptr/make_local_shared.hpp>
#include <memory>

#include "base/pycuda_objects.hpp"

namespace coop {
namespace {

// The capsule has no name, since a name would cost a string comparison at each launch. Its
// destructor identifies it instead.
Kernel* kernel_in(PyObject* capsule) {
  return static_cast<Kernel*>(PyCapsule_GetPointer(capsule, nullptr));
}

void destroy_kernel(PyObject* capsule) { delete kernel_in(capsule); }

// Null unless `capsule` is ours, and was made for `function`.
Kernel* kernel_if_owned(PyObject* capsule, const PyObject* function) {
  if (capsule == nullptr || !PyCapsule_CheckExact(capsule) ||
      PyCapsule_GetDestructor(capsule) != destroy_kernel) {
    return nullptr;
  }
  Kernel* kernel = kernel_in(capsule);
  const PyObject* owner = reinterpret_cast<PyWeakReference*>(kernel->owner.get())->wr_object;
  return owner == function ? kernel : nullptr;
}

void check_query(const char* function, CUresult result, const Kernel& kernel) {
  if (result == CUDA_SUCCESS) return;
  refuse(hooks.query_error, "(Osi)", kernel.name.get(), function, static_cast<int>(result));
}

// If the number of parameters is not known, only an error from the driver shows where they end.
// Tools report that error, so `count` avoids it where the number is known.
void read_parameters(Kernel& kernel, size_t count) {
  if (driver.cuFuncGetParamInfo == nullptr) return;
  for (size_t index = 0; index < count; ++index) {
    size_t offset = 0;
    size_t size = 0;
    const CUresult result = driver.cuFuncGetParamInfo(kernel.handle, index, &offset, &size);
    if (result == CUDA_ERROR_INVALID_VALUE) break;
    check_query("cuFuncGetParamInfo", result, kernel);
    if (offset + size > max_argument_bytes) {
      fail(hooks.UnsupportedError, "\"%U\" takes more than %zu bytes of arguments",
           kernel.name.get(), max_argument_bytes);
    }
    kernel.parameters.push_back({static_cast<uint16_t>(offset), static_cast<uint16_t>(size)});
    kernel.parameter_bytes = offset + size;
  }
  kernel.layout_known = true;
}

std::string symbol_of(PyObject* function, CUfunction handle) {
  const char* symbol = nullptr;
  if (driver.cuFuncGetName != nullptr && driver.cuFuncGetName(&symbol, handle) == CUDA_SUCCESS) {
    return symbol;
  }
  return function_symbol(function);
}

[[gnu::noinline]] Ref make_kernel(PyObject* function, size_t parameter_count) {
  auto kernel = std::make_unique<Kernel>();
  kernel->owner = Ref(PyWeakref_NewRef(function, nullptr));
  kernel->handle = function_handle(function);
  const std::string symbol = symbol_of(function, kernel->handle);
  kernel->name = call_hook(hooks.display_name, "(y)", symbol.c_str());
  kernel->takes_host_seed = symbol == "md5_rng_float" || symbol == "md5_rng_int";
  read_parameters(*kernel, parameter_count);
  const Ref capsule(PyCapsule_New(kernel.get(), nullptr, destroy_kernel));
  std::ignore = kernel.release();
  return capsule;
}

}  // namespace

KernelRef::KernelRef(PyObject* function, size_t parameter_count)
    : dict_(PyObject_GenericGetDict(function, nullptr)) {
  static DictKey key("_pycuda_coop_kernel");
  PyObject* stored = instance_attribute(key);
  kernel_ = kernel_if_owned(stored, function);
  if (kernel_ != nullptr) {
    capsule_ = borrow(stored);
    return;
  }
  capsule_ = make_kernel(function, parameter_count);
  kernel_ = kernel_in(capsule_.get());
  if (PyDict_SetItem(dict_.get(), key.name(), capsule_.get()) < 0) throw_pending();
}

[[gnu::noinline]] boost::local_shared_ptr<const Format> parse_format(PyObject* text) {
  auto parsed = boost::make_local_shared<Format>();
  parsed->text = borrow(text);
  const Ref layout = call_hook(hooks.format_layout, "(O)", text);
  PyObject* items = nullptr;
  if (PyArg_ParseTuple(layout.get(), "O!k", &PyTuple_Type, &items, &parsed->size) == 0) {
    throw_pending();
  }
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items); ++i) {
    int code = 0;
    Span span{};
    if (PyArg_ParseTuple(PyTuple_GET_ITEM(items, i), "CHH", &code, &span.offset, &span.size) == 0) {
      throw_pending();
    }
    if (code == 'x') {
      parsed->padding.push_back(span);
    } else {
      parsed->values.push_back({span, static_cast<char>(code)});
    }
    parsed->has_p |= code == 'P';
  }
  return parsed;
}

}  // namespace coop
