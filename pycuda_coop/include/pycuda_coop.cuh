// Reduction and scan across a whole grid, for kernels launched with cooperative=True.
//
// Every thread of the grid must make the same calls in the same order. Values are combined in the
// order of the threads' ranks, so `op` must be associative but need not be commutative, and a given
// launch size always gives the same bits. Each call is also a grid barrier.
//
// `workspace` comes from pycuda_coop.grid_workspace(). Calls of any kind and type may share one;
// launches that may run at the same time may not.
#pragma once

#include "pycuda_coop_exchange.cuh"

namespace pycuda_coop {
namespace detail {

template <class T, class Op>
__device__ __forceinline__ T exclusive_scan(T value, T initial, Op& op, void* workspace,
                                            bool with_total, T* total) {
  __shared__ storage<T, warp_size> through_warp;
  __shared__ readings<T> blocks_before;
  __shared__ readings<T> all_blocks;
  exchange<T> blocks(workspace);
  const unsigned own_warp = thread_rank() / warp_size;

  with_own_warp([&](auto warp) {
    value = inclusive_scan(warp, value, op);
    if (warp.lane == warp.lanes - 1) through_warp[own_warp] = value;
    value = from_below(warp, value, 1);
  });
  __syncthreads();
  T block_total = value;
  if (own_warp == 0) {
    with_own_warp([&](auto warp) {
      const unsigned last = warps_in_block() - 1;
      const T scanned =
          inclusive_scan(warp, warp.lane <= last ? through_warp[warp.lane] : value, op);
      through_warp[warp.lane] = scanned;
      block_total = from_lane(warp, scanned, last);
    });
  }
  blocks.publish(block_total);

  const bool is_first_lane = thread_rank() % warp_size == 0;
  if (own_warp != 0) {
    value = is_first_lane ? through_warp[own_warp - 1] : T(op(through_warp[own_warp - 1], value));
  }
  blocks.read(block_rank(), blocks_before, op);
  if (with_total) blocks.read(blocks_in_grid(), all_blocks, op);
  __syncthreads();

  if (total != nullptr) *total = all_blocks.append_to(initial, 0, op);
  const T before_block = blocks_before.append_to(initial, 0, op);
  return thread_rank() == 0 ? before_block : T(op(before_block, value));
}

}  // namespace detail

// Returns to every thread the values of all threads, combined by `op`.
template <class T, class Op>
__device__ __forceinline__ T grid_reduce(T value, Op op, void* workspace) {
  using namespace detail;
  __shared__ storage<T, warp_size> of_warp;
  __shared__ readings<T> all_blocks;
  exchange<T> blocks(workspace);

  with_own_warp([&](auto warp) {
    value = reduce(warp, value, warp.lanes, op);
    if (warp.lane == 0) of_warp[thread_rank() / warp_size] = value;
  });
  __syncthreads();
  if (const unsigned warps = warps_in_block(); thread_rank() < warp_size && warps > 1) {
    value = reduce(whole_warp(), of_warp[min(thread_rank(), warps - 1)], warps, op);
  }
  blocks.publish(value);

  blocks.read(blocks_in_grid(), all_blocks, op);
  __syncthreads();
  return all_blocks.append_to(all_blocks.of_warp[0], 1, op);
}

// Returns `initial`, combined by `op` with the values of all threads of lower rank.
template <class T, class Op>
__device__ __forceinline__ T grid_exclusive_scan(T value, T initial, Op op, void* workspace) {
  return detail::exclusive_scan<T>(value, initial, op, workspace, false, nullptr);
}

// Also stores `initial`, combined with the values of all threads, in `total` unless that is null.
template <class T, class Op>
__device__ __forceinline__ T grid_exclusive_scan(T value, T initial, Op op, void* workspace,
                                                 T* total) {
  return detail::exclusive_scan(value, initial, op, workspace, true, total);
}

}  // namespace pycuda_coop
