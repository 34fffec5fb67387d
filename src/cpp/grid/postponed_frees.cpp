#include "grid/postponed_frees.hpp"

#include "base/deferred.hpp"
#include "base/pycuda_objects.hpp"
#include "grid/launch_queue.hpp"

namespace coop {
namespace {

// Beyond these limits a free waits, as it does in PyCUDA, so a loop cannot exhaust memory.
constexpr size_t most_postponed_objects = 1024;
constexpr size_t share_of_free_memory = 4;

struct Postponed {
  std::vector<Ref> objects;
  size_t bytes = 0;
  unsigned forks = fork_count();  // A forked child must not free what is its parent's.
};

// An entry lives as long as the capsule that the deferred list holds for it.
NeverDestroyed<std::map<CUcontext, Postponed>> postponed;

// Python may call the finalizer again when the object is dropped for the second time.
thread_local bool is_freeing = false;

void free_all(Postponed& kept) {
  std::vector<Ref> objects = std::exchange(kept.objects, {});
  kept.bytes = 0;
  const bool was_freeing = std::exchange(is_freeing, true);
  objects.clear();
  is_freeing = was_freeing;
}

void end_postponement(PyObject* capsule) {
  auto entry = postponed.value.extract(static_cast<CUcontext>(PyCapsule_GetPointer(capsule, "")));
  if (entry) free_all(entry.mapped());
}

size_t bytes_of(PyObject* dying) {
  if (is_instance(dying, hooks.Module)) return 0;
  size_t bytes = 0;
  CUdeviceptr base = 0;
  driver.cuMemGetAddressRange(&base, &bytes, owned_address(dying));
  return bytes;
}

size_t free_memory() {
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  COOP_CHECKED(cuMemGetInfo, &free_bytes, &total_bytes);
  return free_bytes;
}

Ref current_pycuda_context() {
  return Ref(PyObject_CallMethod(hooks.Context, "get_current", nullptr));
}

}  // namespace

void postpone_free(PyObject* dying) {
  if (launch_queues().empty() || is_freeing || has_stopped_releasing()) return;
  const Ref context = current_pycuda_context();
  // The thread that frees the object later pushes this context, so the object must belong to it.
  if (context.get() == Py_None || !belongs_to(dying, context.get())) return;
  const OwningContext owner(context.get());
  if (!runs_stoppable_work(owner.handle())) return;

  const CleanUpScope scope(owner);
  const size_t bytes = bytes_of(dying);
  const size_t most_bytes = free_memory() / share_of_free_memory;
  const auto [place, is_first] = postponed.value.try_emplace(owner.handle());
  Postponed& kept = place->second;
  if (kept.bytes > most_bytes || kept.objects.size() == most_postponed_objects) {
    free_all(kept);
    return;
  }
  kept.objects.push_back(borrow(dying));
  kept.bytes += bytes;
  if (!is_first) return;
  Deferred entry{owner, std::make_unique<Ref>(PyCapsule_New(owner.handle(), "", end_postponement))};
  entry.would_wait = runs_stoppable_work;
  release_when_unused(std::move(entry));
}

void free_postponed(bool may_wait) {
  if (postponed.value.empty()) return;
  const Ref context = current_pycuda_context();
  if (context.get() == Py_None) return;
  const auto found = postponed.value.find(context_handle(context.get()));
  if (found == postponed.value.end() || found->second.forks != fork_count()) return;
  if (!may_wait && runs_stoppable_work(found->first)) return;
  const CleanUpScope scope(nullptr);
  free_all(found->second);
}

}  // namespace coop
