#include "launch/grid.hpp"

#include <algorithm>

#include "base/deferred.hpp"
#include "graphs/captures.hpp"
#include "graphs/recording.hpp"
#include "grid/launch_queue.hpp"
#include "grid/lease.hpp"
#include "launch/sizing.hpp"

namespace coop {
namespace {

// A small grid gets room to spread its counters over cache lines: see neighbours.cuh.
constexpr size_t counter_spread = 33;
constexpr size_t most_spread_counters = 1 << 20;

constexpr size_t unchecked_bytes = 8 << 20;

struct Needs {
  unsigned half_bytes;
  WorkspaceSize size;
};

unsigned blocks_of(const GridUse& use, const Dim3& grid) {
  return static_cast<unsigned>(
      std::min<WideInt>(volume(grid) * use.blocks_per_element, most_blocks));
}

// `problems` run together.
Needs needs_of(const GridUse& use, unsigned blocks, unsigned problems) {
  const unsigned half = device::half_bytes_for(blocks, use.slot_bytes);
  const size_t rows = use.has_rows ? size_t{device::row_bytes} * (blocks + 1) : 0;
  const size_t pairs = use.has_sync_with ? size_t{blocks} * blocks : 0;
  const size_t counters = std::max(pairs, std::min(counter_spread * pairs, most_spread_counters));
  return {half,
          {device::counter_bytes(blocks), device::total_bytes(blocks), counters * sizeof(unsigned),
           2 * size_t{half} + rows, blocks > 1 ? problems : 1,
           use.has_sync_with && use.has_other_barriers}};
}

unsigned long long nanoseconds(double seconds) {
  constexpr double longest = 1e9;
  return seconds < longest ? static_cast<unsigned long long>(seconds * 1e9) : device::no_timeout;
}

CUlaunchAttribute* dependent_launch(Attributes& attributes) {
  auto* const end = attributes.native.begin() + attributes.count;
  auto* const found = std::find_if(attributes.native.begin(), end, [](const auto& attribute) {
    return attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  });
  return found != end ? found : nullptr;
}

// Graph.launch() zeroes it. The nodes of one stream run in order, unless one is a dependent launch.
Workspace& workspace_in_own_capture(Call& call, const WorkspaceSize& size) {
  Recording& recording = recording_in(call.recording.get());
  recording.keep(call.stream_object);  // So that no other stream of the capture gets its handle.
  return recording.workspace_for(call.stream, size,
                                 dependent_launch(call.request.attributes) != nullptr);
}

// We see neither that graph's launches nor its edges.
Workspace& workspace_in_foreign_capture(const Call& call, CUgraph graph,
                                        const WorkspaceSize& size) {
  const Ref lease = lease_workspace(call.stream, size);
  Workspace& workspace = leased_workspace(lease.get());
  if (workspace.needs_zeroing()) {
    const CleanUpScope scope(workspace.pool->context);
    workspace.zero(workspace.pool->control_stream);
    COOP_CHECKED(cuStreamSynchronize, workspace.pool->control_stream);
  }
  release_with_graph(graph, Ref(PyTuple_Pack(2, lease.get(), call.function)));
  return workspace;
}

Workspace& workspace_in_queue(Call& call, LaunchQueue& queue, const WorkspaceSize& size) {
  CUlaunchAttribute* dependent = dependent_launch(call.request.attributes);
  bool may_overlap = dependent != nullptr;
  Workspace& workspace = queue.workspace_for_kernel(call.stream, size, may_overlap);
  // CUDA never promises that overlap, so no program can rely on it.
  if (dependent != nullptr && !may_overlap) {
    dependent->value.programmaticStreamSerializationAllowed = 0;
  }
  return workspace;
}

// Each launch has a row of its grid for each problem. The launches share a workspace, so they must
// not overlap.
[[gnu::noinline]] Outcome submit_batch(Call& call, void** pointers, device::grid_arguments& grid,
                                       unsigned at_once) {
  Request& request = call.request;
  if (grid.blocks == 1) request.attributes.remove(CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
  while (true) {
    request.grid.y = std::min(at_once, grid.batch - grid.first_problem);
    const Outcome outcome = submit(call, pointers);
    grid.first_problem += std::exchange(request.grid.y, 1);
    if (outcome.result != CUDA_SUCCESS || grid.first_problem == grid.batch) return outcome;
    if (call.recording) call.earlier_nodes.push_back(capture_state(call.stream).last_node);
    request.attributes.remove(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  }
}

}  // namespace

[[gnu::noinline]] void make_cooperative(Request& request) {
  if (request.attributes.has(CU_LAUNCH_ATTRIBUTE_COOPERATIVE)) return;
  request.attributes.add(*find_attribute(COOP_NAME("cooperative")), Py_True);
}

[[gnu::noinline]] Outcome submit_with_grid(Call& call, Placement& placement) {
  GridUse& use = *call.kernel->grid;  // NOLINT(bugprone-unchecked-optional-access)
  const bool is_batch = call.request.batch != Request::not_given;
  const unsigned blocks = blocks_of(use, call.request.grid);
  const unsigned at_once = is_batch ? problems_at_once(call) : 1;
  const auto [half_bytes, size] = needs_of(use, blocks, at_once);
  // The driver would refuse too large a grid only after we had allocated for it.
  if (size.neighbour_counters + size.values > std::max(use.checked_bytes, unchecked_bytes)) {
    call_hook(hooks.check_residency, "(OOk)", call.function, call.request.describe().get(),
              to_handle(call.stream));
    use.checked_bytes = size.neighbour_counters + size.values;
  }
  const CaptureState capture = capture_state(call.stream);
  LaunchQueue* queue = call.recording || capture.id != 0 ? nullptr : &queue_for(call.stream);
  Workspace& workspace = queue != nullptr ? workspace_in_queue(call, *queue, size)
                         : call.recording ? workspace_in_own_capture(call, size)
                                          : workspace_in_foreign_capture(call, capture.graph, size);

  device::grid_arguments grid{};
  grid.timeout_ns = nanoseconds(call.kernel->barrier_timeout);
  grid.half_bytes = half_bytes;
  grid.kernel = use.name;
  grid.blocks = blocks;
  grid.batch = is_batch ? call.request.batch : 0;
  grid.has_other_barriers = use.has_other_barriers && blocks != 1;
  workspace.supply(grid);

  placement.pointers.insert(placement.pointers.begin(), &grid);
  const Outcome outcome = is_batch ? submit_batch(call, placement.pointers.data(), grid, at_once)
                                   : submit(call, placement.pointers.data());
  if (queue == nullptr) return outcome;
  const CUresult recorded = queue->record_end(call.stream);
  if (outcome.result == CUDA_SUCCESS) {
    check("cuEventRecord", recorded);
    last_grid_kernel() = use.name;
  }
  return outcome;
}

}  // namespace coop
