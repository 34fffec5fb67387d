// The base class of Python's Recording.
#include "graphs/recording.hpp"

#include <boost/python/class.hpp>

#include "bindings/exports.hpp"

namespace coop {
namespace {

Handle stream_of_recording(const Recording& recording) { return to_handle(recording.stream); }

Handle graph_of_recording(const Recording& recording) {
  return recording.graph ? to_handle(recording.graph->handle) : 0;
}

py::object context_of_recording(const Recording& recording) {
  return py::object(borrow(recording.context.object()));
}

bool has_workspaces(const Recording& recording) { return !recording.workspaces().empty(); }

void follow_library(const Recording& recording, const py::object& array_class, int device) {
  if (!PyType_Check(array_class.ptr())) fail(PyExc_TypeError, "expected a class");
  const TypeInfo type = learn_type(reinterpret_cast<PyTypeObject*>(array_class.ptr()));
  if (has_library(type.kind)) recording.foreign_arrays->add_source({&library_of(type), device});
}

}  // namespace

void export_recording() {
  py::class_<Recording, boost::noncopyable>("Recording", py::init<PyObject*, Handle>())
      .add_property("context", context_of_recording)
      .add_property("stream", stream_of_recording)
      .add_property("graph", graph_of_recording)
      .add_property("has_workspaces", has_workspaces)
      .def_readonly("launches", &Recording::launches)
      .def_readonly("device_handles", &Recording::device_handles)
      .def_readonly("last_of_batch", &Recording::last_of_batch)
      .def_readwrite("has_priorities", &Recording::has_priorities)
      .def_readwrite("is_device_updatable", &Recording::is_device_updatable)
      .def("keep", &Recording::keep)
      .def("keep_all_of", &Recording::keep_all_of)
      .def("follow_library", follow_library);
}

}  // namespace coop
