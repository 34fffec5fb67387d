// A graph's hold on a workspace.
#pragma once

#include "grid/workspace.hpp"

namespace coop {

// A capsule, whose workspace nothing else gets until it is dropped. It may need zeroing.
Ref lease_workspace(CUstream stream, const WorkspaceSize& size);
Workspace& leased_workspace(PyObject* lease);

}  // namespace coop
