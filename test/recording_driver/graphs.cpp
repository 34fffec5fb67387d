// Captured graphs. Launching one writes its kernels into the record, and runs each body once.
#include <algorithm>

#include "state.hpp"

struct Executable {
  Context* context;
  bool uses_priorities;
  std::vector<Node> nodes;
  std::vector<std::array<size_t, 3>> edges;
  int barrier = 0;  // Like a real driver, this one gives a destroyed graph's barrier to the next.
  Holds launches{};
  std::vector<std::shared_ptr<void>> user_objects{};
};

struct EdgeData {
  uint8_t from_port;
  uint8_t to_port;
  uint8_t type;
  std::array<uint8_t, 5> reserved;
};

namespace {

constexpr unsigned long long use_node_priority = 8;
constexpr int conditional_node = 13;

Executable executable_of(const Graph& graph, bool uses_priorities) {
  Executable executable{current_context()->root(), uses_priorities, {}, {}};
  executable.user_objects = graph.user_objects;
  std::map<const Node*, size_t> numbers;
  for (const auto& node : graph.nodes) {
    numbers[node.get()] = executable.nodes.size();
    executable.nodes.push_back(*node);
    executable.nodes.back().original = node.get();
    if (node->body == nullptr) continue;
    for (const Node& inner : executable_of(*node->body, false).nodes)
      executable.nodes.push_back(inner);
  }
  for (const Edge& edge : graph.edges) {
    executable.edges.push_back({numbers[edge.from], numbers[edge.to], edge.programmatic});
  }
  return executable;
}

template <class Predicate>
bool has_graph(const Graph& graph, Predicate matches) {
  return matches(graph) ||
         std::any_of(graph.nodes.begin(), graph.nodes.end(), [&](const auto& node) {
           return node->body != nullptr && has_graph(*node->body, matches);
         });
}

Graph* copy_of(const Graph& graph) {
  Graph* copy = create(Graph{});
  std::map<const Node*, Node*> copies;
  for (const auto& node : graph.nodes) {
    Node* made = copies[node.get()] = copy->nodes.emplace_back(std::make_unique<Node>(*node)).get();
    made->original = node.get();
    if (node->body != nullptr) made->body = copy_of(*node->body);
  }
  for (const Edge& edge : graph.edges) {
    copy->edges.push_back({copies[edge.from], copies[edge.to], edge.programmatic});
  }
  return copy;
}

Node* add_node(Graph& graph, CUgraphNodeType type, Graph* body, Node** before, size_t count) {
  Node* node = graph.nodes.emplace_back(std::make_unique<Node>(Node{type})).get();
  node->body = body;
  for (size_t i = 0; i < count; ++i) graph.edges.push_back({before[i], node, false});
  return node;
}

CUresult set_parameters(Node& node, const CUDA_KERNEL_NODE_PARAMS_v1& given) {
  REQUIRE(node.type == CU_GRAPH_NODE_TYPE_KERNEL && given.extra == nullptr, INVALID_VALUE);
  REQUIRE(reinterpret_cast<Function*>(given.func) == node.launch.function, NOT_SUPPORTED);
  node.launch.grid = {given.gridDimX, given.gridDimY, given.gridDimZ};
  node.launch.block = {given.blockDimX, given.blockDimY, given.blockDimZ};
  node.launch.shared = given.sharedMemBytes;
  for (const auto& [number, place] : node.launch.function->parameters) {
    std::memmove(&node.parameters[place.first], given.kernelParams[number], place.second);
  }
  return CUDA_SUCCESS;
}

int free_barrier() {
  std::set<int> taken;
  for (const void* other : live<Executable>) {
    taken.insert(static_cast<const Executable*>(other)->barrier);
  }
  int barrier = 1;
  while (taken.count(barrier) == 1) ++barrier;
  return barrier;
}

template <class Predicate>
void drop_attributes(Node& node, Predicate is_dropped) {
  auto& all = node.attributes;
  all.erase(std::remove_if(all.begin(), all.end(), is_dropped), all.end());
}

// As on an H100 with a driver for CUDA 13.0. That refuses a change of some attributes, applies one
// of the carveout, and ignores one of the cluster. Where nothing shows which it does, we ignore it.
CUresult update_node(Node& before, Node& after, bool uses_priorities) {
  REQUIRE(before.type == after.type, GRAPH_EXEC_UPDATE_FAILURE);
  after.original = nullptr;  // Only the nodes of the graph that was instantiated can be changed.
  const auto differs = [&](int id) {
    return before.whole_launch().word(id) != after.whole_launch().word(id);
  };
  REQUIRE(!differs(CU_LAUNCH_ATTRIBUTE_COOPERATIVE) && !differs(nvlink_attribute) &&
              !(uses_priorities && differs(CU_LAUNCH_ATTRIBUTE_PRIORITY)),
          GRAPH_EXEC_UPDATE_FAILURE);
  drop_attributes(after, [](const auto& attribute) { return attribute.id != carveout_attribute; });
  for (const CUlaunchAttribute& attribute : before.attributes) {
    if (attribute.id != carveout_attribute) after.attributes.push_back(attribute);
  }
  return CUDA_SUCCESS;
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

CUresult destroy_graph(Graph* graph) {
  REQUIRE(is_live(graph), INVALID_HANDLE);
  for (const auto& node : graph->nodes) {
    if (node->body != nullptr && destroy_graph(node->body) != CUDA_SUCCESS) __builtin_trap();
  }
  return destroy(graph);
}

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
  node->pointers.clear();
  for (const auto& [number, place] : launch.function->parameters) {
    node->pointers.push_back(&node->parameters[place.first]);
  }
  *result = {reinterpret_cast<CUfunction>(launch.function),
             launch.grid[0],
             launch.grid[1],
             launch.grid[2],
             launch.block[0],
             launch.block[1],
             launch.block[2],
             launch.shared,
             node->pointers.data(),
             nullptr};
  return CUDA_SUCCESS;
}

API(cuGraphMemcpyNodeGetParams, Node* node, CUDA_MEMCPY3D* result) {
  ENTER;
  result->dstDevice = reinterpret_cast<CUdeviceptr>(node->operands[0]);
  result->srcDevice = reinterpret_cast<CUdeviceptr>(node->operands[1]);
  return CUDA_SUCCESS;
}

API(cuGraphMemsetNodeGetParams, Node* node, CUDA_MEMSET_NODE_PARAMS* result) {
  ENTER;
  result->dst = reinterpret_cast<CUdeviceptr>(node->operands[0]);
  return CUDA_SUCCESS;
}

API(cuGraphKernelNodeSetParams, Node* node, const CUDA_KERNEL_NODE_PARAMS_v1* given) {
  ENTER;
  return set_parameters(*node, *given);
}

API(cuGraphExecKernelNodeSetParams, Executable* executable, const Node* node,
    const CUDA_KERNEL_NODE_PARAMS_v1* given) {
  ENTER_WITH(executable);
  for (Node& each : executable->nodes) {
    if (each.original == node) return set_parameters(each, *given);
  }
  return CUDA_ERROR_INVALID_VALUE;
}

// For the benchmarks' C loop. The newer struct starts with the older.
API(cuGraphKernelNodeGetParams_v2, Node* node, CUDA_KERNEL_NODE_PARAMS_v1* result) {
  return api_cuGraphKernelNodeGetParams(node, result);
}

API(cuGraphExecKernelNodeSetParams_v2, Executable* executable, const Node* node,
    const CUDA_KERNEL_NODE_PARAMS_v1* given) {
  return api_cuGraphExecKernelNodeSetParams(executable, node, given);
}

API(cuGraphConditionalHandleCreate, uint64_t* handle, Graph* graph) {
  ENTER_WITH(graph);
  *handle = ++last_id;
  ++graph->unused_handles;
  return CUDA_SUCCESS;
}

// Older headers lack it.
struct ConditionalParameters {
  int node_type;
  alignas(16) uint64_t handle;
  int type;
  unsigned size;
  Graph** bodies;
  Context* context;
};

API(cuGraphAddNode_v2, Node** node, Graph* graph, Node** before, void*, size_t count, char* given) {
  ENTER_WITH(graph);
  ConditionalParameters parameters{};
  std::memcpy(&parameters, given, sizeof parameters);
  REQUIRE(parameters.node_type == conditional_node && parameters.size == 1, NOT_SUPPORTED);
  REQUIRE(parameters.context->root() == current_context()->root(), INVALID_VALUE);
  REQUIRE(graph->unused_handles-- != 0, INVALID_VALUE);
  *node = add_node(*graph, CUgraphNodeType(conditional_node), create(Graph{}), before, count);
  parameters.bodies = &(*node)->body;
  std::memcpy(given, &parameters, sizeof parameters);
  return CUDA_SUCCESS;
}

API(cuGraphAddChildGraphNode, Node** node, Graph* graph, Node** before, size_t count,
    Graph* child) {
  ENTER_WITH(child);
  for (const auto& each : child->nodes) REQUIRE(each->type != conditional_node, NOT_SUPPORTED);
  *node = add_node(*graph, CU_GRAPH_NODE_TYPE_GRAPH, copy_of(*child), before, count);
  return CUDA_SUCCESS;
}

API(cuGraphNodeFindInClone, Node** found, const Node* original, Graph* clone) {
  ENTER_WITH(clone);
  for (const auto& node : clone->nodes) {
    *found = node.get();
    if (node->original == original) return CUDA_SUCCESS;
  }
  return CUDA_ERROR_INVALID_VALUE;
}

API(cuGraphChildGraphNodeGetGraph, Node* node, Graph** graph) {
  ENTER;
  *graph = node->body;
  return CUDA_SUCCESS;
}

API(cuGraphKernelNodeGetAttribute, Node* node, int id, CUlaunchAttributeValue* value) {
  ENTER;
  // The bytes that are written for each id. The others cannot be read.
  static const std::map<int, size_t> sizes{{1, 28}, {2, 4},   {4, 12},  {5, 4},  {8, 4},  {9, 2},
                                           {10, 4}, {11, 12}, {13, 16}, {14, 4}, {17, 4}, {18, 4}};
  REQUIRE(sizes.count(id) == 1, INVALID_VALUE);
  const Launch launch = node->whole_launch();
  CUlaunchAttributeValue found{};
  if (launch.find(id) != nullptr) found = *launch.find(id);
  if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
    const Size cluster = cluster_of(launch);
    found.clusterDim = {cluster[0], cluster[1], cluster[2]};
  }
  std::memcpy(value, &found, sizes.at(id));
  return CUDA_SUCCESS;
}

