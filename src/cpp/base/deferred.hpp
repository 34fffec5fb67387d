// Keeps what the GPU still uses, and releases it once an event has happened.
//
// Nothing here runs Python code of ours, so a KeyboardInterrupt cannot leave a step half done.
#pragma once

#include <list>
#include <memory>
#include <vector>

#include "base/context.hpp"
#include "base/threads.hpp"

namespace coop {

struct Deferred {
  OwningContext context;
  std::unique_ptr<Ref> objects;  // A Ref alone cannot be moved, and this must be the last one.
  std::shared_ptr<OwnedExecutable> executable{};
  std::shared_ptr<OwnedStream> stream{};  // The event's, if it is one of ours.
  std::shared_ptr<OwnedEvent> event{};    // Null if the GPU uses none of this.
  std::optional<CUstream> recorded_in{};  // Events of one stream happen in order.
  bool shares_stream = false;             // Nothing but this release waits for the event.
  // The threads whose wait() is to include the launches of this dropped graph.
  std::vector<ThreadNumber> waiting_threads{};
  // Later launches in the stream of this ID may add to `objects`, and record the event again.
  unsigned long long stream_id = 0;
  int64_t spare_bytes = 0;
  // In place of an event: the release is safe at any time, but blocks while this is true.
  bool (*would_wait)(CUcontext) = nullptr;
};

// Call once, at import.
void prepare_releasing();

// Never waits. What is not released now is released by a thread, which runs while any is left.
void release_when_unused(Deferred entry);

// Oldest first.
using DeferredList = std::list<Deferred>;
const DeferredList& deferred_entries();
Deferred* newest_deferred();  // Null if there is none.

// Releases `objects` in the main thread, once `graph` and its executables have gone.
void release_with_graph(CUgraph graph, const Ref& objects);

// For when memory has run out.
void release_unused();

// Waits for what `context` still runs, since nothing of it can be freed afterwards.
void release_before_detach(CUcontext context);

// For exit: a thread that the interpreter ends with a context pushed would make PyCUDA abort.
void stop_releasing();
bool has_stopped_releasing();

}  // namespace coop
