#include "arguments/pointers.hpp"

#include "base/capture_state.hpp"

namespace coop {
namespace {

[[gnu::noinline]] void read_handler(Call& call, PyObject* handler, Detail detail, ArrayView& view) {
  const Ref array = optional_attribute(handler, COOP_NAME("array"));
  if (detail != Detail::address && array && type_info(array.get()).kind == Kind::host_array) {
    read_numpy_details(array.get(), view);
    if (view.axes != nullptr && view.bytes == 0) return;  // PyCUDA cannot allocate 0 bytes.
    if (view.axes != nullptr && !view.is_contiguous && !view.is_in_fortran_order) {
      throw BadValue{hooks.ArgumentError,
                     text("got %S() of an array with gaps, which PyCUDA cannot copy. Pass a "
                          "contiguous one",
                          type_name(handler).get())};
    }
  }
  append_to(call.handlers, handler);
  view.address =
      memory_address(Ref(PyObject_CallMethod(handler, "get_device_alloc", nullptr)).get());
}

void note_stream(Call& call, CUstream stream, bool is_current) {
  if (is_legacy(stream)) stream = nullptr;
  for (ArrayStream& known : call.array_streams) {
    if (known.handle != stream) continue;
    known.is_current |= is_current;
    return;
  }
  call.array_streams.push_back({stream, is_current});
}

[[gnu::noinline]] void note_stream_source(Call& call, PyObject* array, TypeInfo type,
                                          const ArrayView& view) {
  if (has_library(type.kind)) {
    call.stream_sources.push_back({&library_of(type), call.known_stream.device});
  } else if (view.stream || view.producer_can_order_stream) {
    call.stream_sources.push_back({nullptr, 0, borrow(array), view.stream});
  }
}

// The stream that a DLPack producer is to make wait. There is none during a capture, which cannot
// wait for a stream outside it.
[[gnu::noinline]] std::optional<CUstream> stream_for_producer(const Call& call) {
  const bool is_captured = !is_legacy(call.stream) && capture_state(call.stream).id != 0;
  return call.recording || is_captured ? std::nullopt : std::optional(call.stream);
}

}  // namespace

bool read_argument(Call& call, PyObject* object, TypeInfo type, Detail detail, bool for_pointer,
                   ArrayView& view) {
  if (type.kind == Kind::allocation) {
    view.address = live_address(object);
    return true;
  }
  Reading reading{detail, std::nullopt, call.known_stream, for_pointer};
  if (type.kind == Kind::foreign_array || type.kind == Kind::other) {
    reading.stream = stream_for_producer(call);
  }
  if (type.kind == Kind::handler && !call.prepared) {
    read_handler(call, object, detail, view);
  } else if (!read_array(object, type, reading, view)) {
    return false;
  }

  if (type.kind == Kind::gpu_array) return true;
  if (call.recording) note_stream_source(call, object, type, view);
  if (view.stream) note_stream(call, *view.stream, true);
  // The launch may yet go into another array's stream.
  if (view.producer_ordered_stream) note_stream(call, call.stream, false);
  if (view.owner) append_to(view.must_be_held ? call.held : call.owners, view.owner.get());
  if (view.must_be_held) call.held_bytes += view.bytes;
  return true;
}

[[gnu::flatten]] std::optional<CUdeviceptr> array_address(Call& call, PyObject* object,
                                                          TypeInfo type, bool for_pointer) {
  ArrayView view;
  if (!read_argument(call, object, type, Detail::address, for_pointer, view)) return std::nullopt;
  return view.address;
}

}  // namespace coop
