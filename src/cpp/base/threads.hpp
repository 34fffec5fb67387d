// Which thread this is, and how it gives up the GIL.
#pragma once

#include <chrono>

#include "base/python.hpp"

namespace coop {

// Unlike Python's ident, it is never given to another thread.
using ThreadNumber = unsigned long long;
ThreadNumber this_thread_number();

class WithoutGil {
 public:
  WithoutGil() : thread_(PyEval_SaveThread()) {}
  // In a daemon thread, this never returns once the interpreter is exiting.
  ~WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  PyThreadState* thread_;
};

void sleep_without_gil(std::chrono::microseconds time);
[[noreturn]] void sleep_for_ever();

}  // namespace coop
