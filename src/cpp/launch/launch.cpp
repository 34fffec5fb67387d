#include "launch/launch.hpp"

#include "arguments/packing.hpp"
#include "arguments/placement.hpp"
#include "base/capture_state.hpp"
#include "graphs/recording.hpp"
#include "launch/grid.hpp"
#include "launch/limits.hpp"
#include "launch/observed.hpp"
#include "launch/sizing.hpp"
#include "launch/streams.hpp"
#include "launch/submit.hpp"

namespace coop {
namespace {

boost::local_shared_ptr<const Format> current_format(const Call& call) {
  static DictKey arg_format("arg_format");
  PyObject* text = call.kernel.instance_attribute(arg_format);
  if (text == nullptr) {
    fail(PyExc_AttributeError, "\"%U\" has no arg_format: call prepare() before a prepared call",
         call.kernel->name.get());
  }
  if (!call.kernel->format || call.kernel->format->text.get() != text) {
    // A program may have set arg_format itself.
    const Ref held = borrow(text);
    if (call.kernel->signature)
      call_hook(hooks.check_format, "(OO)", call.kernel->signature.get(), text);
    call.kernel->format = parse_format(text);
  }
  return call.kernel->format;
}

bool is_captured(const Call& call) { return call.recording || capture_state(call.stream).id != 0; }

void bind_textures(const Call& call) {
  PyObject* texrefs = call.texrefs.get();
  if (texrefs == nullptr || (PyList_CheckExact(texrefs) && PyList_GET_SIZE(texrefs) == 0)) return;
  if (is_captured(call) && is_true(texrefs)) {
    fail(hooks.LogicError,
         "\"%U\" has texrefs, which cannot be recorded in a graph: its launches would not bind "
         "them. Read the array through a pointer, or launch this kernel outside the capture.",
         call.kernel->name.get());
  }
  call_hook(hooks.bind_textures, "(OO)", call.function, texrefs);
}

[[gnu::noinline]] void refuse_recorded_seed(const Call& call) {
  if (!is_captured(call)) return;
  fail(hooks.LogicError,
       "curandom.rand() cannot be recorded in a graph: its seed would be the same in each launch. "
       "Before the capture, make a generator such as curandom.XORWOWRandomNumberGenerator(), and "
       "call its fill_uniform() here.");
}

// So that autograd notices if one was saved for a gradient.
[[gnu::noinline]] void mark_written(const Call& call) {
  const Ref tensors(PyTuple_New(static_cast<Py_ssize_t>(call.written.size())));
  for (size_t i = 0; i < call.written.size(); ++i) {
    PyTuple_SET_ITEM(tensors.get(), i, borrow(call.written[i].tensor).release());
  }
  call.marking_library->mark_written(tensors);
}

// The other library's graph knows nothing of the kernel's module, or of PyCUDA's memory.
void hold_for_foreign_graph(Call& call) {
  append_to(call.held, call.function);
  const Ref owners =
      call_hook(hooks.pycuda_owners, "(OO)", tuple_of(call.arguments, call.argument_count).get(),
                call.owners ? call.owners.get() : Py_None);
  append_to(call.held, owners.get());
}

void check_argument_bytes(Call& call, size_t bytes) {
  if (bytes <= portable_argument_bytes || call.kernel->takes_large_arguments) return;
  call_hook(hooks.check_argument_bytes, "(On)", call.function, bytes);
  call.kernel->takes_large_arguments = true;
}

void submit_or_explain(Call& call, PackedValues& packed, Placement& placement) {
  Kernel& kernel = *call.kernel;
  const Outcome outcome = kernel.grid           ? submit_with_grid(call, placement)
                          : kernel.layout_known ? submit(call, placement.pointers.data())
                                                : submit_unchecked(call, packed);
  if (outcome.result == CUDA_SUCCESS) {
    if (!call.written.empty() && !call.recording) mark_written(call);
    return;
  }
  kernel.limits_epoch = 0;  // A limit may have been worked out under the wrong context.
  refuse(hooks.launch_error, "(OOksik)", call.function, call.request.describe().get(),
         to_handle(call.stream), outcome.entry_point, static_cast<int>(outcome.result),
         kernel.layout_known ? 0 : packed.bytes.size());
}

void refuse_waiting(const Call& call) {
  if (call.handlers) {
    const Ref name = type_name(PyList_GET_ITEM(call.handlers.get(), 0));
    call.refuse_in_capture(text("%S(...)", name.get()), "Use device arrays.");
  }
  if (call.timing == Timing::none) return;
  call.refuse_in_capture(
      text(call.timing == Timing::events ? "prepared_timed_call" : "time_kernel=True"),
      "Time graph.launch() instead.");
  if (call.stream_object != Py_None) {
    fail(PyExc_AssertionError, "time_kernel=True cannot time a launch in a stream");
  }
}

Ref start_timer(Timing timing) {
  if (timing == Timing::none) return {};
  return call_hook(timing == Timing::events ? hooks.start_event_timer : hooks.start_wall_timer,
                   "()");
}

void copy_handlers(const Call& call, PyObject* hook) {
  if (!call.handlers) return;
  call_hook(hook, "(OOk)", call.handlers.get(), call.stream_object, to_handle(call.stream));
}

// No handler is copied, so the array of an Out stays as it is.
Ref launch_nothing(const Call& call) {
  return call.timing == Timing::none ? borrow(Py_None) : Ref(PyFloat_FromDouble(0));
}

// A launch with a capture, host copies, other streams, timing or an observer around it.
[[gnu::noinline]] Ref slow_launch(Call& call, PackedValues& packed, Placement& placement) {
  refuse_waiting(call);
  Recording* recording = call.recording ? &recording_in(call.recording.get()) : nullptr;
  const Ref captured = recording != nullptr ? recording->expect_launch(call) : Ref();
  if (call.is_in_foreign_capture) hold_for_foreign_graph(call);
  copy_handlers(call, hooks.copy_in);
  for (const ArrayStream& other : call.array_streams) order_streams(other.handle, call.stream);
  const Ref observed = observer != nullptr ? observe_start(call, placement) : Ref();
  const Ref stop_timer = start_timer(call.timing);

  submit_or_explain(call, packed, placement);

  if (recording != nullptr) recording->note_node(call, captured);
  // Before the timer's wait, which would raise the kernel's fault first.
  if (observed) observe_end(observed);
  const Ref result = stop_timer ? call_hook(stop_timer.get(), "()") : borrow(Py_None);
  if (call.held && !call.recording) hold_until_ended(call);
  for (const ArrayStream& other : call.array_streams) order_streams(call.stream, other.handle);
  copy_handlers(call, hooks.copy_out);
  return result;
}

}  // namespace

Ref launch(Call& call) {
  const Kernel& kernel = *call.kernel;
  // The condition of a while_ has a workspace too, and a body under MPS cannot be cooperative.
  if (kernel.grid && kernel.grid->name != no_grid_kernel) make_cooperative(call.request);
  if (kernel.requires_cooperative == true &&
      !call.request.attributes.has(CU_LAUNCH_ATTRIBUTE_COOPERATIVE)) {
    refuse(hooks.plain_launch_error, "(O)", kernel.name.get());
  }
  choose_stream(call);

  boost::local_shared_ptr<const Format> format;
  PackedValues packed;
  if (call.prepared) {
    format = current_format(call);
    pack_prepared(call, *format, packed);
  } else {
    pack_direct(call, packed);
  }
  check_argument_bytes(call, packed.bytes.size());
  Placement placement;
  if (kernel.layout_known) place(call, packed, placement);

  if (!call.array_streams.empty()) follow_array_streams(call);
  if (call.request.leaves_choices() && !choose_sizes(call)) return launch_nothing(call);
  apply_limits(call);
  bind_textures(call);
  if (kernel.takes_host_seed) refuse_recorded_seed(call);
  if (call.recording || call.handlers || call.held || call.is_in_foreign_capture ||
      !call.array_streams.empty() || call.timing != Timing::none || observer != nullptr) {
    return slow_launch(call, packed, placement);
  }
  submit_or_explain(call, packed, placement);
  return borrow(Py_None);
}

}  // namespace coop
