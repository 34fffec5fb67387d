// The launches that can be stopped: those of Grid kernels, and of graphs that have one or a while_.
//
// 1. Each thread has a queue for each stream in which such a launch of its own may be unfinished.
// 2. Queues share no workspace but a graph's, so a stop reaches only the thread that it is for.
// 3. A queue is retired once it has ended and no wait() watches it. If a launch was cut short, it
//    stays, with no workspace, until its thread has been told.
// 4. The GIL guards everything here.
#pragma once

#include <unordered_set>

#include "base/threads.hpp"
#include "grid/workspace.hpp"

namespace coop {

struct StreamIdentity {
  unsigned long long id = 0;  // Unlike a handle, it is never reused.
  Pool* pool = nullptr;
  bool is_legacy = false;
  bool is_blocking = false;

  // Whether new work in this stream waits for what `other` has now.
  bool follows(const StreamIdentity& other) const {
    return pool == other.pool &&
           (id == other.id || (is_legacy && other.is_blocking) || (is_blocking && other.is_legacy));
  }
};
// Not for a stream that is being captured.
StreamIdentity identify(CUstream stream);

struct LaunchQueue {
  // The key is (stream id, 0, thread). For a default stream it is (kind, context id, thread), where
  // the kind is 0 for the legacy stream and 1 for the per-thread stream.
  using Key = std::tuple<unsigned long long, unsigned long long, ThreadNumber>;

  // Returns a workspace that is ready for a kernel's launch. `may_overlap` says whether the kernel
  // may overlap the one before it, and is cleared if too many kernels already overlap.
  Workspace& workspace_for_kernel(CUstream in, const WorkspaceSize& size, bool& may_overlap);
  // Readies a workspace of `graph` for its launch.
  void add_graph_workspace(CUstream in, CUgraphExec graph, Workspace& workspace);
  // Call it after each launch, and after a refused one too, since a memset may be queued.
  CUresult record_end(CUstream in);

  // Its context must be alive.
  bool has_ended();
  Workspace::User& use_of(Workspace& workspace);
  // Call this once the queue has ended. It sets `has_unreported_stop` if a launch was cut short,
  // and the thread has not been told.
  void collect_stops();
  // This may destroy the queue.
  void retire_if_done();

  Key key;
  StreamIdentity stream;
  ThreadNumber thread = 0;
  bool is_of_main_thread = false;
  unsigned forks = fork_count();

  CUevent ended = nullptr;
  unsigned launches = 0;
  unsigned ended_launches = 0;
  unsigned watchers = 0;
  bool has_unreported_stop = false;

  std::unordered_set<Workspace*> workspaces;
  std::vector<Workspace*> kernel_workspaces;  // Those that are no graph's.
  // The workspaces of the latest kernels, which may be running at the same time.
  std::vector<Workspace*> overlapping;
};

// Some may be of contexts that have been destroyed.
std::map<LaunchQueue::Key, LaunchQueue>& launch_queues();

// This thread's queue for `stream`. The call may run Python code, so make it before choosing a
// workspace.
LaunchQueue& queue_for(CUstream stream);

// Whether a launch that can be stopped has yet to end in `context`, which must be alive.
bool runs_stoppable_work(CUcontext context);

// A spare workspace, or else a new one. It may need zeroing.
Workspace& take_workspace(Pool& pool, const WorkspaceSize& size);

// For a workspace of a graph whose launches have ended.
void remove_from_queues(Workspace& workspace);

// The number of the Grid kernel that this thread has launched last, or no_grid_kernel.
unsigned& last_grid_kernel();

}  // namespace coop
