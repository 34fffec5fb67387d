// A graph's nodes and edges, by handle.
#include <boost/python/class.hpp>
#include <tuple>

#include "bindings/exports.hpp"
#include "graphs/kernel_node.hpp"

namespace coop {
namespace {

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
                                 data[i].type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC,
                                 int{data[i].from_port}));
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

// All of a kernel node's attributes, as bytes that can be compared.
py::object node_attributes(Handle handle) {
  auto* node = from_handle<CUgraphNode>(handle);
  std::string bytes;
  for (const AttributeRow& row : attribute_table()) {
    // The only one that an update in place has been seen to apply.
    if (row.id == CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) continue;
    CUkernelNodeAttrValue value{};
    const CUresult result = driver.cuGraphKernelNodeGetAttribute(node, row.id, &value);
    if (result == CUDA_ERROR_INVALID_VALUE) continue;  // Nodes have no such attribute.
    check("cuGraphKernelNodeGetAttribute", result);
    bytes.append(value.pad, offsetof(CUaccessPolicyWindow, missProp) + sizeof(CUaccessProperty));
    if (row.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION && value.clusterDim.x != 0) {
      // Another kernel with the same cluster may count its grid differently.
      CUDA_KERNEL_NODE_PARAMS_v1 launch{};
      COOP_CHECKED(cuGraphKernelNodeGetParams_v1, node, &launch);
      bytes += std::to_string(to_handle(launch.func));
    }
  }
  return py::object(Ref(PyBytes_FromStringAndSize(bytes.data(), py::ssize_t(bytes.size()))));
}

// The arguments of any library's kernel, in words of 8 bytes. Some of them are addresses.
std::string argument_words(CUgraphNode node) {
  CUDA_KERNEL_NODE_PARAMS_v1 launch{};
  std::string words;
  if (driver.cuFuncGetParamInfo == nullptr ||
      driver.cuGraphKernelNodeGetParams_v1(node, &launch) != CUDA_SUCCESS ||
      launch.kernelParams == nullptr) {
    return words;
  }
  size_t offset = 0;
  size_t size = 0;
  for (size_t i = 0; driver.cuFuncGetParamInfo(launch.func, i, &offset, &size) == CUDA_SUCCESS;
       ++i) {
    words.append(static_cast<const char*>(launch.kernelParams[i]), size - size % sizeof(uint64_t));
  }
  return words;
}

std::string copied_addresses(CUgraphNode node) {
  CUDA_MEMCPY3D copy{};
  if (driver.cuGraphMemcpyNodeGetParams(node, &copy) != CUDA_SUCCESS) return {};
  const std::array<CUdeviceptr, 2> addresses{copy.srcDevice, copy.dstDevice};
  return {reinterpret_cast<const char*>(addresses.data()), sizeof addresses};
}

std::string set_address(CUgraphNode node) {
  CUDA_MEMSET_NODE_PARAMS memset{};
  if (driver.cuGraphMemsetNodeGetParams(node, &memset) != CUDA_SUCCESS) return {};
  return {reinterpret_cast<const char*>(&memset.dst), sizeof memset.dst};
}

py::object operand_words(Handle handle, int type) {
  auto* node = from_handle<CUgraphNode>(handle);
  const std::string words = type == CU_GRAPH_NODE_TYPE_KERNEL   ? argument_words(node)
                            : type == CU_GRAPH_NODE_TYPE_MEMCPY ? copied_addresses(node)
                            : type == CU_GRAPH_NODE_TYPE_MEMSET ? set_address(node)
                                                                : std::string();
  return py::object(Ref(PyBytes_FromStringAndSize(words.data(), py::ssize_t(words.size()))));
}

Handle child_graph(Handle node) {
  CUgraph graph = nullptr;
  COOP_CHECKED(cuGraphChildGraphNodeGetGraph, from_handle<CUgraphNode>(node), &graph);
  return to_handle(graph);
}

Handle find_in_clone(Handle original, Handle clone) {
  CUgraphNode node = nullptr;
  COOP_CHECKED(cuGraphNodeFindInClone, &node, from_handle<CUgraphNode>(original),
               from_handle<CUgraph>(clone));
  return to_handle(node);
}

std::shared_ptr<KernelNode> make_kernel_node(Handle node, const py::object& function,
                                             const py::object& format) {
  kernel_of(function);
  return std::make_shared<KernelNode>(from_handle<CUgraphNode>(node), function.ptr(), format.ptr());
}

