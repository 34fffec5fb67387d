// Private: how a Grid kernel, or the condition of a while_, learns that it is to stop.
//
// The request is in host memory, since a copy to the device can be held up behind the very kernel
// that it is meant for. A read from there takes 2 us, so the answer is kept in device memory
// for a millisecond.
#pragma once

#include "basics.cuh"

namespace pycuda_coop {
namespace detail {

// grid_control::stop is one of these, or the last tick in which there was no request, or 0.
constexpr unsigned stop_requested = 1;
constexpr unsigned asking_host = 2;

// The constructor loads the cached answer and is_requested() uses it, so that a barrier's wait
// between the two can hide the load's latency.
class stop_check {
 public:
  stop_check() = default;
  __device__ __forceinline__ explicit stop_check(const grid_arguments& grid)
      : staleness_(load_relaxed(&grid.control->stop) ^ tick()) {}

  __device__ __forceinline__ bool needs_refresh() const { return staleness_ != 0; }

  __device__ __forceinline__ bool is_requested(const grid_arguments& grid) const {
    if (__builtin_expect(!needs_refresh(), true)) return false;
    unsigned* const kept = &grid.control->stop;
    unsigned state = load_relaxed(kept);
    // One thread reads host memory for the whole grid, since reads of one address there are
    // serialized.
    if (state != stop_requested && state != asking_host && state != tick() &&
        atomicCAS(kept, state, asking_host) == state) {
      const bool is_stopping = static_cast<volatile host_control*>(grid.host)->is_stopping != 0;
      atomicCAS(kept, asking_host, is_stopping ? stop_requested : tick());
    }
    // This wait needs no deadline. After 1,024 polls, the next check takes the answer.
#pragma unroll 1
    for (unsigned polls = 0; (state = load_relaxed(kept)) == asking_host && polls < 1024; ++polls) {
    }
    return state == stop_requested;
  }

 private:
  static __device__ __forceinline__ unsigned tick() { return nanoseconds() | 0xfffff; }

  unsigned staleness_ = 0;
};

// False if a block that exits alone would hang another kind of barrier.
__device__ __forceinline__ bool may_stop_anywhere(const grid_arguments& grid) {
  return !grid.has_other_barriers;
}

__device__ __forceinline__ bool is_stop_requested(const grid_arguments& grid) {
  return stop_check(grid).is_requested(grid);
}

// A request alone does not spoil the results, since the work may end before it sees the request.
__device__ __forceinline__ void note_early_end(const grid_arguments& grid) {
  static_cast<volatile host_control*>(grid.host)->has_ended_early = 1;
}

}  // namespace detail
}  // namespace pycuda_coop
