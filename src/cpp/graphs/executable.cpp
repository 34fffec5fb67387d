#include "graphs/executable.hpp"

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>
#include <vector>

#include "grid/launch_queue.hpp"

namespace coop {
namespace {

// Each stream that waits takes one of the device's eight queues, and work in other streams then
// waits with it. In a single stream, one long launch would delay the release of all later graphs.
constexpr size_t most_shared_streams = 3;

std::shared_ptr<OwnedStream> new_stream(const OwningContext& context) {
  auto stream = std::make_shared<OwnedStream>(context);
  driver.cuStreamCreate(&stream->handle, CU_STREAM_NON_BLOCKING);
  return stream;
}

// Only for a dropped graph. The next launch of any other would wait for the other graphs too.
std::shared_ptr<OwnedStream> shared_stream(const OwningContext& context) {
  static NeverDestroyed<std::vector<std::weak_ptr<OwnedStream>>> in_use;
  auto& streams = in_use.value;
  const auto has_gone = [](const auto& stream) { return stream.expired(); };
  streams.erase(std::remove_if(streams.begin(), streams.end(), has_gone), streams.end());
  size_t count = 0;
  for (const auto& each : streams) {
    const OwningContext& owner = each.lock()->context;
    if (owner.handle() == context.handle() && owner.is_usable() && ++count == most_shared_streams) {
      return each.lock();
    }
  }
  auto stream = new_stream(context);
  streams.emplace_back(stream);
  return stream;
}

// For each thread, the executables that have it among their waiting threads.
NeverDestroyed<std::map<ThreadNumber, std::set<Executable*>>> unordered_launches;

void forget_unordered_launch(ThreadNumber thread, Executable* executable) {
  const auto found = unordered_launches.value.find(thread);
  found->second.erase(executable);
  if (found->second.empty()) unordered_launches.value.erase(found);
}

bool contains(const std::vector<ThreadNumber>& threads, ThreadNumber thread) {
  return std::find(threads.begin(), threads.end(), thread) != threads.end();
}

// With nothing ahead of it, an event takes 6 to 15 us on an H100.
void poll_briefly(const OwnedEvent& event) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
  while (driver.cuEventQuery(event.handle) == CUDA_ERROR_NOT_READY &&
         std::chrono::steady_clock::now() < deadline) {
  }
}

}  // namespace

void Executable::require_usable() const {
  if (context_.is_usable()) return;
  fail(hooks.LogicError, context_.is_inherited() ? "a graph cannot be used in a forked process"
                                                 : "the context of this graph has been detached");
}

void Executable::launch(CUstream stream) {
  if (must_wait_) COOP_CHECKED(cuStreamWaitEvent, stream, ended_->handle, 0);
  if (!workspaces_.empty()) {
    launch_stoppable(stream);
    return;
  }
  if (!is_legacy(stream)) note_unordered_launch(stream);
  submit(stream);
}

void Executable::submit(CUstream stream) {
  COOP_CHECKED(cuGraphLaunch, handle(), stream);
  launched_ = true;
  must_wait_ = false;
}

void Executable::launch_stoppable(CUstream stream) {
  LaunchQueue& queue = queue_for(stream);
  try {
    for (Workspace* each : workspaces_) queue.add_graph_workspace(stream, handle(), *each);
    submit(stream);
  } catch (...) {
    queue.record_end(stream);
    throw;
  }
  check("cuEventRecord", queue.record_end(stream));
}

// The launch records no event, which would take time. wait() finds the end by itself.
void Executable::note_unordered_launch(CUstream stream) {
  const ThreadNumber thread = this_thread_number();
  if (contains(waiting_threads_, thread) || is_blocking(stream)) return;
  unordered_launches.value[thread].insert(this);
  waiting_threads_.push_back(thread);
}

std::vector<ThreadNumber> Executable::take_waiting_threads() {
  for (const ThreadNumber thread : waiting_threads_) forget_unordered_launch(thread, this);
  return std::exchange(waiting_threads_, {});
}

