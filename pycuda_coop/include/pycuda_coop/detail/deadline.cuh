// Private to grid.cuh: how a block waits, gives up, and reports the blocks that never came.
#pragma once

#include <cassert>
#include <cstdio>

#include "stop.cuh"

namespace pycuda_coop {
namespace detail {

// From the bottom: these flags, the count of arrivals, and the number of the barrier, into which
// that count carries. The number's lowest bit is the phase.
using barrier_word = unsigned long long;
constexpr unsigned stop_at_even = 1;  // All blocks end at the barrier of an even phase; 2 is odd.
constexpr unsigned aborted = 4;       // Every block ends at whichever barrier it reaches.
constexpr unsigned one_arrival = 8;
constexpr unsigned phase_bit = one_arrival << 16;

enum class outcome { passed, ended, timed_out };

__device__ __forceinline__ volatile block_status& status_of(const grid_arguments& grid,
                                                            unsigned block) {
  return in_global<block_status>(grid.control + 1)[block];
}

// Volatile, which keeps it out of the registers. It is set at the first look.
struct wait_clock {
  volatile unsigned long long waited_ns;
  volatile unsigned last_look;
};

// One thread's wait. It looks at the clock only once in many polls.
class patience {
 public:
  __device__ __forceinline__ explicit patience(wait_clock& clock) : clock_(clock) {}

  __device__ __forceinline__ bool is_due() { return ++polls_ % polls_per_look == 0; }

  // Call it when due. `barrier` is the word as last read: the abort takes effect only if that is
  // still its value, so a barrier either completes for all blocks or for none.
  __device__ __forceinline__ outcome look(const grid_arguments& grid, barrier_word barrier,
                                          unsigned line, int partner) {
    if (barrier & aborted) return outcome::ended;
    const unsigned now = nanoseconds();
    // At each look, since another thread of the block may have named a partner that has come since.
    volatile block_status& status = status_of(grid, not_hoisted(block_rank()));
    status.line = line;
    status.partner = partner;
    status.is_waiting = 1;
    if (polls_ == polls_per_look) {
      clock_.waited_ns = 0;
    } else {
      clock_.waited_ns = clock_.waited_ns + min(now - clock_.last_look, longest_step_ns);
    }
    clock_.last_look = now;
    polls_ = polls_per_look;  // So that it cannot wrap.

    const bool stops = may_stop_anywhere(grid) && is_stop_requested(grid);
    if (!stops && clock_.waited_ns <= grid.timeout_ns) return outcome::passed;
    if (atomicCAS(&grid.control->barrier, barrier, barrier | aborted) != barrier) {
      return outcome::passed;
    }
    return stops ? outcome::ended : outcome::timed_out;
  }

  __device__ __forceinline__ bool was_long() const { return polls_ >= polls_per_look; }

  // The launcher relies on the counters being zero after a launch that has ended well.
  __device__ __forceinline__ void succeed(const grid_arguments& grid) const {
    if (__builtin_expect(!was_long(), true)) return;
    volatile block_status& status = status_of(grid, not_hoisted(block_rank()));
    status.is_waiting = 0;
    status.line = 0;
    status.partner = 0;
  }

 private:
  static constexpr unsigned polls_per_look = 256;
  // More between two looks is a pause, such as a debugger's, and does not count.
  static constexpr unsigned longest_step_ns = 50'000'000;

  unsigned polls_ = 0;
  wait_clock& clock_;
};

__device__ __forceinline__ void report_timeout(const grid_arguments& grid, unsigned line) {
  volatile host_control& host = *grid.host;
  if (host.is_stopping != 0 && host.watchers == 0) return;  // wait() has already raised an error.
  host.line = line, host.blocks = block_count(), host.kernel = grid.kernel;
  // wait() leaves, and then reads `failures`. With a sequentially consistent fence between each
  // side's store and load, at least one of the two sees the other.
  __threadfence_system();
  host.failures = host.failures + 1;
  __threadfence_system();
  const bool is_watched = host.watchers != 0;
  __threadfence_system();  // A wait() that leaves early asks for a stop first.
  if (is_watched || host.is_stopping != 0) {
    // The kernels that are queued behind this one start after it has ended, and so see these.
    unsigned most = 1 << 16;  // Another call of wait() may be changing the list.
    for (volatile host_control* each = host.first; each && --most; each = each->next) {
      each->is_stopping = 1;
      *static_cast<volatile unsigned*>(&each->control->stop) = stop_requested;
    }
    __threadfence_system();
    return;
  }

  printf("pycuda_coop: the barrier at line %u has timed out.\n", line);
  // In sync_with(), a block that nobody waits for may well have finished.
  const bool is_of_whole_grid = status_of(grid, block_rank()).partner < 0;
  unsigned shown = 0;
#pragma unroll 1
  for (unsigned block = 0; block < block_count() && shown < 16; ++block) {
    volatile block_status& status = status_of(grid, block);
    const bool is_own_wait = status.is_waiting && block == block_rank();
    if (status.returned_threads != 0) {
      printf("  block %u: %u threads have returned\n", block, status.returned_threads);
    } else if (status.is_waiting && status.partner >= 0 &&
               (is_own_wait || unsigned(status.partner) >= block_count() ||
                !status_of(grid, status.partner).is_waiting)) {
      printf("  block %u waits for block %d at line %u\n", block, status.partner, status.line);
    } else if (!status.is_waiting && is_of_whole_grid) {
      printf("  block %u never came\n", block);
    } else {
      continue;
    }
    ++shown;
  }
  assert(!"a barrier has timed out. With pycuda_coop.wait(), the context would live on");
  __trap();
}

// These two never return, so that the kernel keeps no register across their calls.
[[noreturn]] inline __device__ __noinline__ void end_thread(grid_arguments grid, unsigned line,
                                                            bool has_timed_out) {
  if (has_timed_out) report_timeout(grid, line);
  asm volatile("exit;");
  __builtin_unreachable();
}

// Such a block never arrives. One of its threads waits, so that the report has all other blocks.
[[noreturn]] inline __device__ __noinline__ void end_incomplete_block(grid_arguments grid,
                                                                      unsigned line,
                                                                      unsigned returned) {
  block_status& status = in_global<block_status>(grid.control + 1)[block_rank()];
  outcome result = outcome::ended;
  if (atomicExch(&status.returned_threads, returned) == 0) {
    if (grid.timeout_ns == no_timeout) grid.timeout_ns = 1'000'000'000;
    wait_clock clock;
    patience waiting(clock);
    do {
      const barrier_word barrier = load_relaxed(&grid.control->barrier);
      result = waiting.is_due() ? waiting.look(grid, barrier, line, -1) : outcome::passed;
    } while (result == outcome::passed);
  }
  end_thread(grid, line, result == outcome::timed_out);
}

// Each barrier begins and ends with a barrier of the block.
__device__ __forceinline__ void enter_barrier(const grid_arguments& grid, unsigned line) {
  const unsigned returned = threads_in_block() - __syncthreads_count(1);
  if (__builtin_expect(returned != 0, false)) end_incomplete_block(grid, line, returned);
}

__device__ __forceinline__ void leave_barrier(const grid_arguments& grid, unsigned line,
                                              outcome own) {
  if (__builtin_expect(__syncthreads_or(own != outcome::passed), false)) {
    end_thread(grid, line, own == outcome::timed_out);
  }
}

}  // namespace detail
}  // namespace pycuda_coop
