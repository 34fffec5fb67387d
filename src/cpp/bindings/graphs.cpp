// The steps of a Graph's life that must not be interrupted. Python's classes take them as their
// __enter__, __exit__ and __del__, so that no KeyboardInterrupt can come before them.
#include <boost/python/class.hpp>
#include <boost/python/import.hpp>

#include "bindings/exports.hpp"
#include "graphs/captures.hpp"
#include "graphs/executable.hpp"
#include "grid/launch_queue.hpp"
#include "grid/postponed_frees.hpp"
#include "launch/streams.hpp"

namespace coop {
namespace {

// PyCUDA passes a view as an integer, which holds no memory. So while any capture is open, each use
// of an array's address goes through a property.
void intercept_gpudata(const Ref& gpu_array_class = {}) {
  static PyObject* patched = nullptr;
  if (is_any_capture_open() == (patched != nullptr)) return;
  if (patched == nullptr) patched = Ref(gpu_array_class).release();
  PyObject* property = is_any_capture_open() ? hooks.recorded_gpudata : nullptr;
  if (PyObject_SetAttr(patched, COOP_NAME("gpudata"), property) < 0) PyErr_Clear();
  if (property == nullptr) Py_CLEAR(patched);
}

CUresult end_block(const py::object& block, std::shared_ptr<OwnedGraph>& graph) {
  const CUresult result = end_capture(block.ptr(), graph);
  if (!is_any_capture_open()) intercept_gpudata();
  return result;
}

py::object enter_capture(const py::object& block) {
  const Ref gpu_array_class = call_hook(hooks.gpu_array_class, "()");
  py::object graph;
  try {
    const py::object recording = block.attr("start")();
    const Recording& native = recording_in(recording.ptr());
    graph = block.attr("graph");
    begin_capture({block.ptr(), native.context, native.stream, borrow(recording.ptr())});
  } catch (const py::error_already_set&) {
    const Ref error = take_error();
    block.attr("release_libraries")();
    raise_error(error);
  }
  intercept_gpudata(gpu_array_class);
  return graph;
}

void exit_capture(const py::object& block, const py::object& error_class, const py::object& error,
                  const py::object& /*traceback*/) {
  std::shared_ptr<OwnedGraph> graph;
  const CUresult result = end_block(block, graph);
  block.attr("release_libraries")();
  if (error_class.is_none()) {
    held_in<Recording>(block.attr("recording")).graph = std::move(graph);
    block.attr("finish")(static_cast<int>(result));
  } else if (error_class.ptr() == hooks.LogicError &&
             result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) {
    block.attr("explain")(error);
  }
}

void abandon_capture(const py::object& block) {
  std::shared_ptr<OwnedGraph> graph;
  if (end_block(block, graph) != CUDA_ERROR_ILLEGAL_STATE) block.attr("release_libraries")();
}

// How many allocations that a graph has recorded have since had their free() called.
unsigned recorded_frees = 0;

[[gnu::noinline]] void require_live_memory(PyObject* graph, Executable& executable) {
  const unsigned frees = recorded_frees;
  py::object(borrow(graph)).attr("_require_live_memory")();
  executable.checked_frees = frees;
}

void refuse_foreign_capture(CUstream stream, const char* whose) {
  if (capture_state(stream).id == 0) return;
  fail(hooks.LogicError,
       "Graph.launch(): another library is capturing %s stream, and cannot record a graph. Make "
       "the graph's calls themselves in that capture, or launch the graph after it.",
       whose);
}

[[gnu::noinline]] void launch_among_libraries(Executable& executable, CUstream stream) {
  const std::shared_ptr<ForeignArrays> arrays = executable.foreign_arrays();
  const Streams others = arrays->streams_beside(stream);
  for (CUstream other : others) refuse_foreign_capture(other, "its arrays'");
  for (CUstream other : others) order_streams(other, stream);
  executable.launch(stream);
  for (CUstream other : others) order_streams(stream, other);
  arrays->mark_written();
}

void launch_graph(PyObject* graph, PyObject* stream_object) {
  const py::object held(attribute(graph, COOP_NAME("_executable")));
  Executable* executable = py::extract<Executable*>(held);
  if (executable == nullptr || executable->handle() == nullptr) {
    raise_error(Ref(PyObject_CallMethod(graph, "_empty_error", nullptr)));
  }
  executable->require_usable();
  if (executable->checked_frees != recorded_frees) require_live_memory(graph, *executable);
  CUstream stream = resolve_stream(stream_object);
  if (is_any_capture_open()) {
    if (const Ref recording = join_capture(stream, COOP_NAME("Graph.launch()"))) {
      py::object(borrow(graph))
          .attr("_record_in")(py::object(recording), py::object(borrow(stream_object)),
                              to_handle(stream));
      return;
    }
  }
  try {
    refuse_foreign_capture(stream, "this");
    if (executable->foreign_arrays()->empty()) {
      executable->launch(stream);
    } else {
      launch_among_libraries(*executable, stream);
    }
  } catch (const py::error_already_set&) {
    const Ref error = take_error();
    py::object(borrow(graph)).attr("_require_own_context")("Graph.launch()");
    raise_error(error);
  }
}

// Not through Boost.Python, whose dispatch would be a tenth of the launch.
PyObject* launch_entry(PyObject* graph, PyObject* const* arguments, Py_ssize_t count,
                       PyObject* keywords) noexcept {
  return to_python([&] {
    const Py_ssize_t named = keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0;
    if (count + named > 1 || (named == 1 && PyUnicode_Compare(PyTuple_GET_ITEM(keywords, 0),
                                                              COOP_NAME("stream")) != 0)) {
      fail(PyExc_TypeError, "Graph.launch() takes one optional argument, stream");
    }
    launch_graph(graph, count + named == 1 ? arguments[0] : Py_None);
    return borrow(Py_None);
  });
}

py::object launch_method(const py::object& graph_class) {
  static PyMethodDef definition{
      "launch", as_c_function(launch_entry), METH_FASTCALL | METH_KEYWORDS,
      "launch($self, /, stream=None)\n--\n\n"
      "Run the graph in `stream`, or in the default stream. It does not wait for the result.\n\n"
      "In a capture, this records a copy of the graph as a child node."};
  return method_of(graph_class, definition);
}

void upload_graph(const Executable& executable, Handle stream) {
  COOP_CHECKED(cuGraphUpload, executable.handle(), from_handle<CUstream>(stream));
}

// Leaves `entry` as the only owner of what `graph` has used so far.
void hand_over(const py::object& graph, const py::object& next, const py::tuple& arguments,
               Deferred entry) {
  py::setattr(graph, "_arguments", arguments);
  py::setattr(graph, "_recording", next);
  release_when_unused(std::move(entry));
}

Ref used_by(const py::object& graph) {
  return borrow(py::make_tuple(graph.attr("_recording"), graph.attr("_arguments")).ptr());
}

void replace_recording(const py::object& graph, const py::object& recording,
                       const py::tuple& arguments, bool may_update) {
  const Recording& next = held_in<Recording>(recording);
  if (!next.graph) fail(hooks.LogicError, "this capture has made no graph");
  Executable& executable = held_in<Executable>(graph.attr("_executable"));
  Deferred entry = executable.replace(next, may_update, used_by(graph));
  hand_over(graph, recording, arguments, std::move(entry));
}

void discard_graph(const py::object& graph) {
  const py::object executable = graph.attr("_executable");
  if (executable.is_none()) return;
  Deferred entry = held_in<Executable>(executable).discard(used_by(graph));
  hand_over(graph, {}, {}, std::move(entry));
}

// A reference that the garbage collector does not see.
struct Pin {
  explicit Pin(py::object pinned) : object(std::move(pinned)) {}
  py::object object;
};

// Python starts one by itself only once the count of new objects has passed its threshold.
bool is_requested_collection() {
  // Not py::import(), which needs the __import__ of whatever frame the collection has interrupted.
  const py::object gc(Ref(PyImport_ImportModuleLevel("gc", nullptr, nullptr, nullptr, 0)));
  return !gc.attr("isenabled")() || gc.attr("get_count")()[0] < gc.attr("get_threshold")()[0];
}

// PyCUDA requests a full collection when it runs out of memory.
void on_collection(const py::object& phase, const py::object& details) {
  if ((deferred_lanes().empty() && launch_queues().empty()) || details["generation"] != 2) return;
  // The counts are zero by the end, when the collection may have postponed more frees.
  static bool is_requested = false;
  if (phase == "start") is_requested = is_requested_collection();
  release_unused();
  if (is_requested) free_postponed(true);
}

void before_detach(Handle context) { release_before_detach(from_handle<CUcontext>(context)); }

Handle executable_handle(const Executable& executable) { return to_handle(executable.handle()); }

}  // namespace

void export_graphs() {
  prepare_releasing();
  py::class_<Executable, boost::noncopyable>("Executable", py::init<PyObject*>())
      .add_property("handle", executable_handle)
      .def("require_usable", &Executable::require_usable)
      .add_property("was_updated_in_place", &Executable::was_updated_in_place)
      .def("upload", upload_graph);
  py::class_<Pin, boost::noncopyable>("Pin", py::no_init)
      .def(py::init<py::object>())
      .def_readonly("object", &Pin::object);
  py::def("enter_capture", enter_capture);
  py::def("exit_capture", exit_capture);
  py::def("abandon_capture", abandon_capture);
  py::def("launch_method", launch_method);
  py::def("replace_recording", replace_recording);
  py::def("discard_graph", discard_graph);
  py::def("note_recorded_free", +[] { ++recorded_frees; });
  py::def("on_collection", on_collection);
  py::def("before_detach", before_detach);
  py::def("stop_releasing", stop_releasing);
}

}  // namespace coop
