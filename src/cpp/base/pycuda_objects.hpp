// The driver's handles inside PyCUDA's objects. No other file knows how those are laid out.
// Callers check the Python type first. Each layout is checked once, on first use.
#pragma once

#include <optional>
#include <string>

#include "base/driver.hpp"

namespace coop {

// Of a pooled allocation. Our wrapper of free() sets the mark: see _graphs/owners.py.
bool is_marked_freed(PyObject* allocation);

CUfunction function_handle(PyObject* function);
std::string function_symbol(PyObject* function);
CUstream stream_handle(PyObject* stream);
CUevent event_handle(PyObject* event);

// Empty once the allocation has been freed.
std::optional<CUdeviceptr> allocation_address(PyObject* allocation);

// The address of an allocation of device, managed or page-locked memory that has not been freed.
CUdeviceptr owned_address(PyObject* allocation);

// Whether such an allocation, or a module, is still to be freed, and in `context`.
bool belongs_to(PyObject* object, PyObject* context);

CUcontext context_handle(PyObject* context);

// False once the context has been detached. It cannot fail after context_handle().
bool context_is_alive(PyObject* context);

}  // namespace coop
