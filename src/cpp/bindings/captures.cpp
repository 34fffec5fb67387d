// What Python adds to an open capture: PyCUDA's copies, conditional nodes and child graphs.
#include "graphs/captures.hpp"

#include <map>
#include <string>

#include "bindings/exports.hpp"
#include "graphs/recording.hpp"
#include "launch/streams.hpp"

namespace coop {
namespace {

py::object own_recording() {
  const Capture* capture = own_capture();
  return capture != nullptr ? py::object(capture->recording) : py::object();
}

py::list all_recordings() {
  std::vector<Ref> recordings;  // Making a list may start a collection, which may end a capture.
  for (const Capture& capture : all_captures()) recordings.push_back(capture.recording);
  py::list result;
  for (const Ref& recording : recordings) result.append(py::object(recording));
  return result;
}

py::object join(const py::object& stream_object, const py::object& what) {
  CUstream stream = resolve_stream(stream_object.ptr());
  const Ref recording = join_capture(stream, what.ptr());
  return recording ? py::object(recording) : py::object();
}

py::tuple stream_capture_state(Handle stream) {
  const CaptureState state = capture_state(from_handle<CUstream>(stream));
  return py::make_tuple(state.id, to_handle(state.last_node), to_handle(state.graph));
}

PyObject* call_intercepted(PyObject* pair, PyObject* arguments, PyObject* keywords) {
  return PyObject_Call(PyTuple_GET_ITEM(pair, is_any_capture_open() ? 1 : 0), arguments, keywords);
}

py::object intercept(const py::object& original, const py::object& in_capture, bool is_method) {
  // A program may keep the function for ever.
  static NeverDestroyed<std::map<std::pair<std::string, std::string>, PyMethodDef>> definitions;
  const auto text_of = [&](const char* name) -> std::string {
    const Ref found(PyObject_Str(py::getattr(original, name, py::object("")).ptr()));
    const char* characters = PyUnicode_AsUTF8(found.get());
    if (characters == nullptr) throw_pending();
    return characters;
  };
  auto& [texts, definition] =
      *definitions.value.try_emplace({text_of("__name__"), text_of("__doc__")}).first;
  definition = {texts.first.c_str(), as_c_function(call_intercepted), METH_VARARGS | METH_KEYWORDS,
                texts.second.c_str()};
  const Ref function(PyCFunction_New(&definition, py::make_tuple(original, in_capture).ptr()));
  return py::object(is_method ? Ref(PyInstanceMethod_New(function.get())) : function);
}

CUgraphConditionalHandle make_conditional_handle() {
  const Capture* capture = own_capture();
  CUgraph graph = capture != nullptr ? capture_state(capture->stream).graph : nullptr;
  if (graph == nullptr)
    fail_in_driver("cuGraphConditionalHandleCreate", CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  CUgraphConditionalHandle handle = 0;
  COOP_CHECKED(cuGraphConditionalHandleCreate, &handle, graph, context_of(*capture), 0, 0);
  return handle;
}

py::tuple begin_conditional_body(CUgraphConditionalHandle handle, bool is_loop) {
  const Body body = begin_body(handle, is_loop ? CU_GRAPH_COND_TYPE_WHILE : CU_GRAPH_COND_TYPE_IF);
  recording_in(own_capture()->recording.get()).has_conditional_nodes = true;
  return py::make_tuple(to_handle(body.conditional), to_handle(body.graph));
}

Handle add_child_graph(Handle stream, Handle graph) {
  return to_handle(add_child(from_handle<CUstream>(stream), from_handle<CUgraph>(graph)));
}

void begin_discarded_capture(Handle stream) {
  COOP_CHECKED(cuStreamBeginCapture, from_handle<CUstream>(stream), CU_STREAM_CAPTURE_MODE_RELAXED);
}

// Returns whether the stream has got any work.
bool end_discarded_capture(Handle stream) {
  CUgraph graph = nullptr;
  if (driver.cuStreamEndCapture(from_handle<CUstream>(stream), &graph) != CUDA_SUCCESS) return true;
  size_t nodes = 0;
  driver.cuGraphGetNodes(graph, nullptr, &nodes);
  driver.cuGraphDestroy(graph);
  return nodes != 0;
}

// A copy needs no multiprocessor, so unlike a memset it does not wait for a kernel that fills the
// device.
void zero_counter_now(CUdeviceptr counter, Handle idle_stream) {
  static const uint64_t zero = 0;
  const CleanUpScope scope(nullptr);
  COOP_CHECKED(cuMemcpyHtoDAsync, counter, &zero, sizeof zero, from_handle<CUstream>(idle_stream));
  COOP_CHECKED(cuStreamSynchronize, from_handle<CUstream>(idle_stream));
}

}  // namespace

void export_captures() {
  py::def("own_recording", own_recording);
  py::def("all_recordings", all_recordings);
  py::def("join_capture", join);
  py::def("capture_state", stream_capture_state);
  py::def("intercept", intercept);
  py::def("make_conditional_handle", make_conditional_handle);
  py::def("begin_body", begin_conditional_body);
  py::def("end_body", end_body);
  py::def("add_child", add_child_graph);
  py::def("begin_discarded_capture", begin_discarded_capture);
  py::def("end_discarded_capture", end_discarded_capture);
  py::def("zero_counter_now", zero_counter_now);
}

}  // namespace coop
