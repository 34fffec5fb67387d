#include "graphs/captures.hpp"

#include <algorithm>
#include <vector>

namespace coop {
namespace {

NeverDestroyed<std::vector<Capture>> capture_list;
std::vector<Capture>& open_captures = capture_list.value;  // In the order in which they began.

// Relaxed, because PyCUDA allocates and frees memory whenever it likes.
constexpr CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;

Capture* find_own() {
  const unsigned long thread = PyThread_get_thread_ident();
  const auto found = std::find_if(open_captures.rbegin(), open_captures.rend(),
                                  [=](const Capture& capture) { return capture.thread == thread; });
  return found == open_captures.rend() ? nullptr : &*found;
}

Capture& require_own() {
  Capture* capture = find_own();
  if (capture == nullptr) fail(hooks.LogicError, "this thread is not capturing a graph");
  return *capture;
}

// On success, `capture.root` owns the graph.
CUresult end_in_driver(Capture& capture) {
  if (!capture.root) capture.root = std::make_shared<OwnedGraph>(capture.context);
  CUgraph ended = nullptr;
  const CUresult result = driver.cuStreamEndCapture(capture.stream, &ended);
  if (result != CUDA_SUCCESS) {
    // The driver has destroyed the graph of the capture. If that was a body, the root still points
    // to it, and to destroy the root would crash.
    capture.root->handle = nullptr;
  } else if (capture.root->handle == nullptr) {
    capture.root->handle = ended;
  }
  return result;
}

// Ends the driver's capture, and has `resume` begin the next.
template <class Resume>
void switch_graph(Capture& capture, Resume resume) {
  try {
    check("cuStreamEndCapture", end_in_driver(capture));
    resume();
  } catch (...) {
    capture.root.reset();
    capture.open_bodies.clear();
    driver.cuStreamBeginCapture(capture.stream, mode);
    throw;
  }
  capture.id = capture_state(capture.stream).id;
}

}  // namespace

void begin_capture(Capture capture) {
  COOP_CHECKED(cuStreamBeginCapture, capture.stream, mode);
  capture.thread = PyThread_get_thread_ident();
  open_captures.push_back(capture);
  try {
    const cuuint64_t id = capture_state(capture.stream).id;
    open_captures.back().id = id;
  } catch (...) {
    std::shared_ptr<OwnedGraph> unwanted;
    end_capture(capture.owner, unwanted);
    throw;
  }
}

CUresult end_capture(const PyObject* owner, std::shared_ptr<OwnedGraph>& graph) {
  const auto found = std::find_if(open_captures.begin(), open_captures.end(),
                                  [=](const Capture& capture) { return capture.owner == owner; });
  if (found == open_captures.end()) return CUDA_ERROR_ILLEGAL_STATE;
  Capture capture = std::move(*found);
  open_captures.erase(found);
  if (!capture.context.is_usable()) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  const CUresult result = end_in_driver(capture);
  if (result == CUDA_SUCCESS) graph = std::move(capture.root);
  return result;
}

CUcontext context_of(const Capture& capture) {
  CUcontext context = context_of(capture.stream);
  return context != nullptr ? context : capture.context.handle();
}

const Capture* own_capture() { return find_own(); }

bool is_any_capture_open() { return !open_captures.empty(); }

const std::vector<Capture>& all_captures() { return open_captures; }

Body begin_body(CUgraphConditionalHandle handle, CUgraphConditionalNodeType type) {
  Capture& capture = require_own();
  CUgraphNodeParams parameters{};
  parameters.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  parameters.conditional = {handle, type, 1, nullptr, context_of(capture)};
  const CaptureState state = capture_state(capture.stream);
  const std::vector<CUgraphNode> before(state.dependencies,
                                        state.dependencies + state.dependency_count);
  Body body{};
  switch_graph(capture, [&] {
    COOP_CHECKED(cuGraphAddNode, &body.conditional, state.graph, before.data(), nullptr,
                 before.size(), &parameters);
    body.graph = parameters.conditional.phGraph_out[0];
    capture.open_bodies.push_back({state.graph, body.conditional});
    COOP_CHECKED(cuStreamBeginCaptureToGraph, capture.stream, body.graph, nullptr, nullptr, 0,
                 mode);
  });
  return body;
}

void end_body() {
  Capture& capture = require_own();
  if (capture.open_bodies.empty()) fail(hooks.LogicError, "this capture has failed in a body");
  const Resumption next = capture.open_bodies.back();
  capture.open_bodies.pop_back();
  switch_graph(capture, [&] {
    COOP_CHECKED(cuStreamBeginCaptureToGraph, capture.stream, next.graph, &next.conditional,
                 nullptr, 1, mode);
  });
}

CUgraphNode add_child(CUstream stream, CUgraph child) {
  const CaptureState state = capture_state(stream);
  if (state.id == 0)
    fail_in_driver("cuGraphAddChildGraphNode", CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  CUgraphNode node = nullptr;
  COOP_CHECKED(cuGraphAddChildGraphNode, &node, state.graph, state.dependencies,
               state.dependency_count, child);
  COOP_CHECKED(cuStreamUpdateCaptureDependencies_v1, stream, &node, 1,
               CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  return node;
}

[[gnu::noinline]] Ref join_capture(CUstream& stream, PyObject* what) {
  const Capture* own = own_capture();
  if (own != nullptr && (is_legacy(stream) || stream == own->stream)) {
    stream = own->stream;
    return own->recording;
  }
  if (is_legacy(stream)) return {};
  const cuuint64_t id = capture_state(stream).id;
  for (const Capture& capture : open_captures) {
    if (capture.id == id) return capture.recording;
  }
  if (own != nullptr) {
    fail(hooks.LogicError,
         "\"%U\" would run now, and not be recorded: its stream is not part of the capture. To "
         "fork, make that stream wait for an event of the captured one. Or else move the call out "
         "of the block.",
         what);
  }
  return {};
}

}  // namespace coop
