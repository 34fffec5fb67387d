// The module pycuda_coop._native: set-up, and Python's view of a Kernel and a Request.
#include <cxxabi.h>

#include <cstdlib>
#include <memory>

#include "arguments/array_view.hpp"
#include "bindings/exports.hpp"
#include "launch/call_forms.hpp"
#include "launch/limits.hpp"

namespace coop {
namespace {

void connect(const py::object& module, const py::list& attribute_table) {
  resolve_hooks(module.ptr());
  define_attributes(attribute_table.ptr());
}

py::object call_forms() {
  if (!PyType_Check(hooks.Function)) fail(PyExc_TypeError, "PyCUDA's driver is not available");
  return py::object(make_call_forms(reinterpret_cast<PyTypeObject*>(hooks.Function)));
}

std::string error_text(int result) {
  const char* description = nullptr;
  if (driver.cuGetErrorString != nullptr) {
    driver.cuGetErrorString(static_cast<CUresult>(result), &description);
  }
  return description != nullptr ? description : "error " + std::to_string(result);
}

std::string demangle(const std::string& symbol) {
  // Any other name would be read as a type: "f" as "float".
  if (symbol.rfind("_Z", 0) != 0) return symbol;
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : symbol;
}

py::tuple validate_request(const py::object& grid, const py::object& block,
                           const py::object& shared, const py::object& attributes,
                           const py::object& work, const py::object& batch) {
  const Ref stored = make_request(grid.ptr(), block.ptr(), shared.ptr(), attributes.ptr(),
                                  work.ptr(), batch.ptr());
  return py::make_tuple(py::object(stored), py::object(request_in(stored.get()).describe()));
}

unsigned validate_size(const py::object& value, const char* what) {
  return read_size(value.ptr(), what);
}

py::object kernel_name(const py::object& function) { return py::object(kernel_of(function)->name); }

void set_parameter_count(const py::object& function, size_t count) { kernel_of(function, count); }

void set_signature(const py::object& function, const py::object& signature, const py::list& places,
                   const py::list& keywords, size_t positional_count) {
  const KernelRef kernel = kernel_of(function);
  if (kernel->signature) fail(hooks.LogicError, "this kernel already has its types");
  kernel->places = read_places(places.ptr());
  for (const Place& place : kernel->places) {
    if (place.offset + place.size > UINT16_MAX) {
      fail(hooks.UnsupportedError, "\"%U\" takes more than %zu bytes of arguments",
           kernel->name.get(), max_argument_bytes);
    }
    kernel->typed_values.push_back(
        {{static_cast<uint16_t>(place.offset), static_cast<uint16_t>(place.size)}, 's'});
  }
  for (py::ssize_t i = 0; i < py::len(keywords); ++i) {
    const py::object pair = keywords[i];
    const auto index = static_cast<size_t>(index_value(py::object(pair[1]).ptr()));
    if (index >= kernel->places.size()) fail(PyExc_IndexError, "no parameter %zu", index);
    kernel->keywords.emplace_back(interned_keyword(py::object(pair[0]).ptr()), index);
  }
  kernel->positional_count = positional_count;
  kernel->signature = borrow(signature.ptr());
}

py::object signature_of(const py::object& function) {
  const Ref signature = kernel_of(function)->signature;
  return signature ? py::object(signature) : py::object();
}

bool checks_arrays(const py::object& function) { return kernel_of(function)->checks_arrays; }

void set_checks_arrays(const py::object& function, bool checks) {
  kernel_of(function)->checks_arrays = checks;
}

bool can_reach(CUdeviceptr address) {
  CUdeviceptr here = 0;
  return driver.cuPointerGetAttribute(&here, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, address) ==
         CUDA_SUCCESS;
}

py::object requires_cooperative(const py::object& function) {
  const std::optional<bool> required = kernel_of(function)->requires_cooperative;
  return required ? py::object(*required) : py::object();
}

void set_requires_cooperative(const py::object& function, const py::object& required) {
  kernel_of(function)->requires_cooperative =
      required.is_none() ? std::nullopt : std::optional<bool>(required.ptr() == Py_True);
}

py::tuple memory_extent(const py::object& array) {
  ArrayView view;
  KnownStream stream;
  try {
    const TypeInfo type = type_info(array.ptr());
    if (!read_array(array.ptr(), type, {Detail::extent, std::nullopt, stream}, view)) {
      if (type.kind == Kind::host_array)
        fail(PyExc_ValueError, "array is in host memory: move it to the GPU");
      fail(PyExc_ValueError, "array must be a device array or allocation, not %S",
           type_name(array.ptr()).get());
    }
  } catch (const BadValue& bad) {
    fail(PyExc_ValueError, "array %U", bad.problem.get());
  }
  const bool has_size = view.dtype || view.dlpack_dtype.bits != 0;
  return py::make_tuple(view.address + view.first_byte,
                        has_size ? py::object(view.bytes) : py::object());
}

}  // namespace
}  // namespace coop

BOOST_PYTHON_MODULE(_native) {
  using namespace coop;
  py::def("connect", connect);
  py::def("open_driver", open_driver);
  py::def("call_forms", call_forms);
  py::def("error_text", error_text);
  py::def("demangle", demangle);
  py::def("validate_request", validate_request);
  py::def("validate_size", validate_size);
  py::def("kernel_name", kernel_name);
  py::def("set_parameter_count", set_parameter_count);
  py::def("set_signature", set_signature);
  py::def("signature_of", signature_of);
  py::def("checks_arrays", checks_arrays);
  py::def("set_checks_arrays", set_checks_arrays);
  py::def("can_reach", can_reach);
  py::def("requires_cooperative", requires_cooperative);
  py::def("set_requires_cooperative", set_requires_cooperative);
  py::def("forget_limits", forget_limits);
  py::def("memory_extent", memory_extent);
  export_constants();
  export_queries();
  export_streams();
  export_graphs();
  export_recording();
  export_captures();
  export_nodes();
  export_grid();
  export_check();
}
