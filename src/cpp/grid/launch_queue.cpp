#include "grid/launch_queue.hpp"

#include <algorithm>

#include "grid/interrupts.hpp"
#include "grid/watchdog.hpp"

namespace coop {
namespace {

constexpr size_t most_overlapping = 4;

// Ctrl-C must not reach a graph that another thread has launched too.
void update_interruptible(Workspace& workspace) {
  const auto is_main = [](const Workspace::User& user) { return user.queue->is_of_main_thread; };
  const auto& users = workspace.users;
  set_interruptible(workspace, !users.empty() && std::all_of(users.begin(), users.end(), is_main));
}

void attach(LaunchQueue& queue, Workspace& workspace) {
  if (!queue.workspaces.insert(&workspace).second) {
    queue.use_of(workspace).knows_of_stop = false;
    return;
  }
  workspace.users.push_back({&queue, false});
  update_interruptible(workspace);
}

void collect_stop(Workspace::User& user, bool may_have_ended_early) {
  if (may_have_ended_early && !std::exchange(user.knows_of_stop, true)) {
    user.queue->has_unreported_stop = true;
  }
}

void detach(LaunchQueue& queue, Workspace& workspace) {
  Workspace::User& user = queue.use_of(workspace);
  collect_stop(user, workspace.has_ended_early());
  std::swap(user, workspace.users.back());
  workspace.users.pop_back();
  queue.workspaces.erase(&workspace);
  update_interruptible(workspace);
}

void retire_ended_queues(const Pool& pool, const LaunchQueue* in_use) {
  auto& queues = launch_queues();
  for (auto next = queues.begin(); next != queues.end();) {
    LaunchQueue& queue = (next++)->second;
    if (queue.stream.pool == &pool && &queue != in_use && queue.has_ended()) queue.retire_if_done();
  }
}

Workspace& spare_or_new(Pool& pool, const WorkspaceSize& size, const LaunchQueue* in_use) {
  if (Workspace* spare = pool.take_spare(size)) return *spare;
  retire_ended_queues(pool, in_use);
  if (Workspace* spare = pool.take_spare(size)) return *spare;
  return pool.make(size);
}

[[gnu::noinline]] LaunchQueue& make_queue(CUstream stream, const LaunchQueue::Key& key) {
  const bool is_of_main_thread = catch_interrupts_if_main_thread();
  const StreamIdentity identity = identify(stream);
  // Streams come and go in a program that never calls wait().
  retire_ended_queues(*identity.pool, nullptr);
  // The calls above can run Python code, which may have launched and so made this queue.
  if (const auto found = launch_queues().find(key); found != launch_queues().end()) {
    return found->second;
  }
  const CleanUpScope scope(identity.pool->context);
  CUevent ended = nullptr;
  COOP_CHECKED(cuEventCreate, &ended, CU_EVENT_DISABLE_TIMING);
  LaunchQueue& queue = launch_queues()[key];
  queue.key = key;
  queue.stream = identity;
  queue.thread = this_thread_number();
  queue.is_of_main_thread = is_of_main_thread;
  queue.ended = ended;
  return queue;
}

}  // namespace

StreamIdentity identify(CUstream stream) {
  StreamIdentity identity{0, &pool_of(stream), is_legacy(stream), false};
  COOP_CHECKED(cuStreamGetId, stream, &identity.id);
  identity.is_blocking = is_blocking(stream);
  return identity;
}

Workspace& LaunchQueue::workspace_for_kernel(CUstream in, const WorkspaceSize& size,
                                             bool& may_overlap) {
  if (overlapping.size() == most_overlapping) may_overlap = false;
  if (!may_overlap) overlapping.clear();
  const auto suits = [&](const Workspace* each) {
    // A workspace that needs zeroing is skipped, since its stopped launches may still be running.
    return each->size.holds(size) && !each->needs_zeroing() &&
           std::count(overlapping.begin(), overlapping.end(), each) == 0;
  };
  const auto found = std::find_if(kernel_workspaces.begin(), kernel_workspaces.end(), suits);
  if (found != kernel_workspaces.end()) return *overlapping.emplace_back(*found);

  Workspace& taken = spare_or_new(*stream.pool, size, this);
  try {
    if (taken.needs_zeroing()) taken.zero(in);
  } catch (...) {
    taken.make_spare();
    throw;
  }
  kernel_workspaces.push_back(&taken);
  attach(*this, taken);
  return *overlapping.emplace_back(&taken);
}

void LaunchQueue::add_graph_workspace(CUstream in, CUgraphExec graph, Workspace& workspace) {
  // Retire the other users that have ended. Another thread's queue would otherwise keep Ctrl-C from
  // stopping this launch, or be told of a stop that concerns only this launch.
  if (workspace.users.size() > workspaces.count(&workspace)) {
    retire_ended_queues(*stream.pool, this);
  }
  if (workspace.needs_zeroing()) {
    // Zeroing clears has_ended_early, so first note which earlier launches the stop may cut short.
    for (Workspace::User& user : workspace.users) {
      collect_stop(user, workspace.has_dirty_counters &&
                             (!user.queue->has_ended() || workspace.has_ended_early()));
    }
    COOP_CHECKED(cuGraphUpload, graph, in);  // Orders `in` behind the graph's earlier launches.
    workspace.zero(in);
  }
  attach(*this, workspace);
  if (workspace.kernel != no_grid_kernel) last_grid_kernel() = workspace.kernel;
}

CUresult LaunchQueue::record_end(CUstream in) {
  ++launches;
  return driver.cuEventRecord(ended, in);
}

bool LaunchQueue::has_ended() {
  if (ended_launches == launches) return true;
  const CleanUpScope scope(stream.pool->context);
  // Any other error means that the context runs nothing any more.
  if (driver.cuEventQuery(ended) == CUDA_ERROR_NOT_READY) return false;
  ended_launches = launches;
  return true;
}

Workspace::User& LaunchQueue::use_of(Workspace& workspace) {
  return *std::find_if(workspace.users.begin(), workspace.users.end(),
                       [this](const Workspace::User& user) { return user.queue == this; });
}

void LaunchQueue::collect_stops() {
  for (Workspace* each : workspaces) collect_stop(use_of(*each), each->has_ended_early());
}

void LaunchQueue::retire_if_done() {
  if (watchers != 0 || ended_launches != launches) return;
  while (!workspaces.empty()) detach(*this, **workspaces.begin());
  for (Workspace* each : kernel_workspaces) each->make_spare();
  kernel_workspaces.clear();
  overlapping.clear();
  if (has_unreported_stop) return;
  driver.cuEventDestroy(ended);
  launch_queues().erase(Key(key));
}

std::map<LaunchQueue::Key, LaunchQueue>& launch_queues() {
  static NeverDestroyed<std::map<LaunchQueue::Key, LaunchQueue>> queues;
  return queues.value;
}

LaunchQueue& queue_for(CUstream stream) {
  LaunchQueue::Key key{0, 0, this_thread_number()};
  auto& [stream_id, context_id, thread] = key;
  if (!is_default(stream)) {
    COOP_CHECKED(cuStreamGetId, stream, &stream_id);
  } else {
    stream_id = is_legacy(stream) ? 0 : 1;
    // With no current context, pool_of() says so.
    if (driver.cuCtxGetId(nullptr, &context_id) != CUDA_SUCCESS) {
      context_id = pool_of(stream).context_id;
    }
  }
  const auto found = launch_queues().find(key);
  return found != launch_queues().end() ? found->second : make_queue(stream, key);
}

bool runs_stoppable_work(CUcontext context) {
  const auto is_running = [context](auto& entry) {
    LaunchQueue& queue = entry.second;
    // A forked child runs nothing of its parent's, and must not ask the driver.
    if (queue.ended_launches == queue.launches || queue.stream.pool->context != context ||
        queue.forks != fork_count()) {
      return false;
    }
    // The queue may be of a destroyed context that had the same handle.
    const CleanUpScope scope(context);
    unsigned long long id = 0;
    if (driver.cuCtxGetId(context, &id) != CUDA_SUCCESS) return false;
    if (id != queue.stream.pool->context_id) queue.ended_launches = queue.launches;
    return !queue.has_ended();
  };
  return std::any_of(launch_queues().begin(), launch_queues().end(), is_running);
}

Workspace& take_workspace(Pool& pool, const WorkspaceSize& size) {
  return spare_or_new(pool, size, nullptr);
}

void remove_from_queues(Workspace& workspace) {
  while (!workspace.users.empty()) detach(*workspace.users.back().queue, workspace);
}

unsigned& last_grid_kernel() {
  thread_local unsigned number = no_grid_kernel;
  return number;
}

}  // namespace coop
