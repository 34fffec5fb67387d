// Private to pycuda_coop.cuh: cooperative groups' barrier, as collectives.cuh needs it.
//
// That barrier has no number, so the workspace counts the calls. Each block reads the count before
// it arrives, and writes the next behind the barrier. All blocks write the same number, and none
// can write a later one until every block has arrived again.
#pragma once

#include <cooperative_groups.h>

#include <cassert>
#include <type_traits>
#include <utility>

#include "basics.cuh"
#include "layout.h"

namespace pycuda_coop {
namespace detail {

// This barrier has a deadline only under `python -m pycuda_coop check`.
template <class T>
class groups_barrier {
  static_assert(std::is_trivially_copyable<T>::value, "values travel between threads as bytes");
  static_assert(sizeof(T) <= 1489,
                "a call keeps 33 values in 48 KiB of shared memory, so T may have 1489 bytes at "
                "most. grid_workspace() serves up to 1024.");

 public:
  // Whether `Op` may run while the barrier is under way, as in tagged_totals.cuh. An operator with
  // no captures holds no pointer to what other threads have just written.
  template <class Op>
  static constexpr bool may_run_during_barrier = std::is_empty<Op>::value;
  static constexpr bool tags_any_grid = true;
  // A grid of one block runs the general code too, so that its workspace is still checked.
  static constexpr bool has_one_block_path = false;
  static constexpr unsigned group_bytes = workspace_group_bytes;

  // The header is loaded here, so that the block's own reduction hides the load's latency.
  __device__ __forceinline__ explicit groups_barrier(void* workspace)
      : workspace_(in_global<char>(workspace)),
        header_(header(blockIdx.x % workspace_header_copies)) {}

  __device__ unsigned blocks() const { return not_hoisted(gridDim.x * gridDim.y * gridDim.z); }
  __device__ bool is_one_block() const { return false; }
  __device__ unsigned block() const {
    return blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  }

  __device__ unsigned long long tag() const { return header_.call; }
  static __device__ unsigned phase_in(unsigned long long tag) { return tag % 2; }
  __device__ unsigned signature() const { return 0; }
  __device__ tagged_total* tagged_slots() const {
    require_room();
    return reinterpret_cast<tagged_total*>(workspace_ + workspace_totals_offset);
  }
  template <class>
  __device__ T* slots(unsigned of_phase) const {
    require_room();
    return reinterpret_cast<T*>(workspace_ + workspace_slots_offset +
                                of_phase * header_.half_bytes);
  }
  __device__ char* group_counters() const {
    return workspace_ + workspace_slots_offset + 2 * header_.half_bytes;
  }

  __device__ void begin() const {}
  __device__ void check_stop() const {}
  __device__ void enter(bool is_before_meet_during = false) const {
    // In meet_during(), barrier_arrive() synchronizes the block itself.
    if (!is_before_meet_during) __syncthreads();
  }
  __device__ unsigned own_arrival() const { return 0; }
  __device__ unsigned arrival_for(unsigned, unsigned) const { return 0; }
  __device__ outcome meet_by_thread(unsigned) const { return outcome::passed; }
  __device__ void meet_by_block() const { cooperative_groups::this_grid().sync(); }

  __device__ __forceinline__ void leave(outcome) const {
    // If gridDim.x is less than workspace_header_copies, the blocks also update the copies of the
    // header that none of them reads, since a later launch may have a wider grid.
    if (rank_in_block() == 0) {
#pragma unroll 1
      for (unsigned copy = blockIdx.x % workspace_header_copies; copy < workspace_header_copies;
           copy += gridDim.x) {
        header(copy).call = header_.call + 1;
      }
    }
    __syncthreads();
  }

#if CUDART_VERSION >= 12040
  template <class Publish, class Collect>
  __device__ __forceinline__ void meet_during(unsigned rank, Publish publish,
                                              Collect collect) const {
    const cooperative_groups::grid_group grid = cooperative_groups::this_grid();
    auto token = grid.barrier_arrive();
    if (rank >= warp_size) publish();
    // Another block may be arbitrarily late. So the polls for totals give up soon here, and start
    // again after the barrier, when every block is known to have arrived.
    bool has_totals = rank < warp_size || collect([](unsigned polls) { return polls > 64; });
    grid.barrier_wait(std::move(token));
    if (!has_totals) has_totals = collect([](unsigned polls) { return polls > most_polls; });
    if (!has_totals) {
      assert(!"two launches are using one grid_workspace at once");
      __trap();  // It also tells the compiler that it need keep no register across the assert.
    }
    leave(outcome::passed);
  }
#endif

 private:
  // This many polls take some seconds. The limit keeps a misused workspace from hanging the GPU.
  static constexpr unsigned most_polls = 1u << 24;

  __device__ workspace_header& header(unsigned copy) const {
    return *reinterpret_cast<workspace_header*>(workspace_ + copy * header_spacing);
  }

  __device__ __forceinline__ void require_room() const {
    if (header_.mark == workspace_mark &&
        half_bytes_for(blocks(), sizeof(T)) <= header_.half_bytes) {
      return;
    }
    assert(!"this is no grid_workspace, or it was made for a smaller dtype");
    __trap();
  }

  char* workspace_;
  workspace_header header_;
};

}  // namespace detail
}  // namespace pycuda_coop
