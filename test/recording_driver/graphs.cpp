// Captured graphs. Launching one writes its kernels into the record.
#include "state.hpp"

struct Executable {
  Context* context;
  std::vector<std::string> records;
  size_t edge_count;
};

struct EdgeData {
  uint8_t from_port;
  uint8_t to_port;
  uint8_t type;
  std::array<uint8_t, 5> reserved;
};

namespace {

Executable executable_of(const Graph& graph) {
  Executable executable{current_context(), {}, graph.edges.size()};
  for (const auto& node : graph.nodes) executable.records.push_back(node->record);
  return executable;
}

CUresult list_edges(const Graph& graph, Node** from, Node** to, EdgeData* data, size_t* count) {
  *count = graph.edges.size();
  for (size_t i = 0; from != nullptr && i < *count; ++i) {
    const Edge& edge = graph.edges[i];
    from[i] = edge.from;
    to[i] = edge.to;
    if (data != nullptr) data[i] = {edge.programmatic, 0, edge.programmatic, {}};
  }
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" size_t recording_live_graphs() { return live<Graph>.size() + live<Executable>.size(); }

API(cuGraphGetNodes, Graph* graph, Node** nodes, size_t* count) {
  ENTER_WITH(graph);
  *count = graph->nodes.size();
  for (size_t i = 0; nodes != nullptr && i < *count; ++i) nodes[i] = graph->nodes[i].get();
  return CUDA_SUCCESS;
}

API(cuGraphGetEdges, Graph* graph, Node** from, Node** to, size_t* count) {
  ENTER_WITH(graph);
  return list_edges(*graph, from, to, nullptr, count);
}

API(cuGraphGetEdges_v2, Graph* graph, Node** from, Node** to, EdgeData* data, size_t* count) {
  ENTER_WITH(graph);
  return list_edges(*graph, from, to, data, count);
}

API(cuGraphNodeGetType, Node* node, CUgraphNodeType* type) {
  ENTER;
  *type = node->type;
  return CUDA_SUCCESS;
}

API(cuGraphKernelNodeGetParams, Node* node, CUDA_KERNEL_NODE_PARAMS_v1* result) {
  ENTER;
  const Launch& launch = node->launch;
  *result = {reinterpret_cast<CUfunction>(launch.function),
             launch.grid[0],
             launch.grid[1],
             launch.grid[2],
             launch.block[0],
             launch.block[1],
             launch.block[2],
             launch.shared,
             nullptr,
             nullptr};
  return CUDA_SUCCESS;
}

API(cuGraphKernelNodeGetAttribute, Node* node, int id, CUlaunchAttributeValue* value) {
  ENTER;
  const CUlaunchAttributeValue* found = node->launch.find(id);
  *value = found != nullptr ? *found : CUlaunchAttributeValue{};
  return CUDA_SUCCESS;
}

API(cuGraphInstantiateWithFlags, Executable** executable, Graph* graph, unsigned long long) {
  ENTER_WITH(graph);
  *executable = create(executable_of(*graph));
  return CUDA_SUCCESS;
}

API(cuGraphExecUpdate, Executable* executable, Graph* graph, Node**, int*) {
  ENTER_WITH(executable);
  REQUIRE(graph->nodes.size() == executable->records.size() &&
              graph->edges.size() == executable->edge_count,
          GRAPH_EXEC_UPDATE_FAILURE);
  *executable = executable_of(*graph);
  return CUDA_SUCCESS;
}

API(cuGraphUpload, Executable* executable, CUstream stream) {
  ENTER_WITH(executable);
  record_call("cuGraphUpload", stream, executable);
  return CUDA_SUCCESS;
}

API(cuGraphLaunch, Executable* executable, CUstream stream) {
  ENTER_WITH(executable);
  TRY(check_stream(stream));
  record_call("cuGraphLaunch", stream, executable);
  for (const std::string& record : executable->records) {
    if (!record.empty()) write_record(record);
  }
  return CUDA_SUCCESS;
}

API(cuGraphExecDestroy, Executable* executable) {
  ENTER;
  // With a real driver, this would be a use after free.
  if (is_live(executable) && !is_live(executable->context)) __builtin_trap();
  return destroy(executable);
}

API(cuGraphDestroy, Graph* graph) {
  ENTER;
  return destroy(graph);
}