// What Node.set_argument() needs, in one look-up. It keeps no memory alive: the graph holds the
// recording, and that the kernel, for as long as the executable has this version.
struct Editor {
  py::object executable_object;
  Executable* executable;
  unsigned version;
  PyObject* recording;
  KernelNode* kernel;
};

py::object make_editor(const py::object& executable, const py::object& recording,
                       KernelNode& kernel) {
  Executable& held = held_in<Executable>(executable);
  auto editor =
      std::make_unique<Editor>(Editor{executable, &held, held.version(), recording.ptr(), &kernel});
  const Ref capsule(PyCapsule_New(editor.get(), nullptr, [](PyObject* dying) {
    delete static_cast<Editor*>(PyCapsule_GetPointer(dying, nullptr));
  }));
  std::ignore = editor.release();
  return py::object(capsule);
}

bool try_set_argument(PyObject* node, WideInt index, PyObject* value) {
  const Ref capsule = attribute(node, COOP_NAME("_editor"));
  if (!PyCapsule_CheckExact(capsule.get())) return false;
  const Editor& editor = *static_cast<Editor*>(PyCapsule_GetPointer(capsule.get(), nullptr));
  if (editor.version != editor.executable->version()) return false;
  const Ref recording = borrow(editor.recording);
  editor.kernel->set_argument(*editor.executable, recording.get(), index, value);
  return true;
}

// Not through Boost.Python or Python, which would take longer than the driver.
PyObject* set_argument_entry(PyObject* node, PyObject* const* arguments, Py_ssize_t count,
                             PyObject* keywords) noexcept {
  return to_python([&] {
    if (count != 2 || keywords != nullptr) {
      fail(PyExc_TypeError, "Node.set_argument() takes an index and a value, by position");
    }
    if (PyUnicode_Check(arguments[0])) {
      fail(PyExc_TypeError, "Node.set_argument() takes a parameter's index, not the name %R",
           arguments[0]);
    }
    const WideInt index = index_value(arguments[0]);
    while (!try_set_argument(node, index, arguments[1])) {
      py::object(borrow(node)).attr("_begin_editing")();
    }
    return borrow(Py_None);
  });
}

py::object set_argument_method(const py::object& node_class) {
  static PyMethodDef definition{
      "set_argument", as_c_function(set_argument_entry), METH_FASTCALL | METH_KEYWORDS,
      "set_argument($self, index, value, /)\n--\n\n"
      "Change one argument of this kernel, for the graph's later launches.\n\n"
      "`index` counts from 0, without a ``Grid``. `value` is checked and converted as in a call."};
  return method_of(node_class, definition);
}

py::dict held_arguments(const KernelNode& node) {
  py::dict pins;
  for (size_t index = 0; index < node.held().size(); ++index) {
    if (const Ref& pin = node.held()[index]) pins[index] = py::object(pin);
  }
  return pins;
}

// `moved` has the workspaces that the child's nodes have been given so far, by their old address.
void move_workspace(KernelNode& node, Recording& recording, Handle stream, py::object moved) {
  const Workspace* old = node.workspace();
  if (old == nullptr) return;
  if (!moved.contains(old->memory)) {
    // The first follows the stream's earlier nodes. The others may overlap it.
    moved[old->memory] = to_handle(
        &recording.workspace_for(from_handle<CUstream>(stream), old->size, py::len(moved) != 0));
  }
  node.use_workspace(*from_handle<Workspace*>(
      static_cast<Handle>(index_value(py::object(moved[old->memory]).ptr()))));
}

}  // namespace

void export_nodes() {
  py::class_<KernelNode, std::shared_ptr<KernelNode>, boost::noncopyable>("KernelNode", py::no_init)
      .def("write_to_graph", &KernelNode::write_to_graph)
      .def(
          "add_earlier_node",
          +[](KernelNode& kernel, Handle node) {
            kernel.add_earlier_node(from_handle<CUgraphNode>(node));
          })
      .def("held_arguments", held_arguments)
      .def("move_workspace", move_workspace);
  py::def("make_kernel_node", make_kernel_node);
  py::def("make_editor", make_editor);
  py::def("set_argument_method", set_argument_method);
  py::def("child_graph", child_graph);
  py::def("find_in_clone", find_in_clone);
  py::def("graph_nodes", graph_nodes);
  py::def("graph_edges", graph_edges);
  py::def("kernel_node", kernel_node);
  py::def("operand_words", operand_words);
  py::def("node_attribute", node_attribute);
  py::def("node_attributes", node_attributes);
}

}  // namespace coop
