// A graph's executable, which must outlive its launches.
//
// The driver gives a destroyed executable's grid barrier to the next, even while the first runs.
#pragma once

#include "base/deferred.hpp"
#include "graphs/recording.hpp"

namespace coop {

class Executable {
 public:
  explicit Executable(PyObject* context) : context_(context) {}
  ~Executable() { take_waiting_threads(); }
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  // Events behind this thread's launches in the current context that neither the default stream
  // nor a LaunchQueue waits for: those of graphs with no workspace, in non-blocking streams.
  static std::vector<std::shared_ptr<OwnedEvent>> unordered_launches_of_this_thread();

  CUgraphExec handle() const { return current_ ? current_->handle : nullptr; }
  const OwningContext& context() const { return context_; }

  unsigned version() const { return version_; }  // replace() and discard() change it.

  void require_usable() const;
  void launch(CUstream stream);

  const std::shared_ptr<ForeignArrays>& foreign_arrays() const { return foreign_arrays_; }

  // How many recorded allocations had been freed when this graph was last found to use none.
  unsigned checked_frees = 0;

  // Makes this run `recording`. It returns `used`, the objects of the launches so far, for release.
  Deferred replace(const Recording& recording, bool may_update, const Ref& used);
  Deferred discard(const Ref& used);
  Deferred after_launches(const Ref& used, bool is_last);

  // Then the driver knows its nodes only by the handles of a graph that has gone.
  bool was_updated_in_place() const { return was_updated_in_place_; }

 private:
  bool update(CUgraph graph);
  void adopt(const Recording& recording);
  void give_up_current(Deferred& entry);
  void submit(CUstream stream);
  void launch_stoppable(CUstream stream);
  void note_unordered_launch(CUstream stream);
  std::vector<ThreadNumber> take_waiting_threads();

  OwningContext context_;
  std::shared_ptr<OwnedExecutable> current_;
  std::vector<Workspace*> workspaces_;  // The graph's recording holds them.
  std::shared_ptr<ForeignArrays> foreign_arrays_;
  bool has_conditional_nodes_ = false;
  unsigned version_ = 0;
  bool was_updated_in_place_ = false;
  bool launched_ = false;  // Since `ended_` was recorded.
  std::shared_ptr<OwnedEvent> ended_;
  std::weak_ptr<OwnedStream> waiting_stream_;  // That of `ended_`, while an entry waits in it.
  bool must_wait_ = false;  // `ended_` is an earlier executable's, which the driver does not order.
  std::vector<ThreadNumber> waiting_threads_;  // Those that have made such a launch.
};

}  // namespace coop
