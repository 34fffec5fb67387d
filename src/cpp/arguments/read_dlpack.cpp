// The consumer's side of DLPack.
#include <algorithm>

#include "arguments/array_view.hpp"
#include "arguments/jax_export.hpp"

namespace coop {
namespace {

constexpr long no_synchronization = -1;

void check_device(PyObject* array, long type) {
  if (type == kDLCPU || type == kDLCUDAHost) {
    throw InHostMemory{hooks.PackingError,
                       text("is a %S in host memory: move it to the GPU", type_name(array).get())};
  }
  if (type != kDLCUDA && type != kDLCUDAManaged) {
    throw BadValue{hooks.PackingError,
                   text("is on a device of DLPack type %ld, not on CUDA", type)};
  }
}

Ref export_capsule(PyObject* method, std::optional<CUstream> stream) {
  // DLPack calls the legacy stream 1.
  const long handle =
      !stream ? no_synchronization : static_cast<long>(is_legacy(*stream) ? 1 : to_handle(*stream));
  const Ref no_arguments(PyTuple_New(0));
  const Ref newer(Py_BuildValue("{sls(ii)}", "stream", handle, "max_version", 1, 0));
  if (PyObject* capsule = PyObject_Call(method, no_arguments.get(), newer.get())) {
    return Ref(capsule);
  }
  if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw_pending();
  PyErr_Clear();
  const Ref older(Py_BuildValue("{sl}", "stream", handle));
  return Ref(PyObject_Call(method, no_arguments.get(), older.get()));
}

const DLTensor& tensor_in(PyObject* capsule, ArrayView& view) {
  if (PyCapsule_IsValid(capsule, "dltensor") != 0) {
    return static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, "dltensor"))->dl_tensor;
  }
  if (PyCapsule_IsValid(capsule, "dltensor_versioned") == 0) {
    throw BadValue{hooks.PackingError,
                   text("has a __dlpack__ that returned %R, not a tensor", capsule)};
  }
  const auto& managed =
      *static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
  if (managed.version.major != DLPACK_MAJOR_VERSION) {
    throw BadValue{hooks.PackingError, text("is exported as DLPack %u, and we read version %d",
                                            managed.version.major, DLPACK_MAJOR_VERSION)};
  }
  if ((managed.flags & DLPACK_FLAG_BITMASK_IS_COPIED) != 0) {
    throw BadValue{hooks.PackingError,
                   text("was copied for export, so a kernel's writes would be lost")};
  }
  view.is_read_only |= (managed.flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  return managed.dl_tensor;
}

void read_tensor(const DLTensor& tensor, const Reading& reading, ArrayView& view) {
  view.address = to_handle(tensor.data) + tensor.byte_offset;
  if (reading.detail == Detail::address) return;
  view.dlpack_dtype = tensor.dtype;
  if (tensor.device.device_type == kDLCUDA) view.device = tensor.device.device_id;
  const int64_t itemsize = (tensor.dtype.bits * tensor.dtype.lanes + 7) / 8;
  set_layout(view, tensor.ndim, tensor.shape, tensor.strides, itemsize, itemsize);
}

bool says_yes(PyObject* method, PyObject* array) {
  if (method == Py_None) return false;
  // `array` is known to be of the method's class.
  const PyMethodDef* in_c = Py_IS_TYPE(method, &PyMethodDescr_Type)
                                ? reinterpret_cast<PyMethodDescrObject*>(method)->d_method
                                : nullptr;
  const bool is_direct = in_c != nullptr && in_c->ml_flags == METH_NOARGS;
  return Ref(is_direct ? in_c->ml_meth(array, nullptr) : PyObject_CallOneArg(method, array))
             .get() == Py_True;
}

// PyTorch makes a negated view only as the imaginary part of a conjugate. That has gaps, unless it
// has one element, which then lies in the second half of a complex number.
bool may_be_negated(const DLTensor& tensor, const ArrayView& view) {
  return !view.is_contiguous || (view.address & (tensor.dtype.bits / 8U)) != 0;
}

// For an exchange API that lacks dltensor_from_py_object_no_sync, which is faster but optional.
[[gnu::noinline]] DLTensor export_managed(PyObject* array, const DLPackExchangeAPI& exchange,
                                          ArrayView& view) {
  DLManagedTensorVersioned* managed = nullptr;
  if (exchange.managed_tensor_from_py_object_no_sync(array, &managed) != 0) throw_pending();
  view.owner = Ref(PyCapsule_New(managed, "dltensor_versioned", [](PyObject* dying) {
    auto* held =
        static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(dying, "dltensor_versioned"));
    if (held->deleter != nullptr) held->deleter(held);
  }));
  return tensor_in(view.owner.get(), view);
}

