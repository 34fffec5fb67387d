// Keeps what the GPU still uses, and releases it once an event has happened.
//
// 1. An entry is the last owner of its objects, and drops them only after its event.
// 2. Entries whose events are in one stream form a lane. They end in order, so only the first of a
//    lane is polled, and adding one takes constant time.
// 3. Adding an entry never waits. A thread polls the lanes, and runs only while there are any.
// 4. Objects are dropped with their context current. A context is detached only after its entries.
// 5. A forked child releases nothing of its parent's. At exit, only the exiting thread releases.
// 6. The GIL guards everything here, and no Python code of ours runs, so a KeyboardInterrupt cannot
//    leave a step half done. A finalizer may give up the GIL, so entries leave one at a time.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <vector>

#include "base/context.hpp"
#include "base/threads.hpp"

namespace coop {

struct Deferred {
  OwningContext context;
  // A Ref cannot be moved, and a copy would leave a second owner, so the Ref is behind a pointer.
  std::unique_ptr<Ref> objects;
  std::shared_ptr<OwnedExecutable> executable{};
  std::shared_ptr<OwnedStream> stream{};  // The event's, if it is one of ours.
  std::shared_ptr<OwnedEvent> event{};    // Null if the GPU uses none of this.
  std::optional<CUstream> recorded_in{};  // The event's stream.
  // The threads whose wait() is to include the launches of this dropped graph.
  std::vector<ThreadNumber> waiting_threads{};
  // Later launches in the stream of this ID may add up to `spare_bytes` of arrays to `objects`, and
  // record the event again.
  unsigned long long stream_id = 0;
  int64_t spare_bytes = 0;
  // If set, the release would wait for the device, and is put off while this returns true.
  bool (*would_wait)(CUcontext) = nullptr;
};

// Call once, at import.
void prepare_releasing();

// Never waits. What is not released now is released by a thread, which runs while any is left.
void release_when_unused(Deferred entry);

// By context and stream, and oldest first. Entries with no stream are in no order.
using DeferredLanes = std::map<std::pair<CUcontext, std::optional<CUstream>>, std::list<Deferred>>;
const DeferredLanes& deferred_lanes();
// Null if there is none.
Deferred* newest_deferred(CUcontext context, CUstream stream);

// Releases `objects` in the main thread, once `graph` and its executables have gone.
void release_with_graph(CUgraph graph, const Ref& objects);

// Releases now every entry that the GPU no longer uses. Call it when memory has run out.
void release_unused();

// Waits for what `context` still runs, since nothing of it can be freed afterwards.
void release_before_detach(CUcontext context);

// Call this at exit. From then on, no other thread releases anything: if the interpreter ended a
// thread that has a context pushed, PyCUDA would abort.
void stop_releasing();
bool has_stopped_releasing();

}  // namespace coop