API(cuGraphInstantiateWithFlags, Executable** executable, Graph* graph, unsigned long long flags) {
  ENTER_WITH(graph);
  REQUIRE((flags & ~use_node_priority) == 0, INVALID_VALUE);
  REQUIRE(!has_graph(*graph, [](const Graph& each) { return each.unused_handles != 0; }),
          INVALID_VALUE);
  const int barrier = free_barrier();
  *executable = create(executable_of(*graph, flags != 0));
  (*executable)->barrier = barrier;
  return CUDA_SUCCESS;
}

API(cuGraphExecUpdate, Executable* executable, Graph* graph, Node**, int*) {
  ENTER_WITH(executable);
  Executable next = executable_of(*graph, executable->uses_priorities);
  REQUIRE(next.nodes.size() == executable->nodes.size() && next.edges == executable->edges,
          GRAPH_EXEC_UPDATE_FAILURE);
  for (size_t i = 0; i < next.nodes.size(); ++i) {
    TRY(update_node(executable->nodes[i], next.nodes[i], executable->uses_priorities));
  }
  executable->nodes = next.nodes;
  return CUDA_SUCCESS;
}

API(cuGraphUpload, Executable* executable, CUstream stream) {
  ENTER_WITH(executable);
  TRY(check_stream(stream));
  enqueue(stream, executable->launches);
  return CUDA_SUCCESS;
}

