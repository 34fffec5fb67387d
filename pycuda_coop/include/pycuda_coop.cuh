// Reduction and scan across a whole grid, for kernels launched with cooperative=True.
//
// Every thread of the grid must make the same calls in the same order. Values are combined in the
// order of the threads' ranks, so `op` must be associative but need not be commutative, and a given
// launch size always gives the same bits. Each call is also a grid barrier.
//
// `workspace` comes from pycuda_coop.grid_workspace(). Calls of any kind and type may share one;
// launches that may run at the same time may not.
#pragma once

#include "pycuda_coop/detail/collectives.cuh"
#include "pycuda_coop/detail/groups_barrier.cuh"

namespace pycuda_coop {

// Returns to every thread the values of all threads, combined by `op`.
template <class T, class Op>
__device__ __forceinline__ T grid_reduce(T value, Op op, void* workspace) {
  return detail::reduce_grid(detail::groups_barrier<T>(workspace), value, op);
}

// Returns `initial`, combined by `op` with the values of all threads of lower rank. Unless `total`
// is null, it gets `initial` combined with the values of all threads.
template <class T, class Op>
__device__ __forceinline__ T grid_exclusive_scan(T value, T initial, Op op, void* workspace,
                                                 T* total = nullptr) {
  return detail::scan_grid(detail::groups_barrier<T>(workspace), value, initial, op, total);
}

}  // namespace pycuda_coop
