// Private to grid.cuh: the barrier of the whole grid.
//
// Why it orders memory, in the terms of the PTX memory model: a block's barrier synchronizes each
// of its threads with the one that arrives for it. That arrives with a release, and waits with an
// acquire. All writes to the word are atomic read-modify-writes, so the value that the acquire
// reads is observed from every earlier arrival, and each of those synchronizes with it. A second
// barrier of the block passes this on. Causality order is transitive, so all that any thread wrote
// before the barrier precedes all that any thread does after it.
//
// Why it completes only if all blocks have made the same call: each block adds its call's signature
// to the upper half of the word, and block 0 subtracts its own once for each of the others. Equal
// signatures cancel. Otherwise the word never gets the value that the blocks are waiting for.
#pragma once

#include "block_barriers.cuh"

namespace pycuda_coop {
namespace detail {

// The word before any block arrives at this block's next barrier, without the flags. The block's
// first thread changes it during a barrier: other warps must read it before they enter.
__device__ __forceinline__ barrier_word& known_word() {
  __shared__ barrier_word word;
  return word;
}

__device__ __forceinline__ unsigned phase_of(unsigned word) { return word / phase_bit % 2; }

// What `count` blocks from `first` on add to the lower half. All blocks together add one phase.
__device__ __forceinline__ unsigned arrival_of(const grid_arguments& grid, unsigned first,
                                               unsigned count) {
  return first == 0 ? phase_bit - (grid.blocks - count) * one_arrival : count * one_arrival;
}
constexpr unsigned no_arrival = 1;  // Of every thread but a block's first.

__device__ __forceinline__ unsigned stop_flag(unsigned word) {
  return stop_at_even << phase_of(word);
}

// The signatures of blocks that have arrived hide the upper half of the number. So block 0 keeps a
// copy of the word that is at most this many barriers old, which is half of what the lower half
// can count.
constexpr unsigned barriers_per_copy = (1u << 31) / phase_bit;

// The number cannot change before this block arrives.
__device__ __forceinline__ barrier_word load_known_word(const grid_arguments& grid) {
  const barrier_word recent = load_relaxed(&control_of(grid)->recent_barrier);
  const unsigned lower = load_relaxed(&control_of(grid)->barrier) & ~(phase_bit - 1);
  return recent + (lower - unsigned(recent));
}

// Call it before each barrier of the grid. What it keeps in a register would otherwise be computed
// between the block's barrier and its arrival, while the whole grid waits.
__device__ __forceinline__ void prepare_barrier(const grid_arguments& grid) {
  if (__builtin_expect(grid.arrival != 0, true) || grid.blocks == 1) return;
  grid.arrival = no_arrival;
  if (not_hoisted(rank_in_block()) != 0) return;
  grid.arrival = arrival_of(grid, not_hoisted(block_rank(grid)), 1);
  known_word() = load_known_word(grid);
  // Lets a kernel that was queued behind a stopped one end at its first barrier. This precedes
  // block 0's arrival, so every block that sees the barrier complete sees the flag too.
  if (grid.arrival != one_arrival && is_stop_requested(grid)) {
    atomicOr(&control_of(grid)->barrier, stop_flag(known_word()));
  }
}

// Once a block has arrived at the next barrier, the upper half has changed again. But that block
// has seen this barrier complete.
__device__ __forceinline__ bool is_complete(barrier_word now, barrier_word expected) {
  const unsigned lower = unsigned(now) - unsigned(expected);
  return lower < phase_bit && (lower >= one_arrival || now >> 32 == expected >> 32);
}

// `arrival` comes from arrival_of(). Returns the lower half of the word as it was.
__device__ __forceinline__ unsigned arrive(const grid_arguments& grid, unsigned arrival,
                                           barrier_call call) {
  // As a signed number, the count in block 0's arrival is minus that of all other blocks.
  const int blocks = static_cast<short>(not_hoisted(arrival) / one_arrival);
  const barrier_word amount = barrier_word{blocks * call.signature} << 32 | arrival;
  barrier_word before;
  asm volatile("atom.release.gpu.global.add.u64 %0, [%1], %2;"
               : "=l"(before)
               : "l"(&control_of(grid)->barrier), "l"(amount)
               : "memory");
  return before;
}

// `before` is the lower half of the word as this block's arrival found it, or else 0.
__device__ __forceinline__ outcome await(const grid_arguments& grid, unsigned before,
                                         barrier_call call) {
  const barrier_word known = known_word();
  const barrier_word expected = known + phase_bit;
  stop_check stop;
  if (grid.arrival != one_arrival) {
    // Block 0 loads it now and uses it last, so that the barrier's own wait hides it.
    stop = stop_check(grid);
    if (__builtin_expect(unsigned(known) / phase_bit % barriers_per_copy == 0, false)) {
      *static_cast<volatile barrier_word*>(&control_of(grid)->recent_barrier) = known;
    }
  }
  known_word() = expected;
  // This also holds the polls back until the arrival is done. Earlier ones would delay the arrivals
  // that are queued for the same word.
  if (__builtin_expect(before & aborted, false)) return outcome::ended;
  wait_clock clock;
  barrier_timer timer(clock);
  const barrier_word* const word = &control_of(grid)->barrier;
  barrier_word now;
  // The timer's deadline ends this wait.
  for (poll_cap cap;; cap.count()) {
    now = load_acquire(word);
    if (is_complete(now, expected)) break;
    if (__builtin_expect(timer.is_due(), false)) {
      const barrier_call with_phase{call.signature | phase_of(not_hoisted(expected)), call.line};
      const outcome result = timer.look(grid, now, with_phase, -1);
      if (result != outcome::passed) return result;
    }
  }
  if (__builtin_expect(now % one_arrival == 0 && !stop.needs_refresh() && !timer.was_long(),
                       true)) {
    return outcome::passed;
  }
  if (now & (aborted | stop_flag(now ^ phase_bit))) return outcome::ended;
  timer.succeed(grid);
  // For the next barrier: a block that is still leaving this one does not look at that flag.
  if (stop.is_requested(grid)) atomicOr(&control_of(grid)->barrier, stop_flag(now));
  return outcome::passed;
}

}  // namespace detail
}  // namespace pycuda_coop
