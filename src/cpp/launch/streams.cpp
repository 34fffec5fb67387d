#include "launch/streams.hpp"

#include <algorithm>

#include "arguments/argument_types.hpp"
#include "base/deferred.hpp"
#include "base/pycuda_objects.hpp"
#include "graphs/captures.hpp"

namespace coop {
namespace {

CUstream common_stream(const Call& call) {
  std::optional<CUstream> found;
  for (const ArrayStream& stream : call.array_streams) {
    if (!stream.is_current) continue;
    if (found) {
      fail(hooks.ArgumentError,
           "stream=\"current\" for \"%U\" is ambiguous: its arrays have the current streams %zu "
           "and %zu. Name one stream, or leave stream= out",
           call.kernel->name.get(), to_handle(*found), to_handle(stream.handle));
    }
    found = stream.handle;
  }
  return found.value_or(nullptr);
}

// Null if none is being captured.
CUstream captured_stream(const Call& call) {
  for (const ArrayStream& stream : call.array_streams) {
    if (capture_state(stream.handle).id != 0) return stream.handle;
  }
  return nullptr;
}

// A wait is for the event's last record before it, and no Python code runs between the two. So one
// event serves a whole context. Null if the driver cannot tell a context from a destroyed one.
CUevent ordering_event() {
  static NeverDestroyed<std::map<unsigned long long, CUevent>> by_context;
  unsigned long long context = 0;
  if (driver.cuCtxGetId == nullptr || driver.cuCtxGetId(nullptr, &context) != CUDA_SUCCESS) {
    return nullptr;
  }
  CUevent& event = by_context.value[context];
  if (event == nullptr) COOP_CHECKED(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  return event;
}

// An event for each launch would cost three times as much as the launch. So a few launches share
// one, as long as that delays the release of only a little memory.
constexpr int64_t most_bytes_in_one_entry = int64_t{32} << 20;
constexpr int64_t least_bytes_counted = most_bytes_in_one_entry / 64;

bool join_newest_entry(const Call& call, unsigned long long stream_id, int64_t bytes) {
  Deferred* newest = newest_deferred(current_context_handle(), call.stream);
  if (newest == nullptr || newest->spare_bytes < bytes || newest->stream_id != stream_id ||
      !newest->context.is_usable()) {
    return false;
  }
  append_to(*newest->objects, call.held.get());
  newest->spare_bytes -= bytes;
  COOP_CHECKED(cuEventRecord, newest->event->handle, call.stream);
  return true;
}

}  // namespace

CUstream resolve_stream(PyObject* stream) {
  if (stream == Py_None) return nullptr;
  if (type_info(stream).kind == Kind::stream) return stream_handle(stream);
  const Ref handle = call_hook(hooks.foreign_stream_handle, "(O)", stream);
  return from_handle<CUstream>(static_cast<Handle>(index_value(handle.get())));
}

void order_streams(CUstream first, CUstream second) {
  struct SingleUseEvent {
    CUevent handle = nullptr;
    ~SingleUseEvent() {
      if (handle != nullptr) driver.cuEventDestroy(handle);
    }
  } single_use;
  CUevent event = ordering_event();
  if (event == nullptr) {
    COOP_CHECKED(cuEventCreate, &single_use.handle, CU_EVENT_DISABLE_TIMING);
    event = single_use.handle;
  }
  COOP_CHECKED(cuEventRecord, event, first);
  COOP_CHECKED(cuStreamWaitEvent, second, event, 0);
}

void choose_stream(Call& call) {
  if (PyUnicode_Check(call.stream_object)) {
    if (PyUnicode_Compare(call.stream_object, COOP_NAME("current")) != 0) {
      fail(PyExc_TypeError, "stream must be a stream, None or \"current\", not %R",
           call.stream_object);
    }
    call.follows_arrays = true;
  } else if (call.stream_object != Py_None) {
    call.stream = resolve_stream(call.stream_object);
  }
  if (is_any_capture_open()) call.recording = join_capture(call.stream, call.kernel->name.get());
}

void follow_array_streams(Call& call) {
  auto& streams = call.array_streams;
  if (streams.size() == 1 && streams[0].handle == call.stream && is_legacy(call.stream)) {
    streams.clear();
    return;
  }
  CUstream captured = captured_stream(call);
  const bool is_given = call.stream_object != Py_None && !call.follows_arrays;
  if (!is_given && !call.recording) {
    call.stream = call.follows_arrays ? common_stream(call) : captured;
    if (is_any_capture_open()) call.recording = join_capture(call.stream, call.kernel->name.get());
  }
  const cuuint64_t capture = capture_state(call.stream).id;
  if (captured != nullptr && capture == 0 && !call.recording) {
    fail(hooks.LogicError,
         "\"%U\" would run now, and not be recorded: its arrays' stream is being captured, and "
         "stream= names another. Leave stream= out.",
         call.kernel->name.get());
  }
  call.is_in_foreign_capture = capture != 0 && !call.recording;
  const auto needs_no_order = [&](const ArrayStream& other) {
    // Nothing can wait across the edge of a capture.
    return is_same_stream(other.handle, call.stream) ||
           (capture != 0 && capture_state(other.handle).id != capture);
  };
  streams.erase(std::remove_if(streams.begin(), streams.end(), needs_no_order), streams.end());
}

void hold_until_ended(const Call& call) {
  CUstream stream = call.stream;
  if (CUgraph graph = capture_state(stream).graph) {
    release_with_graph(graph, call.held);
    return;
  }
  const int64_t bytes = std::max(call.held_bytes, least_bytes_counted);
  unsigned long long stream_id = 0;
  if (driver.cuStreamGetId != nullptr) COOP_CHECKED(cuStreamGetId, stream, &stream_id);
  if (join_newest_entry(call, stream_id, bytes)) return;

  const Ref context(PyObject_CallMethod(hooks.Context, "get_current", nullptr));
  if (context.get() == Py_None) {  // Nothing would tell us if this context were destroyed.
    COOP_CHECKED(cuStreamSynchronize, stream);
    return;
  }
  Deferred entry{OwningContext(context.get()), std::make_unique<Ref>(call.held)};
  entry.event = std::make_shared<OwnedEvent>(entry.context);
  entry.recorded_in = stream;
  entry.stream_id = stream_id;
  if (driver.cuStreamGetId != nullptr) entry.spare_bytes = most_bytes_in_one_entry - bytes;
  COOP_CHECKED(cuEventCreate, &entry.event->handle, CU_EVENT_DISABLE_TIMING);
  COOP_CHECKED(cuEventRecord, entry.event->handle, stream);
  release_when_unused(std::move(entry));
}

}  // namespace coop
