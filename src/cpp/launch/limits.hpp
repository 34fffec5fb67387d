// What the device allows a kernel. Python works it out, and the Kernel remembers the answers.
#pragma once

#include "arguments/call.hpp"

namespace coop {

// Checks that the attributes are supported, opts in to large shared memory, and sizes grid="max".
void apply_limits(Call& call);

// Call when a setting that shapes occupancy has changed. Two Functions may share one kernel, so
// all of them forget.
void forget_limits();

// What grid="max" comes to, for the call's block.
Dim3 largest_grid(const Call& call);

// What a launch of this kernel has room for, whatever its block.
struct Capacity {
  unsigned largest_block;
  unsigned multiprocessors;
  unsigned cluster_blocks;
  bool has_clusters;
};
Capacity capacity_for(const Call& call);

}  // namespace coop
