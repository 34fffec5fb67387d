// Private to grid.cuh: how threads end early, and how a failed barrier is reported.
#pragma once

#include <cassert>
#include <cstdio>

#include "deadline.cuh"

namespace pycuda_coop {
namespace detail {

// Returns false if no wait() is there to raise the error.
__device__ __forceinline__ bool report_to_host(const grid_arguments& grid, unsigned line) {
  volatile host_control& host = *grid.host;
  if (host.is_stopping != 0 && host.watchers == 0) return true;  // The host has raised an error.
  host.line = line, host.blocks = block_count(), host.kernel = grid.kernel;
  // wait() leaves, and then reads `failures`. With a sequentially consistent fence between each
  // side's store and load, at least one of the two sees the other.
  __threadfence_system();
  host.failures = host.failures + 1;
  __threadfence_system();
  const bool is_watched = host.watchers != 0;
  __threadfence_system();  // A wait() that leaves early asks for a stop first.
  if (!is_watched && host.is_stopping == 0) return false;

  // The kernels that are queued behind this one start after it has ended, and so see these.
  unsigned most = 1 << 16;  // Another call of wait() may be changing the list.
  for (volatile host_control* each = host.first; each && --most; each = each->next) {
    each->is_stopping = 1;
    *static_cast<volatile unsigned*>(&each->control->stop) = stop_requested;
  }
  __threadfence_system();
  return true;
}

// Returns whether there was anything to say of `block`.
__device__ __forceinline__ bool print_status(const grid_arguments& grid, unsigned block) {
  volatile block_status& status = status_of(grid, block);
  const unsigned own_signature = status_of(grid, block_rank()).call.signature;
  const bool is_waiting = status.call.signature != 0;
  if (status.other_call.signature != 0) {
    printf("  block %u: its threads make different calls, at lines %u and %u\n", block,
           status.call.line, status.other_call.line);
  } else if (status.fault == block_fault::missing_threads) {
    printf("  block %u: %u threads have returned\n", block, status.missing_threads);
  } else if (status.fault == block_fault::array_not_shared) {
    printf("  block %u: its array is not in shared memory\n", block);
  } else if (are_in_conflict(own_signature, status.call.signature)) {
    printf("  block %u makes a different call, at line %u\n", block, status.call.line);
  } else if (is_waiting && status.partner >= 0 &&
             (block == block_rank() || unsigned(status.partner) >= block_count() ||
              status_of(grid, status.partner).call.signature == 0)) {
    printf("  block %u waits for block %d at line %u\n", block, status.partner, status.call.line);
  } else if (!is_waiting && is_of_whole_grid(own_signature)) {
    // In sync_with(), a block that nobody waits for may well have finished.
    printf("  block %u never came\n", block);
  } else {
    return false;
  }
  return true;
}

// A thread calls this after each of the three functions below. They are not [[noreturn]]
// themselves: ptxas takes such a call to fall through, and spills registers for the code that
// follows it.
[[noreturn]] __device__ __forceinline__ void exit_thread() {
  asm volatile("exit;");
  __builtin_unreachable();
}

// `own` is the outcome of this thread's own wait. It is `passed` for a thread that did not wait.
inline __device__ __noinline__ void finish_thread(grid_arguments grid, unsigned line, outcome own) {
  if (own != outcome::passed) note_early_end(grid);
  if (own != outcome::timed_out || report_to_host(grid, line)) return;

  printf("pycuda_coop: the barrier at line %u has timed out.\n", line);
  unsigned shown = 0;
#pragma unroll 1
  for (unsigned block = 0; block < block_count() && shown < 16; ++block) {
    shown += print_status(grid, block);
  }
  assert(!"a barrier has timed out. With pycuda_coop.wait(), the context would live on");
  __trap();
}

// The block's other threads then find this one missing, and report its call with their own.
inline __device__ __noinline__ void report_other_call(grid_control* control, barrier_call call) {
  block_status& status = in_global<block_status>(control + 1)[block_rank()];
  if (atomicCAS(&status.other_call.signature, 0, call.signature) == 0) {
    status.other_call.line = call.line;
  }
}

// Such a block never arrives. One of its threads waits, so that the report has all other blocks.
inline __device__ __noinline__ void report_faulty_block(grid_arguments grid, barrier_call call,
                                                        block_fault fault,
                                                        unsigned missing_threads) {
  block_status& status = in_global<block_status>(grid.control + 1)[block_rank()];
  if (atomicCAS(reinterpret_cast<unsigned*>(&status.fault), 0, unsigned(fault)) != 0) return;
  status.missing_threads = missing_threads;
  grid.timeout_ns = min(grid.timeout_ns, mistake_timeout_ns);
  wait_clock clock;
  barrier_timer timer(clock);
  outcome result = outcome::passed;
  // The timer's deadline ends this wait, after a second at most.
  for (poll_cap cap; result == outcome::passed; cap.count()) {
    const barrier_word barrier = load_relaxed(&grid.control->barrier);
    if (timer.is_due()) result = timer.look(grid, barrier, call, -1);
  }
  finish_thread(grid, call.line, result);
}

}  // namespace detail
}  // namespace pycuda_coop
