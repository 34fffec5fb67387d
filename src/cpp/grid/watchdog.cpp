#include "grid/watchdog.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <mutex>
#include <thread>
#include <unordered_set>

namespace coop {
namespace {

// A main thread that runs Python, or sleeps, takes a signal far sooner.
constexpr std::chrono::milliseconds time_to_take_interrupt(250);

constexpr Clock::time_point never = Clock::time_point::max();

// Nobody who holds the lock waits for the GIL or the driver.
struct Duties {
  std::mutex lock;
  std::list<StopTimer::Alarm> alarms;
  Clock::time_point next_look = never;
  std::unordered_set<Workspace*> interruptible;
  Clock::time_point interrupt_due = never;
  std::vector<Workspace*> interrupted;
};
NeverDestroyed<Duties> shared_duties;
Duties& duties = shared_duties.value;

std::atomic<bool> has_new_interrupt = false;
int wake_file = -1;  // Negative while there is no thread.

void wake() {
  if (wake_file >= 0) eventfd_write(wake_file, 1);
}

// Returns when there is something to do again.
Clock::time_point do_duties() {
  const std::scoped_lock guard(duties.lock);
  const Clock::time_point now = Clock::now();
  if (has_new_interrupt.exchange(false)) {
    duties.interrupt_due = std::min(duties.interrupt_due, now + time_to_take_interrupt);
  }
  if (duties.interrupt_due <= now) {
    duties.interrupt_due = never;
    duties.interrupted.assign(duties.interruptible.begin(), duties.interruptible.end());
    for (Workspace* each : duties.interrupted) each->request_stop();
  }
  duties.next_look = duties.interrupt_due;
  for (StopTimer::Alarm& alarm : duties.alarms) {
    if (alarm.when <= now) {
      alarm.when = never;
      for (Workspace* each : alarm.workspaces) each->request_stop();
    }
    duties.next_look = std::min(duties.next_look, alarm.when);
  }
  return duties.next_look;
}

[[noreturn]] void watch(int file) {
  while (true) {
    using std::chrono::milliseconds;
    const auto left = std::chrono::ceil<milliseconds>(do_duties() - Clock::now());
    const auto pause = std::clamp<milliseconds>(left, milliseconds(0), std::chrono::hours(24));
    pollfd woken{file, POLLIN, 0};
    eventfd_t count = 0;
    if (poll(&woken, 1, static_cast<int>(pause.count())) > 0) eventfd_read(file, &count);
  }
}

// A forked child has no watchdog, and must neither wake its parent's nor find the lock taken.
void forget_watchdog() {
  wake_file = -1;
  new (&duties) Duties;
}

}  // namespace

void start_watchdog() {
  if (wake_file >= 0) return;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, forget_watchdog);
  const int file = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (file < 0) {
    PyErr_SetFromErrno(PyExc_OSError);
    throw_pending();
  }
  std::thread([file] {
    // A signal must reach a thread of the program's, to interrupt its system call.
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    watch(file);
  }).detach();
  wake_file = file;
}

StopTimer::StopTimer(Clock::time_point when, std::vector<Workspace*> workspaces) {
  start_watchdog();
  const std::scoped_lock guard(duties.lock);
  alarm_ = duties.alarms.insert(duties.alarms.end(), {when, std::move(workspaces)});
  if (when >= duties.next_look) return;
  duties.next_look = when;
  wake();
}

StopTimer::~StopTimer() {
  const std::scoped_lock guard(duties.lock);
  if (wake_file >= 0) duties.alarms.erase(alarm_);
}

void set_interruptible(Workspace& workspace, bool is_interruptible) {
  const std::scoped_lock guard(duties.lock);
  if (is_interruptible) {
    duties.interruptible.insert(&workspace);
  } else {
    duties.interruptible.erase(&workspace);
  }
}

void note_interrupt() {
  has_new_interrupt = true;
  wake();
}

std::vector<Workspace*> end_interrupt() {
  const std::scoped_lock guard(duties.lock);
  has_new_interrupt = false;
  duties.interrupt_due = never;
  return std::exchange(duties.interrupted, {});
}

}  // namespace coop
