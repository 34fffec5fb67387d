#include "base/deferred.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <vector>

#include "base/pycuda_objects.hpp"

namespace coop {
namespace {

// All of this is guarded by the GIL.
NeverDestroyed<DeferredLanes> entries;
DeferredLanes& waiting = entries.value;
PyObject* start_thread = nullptr;
bool thread_runs = false;
unsigned long exiting_thread = 0;  // Once set, no other thread releases anything.

std::atomic<bool> is_exiting = false;  // For threads without the GIL.

// A release that is under way. A finalizer may give up the GIL in the middle of one.
struct Release {
  unsigned long thread;
  const OwningContext* context;
};
NeverDestroyed<std::vector<Release>> releases;

bool may_release() { return exiting_thread == 0 || exiting_thread == PyThread_get_thread_ident(); }

void wait_for_other_threads() {
  const auto is_elsewhere = [](const Release& release) {
    return release.thread != PyThread_get_thread_ident() && !release.context->is_inherited();
  };
  while (std::any_of(releases.value.begin(), releases.value.end(), is_elsewhere)) {
    sleep_without_gil(std::chrono::microseconds(100));
  }
}

// Returns null if the call fails. The garbage collector is off during the call, since a collection
// here would free memory with no context pushed.
Ref call_method(PyObject* object, const char* name) {
  const bool was_collecting = PyGC_Disable() != 0;
  PyObject* result = PyObject_CallMethod(object, name, nullptr);
  if (result == nullptr) PyErr_Clear();
  if (was_collecting) PyGC_Enable();
  return Ref(boost::python::allow_null(result));
}

bool is_current_for_pycuda(const OwningContext& context) {
  const Ref current = call_method(context.object(), "get_current");
  return current && current.get() != Py_None && context_handle(current.get()) == context.handle();
}

void add_to_lane(Deferred entry) {
  auto& lane = waiting[{entry.context.handle(), entry.recorded_in}];
  lane.push_back(std::move(entry));
}

void release(Deferred entry) {
  if (!may_release()) {
    add_to_lane(std::move(entry));
    return;
  }
  const OwningContext context = entry.context;
  releases.value.push_back({PyThread_get_thread_ident(), &context});
  // PyCUDA frees an object in another thread only if that thread has pushed the object's context.
  const bool pushed = context.is_usable() && !is_current_for_pycuda(context) &&
                      call_method(context.object(), "push");
  {
    const CleanUpScope scope(context);
    if (entry.executable && entry.would_wait != nullptr) entry.executable->destroy_without_gil();
    entry.executable.reset();
    entry.objects.reset();
  }
  if (pushed) call_method(context.object(), "pop");
  releases.value.erase(std::find_if(releases.value.begin(), releases.value.end(),
                                    [&](const Release& each) { return each.context == &context; }));
}

bool is_unused(const Deferred& entry) {
  if (entry.context.is_inherited()) return false;
  if (!entry.context.is_usable()) return true;
  if (entry.would_wait != nullptr && entry.would_wait(entry.context.handle())) return false;
  if (!entry.event) return true;
  const CleanUpScope scope(entry.context);
  // Any other error means that the context runs nothing any more.
  return driver.cuEventQuery(entry.event->handle) != CUDA_ERROR_NOT_READY;
}

std::optional<Deferred> take_unused(DeferredLanes::iterator lane) {
  auto& lanes_entries = lane->second;
  const bool is_ordered = lane->first.second.has_value();
  const auto end = is_ordered ? std::next(lanes_entries.begin()) : lanes_entries.end();
  const auto found = std::find_if(lanes_entries.begin(), end, is_unused);
  if (found == end) return std::nullopt;
  std::optional<Deferred> unused = std::move(*found);
  lanes_entries.erase(found);
  if (lanes_entries.empty()) waiting.erase(lane);
  return unused;
}

// Goes through the lanes once. Returns whether it has released anything.
bool release_in_each_lane() {
  bool has_released = false;
  for (auto lane = waiting.begin(); lane != waiting.end() && may_release();) {
    const auto key = lane->first;
    if (std::optional<Deferred> unused = take_unused(lane)) {
      release(std::move(*unused));
      has_released = true;
      lane = waiting.lower_bound(key);  // A finalizer may have changed the lanes.
    } else {
      ++lane;
    }
  }
  return has_released;
}

PyObject* release_in_background(PyObject* /*self*/, PyObject* /*unused*/) {
  // Polled, since a thread that waits inside the driver would not survive its context's detach().
  constexpr std::chrono::microseconds shortest(200);
  constexpr std::chrono::microseconds longest(20000);
  for (auto pause = shortest; !waiting.empty() && may_release();) {
    sleep_without_gil(pause);
    pause = std::min(2 * pause, longest);
    if (release_in_each_lane()) pause = shortest;
  }
  thread_runs = false;
  Py_RETURN_NONE;
}

// The objects of destroyed graphs wait here for the main thread. One pending call for each would
// not do, since Python's queue of pending calls is too short.
std::mutex orphans_lock;
NeverDestroyed<std::vector<PyObject*>> orphans;

int release_orphans(void* /*unused*/) {
  std::vector<PyObject*> taken;
  {
    const std::scoped_lock guard(orphans_lock);
    taken.swap(orphans.value);
  }
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  driver.cuThreadExchangeStreamCaptureMode(&mode);
  for (PyObject* object : taken) Py_DECREF(object);
  driver.cuThreadExchangeStreamCaptureMode(&mode);
  return 0;
}

// The driver's thread calls this, and must neither call the driver nor wait for the GIL.
void on_graph_destroyed(void* objects) {
  if (is_exiting) return;
  {
    const std::scoped_lock guard(orphans_lock);
    orphans.value.push_back(static_cast<PyObject*>(objects));
  }
  Py_AddPendingCall(release_orphans, nullptr);
}

void need_thread() {
  if (thread_runs || exiting_thread != 0) return;
  // Not threading.Thread, which takes locks that the interrupted code may hold.
  static PyMethodDef definition{"release_in_background", release_in_background, METH_NOARGS, ""};
  PyObject* started =
      PyObject_CallFunction(start_thread, "(N())", PyCFunction_New(&definition, nullptr));
  thread_runs = started != nullptr;  // If not, the next entry tries again.
  if (started == nullptr) PyErr_Clear();
  Py_XDECREF(started);
}

}  // namespace

void prepare_releasing() {
  Py_XSETREF(start_thread, PyObject_GetAttrString(Ref(PyImport_ImportModule("_thread")).get(),
                                                  "start_new_thread"));
  if (start_thread == nullptr) throw_pending();
}

void release_when_unused(Deferred entry) {
  if (is_unused(entry)) {
    release(std::move(entry));
    return;
  }
  const bool is_inherited = entry.context.is_inherited();
  add_to_lane(std::move(entry));
  if (!is_inherited) need_thread();
}

void release_with_graph(CUgraph graph, const Ref& objects) {
  CUuserObject object = nullptr;
  COOP_CHECKED(cuUserObjectCreate, &object, objects.get(), on_graph_destroyed, 1,
               CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  Py_INCREF(objects.get());
  const CUresult result =
      driver.cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
  if (result != CUDA_SUCCESS) driver.cuUserObjectRelease(object, 1);
  check("cuGraphRetainUserObject", result);
}

const DeferredLanes& deferred_lanes() { return waiting; }

Deferred* newest_deferred(CUcontext context, CUstream stream) {
  const auto lane = waiting.find({context, stream});
  return lane != waiting.end() ? &lane->second.back() : nullptr;
}

void release_unused() {
  while (release_in_each_lane()) {
  }
}

void release_before_detach(CUcontext context) {
  for (auto& [key, lane] : waiting) {
    if (key.first != context) continue;
    for (Deferred& entry : lane) {
      entry.would_wait = nullptr;
      if (is_unused(entry) || !entry.context.is_usable()) continue;
      const CleanUpScope scope(entry.context);
      driver.cuEventSynchronize(entry.event->handle);
    }
  }
  release_unused();
  wait_for_other_threads();
}

void stop_releasing() {
  is_exiting = true;
  exiting_thread = PyThread_get_thread_ident();
  wait_for_other_threads();
  // A program whose last act is a launch relies on its frees to wait for the kernel.
  bool has_postponed = false;
  for (auto& [key, lane] : waiting) {
    for (Deferred& entry : lane) has_postponed |= std::exchange(entry.would_wait, {}) != nullptr;
  }
  if (has_postponed) release_unused();
}

bool has_stopped_releasing() { return exiting_thread != 0; }

}  // namespace coop
