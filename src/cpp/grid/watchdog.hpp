// A thread that asks kernels to stop when no Python thread can.
//
// PyCUDA holds the GIL while a free waits for the device, and Python handles no signal while the
// main thread is in the driver. So this thread needs neither the GIL nor the driver: it only
// writes the requests into host memory.
#pragma once

#include <chrono>
#include <list>
#include <vector>

#include "grid/workspace.hpp"

namespace coop {

using Clock = std::chrono::steady_clock;

// While it lives, the workspaces get a stop request at the given time.
class StopTimer {
 public:
  StopTimer(Clock::time_point when, std::vector<Workspace*> workspaces);
  ~StopTimer();
  StopTimer(const StopTimer&) = delete;
  StopTimer& operator=(const StopTimer&) = delete;

  struct Alarm {
    Clock::time_point when;
    std::vector<Workspace*> workspaces;
  };

 private:
  std::list<Alarm>::iterator alarm_;
};

// Whether a Ctrl-C that Python does not take is to stop the launches that use `workspace`.
void set_interruptible(Workspace& workspace, bool is_interruptible);

// Call it before the first note_interrupt().
void start_watchdog();

// SIGINT has come. It is safe in a signal handler.
void note_interrupt();

// Python has taken the signal. Returns the workspaces that were asked to stop because it was late.
std::vector<Workspace*> end_interrupt();

}  // namespace coop
