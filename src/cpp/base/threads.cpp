#include "base/threads.hpp"

#include <cxxabi.h>
#include <unistd.h>

#include <atomic>
#include <thread>

namespace coop {

ThreadNumber this_thread_number() {
  static std::atomic<ThreadNumber> threads = 0;
  thread_local const ThreadNumber number = ++threads;
  return number;
}

// The runtime binds a __forced_unwind to no object, which UBSan would report.
[[gnu::no_sanitize("null")]] WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(thread_);
  } catch (const abi::__forced_unwind&) {
    // Before 3.14, Python ends such a thread with pthread_exit(). Boost.Python would abort on the
    // way up, and so would PyCUDA, if the thread has pushed a context.
    while (true) pause();
  }
}

void sleep_without_gil(std::chrono::microseconds time) {
  const WithoutGil unlocked;
  std::this_thread::sleep_for(time);
}

void sleep_for_ever() {
  const WithoutGil unlocked;
  while (true) pause();
}

}  // namespace coop
