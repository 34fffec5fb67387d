// Chooses the block and the grid that a call has left out. doc/sizing.rst states these rules.
#pragma once

#include "arguments/call.hpp"

namespace coop {

// Returns false if there is nothing to launch.
bool choose_sizes(Call& call);

// How many problems of the call's batch one launch takes.
unsigned problems_at_once(const Call& call);

}  // namespace coop
