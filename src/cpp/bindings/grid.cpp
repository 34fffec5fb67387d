// Kernels with a Grid parameter, and the steps of wait() that must not be interrupted.
#include <boost/python/class.hpp>
#include <boost/python/scope.hpp>

#include "bindings/exports.hpp"
#include "graphs/captures.hpp"
#include "graphs/executable.hpp"
#include "grid/interrupts.hpp"
#include "grid/postponed_frees.hpp"
#include "grid/watch.hpp"
#include "launch/streams.hpp"

namespace coop {
namespace {

void hide_grid_parameter(const py::object& function, const py::object& description) {
  const KernelRef kernel = kernel_of(function);
  constexpr uint16_t size = sizeof(device::grid_arguments);
  std::vector<Span>& parameters = kernel->parameters;
  if (parameters.empty() || parameters[0].size != size) {
    fail(hooks.UnsupportedError,
         "\"%U\" was compiled with the <pycuda_coop/grid.cuh> of another version",
         kernel->name.get());
  }
  const auto number = [&](const char* name) -> unsigned {
    return index_value(py::object(description.attr(name)).ptr());
  };
  GridUse use;
  use.name = py::object(description.attr("name")).is_none() ? no_grid_kernel : number("name");
  use.blocks_per_element = number("blocks_per_element");
  use.slot_bytes = number("slot_bytes");
  use.has_rows = number("has_rows") != 0;
  use.has_sync_with = number("has_sync_with") != 0;
  use.has_other_barriers = number("has_other_barriers") != 0;
  use.has_batch_index = number("has_batch_index") != 0;
  use.has_other_axes = number("has_other_axes") != 0;
  kernel->grid = use;
  parameters.erase(parameters.begin());
  for (Span& parameter : parameters) parameter.offset -= size;
  kernel->parameter_bytes -= size;
}

double barrier_timeout(const py::object& function) { return kernel_of(function)->barrier_timeout; }

void set_barrier_timeout(const py::object& function, double seconds) {
  kernel_of(function)->barrier_timeout = seconds;
}

void stop_at_exit(bool was_interrupted) {
  Watch::abandon_those_of_other_threads();
  if (!was_interrupted) return;
  for (auto& [key, queue] : launch_queues()) {
    for (Workspace* each : queue.workspaces) each->request_stop();
  }
}

// The contents of a new grid_workspace().
py::object initial_workspace(unsigned blocks, unsigned value_bytes) {
  const device::workspace_header header{1, device::half_bytes_for(blocks, value_bytes),
                                        device::workspace_mark};
  std::string bytes(device::workspace_slots_offset + 2 * size_t{header.half_bytes} +
                        size_t{device::groups_in(blocks)} * device::workspace_group_bytes,
                    '\0');
  for (size_t copy = 0; copy < device::workspace_header_copies; ++copy) {
    std::memcpy(&bytes[copy * device::header_spacing], &header, sizeof header);
  }
  return py::object(Ref(PyBytes_FromStringAndSize(bytes.data(), py::ssize_t(bytes.size()))));
}

py::object last_kernel() {
  return last_grid_kernel() != no_grid_kernel ? py::object(last_grid_kernel()) : py::object();
}

py::object set_handlers(const py::object& set_handler, bool keeps_foreign_handler) {
  return py::object(set_interrupt_handlers(set_handler.ptr(), keeps_foreign_handler));
}

// Not in Python, where a KeyboardInterrupt in a finalizer would be lost. If anything fails here,
// the object is freed at once, as PyCUDA alone would do.
PyObject* finalize(PyObject* dying, PyObject* /*unused*/) noexcept {
  PyObject* result = to_python([&] {
    postpone_free(dying);
    return borrow(Py_None);
  });
  if (result != nullptr) return result;
  PyErr_Clear();
  Py_RETURN_NONE;
}

py::object postponing_finalizer(const py::object& owner) {
  static PyMethodDef definition{"__del__", finalize, METH_NOARGS,
                                "Puts the free off while it would wait for a Grid kernel."};
  return method_of(owner, definition);
}

std::shared_ptr<Watch> make_watch(const py::object& stream, double timeout) {
  return std::make_shared<Watch>(
      stream.is_none() ? std::nullopt : std::optional(resolve_stream(stream.ptr())), timeout);
}

void enter_watch(Watch& watch) {
  CUstream stream = watch.stream().value_or(nullptr);
  if ((own_capture() != nullptr && is_legacy(stream)) || capture_state(stream).id != 0) {
    fail(hooks.LogicError,
         "wait() cannot be recorded in a graph. Call it after the graph's launch instead");
  }
  std::vector<std::shared_ptr<OwnedEvent>> graph_events;
  if (!watch.stream()) graph_events = Executable::unordered_launches_of_this_thread();
  try {
    watch.begin(std::move(graph_events));
  } catch (...) {
    watch.end();
    throw;
  }
}

// Whatever ends a wait early, no kernel is left running with nobody to stop it.
void exit_watch(Watch& watch, const py::object& error_class, const py::object& /*error*/,
                const py::object& /*traceback*/) {
  if (!watch.has_ended() || watch.has_failed()) watch.stop();
  const bool has_found_stop = watch.end();
  if (watch.has_ended()) free_postponed(false);
  if (has_found_stop && error_class.is_none()) refuse(hooks.foreign_stop_error, "()");
}

py::object failure(const Watch& watch) {
  const auto found = watch.failure();
  if (!found) return {};
  const auto described = [](const device::barrier_call& call) {
    // The lowest bit is the barrier's phase.
    return py::make_tuple(call.signature >> device::collective_shift, call.signature & ~1U,
                          call.line);
  };
  py::list blocks;
  for (const device::block_status& each : found->blocks) {
    blocks.append(py::make_tuple(described(each.call), described(each.other_call), each.partner,
                                 each.missing_threads, static_cast<unsigned>(each.fault)));
  }
  return py::make_tuple(found->kernel, found->line, found->batch_index, blocks);
}

py::list progress(const Watch& watch) {
  py::list reports;
  for (const auto& each : watch.progress()) {
    reports.append(each ? py::make_tuple(each->done, each->total) : py::object());
  }
  return reports;
}

}  // namespace

void export_grid() {
  py::def("hide_grid_parameter", hide_grid_parameter);
  py::def("barrier_timeout", barrier_timeout);
  py::def("set_barrier_timeout", set_barrier_timeout);
  py::def("initial_workspace", initial_workspace);
  py::def("stop_at_exit", stop_at_exit);
  py::def("last_grid_kernel", last_kernel);
  py::def("set_interrupt_handlers", set_handlers);
  py::def("forget_interrupts", forget_interrupts);
  py::scope().attr("interrupt_handler") = py::object(borrow(interrupt_handler()));
  py::def("postponing_finalizer", postponing_finalizer);
  py::class_<Watch, std::shared_ptr<Watch>, boost::noncopyable>("Watch", py::no_init)
      .def("__enter__", enter_watch)
      .def("__exit__", exit_watch)
      .def("sleep", &Watch::sleep)
      .def("has_ended", &Watch::has_ended)
      .def("must_stop", &Watch::must_stop)
      .def("stop", &Watch::stop)
      .def("was_cut_short", &Watch::was_cut_short)
      .def("failure", failure)
      .def("progress", progress);
  py::def("make_watch", make_watch);
}

}  // namespace coop
