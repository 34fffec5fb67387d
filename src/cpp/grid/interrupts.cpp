#include "grid/interrupts.hpp"

#include <cerrno>
#include <csignal>

#include "grid/launch_queue.hpp"
#include "grid/watchdog.hpp"

namespace coop {
namespace {

bool is_catching = false;
std::atomic<void (*)(int)> pythons_c_handler = nullptr;

void on_interrupt(int number) {
  const int earlier_error = errno;
  note_interrupt();  // First, since Python may take the signal at once on another core.
  errno = earlier_error;
  pythons_c_handler.load()(number);
}

// Returns whether the stop has cut a launch short, or may yet do so.
bool tell_main_thread(Workspace& workspace) {
  // Only the current context is known to be alive.
  unsigned long long context = 0;
  driver.cuCtxGetId(nullptr, &context);
  bool is_incomplete = false;
  for (Workspace::User& user : workspace.users) {
    if (!user.queue->is_of_main_thread) continue;
    const bool is_running = workspace.pool->context_id == context && !user.queue->has_ended();
    if (is_running || workspace.has_ended_early()) is_incomplete = user.knows_of_stop = true;
  }
  // Another thread may have retired the queue since.
  return is_incomplete || (workspace.users.empty() && workspace.has_ended_early());
}

PyObject* take_interrupt(PyObject* /*self*/, PyObject* /*arguments*/) {
  bool is_incomplete = false;
  for (Workspace* each : end_interrupt()) is_incomplete |= tell_main_thread(*each);
  if (is_incomplete) {
    PySys_WriteStderr(
        "pycuda_coop: Ctrl-C has stopped the main thread's Grid kernels and loops. Their results "
        "are incomplete.\n");
  }
  PyErr_SetNone(PyExc_KeyboardInterrupt);
  return nullptr;
}

}  // namespace

bool catch_interrupts_if_main_thread() {
  if (PyThread_get_thread_ident() != index_value(hooks.main_thread_ident)) return false;
  if (!is_catching) {
    call_hook(hooks.catch_interrupts, "()");
    is_catching = true;
  }
  return true;
}

void forget_interrupts() { is_catching = false; }

PyObject* interrupt_handler() {
  static PyMethodDef definition{"interrupt_handler", take_interrupt, METH_VARARGS,
                                "Raises KeyboardInterrupt."};
  static PyObject* const handler = Ref(PyCFunction_New(&definition, nullptr)).release();
  return handler;
}

Ref set_interrupt_handlers(PyObject* set_handler, bool keeps_foreign_handler) {
  start_watchdog();
  struct sigaction before{};
  struct sigaction action{};
  sigaction(SIGINT, nullptr, &before);
  const Ref earlier(PyObject_CallFunction(set_handler, "iO", SIGINT, interrupt_handler()));
  sigaction(SIGINT, nullptr, &action);
  if (keeps_foreign_handler && before.sa_handler != action.sa_handler) {
    // A library has set a C handler of its own, which may never tell Python of the signal.
    action = before;
  } else {
    pythons_c_handler = std::exchange(action.sa_handler, on_interrupt);
  }
  sigaction(SIGINT, &action, nullptr);
  return earlier;
}

}  // namespace coop
