// Private to grid.cuh: select(), built on the scan.
//
// In each round, a warp takes consecutive items, up to 32 for each lane, so that its accesses are
// coalesced. A lane keeps the answers of `keep` in the bits of one word. The scan gives the warp's
// first place, and ballots give each item's.
#pragma once

#include "collectives.cuh"
#include "grid_barrier.cuh"

namespace pycuda_coop {
namespace detail {

template <class Index, class Keep, class Write>
__device__ __forceinline__ Index select_items(const grid_arguments& grid, Index count, Keep& keep,
                                              Write& write, barrier_call call) {
  using Wide = unsigned long long;
  constexpr unsigned most_steps = 32;
  const any_warp warp = any_block{rank_in_block()}.warp();
  const unsigned threads = threads_in_grid(grid);
  const Wide items = count > 0 ? count : 0;
  plus add;
  Index kept = 0;
#pragma unroll 1
  for (Wide start = 0; start < items; start += Wide{most_steps} * threads) {
    const unsigned left = min(items - start, Wide{most_steps} * threads);
    const unsigned steps = (left + threads - 1) / threads;
    const unsigned first = (rank_in_grid(grid) - warp.lane) * steps + warp.lane;
    unsigned answers = 0;
#pragma unroll 1
    for (unsigned step = 0, at = first; step < steps && at < left; ++step, at += warp.lanes) {
      answers |= unsigned{bool(keep(Index(start + at)))} << step;
    }

    unsigned total;
    const unsigned own = __popc(answers);
    unsigned place = from_lane(warp, scan_grid(grid_barrier(grid, call), own, 0u, add, &total), 0);
#pragma unroll 1
    for (unsigned step = 0, at = first; step < steps; ++step, at += warp.lanes) {
      const bool is_kept = answers >> step & 1;
      const unsigned lanes = __ballot_sync(warp.mask, is_kept);
      const unsigned below = __popc(lanes & ((1u << warp.lane) - 1));
      if (is_kept) write(Index(start + at), Index(kept + place + below));
      place += __popc(lanes);
    }
    kept += total;
  }
  sync_grid(grid, call);  // So that every thread can read what was written.
  return kept;
}

}  // namespace detail
}  // namespace pycuda_coop
