#include "base/capture_state.hpp"

namespace coop {

CaptureState capture_state(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  const CUgraphNode* last = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  size_t count = 0;
  CUgraph graph = nullptr;
  // A driver this old has no captures that we could join. The legacy stream has none, and asking
  // would invalidate that of a blocking stream.
  if (driver.cuStreamGetCaptureInfo_v2 == nullptr || is_legacy(stream)) return {};
  if (driver.cuStreamGetCaptureInfo != nullptr) {
    COOP_CHECKED(cuStreamGetCaptureInfo, stream, &status, &id, &graph, &last, &edges, &count);
  } else {
    COOP_CHECKED(cuStreamGetCaptureInfo_v2, stream, &status, &id, &graph, &last, &count);
  }
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return {};
  return {id, count == 1 ? last[0] : nullptr, graph, last, count};
}

}  // namespace coop
