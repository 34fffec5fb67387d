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

template <class T>
struct reduction {
  storage<T, warp_size> of_warp;
  storage<T> total;

  template <class Warp, class Op>
  __device__ __forceinline__ bool across_blocks(const exchange<T, Warp>& blocks, Op& op) {
    const unsigned warps = warps_in_block();
    T sum = reduce(blocks.warp, of_warp[min(blocks.warp.lane, warps - 1)], warps, op);
    if (!blocks.publish(sum, op) || !blocks.total(sum, op)) return false;
    if (blocks.warp.lane == 0) total[0] = sum;
    return true;
  }
};

template <class T>
struct scan {
  storage<T, warp_size> of_warp;
  storage<T, warp_size> before_warp;
  storage<T> initial;
  storage<T> total;

  template <class Warp, class Op>
  __device__ __forceinline__ bool across_blocks(const exchange<T, Warp>& blocks, Op& op) {
    const Warp& warp = blocks.warp;
    const unsigned last = warps_in_block() - 1;
    const T through_warp = inclusive_scan(warp, of_warp[min(warp.lane, last)], op);
    T sum = from_lane(warp, through_warp, last);
    T before_block = initial[0];
    if (!blocks.publish(sum, op) || !blocks.prefix(before_block, op)) return false;

    before_block = from_lane(warp, before_block, 0);
    const T in_block = from_below(warp, through_warp, 1);
    before_warp[warp.lane] = warp.lane == 0 ? before_block : T(op(before_block, in_block));
    if (!blocks.total(sum, op)) return false;
    if (warp.lane == 0) total[0] = op(initial[0], sum);
    return true;
  }
};

}  // namespace detail

// Returns to every thread the values of all threads, combined by `op`.
template <class T, class Op>
__device__ __forceinline__ T grid_reduce(T value, Op op, void* workspace) {
  using namespace detail;
  reduction<T>& state = in_shared_memory<reduction<T>>();
  const workspace_header header = read_header(workspace);
  with_own_warp([&](auto warp) {
    value = reduce(warp, value, warp.lanes, op);
    if (warp.lane == 0) state.of_warp[thread_rank() / warp_size] = value;
  });
  exchange_during_barrier<reduction<T>, T>(header, workspace, op);
  return state.total[0];
}

// Returns `initial`, combined by `op` with the values of all threads of lower rank. If `total` is
// given, it gets `initial` combined with the values of all threads.
template <class T, class Op>
__device__ __forceinline__ T grid_exclusive_scan(T value, T initial, Op op, void* workspace,
                                                 T* total = nullptr) {
  using namespace detail;
  scan<T>& state = in_shared_memory<scan<T>>();
  const workspace_header header = read_header(workspace);
  if (thread_rank() == 0) state.initial[0] = initial;
  with_own_warp([&](auto warp) {
    value = inclusive_scan(warp, value, op);
    if (warp.lane == warp.lanes - 1) state.of_warp[thread_rank() / warp_size] = value;
    value = from_below(warp, value, 1);
  });
  exchange_during_barrier<scan<T>, T>(header, workspace, op);

  if (total != nullptr) *total = state.total[0];
  const T before_warp = state.before_warp[thread_rank() / warp_size];
  return thread_rank() % warp_size == 0 ? before_warp : T(op(before_warp, value));
}

}  // namespace pycuda_coop
