// Private to grid.cuh: the element-wise reduction of an array of each block.
#pragma once

#include "collectives.cuh"
#include "grid_barrier.cuh"

namespace pycuda_coop {
namespace detail {

// Each block writes its array to its own row. After one grid barrier, a warp combines each column
// into `results`. After a second, every block reads `results`. So a barrier always lies between the
// reads of `rows` or `results` and the next writes to them.
template <class T, class Op>
__device__ __forceinline__ void reduce_block_arrays(const grid_arguments& grid, T* values,
                                                    long long count, Op& op, barrier_call call) {
  PYCUDA_COOP_NEEDS("rows", row_bytes);
  constexpr unsigned capacity = row_bytes / sizeof(T);
  T* const results = in_global<T>(of_own_problem(grid, grid.values) + 2 * grid.half_bytes);
  T* const rows = in_global<T>(reinterpret_cast<char*>(results) + row_bytes);
  const any_block block{not_hoisted(rank_in_block())};
  // The array's address is part of the call, so all threads of a block must pass the same array.
  // Different blocks may pass different addresses.
  begin_call(grid, call, 2 * static_cast<unsigned>(reinterpret_cast<size_t>(values)));
  if (__builtin_expect(count > 0 && !__isShared(values), false)) {
    report_faulty_block(grid, call, block_fault::array_not_shared, 0);
    exit_thread();
  }
  if (grid.blocks == 1) return sync_grid(grid, call);
#pragma unroll 1
  do {
    const unsigned columns = min(count, static_cast<long long>(capacity));
#pragma unroll 1
    for (unsigned i = block.rank; i < columns; i += threads_in_block()) {
      rows[block_rank(grid) * columns + i] = values[i];
    }
    sync_grid(grid, call);
#pragma unroll 1
    for (unsigned i = block_rank(grid) + block.rank / warp_size * grid.blocks; i < columns;
         i += block.warps() * grid.blocks) {
      const T result = gather<false>(block.warp(), rows + i, grid.blocks, op, columns);
      if (block.warp().lane == 0) results[i] = result;
    }
    sync_grid(grid, call);
#pragma unroll 1
    for (unsigned i = block.rank; i < columns; i += threads_in_block()) values[i] = results[i];
    values += columns;
  } while ((count -= capacity) > 0);
  sync_block();
}

}  // namespace detail
}  // namespace pycuda_coop
