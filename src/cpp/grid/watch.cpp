#include "grid/watch.hpp"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdio>

namespace coop {
namespace {

// Even the shortest sleep takes about 60 us. After spinning this long, that adds a fifth at most.
constexpr std::chrono::microseconds spin_time(300);
// With the timer's own delay, the longest is still under a millisecond.
constexpr std::chrono::microseconds shortest_pause(10);
constexpr std::chrono::microseconds longest_pause(700);

NeverDestroyed<std::vector<Watch*>> open_watches;

Clock::time_point later_by(Clock::time_point start, double seconds) {
  constexpr double longest = 1e9;
  if (seconds >= longest) return Clock::time_point::max();
  return start + std::chrono::ceil<Clock::duration>(std::chrono::duration<double>(seconds));
}

// A copy takes about 20 us, unless the driver holds it up behind a kernel.
bool ends_within(CUstream stream, std::chrono::microseconds time) {
  const auto deadline = Clock::now() + time;
  while (driver.cuStreamQuery(stream) == CUDA_ERROR_NOT_READY) {
    if (Clock::now() >= deadline) return false;
  }
  return true;
}

}  // namespace

void Watch::begin(std::vector<std::shared_ptr<OwnedEvent>> graph_events) {
  CUstream stream = stream_.value_or(nullptr);
  began_ = Clock::now();
  deadline_ = later_by(began_, timeout_);
  const CleanUpScope scope(context_of(stream));
  is_watching_ = true;
  open_watches.value.push_back(this);
  COOP_CHECKED(cuEventCreate, &stream_event_, CU_EVENT_DISABLE_TIMING);
  COOP_CHECKED(cuEventRecord, stream_event_, stream);
  pending_events_.push_back(stream_event_);

  // With no queue, the driver may be too old to identify a stream.
  if (!launch_queues().empty()) add_queues(stream);
  graph_events_ = std::move(graph_events);
  for (const auto& event : graph_events_) pending_events_.push_back(event->handle);

  if (deadline_ == Clock::time_point::max() || workspaces_.empty()) return;
  std::vector<Workspace*> stoppable;
  for (const WatchedWorkspace& each : workspaces_) {
    if (each.may_stop) stoppable.push_back(each.workspace);
  }
  timer_.emplace(deadline_, std::move(stoppable));
}

void Watch::add_queues(CUstream stream) {
  const StreamIdentity identity = identify(stream);
  for (auto& [key, queue] : launch_queues()) {
    if (queue.stream.pool != identity.pool) continue;
    const bool is_own = queue.thread == thread_;
    if (!identity.follows(queue.stream)) {
      if (stream_ || !is_own) continue;
      pending_events_.push_back(queue.ended);
    }
    const bool may_stop = is_own || (stream_ && queue.stream.id == identity.id);
    queues_.push_back({&queue, queue.launches, may_stop});
    ++queue.watchers;
    if (may_stop) add_workspaces(queue);
  }
  link();
  for (const WatchedWorkspace& each : workspaces_) {
    each.workspace->host().watchers = each.workspace->host().watchers + 1;
  }
}

void Watch::add_workspaces(const LaunchQueue& queue) {
  const auto runs_for_another = [&](const Workspace::User& user) {
    return user.queue->thread != thread_ && !user.queue->has_ended();
  };
  for (Workspace* each : queue.workspaces) {
    // All launches of a graph share its workspaces, so a stop would end the other thread's too.
    const bool may_stop =
        stream_ || std::none_of(each->users.begin(), each->users.end(), runs_for_another);
    workspaces_.push_back({each, &queue, each->host().failures, each->has_ended_early(), may_stop});
  }
}

// A kernel that misses a deadline stops the others of its stream at once. We could not in time.
void Watch::link() const {
  std::map<unsigned long long, device::host_control*> firsts;
  for (const WatchedWorkspace& each : workspaces_) {
    each.workspace->host().next =
        std::exchange(firsts[each.queue->stream.id], each.workspace->host_on_device);
  }
  for (const WatchedWorkspace& each : workspaces_) {
    each.workspace->host().first = firsts[each.queue->stream.id];
  }
}

bool Watch::end() {
  if (!std::exchange(is_watching_, false)) return false;
  timer_.reset();
  auto& open = open_watches.value;
  open.erase(std::find(open.begin(), open.end(), this));

  bool has_found_stop = false;
  for (const WatchedWorkspace& each : workspaces_) {
    volatile device::host_control& host = each.workspace->host();
    host.watchers = host.watchers - 1;
    if (host.watchers == 0) host.first = nullptr;
    has_found_stop |=
        each.queue->thread != thread_ && !each.had_ended_early && each.workspace->has_ended_early();
  }
  // See report_to_host() in failure.cuh.
  std::atomic_thread_fence(std::memory_order_seq_cst);

  for (const auto& [queue, launches, may_stop] : queues_) {
    --queue->watchers;
    if (has_ended_ && queue->launches == launches) queue->ended_launches = launches;
    if (queue->thread == thread_) {
      if (has_ended_) queue->collect_stops();
      has_found_stop |= std::exchange(queue->has_unreported_stop, false);
    }
    queue->retire_if_done();
  }
  queues_.clear();
  workspaces_.clear();
  if (stream_event_ != nullptr) driver.cuEventDestroy(stream_event_);
  return has_found_stop;
}

// It needs no GIL.
CUresult Watch::query_events() {
  const CleanUpScope scope(nullptr);
  for (; !pending_events_.empty(); pending_events_.pop_back()) {
    const CUresult result = driver.cuEventQuery(pending_events_.back());
    if (result != CUDA_SUCCESS) return result;
  }
  // The driver writes out the kernels' printf() only in a call that synchronizes.
  const CUresult result = driver.cuEventSynchronize(stream_event_);
  std::fflush(stdout);
  return result;
}

bool Watch::has_ended_after(CUresult query) {
  if (query != CUDA_ERROR_NOT_READY) check("cuEventQuery", query);
  has_ended_ = query == CUDA_SUCCESS;
  return has_ended_;
}

bool Watch::has_ended_well() const {
  return has_ended_ && !has_failed() && !(Clock::now() >= deadline_ && was_cut_short());
}

// It polls. A host function would wake us no sooner, and would keep the stream busy after its work.
bool Watch::sleep(double seconds) {
  if (!is_watching_) fail(hooks.LogicError, "this wait() has not begun");
  const Clock::time_point until = later_by(Clock::now(), seconds);
  if (const auto spin_end = std::min({began_ + spin_time, until, deadline_});
      !has_ended_ && Clock::now() < spin_end) {
    CUresult result = CUDA_ERROR_NOT_READY;
    {
      const WithoutGil unlocked;
      while (result == CUDA_ERROR_NOT_READY && Clock::now() < spin_end) result = query_events();
    }
    has_ended_after(result);
  }
  while (!is_abandoned_ && !has_ended_ && !has_ended_after(query_events())) {
    const Clock::time_point now = Clock::now();
    if (now >= until || (!has_stopped_ && must_stop())) break;
    const auto waited = std::chrono::duration_cast<std::chrono::microseconds>(now - began_);
    sleep_without_gil(std::clamp(waited / 100, shortest_pause, longest_pause));
    if (PyErr_CheckSignals() != 0) throw_pending();
  }
  if (is_abandoned_) sleep_for_ever();
  return has_ended_well();
}

bool Watch::stop() {
  has_stopped_ = true;
  bool is_running = false;
  for (const WatchedWorkspace& each : workspaces_) {
    if (!each.may_stop) continue;
    each.workspace->request_stop();
    // A graph that has been dropped since has left its queues.
    for (Workspace::User& user : each.workspace->users) {
      if (user.queue != each.queue) continue;
      user.knows_of_stop |= user.queue->thread == thread_;
      is_running = is_running || !user.queue->has_ended();
    }
  }
  return is_running;
}

bool Watch::was_cut_short() const {
  return std::any_of(workspaces_.begin(), workspaces_.end(),
                     [](const auto& each) { return each.workspace->has_ended_early(); });
}

bool Watch::has_failed() const {
  return std::any_of(workspaces_.begin(), workspaces_.end(), [](const auto& each) {
    return each.workspace->host().failures != each.failures;
  });
}

std::optional<Watch::Failure> Watch::failure() const {
  for (const WatchedWorkspace& each : workspaces_) {
    const Workspace& workspace = *each.workspace;
    if (workspace.host().failures == each.failures) continue;
    std::atomic_thread_fence(std::memory_order_acquire);
    Failure found{workspace.host().kernel, workspace.host().line, workspace.host().batch_index, {}};
    const Pool& pool = *workspace.pool;
    const size_t blocks = std::min(unsigned{workspace.host().blocks}, most_blocks);
    const CleanUpScope scope(pool.context);
    COOP_CHECKED(cuMemcpyDtoHAsync, pool.statuses,
                 workspace.memory + workspace.host().problem_offset + sizeof(device::grid_control),
                 blocks * sizeof(device::block_status), pool.control_stream);
    if (ends_within(pool.control_stream, std::chrono::seconds(1))) {
      found.blocks.assign(pool.statuses, pool.statuses + blocks);
    }
    return found;
  }
  return std::nullopt;
}

std::vector<std::optional<device::progress_report>> Watch::progress() const {
  std::vector<std::optional<device::progress_report>> reports;
  for (const WatchedQueue& each : queues_) {
    for (const Workspace* workspace : each.queue->workspaces) {
      const CleanUpScope scope(workspace->pool->context);
      device::progress_report& report = workspace->pinned->progress;
      CUstream stream = workspace->pool->control_stream;
      if (ends_within(stream, {})) {
        COOP_CHECKED(cuMemcpyDtoHAsync, &report,
                     workspace->memory + offsetof(device::grid_control, progress), sizeof report,
                     stream);
      }
      // If the copy takes longer, the next look finds the result.
      ends_within(stream, std::chrono::microseconds(has_ended_ ? 20'000 : 200));
      const bool is_new =
          report.launch != 0 && static_cast<int>(report.launch - workspace->stale_launches) > 0;
      reports.push_back(is_new ? std::optional(report) : std::nullopt);
    }
  }
  return reports;
}

void Watch::abandon_those_of_other_threads() {
  for (Watch* each : open_watches.value) {
    if (each->thread_ == this_thread_number()) continue;
    each->is_abandoned_ = true;
    for (const WatchedWorkspace& watched : each->workspaces_) {
      if (watched.queue->thread == each->thread_) watched.workspace->request_stop();
    }
  }
}

}  // namespace coop
