// One call of wait(): a stream, and the workspaces of the Grid kernels that it has yet to end.
#pragma once

#include <chrono>
#include <optional>

#include "state/workspace.hpp"

namespace coop {

class Watch {
 public:
  struct Failure {
    unsigned kernel;
    unsigned line;
    std::vector<device::block_status> blocks;  // Empty if the copy is held up.
  };

  explicit Watch(CUstream stream) : stream_(stream) {}
  ~Watch() { end(); }
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  // Between these two, a missed deadline is left to us, and is no device assertion.
  void begin();
  void end();

  // Returns whether the stream's work has ended. It runs Python's signal handlers.
  bool sleep(double seconds);
  bool has_ended() const { return has_ended_; }

  // Returns whether there may be a kernel to stop.
  bool stop();
  bool was_stopped_by_another() const;
  bool has_failed() const;
  std::optional<Failure> failure() const;
  // One for each workspace, and empty for one with no report.
  std::vector<std::optional<device::progress_report>> progress() const;

 private:
  struct Watched {
    Workspace* workspace;
    unsigned failures;
    unsigned stops;
    unsigned uses;
    bool has_last_launch;  // Or a graph was launched again, in another stream.
  };

  using Clock = std::chrono::steady_clock;

  void link() const;
  bool query();

  CUstream stream_;
  CUevent event_ = nullptr;
  Clock::time_point began_;
  std::vector<Watched> watched_;
  bool is_watching_ = false;
  bool has_ended_ = false;
  bool has_stopped_ = false;
  bool found_stop_ = false;
};

}  // namespace coop