std::vector<std::shared_ptr<OwnedEvent>> Executable::unordered_launches_of_this_thread() {
  const ThreadNumber thread = this_thread_number();
  CUcontext current = current_context_handle();
  const auto is_here = [&](const OwningContext& context) {
    return context.handle() == current && context.is_usable();
  };

  const CleanUpScope scope(nullptr);
  std::vector<std::shared_ptr<OwnedEvent>> events;
  for (const auto& [key, lane] : deferred_lanes()) {
    for (const Deferred& entry : lane) {
      if (entry.event && contains(entry.waiting_threads, thread) && is_here(entry.context)) {
        events.push_back(entry.event);
      }
    }
  }
  const auto found = unordered_launches.value.find(thread);
  if (found == unordered_launches.value.end()) return events;
  for (Executable* each : std::set(found->second)) {
    if (!is_here(each->context_)) continue;
    const auto event = each->after_launches({}, false).event;
    if (event && driver.cuEventQuery(event->handle) != CUDA_SUCCESS) {
      events.push_back(event);
      continue;
    }
    auto& threads = each->waiting_threads_;
    threads.erase(std::find(threads.begin(), threads.end(), thread));
    forget_unordered_launch(thread, each);
  }
  return events;
}

// The launches' streams may be gone or capturing by now. But an upload is ordered behind the
// executable's launches in any stream, so a launch need record nothing.
Deferred Executable::after_launches(const Ref& used, bool is_last) {
  Deferred entry{context_, std::make_unique<Ref>(used)};
  entry.stream = waiting_stream_.lock();
  if (launched_ && context_.is_usable()) {
    const CleanUpScope scope(context_);
    if (!entry.stream) entry.stream = is_last ? shared_stream(context_) : new_stream(context_);
    waiting_stream_ = entry.stream;
    ended_ = std::make_shared<OwnedEvent>(context_);
    CUstream stream = entry.stream->handle;
    if (stream == nullptr ||
        driver.cuEventCreate(&ended_->handle, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS ||
        driver.cuGraphUpload(handle(), stream) != CUDA_SUCCESS ||
        driver.cuEventRecord(ended_->handle, stream) != CUDA_SUCCESS) {
      // Out of memory, or a kernel has killed the context. Only waiting is safe.
      driver.cuCtxSynchronize();
      entry.stream.reset();
      ended_.reset();
    }
    launched_ = false;
  }
  if (entry.stream) entry.recorded_in = entry.stream->handle;
  entry.event = ended_;  // Launches from before the last call may still run.
  return entry;
}

bool Executable::update(CUgraph graph) {
  CUgraphNode culprit = nullptr;
  CUgraphExecUpdateResult detail = CU_GRAPH_EXEC_UPDATE_SUCCESS;
  const CUresult result =
      require("cuGraphExecUpdate", driver.cuGraphExecUpdate_v1)(handle(), graph, &culprit, &detail);
  if (result == CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE) return false;
  check("cuGraphExecUpdate", result);
  return true;
}

void Executable::adopt(const Recording& recording) {
  workspaces_ = recording.workspaces();
  foreign_arrays_ = recording.foreign_arrays;
  has_conditional_nodes_ = recording.has_conditional_nodes;
  checked_frees = 0;
}

void Executable::give_up_current(Deferred& entry) {
  entry.executable = std::move(current_);
  // The driver waits for the device before it destroys a conditional node.
  if (has_conditional_nodes_) entry.would_wait = runs_stoppable_work;
}

Deferred Executable::replace(const Recording& recording, bool may_update, const Ref& used) {
  ++version_;
  CUgraph graph = recording.graph->handle;
  if (may_update && update(graph)) {
    was_updated_in_place_ = true;
    adopt(recording);
    return after_launches(used, false);
  }
  auto next = std::make_shared<OwnedExecutable>(context_);
  COOP_CHECKED(cuGraphInstantiateWithFlags, &next->handle, graph,
               recording.has_priorities ? CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY : 0);
  Deferred entry = after_launches(used, false);
  was_updated_in_place_ = false;
  give_up_current(entry);
  current_ = std::move(next);
  adopt(recording);
  const CleanUpScope scope(context_);
  must_wait_ = ended_ && driver.cuEventQuery(ended_->handle) == CUDA_ERROR_NOT_READY;
  return entry;
}

Deferred Executable::discard(const Ref& used) {
  ++version_;
  Deferred entry = after_launches(used, true);
  ended_.reset();
  entry.waiting_threads = take_waiting_threads();
  give_up_current(entry);
  workspaces_.clear();
  foreign_arrays_.reset();
  if (entry.event && context_.is_usable()) {
    // So that the memory of a graph that has ended is free again when `del` returns.
    const CleanUpScope scope(context_);
    poll_briefly(*entry.event);
  }
  return entry;
}

}  // namespace coop
