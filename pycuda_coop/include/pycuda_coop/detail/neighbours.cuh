// Private to grid.cuh: the barrier of a block with its neighbours.
//
// For each pair of blocks there are two counters, one for each block, which count how often that
// block has named the other. A block increments its own, and goes on once the other's has caught
// up. So it does not matter which other blocks each has met in between. After a launch that ends
// well, the two counters are equal, whatever their value.
//
// Why this orders memory, in the terms of the PTX memory model: a block barrier synchronizes all
// threads of a block with the thread that stores the counter, with a release. The neighbour's
// acquire reads that store or a later one, which follows it in causality order and is a release
// too. A second block barrier passes this order on to the neighbour's other threads.
#pragma once

#include "block_barriers.cuh"

namespace pycuda_coop {
namespace detail {

constexpr unsigned most_neighbours = 26;

__device__ __forceinline__ unsigned* neighbour_counters_of(const grid_arguments& grid) {
  return of_own_problem(grid, grid.neighbour_counters);
}

// The index of the counter that `block` increments for `with`. It does not depend on the grid's
// size, since launches of any size share the counters. The factor 33 is odd, so no two indices
// coincide, and it puts the counters of nearby blocks in different cache lines.
__device__ __forceinline__ unsigned counter_index(const grid_arguments& grid, unsigned block,
                                                  unsigned with) {
  const unsigned number = block > with ? block * block + with : with * with + with + block;
  return number * 33 & ((1u << grid.neighbour_counter_bits) - 1);
}

__device__ __forceinline__ void store_release(unsigned* address, unsigned value) {
  asm volatile("st.release.gpu.global.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

__device__ __forceinline__ bool has_reached(unsigned count, unsigned goal) {
  return int(count - goal) >= 0;
}

// Polls briefly, and returns whether `count` has reached `goal`. Relaxed loads repeat faster than
// acquire loads, and one fence after them makes an acquire too. That pays only with fence.acquire,
// which does not also release.
__device__ __forceinline__ bool soon_reaches(const unsigned* count, unsigned goal) {
#if __CUDA_ARCH__ >= 900
  constexpr bool has_acquire_fence = nvcc_version >= 12080;
#else
  constexpr bool has_acquire_fence = false;
#endif
  // This wait needs no deadline. After 64 polls, await_neighbour() takes it over.
  unsigned polls = 64;
#pragma unroll 1
  while (!has_reached(has_acquire_fence ? load_relaxed(count) : load_acquire(count), goal) &&
         --polls != 0) {
  }
  if constexpr (has_acquire_fence) asm volatile("fence.acquire.gpu;" ::: "memory");
  return polls != 0;
}

// blocks[index], or -1 if that is to be skipped. Written so that `blocks` stays in registers.
template <unsigned count>
__device__ __forceinline__ int distinct_block(const grid_arguments& grid,
                                              const int (&blocks)[count], unsigned index) {
  int chosen = -1;
#pragma unroll
  for (unsigned i = count; i-- > 0;) {
    chosen = i == index ? blocks[i] : blocks[i] == chosen ? -1 : chosen;
  }
  return chosen == int(block_rank(grid)) ? -1 : chosen;
}

// Caches a thread's neighbour and counters from the block's last sync_with(), for each thread of
// the first warp. If the neighbour is the same again, this saves a trip to L2, and as much time
// again in instructions.
struct alignas(16) neighbour_state {
  int with;
  unsigned count;
  unsigned ours;  // The indices of the two counters. They are equal if there is no neighbour.
  unsigned theirs;
};
__device__ __forceinline__ neighbour_state& cached_neighbour(unsigned position) {
  __shared__ neighbour_state neighbours[warp_size];
  return neighbours[position];
}

// A relaxed load of this block's own counter is enough, since a block barrier has followed every
// earlier store to it.
__device__ __forceinline__ neighbour_state new_neighbour(const grid_arguments& grid, int other) {
  const unsigned own = not_hoisted(block_rank(grid));
  if (unsigned(other) >= grid.blocks) return {other, 0, 0, 0};
  const unsigned ours = counter_index(grid, own, other);
  return {other, load_relaxed(neighbour_counters_of(grid) + ours), ours,
          counter_index(grid, other, own)};
}

__device__ __forceinline__ outcome await_neighbour(const grid_arguments& grid, unsigned other,
                                                   barrier_call call, barrier_timer& timer) {
  // A block beyond the grid never arrives, so the wait times out and the report names that rank.
  const bool exists = other < grid.blocks;
  const unsigned own = not_hoisted(block_rank(grid));
  const unsigned count =
      exists ? load_relaxed(neighbour_counters_of(grid) + counter_index(grid, own, other)) : 0;
  // The timer's deadline ends this wait.
  for (poll_cap cap;; cap.count()) {
    const unsigned* theirs = neighbour_counters_of(grid) + counter_index(grid, other, own);
    if (exists && has_reached(load_acquire(theirs), count)) return outcome::passed;
    if (!timer.is_due()) continue;
    const barrier_word barrier = load_relaxed(&control_of(grid)->barrier);
    const outcome result = timer.check_deadline(grid, barrier, call, other);
    if (result != outcome::passed) return result;
  }
}

// The slow path, for a long wait, a stop, missing threads, or a block of less than a warp. Only
// such a small block has not yet incremented its counters.
template <unsigned count>
__device__ __forceinline__ void sync_neighbours_slowly(const grid_arguments& grid,
                                                       const int (&blocks)[count],
                                                       barrier_call call) {
  enter_barrier(grid, call);
  const unsigned rank = not_hoisted(rank_in_block());
  // All arrivals come first, or two blocks could wait for each other.
#pragma unroll 1
  for (unsigned i = rank; i < count && threads_in_block() < warp_size; i += threads_in_block()) {
    if (const unsigned other = distinct_block(grid, blocks, i); other < grid.blocks) {
      unsigned* own = neighbour_counters_of(grid) + counter_index(grid, block_rank(grid), other);
      store_release(own, load_relaxed(own) + 1);
    }
  }
  // On a stop, blocks exit here after different numbers of calls, which other kinds of barrier do
  // not survive. After a missed deadline, blocks exit in any kernel, since going on would be worse.
  const bool stops =
      rank == 0 && (may_stop_anywhere(grid) ? is_stop_requested(grid)
                                            : load_relaxed(&control_of(grid)->barrier) & aborted);
  outcome result = stops ? outcome::ended : outcome::passed;
  wait_clock clock;
  barrier_timer timer(clock);
#pragma unroll 1
  for (unsigned i = rank; i < count && result == outcome::passed; i += threads_in_block()) {
    if (const int other = distinct_block(grid, blocks, i); other >= 0) {
      result = await_neighbour(grid, other, call, timer);
    }
  }
  leave_barrier(grid, call, result);
  // The block's threads share one status, so it is cleared only after all of them have finished
  // waiting.
  timer.clear_status(grid);
}

template <unsigned count>
__device__ __forceinline__ void sync_neighbours(const grid_arguments& grid,
                                                const int (&blocks)[count], barrier_call call) {
  const unsigned earlier_calls = grid.neighbour_syncs++;
  constexpr unsigned in_small_block = ~0u;
  const unsigned rank = threads_in_block() < warp_size ? in_small_block : rank_in_block();
  const int other = distinct_block(grid, blocks, rank);
  neighbour_state now{};
  if (rank < warp_size) {
    now = cached_neighbour(rank);
    if (__builtin_expect(now.with != other || earlier_calls == 0, false)) {
      cached_neighbour(rank) = now = new_neighbour(grid, other);
    }
  }

  // sync_with() exchanges no value, so the block may arrive before it knows that all its threads
  // made the same call. That check then overlaps with the wait for the neighbours.
  const bool has_won = announce_call(call);
  bool is_unusual = rank == in_small_block || other >= 0;
  if (now.ours != now.theirs) {
    store_release(neighbour_counters_of(grid) + now.ours, ++now.count);
    cached_neighbour(rank).count = now.count;
    is_unusual = !soon_reaches(neighbour_counters_of(grid) + now.theirs, now.count);
  } else if (__builtin_expect(earlier_calls % 16 == 0, false) && rank == threads_in_block() - 1) {
    // Only one call in 16 checks for a stop, since a thousand blocks would queue for that word.
    is_unusual = is_stop_requested(grid);
  }
  exit_unless(has_won, grid, call);
  if (__builtin_expect(sync_block_count(!is_unusual) != threads_in_block(), false)) {
    sync_neighbours_slowly(grid, blocks, call);
  }
}

}  // namespace detail
}  // namespace pycuda_coop