API(cuGraphLaunch, Executable* executable, CUstream stream) {
  ENTER_WITH(executable);
  REQUIRE(executable->context == current_context()->root(), INVALID_VALUE);
  TRY(check_stream(stream));
  executable->launches = enqueue(stream, executable->launches);
  record_call("cuGraphLaunch", stream, executable, executable->launches);
  for (Node node : executable->nodes) {
    if (node.transfer) {
      note_use(executable->launches, node.operands);
      node.transfer();
    }
    if (node.type != CU_GRAPH_NODE_TYPE_KERNEL) continue;
    drop_attributes(node, [&](const auto& attribute) {
      return attribute.id == CU_LAUNCH_ATTRIBUTE_PRIORITY && !executable->uses_priorities;
    });
    const Launch launch = node.whole_launch();
    run(launch, node.parameters.data(), node.extra_bytes, executable->launches,
        launch.word(CU_LAUNCH_ATTRIBUTE_COOPERATIVE) != 0 ? executable->barrier : 0);
  }
  return CUDA_SUCCESS;
}

API(cuGraphExecDestroy, Executable* executable) {
  ENTER;
  REQUIRE(is_live(executable), INVALID_HANDLE);
  // With a real driver, this would be a use after free.
  if (!is_live(executable->context)) __builtin_trap();
  if (!still_open(executable->launches).empty()) complain("a graph is destroyed while it runs");
  return destroy(executable);
}

API(cuUserObjectCreate, std::shared_ptr<void>** object, void* data, CUhostFn on_destroyed) {
  ENTER;
  *object = new std::shared_ptr<void>(data, on_destroyed);
  return CUDA_SUCCESS;
}

// The reference is always moved.
API(cuGraphRetainUserObject, Graph* graph, std::shared_ptr<void>* object) {
  ENTER_WITH(graph);
  graph->user_objects.push_back(*std::unique_ptr<std::shared_ptr<void>>(object));
  return CUDA_SUCCESS;
}

API(cuGraphDestroy, Graph* graph) {
  ENTER;
  return destroy_graph(graph);
}
