// The driver's stream capture and graphs, by handle. pycuda_coop._graph owns their lifetimes.
#include "exports.hpp"
#include "launch.hpp"

namespace coop {
namespace {

void begin_capture(Handle stream) {
  // Relaxed, because PyCUDA allocates and frees memory whenever it likes.
  COOP_CHECKED(cuStreamBeginCapture, from_handle<CUstream>(stream), CU_STREAM_CAPTURE_MODE_RELAXED);
}

Handle end_capture(Handle stream) {
  CUgraph graph = nullptr;
  COOP_CHECKED(cuStreamEndCapture, from_handle<CUstream>(stream), &graph);
  return to_handle(graph);
}

py::tuple capture_state(Handle stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  const CUgraphNode* last = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  size_t count = 0;
  if (driver.cuStreamGetCaptureInfo != nullptr) {
    COOP_CHECKED(cuStreamGetCaptureInfo, from_handle<CUstream>(stream), &status, &id, nullptr,
                 &last, &edges, &count);
  } else {
    COOP_CHECKED(cuStreamGetCaptureInfo_v2, from_handle<CUstream>(stream), &status, &id, nullptr,
                 &last, &count);
  }
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return py::make_tuple(py::object(), 0);
  return py::make_tuple(id, count == 1 ? to_handle(last[0]) : 0);
}

py::list graph_nodes(Handle graph) {
  size_t count = 0;
  COOP_CHECKED(cuGraphGetNodes, from_handle<CUgraph>(graph), nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  if (count != 0) COOP_CHECKED(cuGraphGetNodes, from_handle<CUgraph>(graph), nodes.data(), &count);
  py::list result;
  for (CUgraphNode node : nodes) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    COOP_CHECKED(cuGraphNodeGetType, node, &type);
    result.append(py::make_tuple(to_handle(node), static_cast<int>(type)));
  }
  return result;
}

py::list graph_edges(Handle graph) {
  size_t count = 0;
  const auto read = [&](CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* data) {
    if (driver.cuGraphGetEdges != nullptr) {
      COOP_CHECKED(cuGraphGetEdges, from_handle<CUgraph>(graph), from, to, data, &count);
    } else {
      COOP_CHECKED(cuGraphGetEdges_v1, from_handle<CUgraph>(graph), from, to, &count);
    }
  };
  read(nullptr, nullptr, nullptr);
  std::vector<CUgraphNode> from(count);
  std::vector<CUgraphNode> to(count);
  std::vector<CUgraphEdgeData> data(count);
  if (count != 0) read(from.data(), to.data(), data.data());
  py::list result;
  for (size_t i = 0; i < count; ++i) {
    result.append(py::make_tuple(to_handle(from[i]), to_handle(to[i]),
                                 data[i].type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC));
  }
  return result;
}

py::tuple kernel_node(Handle node) {
  CUDA_KERNEL_NODE_PARAMS_v1 launch{};
  COOP_CHECKED(cuGraphKernelNodeGetParams_v1, from_handle<CUgraphNode>(node), &launch);
  const char* symbol = nullptr;
  if (driver.cuFuncGetName == nullptr ||
      driver.cuFuncGetName(&symbol, launch.func) != CUDA_SUCCESS) {
    symbol = "kernel";
  }
  return py::make_tuple(symbol, py::make_tuple(launch.gridDimX, launch.gridDimY, launch.gridDimZ),
                        py::make_tuple(launch.blockDimX, launch.blockDimY, launch.blockDimZ),
                        launch.sharedMemBytes);
}

py::object node_attribute(Handle node, const char* name) {
  const AttributeRow* row = find_attribute(Ref(PyUnicode_InternFromString(name)).get());
  if (row == nullptr) fail(PyExc_KeyError, "%s", name);
  CUkernelNodeAttrValue value{};
  COOP_CHECKED(cuGraphKernelNodeGetAttribute, from_handle<CUgraphNode>(node), row->id, &value);
  const Ref decoded = decode_attribute(*row, value);
  return decoded ? py::object(decoded) : py::object();
}

Handle instantiate_graph(Handle graph, bool with_priorities) {
  CUgraphExec executable = nullptr;
  COOP_CHECKED(cuGraphInstantiateWithFlags, &executable, from_handle<CUgraph>(graph),
               with_priorities ? CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY : 0);
  return to_handle(executable);
}

bool update_graph(Handle executable, Handle graph) {
  CUgraphNode culprit = nullptr;
  CUgraphExecUpdateResult detail = CU_GRAPH_EXEC_UPDATE_SUCCESS;
  const CUresult result = require("cuGraphExecUpdate", driver.cuGraphExecUpdate_v1)(
      from_handle<CUgraphExec>(executable), from_handle<CUgraph>(graph), &culprit, &detail);
  if (result == CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE) return false;
  check("cuGraphExecUpdate", result);
  return true;
}

void upload_graph(Handle executable, Handle stream) {
  COOP_CHECKED(cuGraphUpload, from_handle<CUgraphExec>(executable), from_handle<CUstream>(stream));
}

void launch_graph(Handle executable, Handle stream) {
  COOP_CHECKED(cuGraphLaunch, from_handle<CUgraphExec>(executable), from_handle<CUstream>(stream));
}

void destroy_graph(Handle graph) { COOP_CHECKED(cuGraphDestroy, from_handle<CUgraph>(graph)); }

void destroy_executable(Handle executable) {
  COOP_CHECKED(cuGraphExecDestroy, from_handle<CUgraphExec>(executable));
}

}  // namespace

void export_graphs() {
  py::def("set_capturing", set_capturing);
  py::def("begin_capture", begin_capture);
  py::def("end_capture", end_capture);
  py::def("capture_state", capture_state);
  py::def("graph_nodes", graph_nodes);
  py::def("graph_edges", graph_edges);
  py::def("kernel_node", kernel_node);
  py::def("node_attribute", node_attribute);
  py::def("instantiate_graph", instantiate_graph);
  py::def("update_graph", update_graph);
  py::def("upload_graph", upload_graph);
  py::def("launch_graph", launch_graph);
  py::def("destroy_graph", destroy_graph);
  py::def("destroy_executable", destroy_executable);
}

}  // namespace coop
