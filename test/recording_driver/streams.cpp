// Streams, events and stream capture.
#include <algorithm>
#include <thread>
#include <utility>

#include "state.hpp"

namespace {

std::set<Stream*> capturing_streams;
std::map<uint64_t, Graph*> open_captures;
uint64_t last_capture_id = 0;

struct StrictCapture {
  int mode;
  std::thread::id thread;
};
std::map<uint64_t, StrictCapture> strict_captures;  // Those that are not relaxed.
thread_local int thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUresult spoil(const Stream* stream, CUresult result) {
  open_captures.at(stream->position.capture)->spoiled = true;
  return result;
}

bool is_capturing(CUstream stream) {
  return !is_default(stream) && as_stream(stream)->position.capture != 0;
}

bool has_loose_ends(const Graph& graph, const Position& end) {
  std::set<const Node*> followed(end.last.begin(), end.last.end());
  for (const Edge& edge : graph.edges) followed.insert(edge.from);
  return followed.size() != graph.nodes.size();
}

CUresult begin_capture(Stream* stream, Graph* graph, std::vector<Node*> last, int mode) {
  stream->began_capture = true;
  stream->position = {++last_capture_id, std::move(last)};
  open_captures[last_capture_id] = graph;
  if (mode != CU_STREAM_CAPTURE_MODE_RELAXED) {
    strict_captures[last_capture_id] = {mode, std::this_thread::get_id()};
  }
  capturing_streams.insert(stream);
  return CUDA_SUCCESS;
}

CUresult capture_info(CUstream stream, int* status, uint64_t* id, Graph** graph, Node*** last,
                      size_t* count) {
  *status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (is_default(stream)) return check_stream(stream);
  REQUIRE(is_live(as_stream(stream)), INVALID_HANDLE);
  Position& position = as_stream(stream)->position;
  if (position.capture == 0) return CUDA_SUCCESS;
  *status = open_captures.at(position.capture)->spoiled ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                                        : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  *id = position.capture;
  if (graph != nullptr) *graph = open_captures.at(position.capture);
  *last = position.last.data();
  *count = position.last.size();
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" size_t recording_live_streams_and_events() {
  return live<Stream>.size() + live<Event>.size();
}

CUresult check_stream(CUstream stream) {
  if (is_default(stream)) {
    for (const Stream* other : capturing_streams) {
      if (other->blocking) return spoil(other, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    }
    return CUDA_SUCCESS;
  }
  const Stream* own = as_stream(stream);
  REQUIRE(is_live(own) && own->context->root() == current_context()->root(), INVALID_HANDLE);
  REQUIRE(!is_capturing(stream) || !open_captures.at(own->position.capture)->spoiled,
          STREAM_CAPTURE_INVALIDATED);
  return CUDA_SUCCESS;
}

CUresult spoil_any_capture(CUstream stream, CUresult result) {
  return result != CUDA_SUCCESS && is_capturing(stream) ? spoil(as_stream(stream), result) : result;
}

CUresult check_capture_mode() {
  if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_SUCCESS;
  for (const auto& [id, capture] : strict_captures) {
    if (capture.thread == std::this_thread::get_id() ||
        (capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == capture.mode)) {
      open_captures.at(id)->spoiled = true;
      return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }
  }
  return CUDA_SUCCESS;
}

CUresult add_work(CUstream stream, Node node, Node** captured) {
  TRY(check_stream(stream));
  if (!is_capturing(stream)) return CUDA_SUCCESS;
  Position& position = as_stream(stream)->position;
  Graph& graph = *open_captures.at(position.capture);
  *captured = graph.nodes.emplace_back(std::make_unique<Node>(std::move(node))).get();
  const bool dependent =
      (*captured)->whole_launch().word(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) != 0;
  for (Node* before : position.last) {
    const bool programmatic = dependent || position.programmatic;
    graph.edges.push_back({before, *captured, programmatic && before->type == (*captured)->type});
  }
  position = {position.capture, {*captured}};
  return CUDA_SUCCESS;
}

API(cuStreamCreate, Stream** stream, unsigned flags) {
  ENTER_IN_CONTEXT;
  *stream = create(Stream{current_context(), flags == CU_STREAM_DEFAULT});
  return CUDA_SUCCESS;
}

API(cuStreamDestroy_v2, Stream* stream) {
  ENTER;
  capturing_streams.erase(stream);
  return destroy(stream);
}

API(cuStreamGetCtx, Stream* stream, Context** context) {
  ENTER_IN_CONTEXT;
  const bool is_own = is_default(reinterpret_cast<CUstream>(stream));
  REQUIRE(is_own || is_live(stream), INVALID_HANDLE);
  if (!is_own && stream->position.capture != 0)
    TRY(check_stream(reinterpret_cast<CUstream>(stream)));
  *context = is_own ? current_context() : stream->context;
  return CUDA_SUCCESS;
}

API(cuStreamSynchronize, CUstream stream) {
  ENTER_IN_CONTEXT;
  TRY(check_stream(stream));
  if (is_capturing(stream)) return spoil(as_stream(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  TRY(check_capture_mode());
  wait_on_host("cuStreamSynchronize", enqueue(stream));
  record_call("cuStreamSynchronize", stream);
  return CUDA_SUCCESS;
}

API(cuStreamQuery, CUstream stream) {
  ENTER_IN_CONTEXT;
  TRY(check_stream(stream));
  TRY(check_capture_mode());
  REQUIRE(enqueue(stream).empty(), NOT_READY);
  return CUDA_SUCCESS;
}

API(cuStreamGetId, CUstream stream, uint64_t* id) {
  ENTER_IN_CONTEXT;
  TRY(check_stream(stream));
  if (is_capturing(stream)) return spoil(as_stream(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  *id = is_default(stream) ? current_context()->root()->id : as_stream(stream)->id;
  return CUDA_SUCCESS;
}

API(cuStreamGetFlags, Stream* stream, unsigned* flags) {
  ENTER_WITH(stream);
  if (stream->position.capture != 0) return spoil(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  *flags = stream->blocking ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING;
  return CUDA_SUCCESS;
}

API(cuLaunchHostFunc, CUstream stream, CUhostFn function, void* data) {
  ENTER_IN_CONTEXT;
  TRY(check_stream(stream));
  call_after(enqueue(stream), function, data);
  return CUDA_SUCCESS;
}

API(cuCtxSynchronize, void) {
  ENTER_IN_CONTEXT;
  if (!capturing_streams.empty()) {
    return spoil(*capturing_streams.begin(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
  wait_for_device("cuCtxSynchronize");
  record_call("cuCtxSynchronize", nullptr);
  return CUDA_SUCCESS;
}

API(cuEventCreate, Event** event, unsigned flags) {
  ENTER_IN_CONTEXT;
  *event = create(Event{flags});
  return CUDA_SUCCESS;
}

API(cuEventDestroy_v2, Event* event) {
  ENTER;
  return destroy(event);
}

API(cuEventRecord, Event* event, CUstream stream) {
  ENTER_WITH(event);
  TRY(check_stream(stream));
  event->position = is_capturing(stream) ? as_stream(stream)->position : Position{};
  event->holds = enqueue(stream);
  record_call("cuEventRecord", stream, event);
  return CUDA_SUCCESS;
}

API(cuStreamWaitEvent, CUstream stream, Event* event, unsigned) {
  ENTER_WITH(event);
  TRY(check_stream(stream));
  record_call("cuStreamWaitEvent", stream, event, enqueue(stream, event->holds));
  if (open_captures.count(event->position.capture) == 0) {
    return is_capturing(stream) ? spoil(as_stream(stream), CUDA_ERROR_STREAM_CAPTURE_ISOLATION)
                                : CUDA_SUCCESS;
  }
  REQUIRE(!is_default(stream), STREAM_CAPTURE_IMPLICIT);
  Position& position = as_stream(stream)->position;
  position.capture = event->position.capture;
  position.programmatic = event->position.programmatic;
  for (Node* node : event->position.last) {
    if (std::count(position.last.begin(), position.last.end(), node) == 0) {
      position.last.push_back(node);
    }
  }
  capturing_streams.insert(as_stream(stream));
  return CUDA_SUCCESS;
}

API(cuEventQuery, Event* event) {
  ENTER_WITH(event);
  TRY(check_capture_mode());
  REQUIRE(still_open(event->holds).empty(), NOT_READY);
  return CUDA_SUCCESS;
}

API(cuEventSynchronize, Event* event) {
  ENTER_WITH(event);
  TRY(check_capture_mode());
  wait_on_host("cuEventSynchronize", event->holds);
  return CUDA_SUCCESS;
}

API(cuEventElapsedTime, float* milliseconds) {
  *milliseconds = 1;
  return CUDA_SUCCESS;
}

API(cuEventElapsedTime_v2, float* milliseconds) { return api_cuEventElapsedTime(milliseconds); }

API(cuThreadExchangeStreamCaptureMode, int* mode) {
  std::swap(*mode, thread_mode);
  return CUDA_SUCCESS;
}

API(cuStreamBeginCapture_v2, Stream* stream, int mode) {
  ENTER_WITH(stream);
  REQUIRE(stream->position.capture == 0, ILLEGAL_STATE);
  return begin_capture(stream, create(Graph{}), {}, mode);
}

API(cuStreamBeginCaptureToGraph, Stream* stream, Graph* graph, Node** last, void*, size_t count,
    int mode) {
  ENTER_WITH(stream);
  REQUIRE(is_live(graph), INVALID_VALUE);
  REQUIRE(stream->position.capture == 0, ILLEGAL_STATE);
  return begin_capture(stream, graph, {last, last + count}, mode);
}

API(cuStreamUpdateCaptureDependencies, Stream* stream, Node** last, size_t count, unsigned flags) {
  ENTER_WITH(stream);
  REQUIRE(stream->position.capture != 0, ILLEGAL_STATE);
  REQUIRE(flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES, NOT_SUPPORTED);
  stream->position = {stream->position.capture, {last, last + count}};
  return CUDA_SUCCESS;
}

API(cuStreamEndCapture, Stream* stream, Graph** result) {
  const std::lock_guard<std::recursive_mutex> lock(state_lock);
  REQUIRE(is_live(stream), INVALID_HANDLE);
  REQUIRE(stream->began_capture, ILLEGAL_STATE);
  const uint64_t id = stream->position.capture;
  Graph* graph = open_captures.at(id);
  // A failure ends the capture too, so even one on demand is taken only here.
  CUresult outcome = enter("cuStreamEndCapture");
  if (has_loose_ends(*graph, stream->position)) outcome = CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
  if (graph->spoiled) outcome = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;

  open_captures.erase(id);
  strict_captures.erase(id);
  stream->began_capture = false;
  for (Stream* member : std::set<Stream*>(capturing_streams)) {
    if (member->position.capture != id) continue;
    member->position = {};
    capturing_streams.erase(member);
  }
  *result = outcome == CUDA_SUCCESS ? graph : nullptr;
  if (outcome != CUDA_SUCCESS) destroy_graph(graph);  // Like a real driver, even if it is a body.
  return outcome;
}

API(cuStreamGetCaptureInfo_v2, CUstream stream, int* status, uint64_t* id, Graph** graph,
    Node*** last, size_t* count) {
  ENTER_IN_CONTEXT;
  return capture_info(stream, status, id, graph, last, count);
}

API(cuStreamGetCaptureInfo_v3, CUstream stream, int* status, uint64_t* id, Graph** graph,
    Node*** last, void*, size_t* count) {
  ENTER_IN_CONTEXT;
  return capture_info(stream, status, id, graph, last, count);
}
