// Tells a capture's Recording of a launch.
#pragma once

#include "arguments/call.hpp"

namespace coop {

// Call it before the launch, since an interrupt may come right after that. The result is for
// note_node().
Ref hold_for_graph(const Call& call);

void note_node(const Call& call, const Ref& launch);

}  // namespace coop
