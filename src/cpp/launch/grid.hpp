// Launches of a kernel whose first parameter is a pycuda_coop::Grid.
#pragma once

#include "arguments/placement.hpp"
#include "grid/workspace.hpp"
#include "launch/submit.hpp"

namespace coop {

void make_cooperative(Request& request);

// Chooses a workspace, and puts the Grid before the other arguments.
Outcome submit_with_grid(Call& call, Placement& placement);

}  // namespace coop
