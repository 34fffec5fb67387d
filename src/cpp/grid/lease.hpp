// A graph's hold on a workspace.
#pragma once

#include "grid/workspace.hpp"

namespace coop {

// Returns a capsule that reserves a workspace until it is dropped. The workspace may need zeroing.
Ref lease_workspace(CUstream stream, const WorkspaceSize& size);
Workspace& leased_workspace(PyObject* lease);

}  // namespace coop
