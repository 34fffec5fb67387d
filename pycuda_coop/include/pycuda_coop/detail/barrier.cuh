// Private to grid.cuh: the barrier of the whole grid.
//
// Why they order memory, in the terms of the PTX memory model: a block's barrier synchronizes each
// of its threads with the one that arrives for it. That arrives with a release, and waits with an
// acquire. All writes to the word are atomic read-modify-writes, so the value that the acquire
// reads is observed from every earlier arrival, and each of those synchronizes with it. A second
// barrier of the block passes this on. Causality order is transitive, so all that any thread wrote
// before the barrier precedes all that any thread does after it.
#pragma once

#include "deadline.cuh"

namespace pycuda_coop {
namespace detail {

// As of this block's last barrier, so only the number in it still holds. The block's first thread
// changes it during a barrier: other warps must read it before they enter.
__device__ __forceinline__ barrier_word& known_word() {
  __shared__ barrier_word word;
  return word;
}

__device__ __forceinline__ unsigned phase_of(unsigned word) { return word / phase_bit % 2; }

// The amounts of all `count` arrivals add up to one phase.
__device__ __forceinline__ unsigned arrival_of(unsigned rank, unsigned count) {
  return rank == 0 ? phase_bit - (count - 1) * one_arrival : one_arrival;
}
constexpr unsigned no_arrival = 1;  // Of every thread but a block's first.

__device__ __forceinline__ unsigned stop_flag(unsigned word) {
  return stop_at_even << phase_of(word);
}

// Call it before each barrier of the grid. What it keeps in a register would otherwise be computed
// between the block's barrier and its arrival, while the whole grid waits.
__device__ __forceinline__ void prepare_barrier(const grid_arguments& grid, bool needs_number) {
  if (__builtin_expect(grid.arrival != 0, true)) return;
  grid.arrival = no_arrival;
  if (not_hoisted(rank_in_block()) == 0) {
    grid.arrival = arrival_of(block_rank(), block_count());
    // The number cannot change before this block arrives.
    if (needs_number) known_word() = load_relaxed(&grid.control->barrier);
    // Lets a kernel that was queued behind a stopped one end at its first barrier. This precedes
    // block 0's arrival, so every block that sees the barrier complete sees the flag too.
    if (block_rank() == 0 && is_stop_requested(grid)) {
      atomicOr(&grid.control->barrier, stop_flag(load_relaxed(&grid.control->barrier)));
    }
  }
  if (needs_number) __syncthreads();
}

// Returns the lower half of the word as it was.
__device__ __forceinline__ unsigned arrive(const grid_arguments& grid, unsigned amount) {
  barrier_word before;
  asm volatile("atom.release.gpu.global.add.u64 %0, [%1], %2;"
               : "=l"(before)
               : "l"(&grid.control->barrier), "l"(barrier_word{amount})
               : "memory");
  return before;
}

__device__ __forceinline__ outcome await(const grid_arguments& grid, unsigned before,
                                         unsigned line) {
  // Block 0 loads it now and uses it last, so that the barrier's own wait hides it.
  const stop_check stop = grid.arrival != one_arrival ? stop_check(grid) : stop_check();
  // This also holds the polls back until the arrival is done. Earlier ones would delay the arrivals
  // that are queued for the same word.
  if (__builtin_expect(before & aborted, false)) return outcome::ended;
  wait_clock clock;
  patience waiting(clock);
  barrier_word now;
  while (true) {
    now = load_acquire(&grid.control->barrier);
    if ((now ^ before) & phase_bit) break;
    if (__builtin_expect(waiting.is_due(), false)) {
      const outcome result = waiting.look(grid, now, line, -1);
      if (result != outcome::passed) return result;
    }
  }
  known_word() = now;
  if (__builtin_expect(now % one_arrival == 0 && !stop.has_news() && !waiting.was_long(), true)) {
    return outcome::passed;
  }
  if (now & (aborted | stop_flag(before))) return outcome::ended;
  waiting.succeed(grid);
  // For the next barrier: a block that is still leaving this one does not look at that flag.
  if (stop.is_requested(grid)) atomicOr(&grid.control->barrier, stop_flag(now));
  return outcome::passed;
}

__device__ __forceinline__ void sync_grid(const grid_arguments& grid, unsigned line) {
  prepare_barrier(grid, false);
  enter_barrier(grid, line);
  outcome result = outcome::passed;
  if (grid.arrival != no_arrival) result = await(grid, arrive(grid, grid.arrival), line);
  leave_barrier(grid, line, result);
}

}  // namespace detail
}  // namespace pycuda_coop
