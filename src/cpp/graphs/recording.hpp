// What a capture has recorded and keeps. pycuda_coop/_graphs/recording.py derives from this class.
//
// 1. A Recording outlives every launch of its graph: base/deferred.hpp drops it after the last.
// 2. The garbage collector does not see what it keeps. If a graph died in a cycle, the collector
//    would first run the finalizers of all that it sees, which unload modules and free arrays.
// 3. Its workspaces are its own until it dies. Nodes that can overlap never share one.
// 4. The GIL guards everything here.
#pragma once

#include <boost/python/dict.hpp>
#include <unordered_map>

#include "graphs/foreign_arrays.hpp"
#include "grid/workspace.hpp"

namespace coop {

class Recording {
 public:
  // `pycuda_context` is a pycuda.driver.Context.
  Recording(PyObject* pycuda_context, Handle captured_stream)
      : context(pycuda_context), stream(from_handle<CUstream>(captured_stream)) {}
  ~Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  void keep(PyObject* object);
  // For a copy of `child` that has become a node of this graph.
  void keep_all_of(const Recording& child);

  // Call this before the launch, since an interrupt may come right after that.
  Ref expect_launch(const Call& call);
  // `launch` is the result of expect_launch().
  void note_node(const Call& call, const Ref& launch);

  // The nodes of one stream share a workspace, unless one may overlap the node before it.
  Workspace& workspace_for(CUstream in, const WorkspaceSize& size, bool may_overlap);
  std::vector<Workspace*> workspaces() const;

  const OwningContext context;
  CUstream stream;
  std::shared_ptr<OwnedGraph> graph;  // Null until the capture has ended well.
  bool has_conditional_nodes = false;
  bool has_priorities = false;
  bool is_device_updatable = false;
  const std::shared_ptr<ForeignArrays> foreign_arrays = std::make_shared<ForeignArrays>();

  // By node, also of those in bodies.
  boost::python::dict launches;
  boost::python::dict device_handles;
  // A batch may take several nodes, for which its last one stands. This has that for the others.
  boost::python::dict last_of_batch;

 private:
  std::unordered_map<PyObject*, Ref> kept_;
  std::vector<Ref> leases_;
};

Recording& recording_in(PyObject* object);

}  // namespace coop
