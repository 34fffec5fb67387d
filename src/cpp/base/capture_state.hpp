// What the driver says of a stream's capture, whichever library has begun it.
#pragma once

#include "base/driver.hpp"

namespace coop {

struct CaptureState {
  cuuint64_t id = 0;  // 0 unless a capture is active.
  CUgraphNode last_node = nullptr;
  CUgraph graph = nullptr;
  const CUgraphNode* dependencies = nullptr;  // Valid until the next call on the stream.
  size_t dependency_count = 0;
};
CaptureState capture_state(CUstream stream);

}  // namespace coop
