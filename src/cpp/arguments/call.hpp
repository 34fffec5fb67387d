// One launch, from the caller's arguments to the driver. It lives on the stack.
#pragma once

#include <vector>

#include "arguments/argument_types.hpp"
#include "arguments/kernel.hpp"
#include "arguments/request.hpp"

namespace coop {

enum class Timing : char { none, wall_clock, events };

// Limits nested launches, as from an argument's __index__. Our stack frames are so large that the
// stack would overflow before Python's recursion limit is reached.
class NestingGuard {
 public:
  NestingGuard() : depth_(thread_depth()) {
    if (depth_ == deepest) fail(PyExc_RecursionError, "launches nested %d deep", deepest);
    ++depth_;
  }
  ~NestingGuard() { --depth_; }
  NestingGuard(const NestingGuard&) = delete;
  NestingGuard& operator=(const NestingGuard&) = delete;

 private:
  static int& thread_depth() {
    thread_local int depth = 0;
    return depth;
  }
  static constexpr int deepest = 16;
  int& depth_;
};

struct ArrayStream {
  CUstream handle;  // Null for the legacy stream.
  // True if it is the current stream of an array's library. False if it is the launch's stream, and
  // an array's producer has only made it wait.
  bool is_current;
};

// At each launch, a graph asks this source for the current stream of its arrays. The source is a
// library, or else one of the arrays.
struct StreamSource {
  const Library* library = nullptr;
  int device = 0;
  Ref array{};
  std::optional<CUstream> named_stream{};

  // One array stands for all of its type that name the same stream.
  bool operator==(const StreamSource& other) const {
    return library == other.library && device == other.device &&
           named_stream == other.named_stream &&
           (!array || Py_TYPE(array.get()) == Py_TYPE(other.array.get()));
  }
};

// A PyTorch tensor that is passed for a pointer that is not const.
struct WrittenTensor {
  size_t parameter;
  PyObject* tensor;  // The call's arguments or its owners keep it.
};

struct Call {
  explicit Call(PyObject* called) : function(called), kernel(called) {}

  NestingGuard nesting;

  // All borrowed from the caller, but for the Refs.
  PyObject* function;
  KernelRef kernel;
  PyObject* const* arguments = nullptr;
  size_t argument_count = 0;
  bool prepared = false;
  bool is_for_one_argument = false;  // In Node.set_argument(), which packs one argument alone.
  PyObject* grid = nullptr;          // As given. Both are null with config=.
  PyObject* block = nullptr;
  Timing timing = Timing::none;
  PyObject* stream_object = Py_None;
  bool follows_arrays = false;  // stream="current"
  CUstream stream = nullptr;
  bool is_in_foreign_capture = false;  // Known only if an array names a stream.
  Ref texrefs;
  std::vector<CUgraphNode> earlier_nodes;  // Of a recorded batch that takes several launches.
  Ref recording;                           // Of the capture that takes this launch, if any.

  // What the arguments bring along. The lists are null while they are empty.
  Ref handlers;  // In, Out and InOut.
  Ref owners;    // Of the arrays' memory.
  Ref held;      // Owners that must outlive the kernel.
  int64_t held_bytes = 0;
  boost::container::small_vector<ArrayStream, 2> array_streams;
  std::vector<StreamSource> stream_sources;  // Only in our own capture.
  boost::container::small_vector<WrittenTensor, 8> written;
  const Library* marking_library = nullptr;

  KnownStream known_stream;

  Request request;

  [[gnu::cold]] void refuse_in_capture(const Ref& what, const char* remedy) const {
    if (!recording && !is_in_foreign_capture) return;
    fail(hooks.LogicError,
         "%U cannot be recorded in a graph: it makes the launch of \"%U\" wait for the GPU. %s",
         what.get(), kernel->name.get(), remedy);
  }
};

// The message is: parameter 1 of "name" <problem>.
[[noreturn, gnu::cold]] inline void refuse_value(const Call& call, size_t index,
                                                 PyObject* error_class, const Ref& problem) {
  fail(error_class, "%s %zu of \"%U\" %U", call.prepared ? "argument" : "parameter", index,
       call.kernel->name.get(), problem.get());
}

}  // namespace coop
