#include "grid/workspace.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <unordered_map>

namespace coop {
namespace {

constexpr size_t pinned_bytes_at_once = 1 << 16;

// By the id of their context, which may have been destroyed.
NeverDestroyed<std::map<unsigned long long, Pool>> pools;
NeverDestroyed<std::unordered_map<CUdeviceptr, Workspace*>> workspaces_by_address;

// Rounds up to a power of two, so that few sizes occur and a workspace serves many kernels.
size_t rounded(size_t bytes, size_t least = 256) {
  size_t size = least;
  while (size < bytes) size *= 2;
  return size;
}

// The memory comes from mmap(), and is only registered with the context. Memory from
// cuMemHostAlloc() would be unmapped with its context, while another thread may be writing a stop
// request to it.
void pin_more_memory(Pool& pool) {
  void* memory = mmap(nullptr, pinned_bytes_at_once, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  const CUresult result = driver.cuMemHostRegister(
      memory, pinned_bytes_at_once, CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_PORTABLE);
  if (result != CUDA_SUCCESS) munmap(memory, pinned_bytes_at_once);
  check("cuMemHostRegister", result);
  pool.unused_pinned = static_cast<Pinned*>(memory);
  pool.unused_pinned_count = pinned_bytes_at_once / sizeof(Pinned);
}

}  // namespace

void Workspace::zero(CUstream in) {
  if (users.empty()) {
    host().is_stopping = 0;
    host().has_ended_early = 0;
  } else {
    // The users' launches may not have seen the stop request yet, so clear it in stream order.
    const CUdeviceptr flags =
        to_handle(host_on_device) + offsetof(device::host_control, is_stopping);
    COOP_CHECKED(cuMemsetD8Async, flags, 0, 2 * sizeof(unsigned), in);
  }
  COOP_CHECKED(cuMemsetD8Async, memory, 0, size.problems * size.problem_bytes() - size.values, in);
  failures_at_zeroing = host().failures;
  has_dirty_counters = false;
}

void Workspace::supply(device::grid_arguments& grid) {
  const CUdeviceptr totals = memory + sizeof(device::grid_control) + size.counters;
  const CUdeviceptr neighbour_counters = totals + size.totals;
  grid.control = from_handle<device::grid_control*>(memory);
  grid.totals = from_handle<device::tagged_total*>(totals);
  grid.neighbour_counters = from_handle<unsigned*>(neighbour_counters);
  grid.values = from_handle<char*>(neighbour_counters + size.neighbour_counters);
  grid.host = host_on_device;
  grid.problem_bytes = grid.batch != 0 && grid.blocks != 1 ? size.problem_bytes() : 0;
  grid.launch = ++launches;
  grid.neighbour_counter_bits = __builtin_ctzl(size.neighbour_counters / sizeof(unsigned));
  if (grid.kernel != no_grid_kernel) kernel = grid.kernel;
}

void Workspace::request_stop() {
  has_dirty_counters = true;
  host().is_stopping = 1;
}

void Workspace::make_spare() { pool->spare[size].push_back(this); }

Workspace* Pool::take_spare(const WorkspaceSize& size) {
  const auto is_unwatched = [](const Workspace* each) { return each->host().watchers == 0; };
  for (auto& [spare_size, candidates] : spare) {
    if (!spare_size.holds(size)) continue;
    const auto found = std::find_if(candidates.rbegin(), candidates.rend(), is_unwatched);
    if (found == candidates.rend()) continue;
    Workspace* workspace = *found;
    candidates.erase(std::next(found).base());
    workspace->stale_launches = workspace->launches;
    workspace->kernel = no_grid_kernel;
    return workspace;
  }
  return nullptr;
}

Workspace& Pool::make(const WorkspaceSize& size) {
  const CleanUpScope scope(context);
  if (control_stream == nullptr) {
    COOP_CHECKED(cuStreamCreate, &control_stream, CU_STREAM_NON_BLOCKING);
  }
  if (statuses == nullptr) {
    void* memory = nullptr;
    COOP_CHECKED(cuMemHostAlloc, &memory, most_blocks * sizeof(device::block_status), 0);
    statuses = static_cast<device::block_status*>(memory);
  }
  if (unused_pinned_count == 0) pin_more_memory(*this);
  CUdeviceptr mapped = 0;
  COOP_CHECKED(cuMemHostGetDevicePointer, &mapped, &unused_pinned->control, 0);
  const WorkspaceSize room{rounded(size.counters),           rounded(size.totals),
                           rounded(size.neighbour_counters), rounded(size.values),
                           rounded(size.problems, 1),        size.sync_with_ignores_stop};
  CUdeviceptr memory = 0;
  COOP_CHECKED(cuMemAlloc, &memory, room.problems * room.problem_bytes());

  Workspace& made = workspaces.emplace_back();
  made.pool = this;
  made.size = room;
  made.memory = memory;
  made.pinned = new (unused_pinned++) Pinned{};
  --unused_pinned_count;
  made.host_on_device = from_handle<device::host_control*>(mapped);
  made.host().control = from_handle<device::grid_control*>(memory);
  workspaces_by_address.value[memory] = &made;
  return made;
}

Pool& pool_of(CUstream stream) {
  CUcontext context = context_of(stream);
  if (context == nullptr) COOP_CHECKED(cuCtxGetCurrent, &context);
  if (context == nullptr) {
    fail(hooks.ContextError, "this thread has no current context. Push one with Context.push()");
  }
  unsigned long long id = 0;
  COOP_CHECKED(cuCtxGetId, context, &id);
  Pool& pool = pools.value[id];
  pool.context = context;
  pool.context_id = id;
  return pool;
}

Workspace* workspace_behind(const device::grid_arguments& grid) {
  const auto found = workspaces_by_address.value.find(to_handle(grid.control));
  return found != workspaces_by_address.value.end() ? found->second : nullptr;
}

}  // namespace coop
