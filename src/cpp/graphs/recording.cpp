#include "graphs/recording.hpp"

#include <boost/python/extract.hpp>

#include "base/capture_state.hpp"
#include "grid/lease.hpp"

namespace coop {
namespace {

Handle device_node_handle(const Attributes& attributes) {
  for (unsigned i = 0; i < attributes.count; ++i) {
    if (attributes.native[i].id == CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE) {
      return to_handle(attributes.native[i].value.deviceUpdatableKernelNode.devNode);
    }
  }
  return 0;
}

}  // namespace

Recording::~Recording() {
  if (graph && has_conditional_nodes) graph->destroy_without_gil();
}

void Recording::keep(PyObject* object) { kept_.try_emplace(object, borrow(object)); }

void Recording::keep_all_of(const Recording& child) {
  kept_.insert(child.kept_.begin(), child.kept_.end());
  foreign_arrays->add_child(*child.foreign_arrays);
  has_priorities |= child.has_priorities;
}

Ref Recording::expect_launch(const Call& call) {
  keep(call.function);
  Ref others = call.owners;
  append_to(others, call.held ? call.held.get() : Py_None);
  return call_hook(hooks.expect_launch, "(OOOOOO)", call.recording.get(), call.function,
                   call.request.describe().get(),
                   call.prepared ? call.kernel->format->text.get() : Py_None,
                   tuple_of(call.arguments, call.argument_count).get(), others.get());
}

// It runs no Python code, so that no KeyboardInterrupt can leave a node unknown.
void Recording::note_node(const Call& call, const Ref& launch) {
  CUgraphNode node = capture_state(call.stream).last_node;
  launches[to_handle(node)] = boost::python::object(launch);
  for (CUgraphNode earlier : call.earlier_nodes) {
    launches[to_handle(earlier)] = boost::python::object(launch);
    last_of_batch[to_handle(earlier)] = to_handle(node);
  }
  if (const Handle handle = device_node_handle(call.request.attributes)) {
    device_handles[to_handle(node)] = handle;
  }
  foreign_arrays->add_launch(call, node);
}

Workspace& Recording::workspace_for(CUstream in, const WorkspaceSize& size, bool may_overlap) {
  if (!may_overlap) {
    for (Workspace* earlier : workspaces()) {
      if (earlier->captured_stream == in && earlier->size.holds(size)) return *earlier;
    }
  }
  return leased_workspace(leases_.emplace_back(lease_workspace(in, size)).get());
}

std::vector<Workspace*> Recording::workspaces() const {
  std::vector<Workspace*> found;
  found.reserve(leases_.size());
  for (const Ref& lease : leases_) found.push_back(&leased_workspace(lease.get()));
  return found;
}

Recording& recording_in(PyObject* object) {
  Recording* recording = boost::python::extract<Recording*>(object);
  if (recording == nullptr) fail(PyExc_TypeError, "expected a Recording, not None");
  return *recording;
}

}  // namespace coop
