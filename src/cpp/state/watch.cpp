#include "state/watch.hpp"

#include <algorithm>
#include <atomic>
#include <cstddef>

#include "state/captures.hpp"

namespace coop {
namespace {

// With the timer's own delay, the longest is still under a millisecond.
constexpr std::chrono::microseconds shortest_pause(10);
constexpr std::chrono::microseconds longest_pause(700);

// A copy takes about 20 us, unless the driver holds it up behind a kernel.
bool ends_within(CUstream stream, std::chrono::microseconds time) {
  const auto deadline = std::chrono::steady_clock::now() + time;
  while (driver.cuStreamQuery(stream) == CUDA_ERROR_NOT_READY) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
  }
  return true;
}

}  // namespace

void Watch::begin() {
  CUstream stream = stream_;
  if ((own_capture() != nullptr && is_legacy(stream)) || capture_state(stream).id != 0) {
    fail(hooks.LogicError,
         "wait() cannot be recorded in a graph. Call it after the graph's launch instead");
  }
  const CleanUpScope scope(context_of(stream));
  // With no Grid kernel so far, the driver may be too old to identify a stream.
  const StreamIdentity identity = workspace_pools().empty() ? StreamIdentity{} : identify(stream);
  for (auto& [id, pool] : workspace_pools()) {
    for (Workspace& each : pool.workspaces) {
      const bool has_last = identity.follows(each.stream);
      const auto follows = [&](const StreamIdentity& other) { return identity.follows(other); };
      if (!each.is_pending || !(has_last || std::any_of(each.earlier_streams.begin(),
                                                        each.earlier_streams.end(), follows))) {
        continue;
      }
      watched_.push_back({&each, each.host().failures, each.stops, each.uses, has_last});
      found_stop_ |= has_last && std::exchange(each.has_unreported_stop, false);
    }
  }
  link();
  for (const Watched& each : watched_) {
    each.workspace->host().watchers = each.workspace->host().watchers + 1;
  }
  is_watching_ = true;

  COOP_CHECKED(cuEventCreate, &event_, CU_EVENT_DISABLE_TIMING);
  COOP_CHECKED(cuEventRecord, event_, stream);
  began_ = Clock::now();
  query();
}

// A kernel that misses a deadline stops the others of its stream at once. We could not in time.
void Watch::link() const {
  std::map<unsigned long long, device::host_control*> firsts;
  for (const Watched& each : watched_) {
    Workspace& workspace = *each.workspace;
    workspace.host().next = std::exchange(firsts[workspace.stream.id], &workspace.pinned->control);
  }
  for (const Watched& each : watched_)
    each.workspace->host().first = firsts[each.workspace->stream.id];
}

void Watch::end() {
  if (!std::exchange(is_watching_, false)) return;
  for (const Watched& each : watched_) {
    Workspace& workspace = *each.workspace;
    workspace.host().watchers = workspace.host().watchers - 1;
    if (workspace.host().watchers == 0) workspace.host().first = nullptr;
    const bool has_all = each.has_last_launch && workspace.uses == each.uses;
    if (!has_ended_ || !has_all || workspace.has_unreported_stop) continue;
    workspace.is_pending = false;
    if (!workspace.is_leased) workspace.stale_launches = workspace.launches;
  }
  // See report_timeout() in deadline.cuh.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (event_ != nullptr) driver.cuEventDestroy(event_);
}

bool Watch::query() {
  const CleanUpScope scope(nullptr);
  const CUresult result = driver.cuEventQuery(event_);
  if (result != CUDA_ERROR_NOT_READY) check("cuEventQuery", result);
  has_ended_ = result == CUDA_SUCCESS;
  return has_ended_;
}

// It polls. A host function would wake us no sooner, and would keep the stream busy after its work.
bool Watch::sleep(double seconds) {
  if (has_ended_) return true;
  if (!is_watching_) fail(hooks.LogicError, "this wait() has not begun");
  if (seconds <= 0) return query();
  const auto until = Clock::now() + std::chrono::duration<double>(seconds);
  for (auto now = Clock::now(); now < until; now = Clock::now()) {
    const auto waited = std::chrono::duration_cast<std::chrono::microseconds>(now - began_);
    sleep_without_gil(std::clamp(waited / 100, shortest_pause, longest_pause));
    if (query()) return true;
    if (PyErr_CheckSignals() != 0) throw_pending();
  }
  return false;
}

bool Watch::stop() {
  bool may_run = false;
  for (const Watched& each : watched_) {
    const CleanUpScope scope(each.workspace->pool->context);
    may_run |= !each.workspace->is_idle();
    if (!has_stopped_ && (!each.has_last_launch || each.workspace->uses != each.uses)) {
      each.workspace->has_unreported_stop = true;
    }
    each.workspace->request_stop();
  }
  has_stopped_ = true;
  return may_run;
}

bool Watch::was_stopped_by_another() const {
  if (found_stop_) return true;
  return !has_stopped_ && std::any_of(watched_.begin(), watched_.end(), [](const Watched& each) {
    return each.workspace->stops != each.stops;
  });
}

bool Watch::has_failed() const {
  return std::any_of(watched_.begin(), watched_.end(), [](const Watched& each) {
    return each.workspace->host().failures != each.failures;
  });
}

std::optional<Watch::Failure> Watch::failure() const {
  for (const Watched& each : watched_) {
    const Workspace& workspace = *each.workspace;
    if (workspace.host().failures == each.failures) continue;
    std::atomic_thread_fence(std::memory_order_acquire);
    Failure found{workspace.host().kernel, workspace.host().line, {}};
    const Pool& pool = *workspace.pool;
    const size_t blocks = std::min(unsigned{workspace.host().blocks}, most_blocks);
    const CleanUpScope scope(pool.context);
    COOP_CHECKED(cuMemcpyDtoHAsync, pool.statuses, workspace.memory + sizeof(device::grid_control),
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
  for (const Watched& each : watched_) {
    const Workspace& workspace = *each.workspace;
    const CleanUpScope scope(workspace.pool->context);
    device::progress_report& report = workspace.pinned->progress;
    CUstream stream = workspace.pool->control_stream;
    const std::chrono::microseconds patience(has_ended_ ? 20'000 : 200);
    if (ends_within(stream, {})) {
      COOP_CHECKED(cuMemcpyDtoHAsync, &report,
                   workspace.memory + offsetof(device::grid_control, progress), sizeof report,
                   stream);
    }
    ends_within(stream, patience);  // If not, the next look finds the result.
    const bool is_new =
        report.launch != 0 && static_cast<int>(report.launch - workspace.stale_launches) > 0;
    reports.push_back(is_new ? std::optional(report) : std::nullopt);
  }
  return reports;
}

}  // namespace coop
