#include "arguments/jax_export.hpp"

#include <memory>
#include <vector>

#include "base/threads.hpp"

namespace coop {
namespace {

struct Held {
  Ref capsule;
  unsigned long thread;  // That exported it.
};

// Both are guarded by the GIL.
unsigned long exporting_thread = 0;
NeverDestroyed<std::vector<std::unique_ptr<Held>>> dropped;

int release_dropped(void* /*unused*/ = nullptr) {
  while (exporting_thread == 0 && !dropped.value.empty()) {
    const auto last = std::move(dropped.value.back());
    dropped.value.pop_back();
  }
  return 0;
}

void drop(PyObject* owner) {
  auto& held = dropped.value.emplace_back(static_cast<Held*>(PyCapsule_GetPointer(owner, nullptr)));
  // Another thread, such as our background thread, leaves the release to the main thread. The
  // program may be exporting the same buffer to another library, and that export takes no Turn.
  if (held->thread == PyThread_get_thread_ident()) {
    release_dropped();
  } else if (dropped.value.size() == 1) {
    Py_AddPendingCall(release_dropped, nullptr);
  }
}

class Turn {
 public:
  Turn() {
    const unsigned long thread = PyThread_get_thread_ident();
    while (exporting_thread != 0 && exporting_thread != thread) {
      sleep_without_gil(std::chrono::microseconds(10));
    }
    outer_ = std::exchange(exporting_thread, thread);
  }
  ~Turn() {
    exporting_thread = outer_;
    release_dropped();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  unsigned long outer_;
};

}  // namespace

JaxExport export_jax_array(PyObject* array) {
  const Turn turn;
  auto held = std::make_unique<Held>(
      Held{Ref(PyObject_CallMethod(array, "__dlpack__", nullptr)), PyThread_get_thread_ident()});
  const Ref owner(PyCapsule_New(held.get(), nullptr, drop));
  return {held.release()->capsule.get(), owner};
}

}  // namespace coop
