#include "launch/launch.hpp"

#include "arguments/packing.hpp"
#include "arguments/placement.hpp"
#include "graphs/recorded.hpp"
#include "launch/grid.hpp"
#include "launch/limits.hpp"
#include "launch/observed.hpp"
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

void bind_textures(const Call& call) {
  PyObject* texrefs = call.texrefs.get();
  if (texrefs == nullptr || (PyList_CheckExact(texrefs) && PyList_GET_SIZE(texrefs) == 0)) return;
  call_hook(hooks.bind_textures, "(OO)", call.function, texrefs);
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
  if (outcome.result == CUDA_SUCCESS) return;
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

// A launch with a capture, host copies, other streams, timing or an observer around it.
[[gnu::noinline]] Ref slow_launch(Call& call, PackedValues& packed, Placement& placement) {
  refuse_waiting(call);
  const Ref captured = call.recording ? hold_for_graph(call) : Ref();
  copy_handlers(call, hooks.copy_in);
  for (const ArrayStream& other : call.array_streams) order_streams(other.handle, call.stream);
  const Ref observed = observer != nullptr ? observe_start(call, placement) : Ref();
  const Ref stop_timer = start_timer(call.timing);

  submit_or_explain(call, packed, placement);

  if (call.recording) note_node(call, captured);
  // Before the timer's wait, which would raise the kernel's fault first.
  if (observed) observe_end(observed);
  const Ref result = stop_timer ? call_hook(stop_timer.get(), "()") : borrow(Py_None);
  if (call.is_in_foreign_capture) append_to(call.held, call.function);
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
  apply_limits(call);
  bind_textures(call);
  if (call.recording || call.handlers || call.held || call.is_in_foreign_capture ||
      !call.array_streams.empty() || call.timing != Timing::none || observer != nullptr) {
    return slow_launch(call, packed, placement);
  }
  submit_or_explain(call, packed, placement);
  return borrow(Py_None);
}

}  // namespace coop
