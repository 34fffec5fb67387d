#include "arguments/pointers.hpp"

#include "arguments/array_view.hpp"
#include "base/capture_state.hpp"

namespace coop {
namespace {

[[gnu::noinline]] void read_handler(Call& call, PyObject* handler, Detail detail, ArrayView& view) {
  append_to(call.handlers, handler);
  view.address =
      memory_address(Ref(PyObject_CallMethod(handler, "get_device_alloc", nullptr)).get());
  const Ref array = optional_attribute(handler, COOP_NAME("array"));
  if (detail != Detail::address && array && type_info(array.get()).kind == Kind::host_array) {
    read_numpy_details(array.get(), view);
  }
}

void note_stream(Call& call, CUstream stream, bool is_current, bool orders_any_stream) {
  if (is_legacy(stream)) stream = nullptr;
  for (ArrayStream& known : call.array_streams) {
    if (known.handle != stream) continue;
    known.is_current |= is_current;
    known.orders_any_stream |= orders_any_stream;
    return;
  }
  call.array_streams.push_back({stream, is_current, orders_any_stream});
}

// A capture cannot wait for a stream outside it.
[[gnu::noinline]] std::optional<CUstream> stream_for_producer(const Call& call) {
  const bool is_captured = !is_legacy(call.stream) && capture_state(call.stream).id != 0;
  return call.recording || is_captured ? std::nullopt : std::optional(call.stream);
}

// PyCUDA alone passes such a view by value, which may be what is meant unless this is a pointer.
bool is_pointer(const Call& call, const Destination& destination) {
  const Kernel& kernel = *call.kernel;
  if (call.prepared || destination.field != nullptr) return true;
  if (destination.is_parameter)
    return kernel.types[destination.index].category == Category::pointer;
  if (kernel.parameters.size() != call.argument_count) return false;
  return kernel.parameters[destination.index].size == sizeof(void*);
}

bool is_same_dtype(const ArrayView& view, const Accepted& accepted) {
  return view.dtype.get() == accepted.dtype.get() &&
         std::memcmp(&view.dlpack_dtype, &accepted.dlpack_dtype, sizeof(DLDataType)) == 0;
}

[[gnu::noinline]] void check_in_python(const Call& call, const ArrayView& view,
                                       const Destination& destination, unsigned faults) {
  const DLDataType& dlpack = view.dlpack_dtype;
  const Ref dtype = view.dtype ? view.dtype
                    : dlpack.bits != 0
                        ? Ref(Py_BuildValue("iii", dlpack.code, dlpack.bits, dlpack.lanes))
                        : borrow(Py_None);
  const Ref answer = call_hook(
      hooks.check_array, "(OnO(OKiiii))", call.kernel->signature.get(), destination.index,
      destination.field != nullptr ? destination.field : Py_None, dtype.get(), view.address,
      view.device, int{view.is_contiguous}, int{view.is_read_only}, int{view.has_pending_view});
  const auto alignment = static_cast<uint16_t>(index_value(answer.get()));
  if (destination.field != nullptr) return;
  Accepted& accepted = call.kernel->accepted[destination.index];
  accepted.dtype = view.dtype;
  accepted.dlpack_dtype = dlpack;
  accepted.device = view.device;
  accepted.misalignment = view.address % alignment == 0 ? alignment - 1 : 0;
  accepted.faults |= faults;
}

// Python sees each dtype, device and fault of a parameter once, and warns if it must.
void check_array(const Call& call, const ArrayView& view, const Destination& destination) {
  const Accepted& accepted = call.kernel->accepted[destination.index];
  const unsigned faults = (view.is_contiguous ? 0U : 1U) | (view.is_read_only ? 2U : 0U) |
                          (view.has_pending_view ? 4U : 0U);
  if (destination.field != nullptr || !is_same_dtype(view, accepted) ||
      (faults & ~accepted.faults) != 0 || (view.address & accepted.misalignment) != 0 ||
      (view.device >= 0 && view.device != accepted.device)) {
    check_in_python(call, view, destination, faults);
  }
}

}  // namespace

std::optional<CUdeviceptr> array_address(Call& call, PyObject* object, TypeInfo type,
                                         const Destination& destination) {
  if (type.kind == Kind::allocation) return live_address(object);
  if (type.kind == Kind::none || type.kind == Kind::pooled_allocation)
    return memory_address(object);
  const Kernel& kernel = *call.kernel;
  const bool is_checked = destination.is_parameter && kernel.checks_arrays &&
                          (destination.field != nullptr ||
                           kernel.types[destination.index].category == Category::pointer);

  Reading reading{is_checked ? Detail::checks : Detail::address, std::nullopt, call.known_stream};
  if (type.kind == Kind::foreign_array || type.kind == Kind::other) {
    reading.stream = stream_for_producer(call);
  } else if (type.kind == Kind::host_array) {
    reading.takes_host_views = is_pointer(call, destination);
  }
  ArrayView view;
  if (type.kind == Kind::handler && !call.prepared) {
    read_handler(call, object, reading.detail, view);
  } else if (!read_array(object, type, reading, view)) {
    return std::nullopt;
  }

  if (is_checked) check_array(call, view, destination);
  if (type.kind == Kind::gpu_array) return view.address;
  if (view.stream) note_stream(call, *view.stream, true, view.orders_any_stream);
  // The launch may yet go into another array's stream.
  if (view.has_waited) note_stream(call, call.stream, false, true);
  if (view.owner) append_to(view.must_be_held ? call.held : call.owners, view.owner.get());
  return view.address;
}

}  // namespace coop
