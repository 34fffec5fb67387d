// Private to grid.cuh: the barrier of the whole grid.
//
// Why the barrier orders memory, in the terms of the PTX memory model: a block barrier synchronizes
// all threads of a block with the thread that arrives for the block. That thread arrives with a
// release, and waits with an acquire. All writes to the barrier word are atomic read-modify-writes,
// so the acquire observes every earlier arrival, and synchronizes with each. A second block barrier
// passes this order on to the other threads. Causality order is transitive, so all that any thread
// wrote before the barrier precedes all that any thread does after it.
//
// Why it completes only if all blocks have made the same call: each block adds its call's signature
// to the upper half of the word, and block 0 subtracts its own once for each of the others. Equal
// signatures cancel. Otherwise the word never gets the value that the blocks are waiting for.
#pragma once

#include "block_barriers.cuh"

namespace pycuda_coop {
namespace detail {

// The value that the barrier word has before any block arrives at this block's next barrier,
// without the flags. The block's first thread updates this copy during a barrier, so other warps
// must read it before they enter the barrier.
__device__ __forceinline__ barrier_word& word_before_barrier() {
  __shared__ barrier_word word;
  return word;
}

__device__ __forceinline__ unsigned phase_of(unsigned word) { return word / phase_bit % 2; }

// What `count` blocks from `first` on add to the lower half of the barrier word. Block 0's share is
// chosen so that the arrivals of all blocks add up to phase_bit, which flips the phase.
__device__ __forceinline__ unsigned arrival_of(const grid_arguments& grid, unsigned first,
                                               unsigned count) {
  return first == 0 ? phase_bit - (grid.blocks - count) * one_arrival : count * one_arrival;
}
constexpr unsigned no_arrival = 1;  // grid.arrival in all threads but a block's first.

__device__ __forceinline__ unsigned stop_flag(unsigned word) {
  return stop_at_even << phase_of(word);
}

// While blocks arrive, their signatures obscure the bits of the barrier's number that lie in the
// word's upper half. So block 0 saves the word in `recent_barrier` once in this many barriers,
// which is half of what the lower half can count. load_word_before_barrier() rebuilds the number
// from that copy.
constexpr unsigned barriers_per_copy = (1u << 31) / phase_bit;

// The barrier's number cannot change during these loads, since this block has not arrived yet.
__device__ __forceinline__ barrier_word load_word_before_barrier(const grid_arguments& grid) {
  const barrier_word recent = load_relaxed(&control_of(grid)->recent_barrier);
  const unsigned lower = load_relaxed(&control_of(grid)->barrier) & ~(phase_bit - 1);
  return recent + (lower - unsigned(recent));
}

// Call this before each grid barrier. The first call computes grid.arrival, which then stays in a
// register. Otherwise it would be computed between the block barrier and the block's arrival, while
// the whole grid waits.
__device__ __forceinline__ void prepare_barrier(const grid_arguments& grid) {
  if (__builtin_expect(grid.arrival != 0, true) || grid.blocks == 1) return;
  grid.arrival = no_arrival;
  if (not_hoisted(rank_in_block()) != 0) return;
  grid.arrival = arrival_of(grid, not_hoisted(block_rank(grid)), 1);
  word_before_barrier() = load_word_before_barrier(grid);
  // Lets a kernel that was queued behind a stopped one end at its first barrier. This precedes
  // block 0's arrival, so every block that sees the barrier complete sees the flag too.
  if (grid.arrival != one_arrival && is_stop_requested(grid)) {
    atomicOr(&control_of(grid)->barrier, stop_flag(word_before_barrier()));
  }
}

// The barrier is complete if the phase has flipped and the signatures have cancelled. If a block
// has already arrived at the next barrier, its signature has changed the upper half again. But that
// block has seen this barrier complete, so the upper half needs no check then.
__device__ __forceinline__ bool is_complete(barrier_word now, barrier_word expected) {
  const unsigned lower = unsigned(now) - unsigned(expected);
  return lower < phase_bit && (lower >= one_arrival || now >> 32 == expected >> 32);
}

// `arrival` comes from arrival_of(). Returns the lower half of the word as it was.
__device__ __forceinline__ unsigned arrive(const grid_arguments& grid, unsigned arrival,
                                           barrier_call call) {
  // The signature is added once for each block that arrives here. If block 0 is among them, the
  // 16-bit count reads as minus the number of the remaining blocks, so equal signatures cancel.
  const int blocks = static_cast<short>(not_hoisted(arrival) / one_arrival);
  const barrier_word amount = barrier_word{blocks * call.signature} << 32 | arrival;
  barrier_word before;
  asm volatile("atom.release.gpu.global.add.u64 %0, [%1], %2;"
               : "=l"(before)
               : "l"(&control_of(grid)->barrier), "l"(amount)
               : "memory");
  return before;
}

// `before` is what arrive() has returned, or 0 if another block arrives for this block's group.
__device__ __forceinline__ outcome await(const grid_arguments& grid, unsigned before,
                                         barrier_call call) {
  const barrier_word known = word_before_barrier();
  const barrier_word expected = known + phase_bit;
  stop_check stop;
  if (grid.arrival != one_arrival) {
    // Block 0 loads the stop state now and uses it after the wait, which hides the load's latency.
    stop = stop_check(grid);
    if (__builtin_expect(unsigned(known) / phase_bit % barriers_per_copy == 0, false)) {
      *static_cast<volatile barrier_word*>(&control_of(grid)->recent_barrier) = known;
    }
  }
  word_before_barrier() = expected;
  // Testing `before` also delays the polls until this block's atomic add has returned. Earlier
  // polls would delay the arrivals that are queued for the same word.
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
      const outcome result = timer.check_deadline(grid, now, with_phase, -1);
      if (result != outcome::passed) return result;
    }
  }
  if (__builtin_expect(now % one_arrival == 0 && !stop.needs_refresh() && !timer.was_long(),
                       true)) {
    return outcome::passed;
  }
  if (now & (aborted | stop_flag(now ^ phase_bit))) return outcome::ended;
  timer.clear_status(grid);
  // This sets the stop flag of the next barrier. Each phase has its own flag, so a block that is
  // still leaving this barrier does not see it as a stop.
  if (stop.is_requested(grid)) atomicOr(&control_of(grid)->barrier, stop_flag(now));
  return outcome::passed;
}

}  // namespace detail
}  // namespace pycuda_coop
