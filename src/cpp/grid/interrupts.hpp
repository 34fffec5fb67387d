// Ctrl-C while the main thread is blocked. _grid/interrupts.py puts these handlers in place.
//
// 1. A C handler in front of Python's tells the watchdog that SIGINT has come.
// 2. A Python handler in place of the default one tells it that Python has taken the signal.
// 3. If the second does not follow the first within a moment, the watchdog stops the main thread's
//    launches. The blocked call then returns, and the Python handler says what has happened.
#pragma once

#include "base/python.hpp"

namespace coop {

// Returns whether this is the main thread. There, the first call runs Python code.
bool catch_interrupts_if_main_thread();

// Makes the next such call run that code again.
void forget_interrupts();

// The Python handler. Like the default one, it raises KeyboardInterrupt.
PyObject* interrupt_handler();

// Sets both handlers, and returns the earlier Python one. `set_handler` is Python's signal().
Ref set_interrupt_handlers(PyObject* set_handler, bool keeps_foreign_handler);

}  // namespace coop
