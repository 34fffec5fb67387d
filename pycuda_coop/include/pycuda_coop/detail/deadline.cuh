// Private to grid.cuh: how long a block waits, and how it gives up.
#pragma once

#include "problem.cuh"
#include "stop.cuh"

namespace pycuda_coop {
namespace detail {

// The word that all blocks add to and poll. From the lowest bit up, it holds the flags below, the
// count of arrivals, and the number of the barrier, into which that count carries. The number's
// lowest bit is the phase. See barrier.cuh for the upper half.
using barrier_word = unsigned long long;
// All blocks end at the barrier of an even phase. The flag 2 does the same for an odd phase.
constexpr unsigned stop_at_even = 1;
constexpr unsigned aborted = 4;  // Every block ends at whichever barrier it reaches.
constexpr unsigned one_arrival = 8;
constexpr unsigned phase_bit = one_arrival << 16;

// The shorter deadline for a barrier that is known never to complete. It gives all blocks time to
// write their status, and a wait() that follows the launch time to begin.
constexpr unsigned long long mismatch_timeout_ns = 1'000'000'000;

__device__ __forceinline__ volatile block_status& status_of(const grid_arguments& grid,
                                                            unsigned block) {
  return in_global<block_status>(control_of(grid) + 1)[block];
}

__device__ __forceinline__ bool is_of_whole_grid(unsigned signature) {
  return signature != 0 && signature >> collective_shift != unsigned(collective::sync_with);
}

// Whether two statuses are of one barrier of the whole grid, and of different calls. A block clears
// its status before it arrives again, so the phase is enough to tell two barriers apart.
__device__ __forceinline__ bool are_in_conflict(unsigned signature, unsigned other) {
  return is_of_whole_grid(signature) && is_of_whole_grid(other) && signature != other &&
         signature % 2 == other % 2;
}

// How long a thread has waited. The fields are volatile to keep them out of registers. The first
// barrier_timer::check_deadline() initializes them.
struct wait_clock {
  volatile unsigned long long waited_ns;
  volatile unsigned last_look;
};

// Times one thread's wait. It looks at the clock only once in many polls.
class barrier_timer {
 public:
  __device__ __forceinline__ explicit barrier_timer(wait_clock& clock) : clock_(clock) {}

  __device__ __forceinline__ bool is_due() { return ++polls_ % polls_per_look == 0; }

  // Call this when is_due(). It writes the block's status, and aborts the barrier on a stop or at
  // the deadline. `barrier` is the word as last read: the abort takes effect only if that is still
  // its value, so a barrier either completes for all blocks or for none.
  __device__ __forceinline__ outcome check_deadline(const grid_arguments& grid,
                                                    barrier_word barrier, barrier_call call,
                                                    int partner) {
    if (barrier & aborted) return outcome::ended;
    const unsigned now = nanoseconds();
    // The status is written at every look, since another thread of the block may have overwritten
    // it with a partner that has arrived since.
    volatile block_status& status = status_of(grid, not_hoisted(block_rank(grid)));
    status.call.line = call.line;
    status.partner = partner;
    status.call.signature = call.signature;
    if (polls_ == polls_per_look) {
      clock_.waited_ns = 0;
    } else {
      clock_.waited_ns = clock_.waited_ns + min(now - clock_.last_look, longest_step_ns);
    }
    clock_.last_look = now;
    polls_ = polls_per_look;  // Keeps the count from wrapping.

    const bool stops = may_stop_anywhere(grid) && is_stop_requested(grid);
    if (!stops && !has_expired(grid, call)) return outcome::passed;
    if (atomicCAS(&control_of(grid)->barrier, barrier, barrier | aborted) != barrier) {
      return outcome::passed;
    }
    return stops ? outcome::ended : outcome::timed_out;
  }

  __device__ __forceinline__ bool was_long() const { return polls_ >= polls_per_look; }

  // Clears the status that check_deadline() has written. The launcher relies on all statuses being
  // zero after a launch that has ended well.
  __device__ __forceinline__ void clear_status(const grid_arguments& grid) const {
    if (__builtin_expect(!was_long(), true)) return;
    volatile block_status& status = status_of(grid, not_hoisted(block_rank(grid)));
    status.call.signature = 0;
    status.call.line = 0;
    status.partner = 0;
  }

 private:
  static constexpr unsigned polls_per_look = 256;
  // Time beyond this between two looks is a pause, such as a debugger's, and does not count.
  static constexpr unsigned longest_step_ns = 50'000'000;

  // Comparing with the next block is enough: if all blocks wait and any two calls differ, then the
  // calls of two adjacent blocks differ.
  __device__ __forceinline__ bool has_expired(const grid_arguments& grid, barrier_call call) const {
    if (clock_.waited_ns > grid.timeout_ns) return true;
    if (clock_.waited_ns <= mismatch_timeout_ns) return false;
    const unsigned next = min(not_hoisted(block_rank(grid)) + 1, grid.blocks - 1);
    return are_in_conflict(call.signature, status_of(grid, next).call.signature);
  }

  unsigned polls_ = 0;
  wait_clock& clock_;
};

}  // namespace detail
}  // namespace pycuda_coop
