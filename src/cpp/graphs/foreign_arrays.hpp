// What each launch of a graph owes to the other libraries whose arrays the graph uses: it is
// ordered with their streams, and PyTorch learns which tensors it writes.
#pragma once

#include <map>
#include <vector>

#include "arguments/call.hpp"

namespace coop {

using Streams = boost::container::small_vector<CUstream, 2>;

class ForeignArrays {
 public:
  bool empty() const { return sources_.empty(); }

  void add_source(const StreamSource& source);
  void add_launch(const Call& call, CUgraphNode node);
  // `call` is that of set_argument(). The earlier value is no longer written.
  void replace_argument(const Call& call, CUgraphNode node, size_t index);
  void add_child(const ForeignArrays& child);

  // The arrays' streams, other than `launch_stream`. This may run Python code.
  Streams streams_beside(CUstream launch_stream) const;
  void mark_written();

 private:
  std::vector<StreamSource> sources_;
  // By node and parameter. Those of child graphs have no node.
  std::multimap<std::pair<CUgraphNode, size_t>, Ref> written_;
  Ref written_tuple_;  // Each tensor once. It is made on first need.
  const Library* marking_library_ = nullptr;
};

}  // namespace coop
