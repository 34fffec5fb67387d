// Launches of a kernel whose first parameter is a pycuda_coop::Grid.
#pragma once

#include "arguments/placement.hpp"
#include "grid/workspace.hpp"
#include "launch/submit.hpp"

namespace coop {

void make_cooperative(Request& request);

// Chooses a workspace, and puts the Grid before the other arguments.
Outcome submit_with_grid(Call& call, Placement& placement);

// For a node of `stream`. It shares one with that stream's earlier nodes, unless they may overlap.
Workspace& workspace_in_recording(PyObject* recording, CUstream stream, const WorkspaceSize& size,
                                  bool may_overlap);

}  // namespace coop
