// The memory behind a kernel's Grid parameter.
//
// 1. Launches that can overlap never share a workspace.
// 2. A workspace is spare, or belongs to one queue (launch_queue.hpp) or one graph (lease.hpp).
// 3. Workspaces are reused and never freed, since freeing would wait for the whole device. So a
//    pointer to one stays valid, and so does its host memory, even after its context has gone.
// 4. The GIL guards everything here but request_stop(), which any thread may call.
#pragma once

#include <atomic>
#include <list>
#include <map>
#include <tuple>
#include <vector>

#include "base/context.hpp"
#include "pycuda_coop/detail/layout.h"

namespace coop {

namespace device = pycuda_coop::detail;

// More blocks than can be resident on any device.
constexpr unsigned most_blocks = 1 << 15;

// Stands for a kernel's number where there is no Grid kernel, as for the kernel that sets the
// condition of a while_.
constexpr unsigned no_grid_kernel = ~0U;

// In bytes, and in the order of these parts in memory.
struct WorkspaceSize {
  size_t counters;
  size_t totals;
  size_t neighbour_counters;
  size_t values;
  size_t problems;  // Each has a grid_control and these parts.
  // True for a kernel that has other kinds of barrier, and so cannot stop in sync_with(). It must
  // not get the workspace of a kernel that can, since such a stop leaves the neighbour counters
  // unequal.
  bool sync_with_ignores_stop;

  bool holds(const WorkspaceSize& other) const {
    return counters >= other.counters && totals >= other.totals &&
           neighbour_counters >= other.neighbour_counters && values >= other.values &&
           problems >= other.problems && sync_with_ignores_stop == other.sync_with_ignores_stop;
  }
  size_t problem_bytes() const {
    return sizeof(device::grid_control) + counters + totals + neighbour_counters + values;
  }
  bool operator<(const WorkspaceSize& other) const { return parts() < other.parts(); }

 private:
  std::tuple<size_t, size_t, size_t, size_t, size_t, bool> parts() const {
    return {problems, neighbour_counters, values, counters, totals, sync_with_ignores_stop};
  }
};

// In mapped host memory.
struct Pinned {
  device::host_control control;
  device::progress_report progress;
};

struct Pool;
struct LaunchQueue;

struct Workspace {
  // A queue with a launch that uses this workspace. Only a graph's workspace can have several
  // users.
  struct User {
    LaunchQueue* queue;
    bool knows_of_stop;  // The queue's thread has already got an error for that launch's stop.
  };

  Pool* pool = nullptr;
  WorkspaceSize size{};
  CUdeviceptr memory = 0;  // For each problem, a grid_control and then the parts of `size`.
  Pinned* pinned = nullptr;
  device::host_control* host_on_device = nullptr;  // The device's address of `pinned->control`.

  std::vector<User> users;
  CUstream captured_stream = nullptr;  // In a graph: the stream whose nodes use it.
  unsigned kernel = no_grid_kernel;    // The last Grid kernel that it was supplied to.
  unsigned launches = 0;               // Of kernels, also those that were recorded.
  unsigned stale_launches = 0;         // The progress of these is no longer of interest.

  std::atomic<bool> has_dirty_counters = true;  // Its counters are not as a launch expects them.
  unsigned failures_at_zeroing = 0;

  volatile device::host_control& host() const { return pinned->control; }
  bool has_ended_early() const { return host().has_ended_early != 0; }
  bool needs_zeroing() const {
    return has_dirty_counters || host().is_stopping != 0 || host().failures != failures_at_zeroing;
  }
  // If the workspace has users, the caller must first make the stream `in` wait for their launches.
  void zero(CUstream in);
  // Fills in what points to this workspace, for one more launch.
  void supply(device::grid_arguments& grid);
  // Does not wait. A running kernel ends at a barrier soon after, and so do those queued behind it.
  void request_stop();
  void make_spare();
};

// The workspaces of one context.
struct Pool {
  // Null if no spare one is large enough.
  Workspace* take_spare(const WorkspaceSize& size);
  Workspace& make(const WorkspaceSize& size);

  CUcontext context = nullptr;
  unsigned long long context_id = 0;
  CUstream control_stream = nullptr;         // For copies beside a running kernel.
  device::block_status* statuses = nullptr;  // Pinned, for most_blocks.
  std::list<Workspace> workspaces;
  std::map<WorkspaceSize, std::vector<Workspace*>> spare;

  Pinned* unused_pinned = nullptr;
  size_t unused_pinned_count = 0;
};

// Of the context that a launch in `stream` runs in.
Pool& pool_of(CUstream stream);

// Null if `grid` was not supplied by this process.
Workspace* workspace_behind(const device::grid_arguments& grid);

}  // namespace coop
