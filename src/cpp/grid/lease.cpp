#include "grid/lease.hpp"

#include "grid/launch_queue.hpp"

namespace coop {
namespace {

constexpr const char* lease_name = "workspace";

void end_lease(PyObject* dying) {
  Workspace& workspace = *static_cast<Workspace*>(PyCapsule_GetPointer(dying, lease_name));
  remove_from_queues(workspace);
  workspace.make_spare();
}

}  // namespace

Ref lease_workspace(CUstream stream, const WorkspaceSize& size) {
  Workspace& workspace = take_workspace(pool_of(stream), size);
  workspace.captured_stream = stream;
  return Ref(PyCapsule_New(&workspace, lease_name, end_lease));
}

Workspace& leased_workspace(PyObject* lease) {
  void* workspace = PyCapsule_GetPointer(lease, lease_name);
  if (workspace == nullptr) throw_pending();
  return *static_cast<Workspace*>(workspace);
}

}  // namespace coop
