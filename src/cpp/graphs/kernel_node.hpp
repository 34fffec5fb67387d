// The arguments of a kernel that a graph has recorded. Those of a Grid do not count.
#pragma once

#include "arguments/kernel.hpp"
#include "graphs/executable.hpp"

namespace coop {

class KernelNode {
 public:
  // `format` is that of a prepared call, or None.
  KernelNode(CUgraphNode node, PyObject* function, PyObject* format);
  KernelNode(const KernelNode&) = delete;
  KernelNode& operator=(const KernelNode&) = delete;

  // Another launch of the same batch, which gets every change of an argument too.
  void add_earlier_node(CUgraphNode node);

  // Changes later launches of `executable`, which was made from the graph of `recording`.
  void set_argument(Executable& executable, PyObject* recording, WideInt index, PyObject* value);

  // The graph itself needs the changes only before it is copied.
  void write_to_graph();

  // What keeps the memory of each argument that was set. Null for the others.
  const std::vector<Ref>& held() const { return held_; }

  const Workspace* workspace() const;  // Null for a kernel with no Grid.
  void use_workspace(Workspace& workspace);

 private:
  // All that differs between the launches of a batch.
  struct EarlierNode {
    CUgraphNode node;
    unsigned rows;
    unsigned first_problem;
  };

  // Calls `set(node, &parameters)` for each node, and returns the first error.
  template <class Set>
  CUresult set_each_node(Set set);

  CUgraphNode node_;
  Ref function_;
  KernelRef kernel_;
  boost::local_shared_ptr<const Format> format_;
  CUDA_KERNEL_NODE_PARAMS_v1 launch_{};
  device::grid_arguments grid_{};
  std::vector<char> bytes_;
  std::vector<void*> pointers_;
  std::vector<Ref> held_;
  std::vector<EarlierNode> earlier_nodes_;
};

}  // namespace coop
