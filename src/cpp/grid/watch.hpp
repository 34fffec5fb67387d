// One call of wait(): the work that it waits for, and the launches that it may stop.
#pragma once

#include <memory>
#include <optional>

#include "grid/launch_queue.hpp"
#include "grid/watchdog.hpp"

namespace coop {

class Watch {
 public:
  struct Failure {
    unsigned kernel;
    unsigned line;
    int batch_index;                           // -1 with no batch.
    std::vector<device::block_status> blocks;  // Empty if the copy is held up.
  };

  // With no stream, it is for the default stream and for this thread's launches in any other.
  Watch(std::optional<CUstream> stream, double timeout) : stream_(stream), timeout_(timeout) {}
  ~Watch() { end(); }
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  // Between these two, a missed deadline is left to us, and is no device assertion.
  // It also waits for `graph_events`.
  void begin(std::vector<std::shared_ptr<OwnedEvent>> graph_events);
  // Returns whether a stop that is not this watch's has cut one of its launches short.
  bool end();

  // Returns whether the work has ended, with no failure, and before the timeout has stopped it. It
  // runs Python's signal handlers. Until stop() is called, it returns as soon as must_stop().
  bool sleep(double seconds);
  std::optional<CUstream> stream() const { return stream_; }
  bool has_ended() const { return has_ended_; }
  bool must_stop() const { return has_failed() || Clock::now() >= deadline_; }

  // Returns whether a launch that was asked to stop has yet to end.
  bool stop();
  bool was_cut_short() const;
  bool has_failed() const;
  std::optional<Failure> failure() const;
  // One for each workspace, and empty for one with no report.
  std::vector<std::optional<device::progress_report>> progress() const;

  // At exit. The waits of daemon threads stop their launches, and never return.
  static void abandon_those_of_other_threads();

 private:
  struct WatchedQueue {
    LaunchQueue* queue;
    unsigned launches;
    bool may_stop;  // Or else it is another thread's, and only its progress is shown.
  };
  struct WatchedWorkspace {
    Workspace* workspace;
    const LaunchQueue* queue;
    unsigned failures;
    bool had_ended_early;
    bool may_stop;
  };

  void add_queues(CUstream stream);
  void add_workspaces(const LaunchQueue& queue);
  void link() const;
  CUresult query_events();
  bool has_ended_after(CUresult query);
  bool has_ended_well() const;

  std::optional<CUstream> stream_;
  double timeout_;
  ThreadNumber thread_ = this_thread_number();
  Clock::time_point began_;
  Clock::time_point deadline_ = Clock::time_point::max();
  std::optional<StopTimer> timer_;

  CUevent stream_event_ = nullptr;
  std::vector<std::shared_ptr<OwnedEvent>> graph_events_;
  std::vector<CUevent> pending_events_;
  std::vector<WatchedQueue> queues_;
  std::vector<WatchedWorkspace> workspaces_;

  bool is_watching_ = false;
  bool has_ended_ = false;
  bool has_stopped_ = false;
  bool is_abandoned_ = false;
};

}  // namespace coop
