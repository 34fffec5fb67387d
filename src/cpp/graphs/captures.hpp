// The stream captures that are under way. Each thread's form a stack.
#pragma once

#include <memory>
#include <vector>

#include "base/capture_state.hpp"
#include "base/context.hpp"

namespace coop {

// Where a capture goes on after a body.
struct Resumption {
  CUgraph graph;
  CUgraphNode conditional;
};

struct Capture {
  const PyObject* owner;  // The context manager, which ends the capture before it is freed.
  OwningContext context;
  CUstream stream;
  Ref recording;  // A Recording.
  unsigned long thread = 0;
  cuuint64_t id = 0;
  // Each body ends the driver's capture and begins another, so that it has the same stream.
  std::shared_ptr<OwnedGraph> root{};
  std::vector<Resumption> open_bodies{};
};

void begin_capture(Capture capture);

// Does nothing if `owner` has no capture. Sets `graph` only on success.
CUresult end_capture(const PyObject* owner, std::shared_ptr<OwnedGraph>& graph);

// That of its stream, which may be a green context.
CUcontext context_of(const Capture& capture);

// The innermost of this thread, or null. Valid until Python code runs.
const Capture* own_capture();

bool is_any_capture_open();
const std::vector<Capture>& all_captures();

// These are for this thread's capture. After a failure its stream still captures, so that nothing
// runs, but into a graph that is of no use.
struct Body {
  CUgraphNode conditional;
  CUgraph graph;
};
Body begin_body(CUgraphConditionalHandle handle, CUgraphConditionalNodeType type);
void end_body();

// Adds a copy of `child` to the capture of `stream`.
CUgraphNode add_child(CUstream stream, CUgraph child);

// The recording that takes work meant for `stream`, or null. For the default stream, that is this
// thread's, whose stream then replaces `stream`. If this thread is capturing, and the work
// would run at once, it raises an error that names `what`.
Ref join_capture(CUstream& stream, PyObject* what);

}  // namespace coop
