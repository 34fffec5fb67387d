// Private to grid.cuh: where a thread is in its grid. In a batch, that is one row of the launch.
#pragma once

#include "basics.cuh"

// The launcher refuses a batch if a kernel's own code reads the grid's y or z axis. The unused
// register's name marks a read in the PTX as this header's, so that the launcher ignores it.
#define PYCUDA_COOP_READ(name, special_register)                                                \
  __device__ __forceinline__ unsigned name() {                                                  \
    unsigned value;                                                                             \
    asm("{ .reg .pred pycuda_coop_reads; mov.u32 %0, %%" special_register "; }" : "=r"(value)); \
    return value;                                                                               \
  }

namespace pycuda_coop {
namespace detail {

PYCUDA_COOP_READ(grid_row, "ctaid.y")
PYCUDA_COOP_READ(grid_plane, "ctaid.z")
PYCUDA_COOP_READ(grid_rows, "nctaid.y")

__device__ __forceinline__ unsigned block_rank(const grid_arguments& grid) {
  const unsigned row_blocks = grid.batch != 0 ? 0 : gridDim.x;
  return blockIdx.x + row_blocks * (grid_row() + grid_rows() * grid_plane());
}

__device__ __forceinline__ unsigned rank_in_grid(const grid_arguments& grid) {
  return block_rank(grid) * threads_in_block() + rank_in_block();
}

__device__ __forceinline__ unsigned threads_in_grid(const grid_arguments& grid) {
  return grid.blocks * threads_in_block();
}

__device__ __forceinline__ unsigned problem_index(const grid_arguments& grid) {
  return grid.batch != 0 ? grid.first_problem + grid_row() : 0;
}

__device__ __forceinline__ size_t problem_offset(const grid_arguments& grid) {
  return not_hoisted(grid_row()) * grid.problem_bytes;
}

// `of_first_row` points into the workspace.
template <class T>
__device__ __forceinline__ T* of_own_problem(const grid_arguments& grid, T* of_first_row) {
  return in_global<T>(reinterpret_cast<char*>(of_first_row) + problem_offset(grid));
}

__device__ __forceinline__ grid_control* control_of(const grid_arguments& grid) {
  return of_own_problem(grid, grid.control);
}

}  // namespace detail
}  // namespace pycuda_coop

#undef PYCUDA_COOP_READ