void check_device_of(PyObject* array, PyObject* method) {
  const Ref type(PySequence_GetItem(Ref(PyObject_CallNoArgs(method)).get(), 0));
  check_device(array, static_cast<long>(long_value(Ref(PyNumber_Long(type.get())).get())));
}

}  // namespace

void read_exchanged(PyObject* array, const Library& library, const Reading& reading,
                    ArrayView& view) {
  const DLPackExchangeAPI& exchange = *library.exchange;
  DLTensor tensor;
  if (exchange.dltensor_from_py_object_no_sync == nullptr) {
    tensor = export_managed(array, exchange, view);
  } else if (exchange.dltensor_from_py_object_no_sync(array, &tensor) != 0) {
    throw_pending();
  }
  check_device(array, tensor.device.device_type);
  read_tensor(tensor, reading, view);

  view.stream = reading.known_stream.of(library, tensor.device.device_id);
  view.has_pending_view =
      reading.detail != Detail::address &&
      ((may_be_negated(tensor, view) && says_yes(library.is_negative, array)) ||
       (tensor.dtype.code == kDLComplex && says_yes(library.is_conjugate, array)));
}

[[gnu::noinline]] void read_old_tensor(PyObject* tensor, const Library& library,
                                       const Reading& reading, ArrayView& view) {
  // __dlpack__ refuses a tensor that requires grad, and a conjugate view.
  Ref plain(PyObject_CallMethod(tensor, "detach", nullptr));
  const bool is_conjugate = says_yes(library.is_conjugate, tensor);
  if (is_conjugate) plain = Ref(PyObject_CallMethod(plain.get(), "conj", nullptr));
  read_dlpack(plain.get(),
              {std::max(reading.detail, Detail::checks), std::nullopt, reading.known_stream}, view);
  view.stream = reading.known_stream.of(library, view.device);
  view.has_pending_view = is_conjugate || says_yes(library.is_negative, tensor);
}

// JAX needs its own reader: its __dlpack__ mistakes stream=-1 for a stream's handle, it has no
// current stream, and its bfloat16 arrays have no __cuda_array_interface__.
[[gnu::noinline]] void read_jax(PyObject* array, const Reading& reading, ArrayView& view) {
  const Ref ready(PyObject_CallMethod(array, "block_until_ready", nullptr));
  // The capsule keeps the buffer even if the array is deleted or donated.
  const JaxExport exported = export_jax_array(array);
  view.owner = exported.owner;
  view.must_be_held = true;
  view.is_read_only = true;
  const DLTensor& tensor = tensor_in(exported.capsule, view);
  check_device(array, tensor.device.device_type);
  // Always read the array's size, which decides how long its buffer may be held.
  read_tensor(tensor, {Detail::checks, reading.stream, reading.known_stream}, view);
}

bool read_dlpack(PyObject* object, const Reading& reading, ArrayView& view) {
  const Ref method = optional_attribute(object, COOP_NAME("__dlpack__"));
  const Ref device = optional_attribute(object, COOP_NAME("__dlpack_device__"));
  if (!method || !device) return false;
  check_device_of(object, device.get());
  // Left unconsumed, so that its own destructor releases the tensor once we drop it.
  view.owner = export_capsule(method.get(), reading.stream);
  view.producer_ordered_stream = reading.stream.has_value();
  view.producer_can_order_stream = true;
  read_tensor(tensor_in(view.owner.get(), view), reading, view);
  return true;
}

}  // namespace coop
