#include "graphs/recorded.hpp"

#include <boost/python/object.hpp>

#include "graphs/captures.hpp"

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

Ref hold_for_graph(const Call& call) {
  Ref others = call.owners;
  append_to(others, call.function);
  if (call.held) append_to(others, call.held.get());
  return call_hook(hooks.expect_launch, "(OOOOOO)", call.recording.get(), call.function,
                   call.request.describe().get(),
                   call.prepared ? call.kernel->format->text.get() : Py_None,
                   tuple_of(call.arguments, call.argument_count).get(), others.get());
}

// It runs no Python code, so that no KeyboardInterrupt can leave a node unknown.
void note_node(const Call& call, const Ref& launch) {
  const boost::python::object recording(call.recording);
  const Handle node = to_handle(capture_state(call.stream).last_node);
  recording.attr("launches")[node] = boost::python::object(launch);
  if (const Handle handle = device_node_handle(call.request.attributes)) {
    recording.attr("device_handles")[node] = handle;
  }
}

}  // namespace coop
