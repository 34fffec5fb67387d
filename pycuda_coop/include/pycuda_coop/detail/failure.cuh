// Private to grid.cuh: how threads end early, and how a failed barrier is reported.
#pragma once

#include <cassert>
#include <cstdio>

#include "deadline.cuh"

namespace pycuda_coop {
namespace detail {

// Of the problems of a batch that fail, only the first to come here is reported.
__device__ __forceinline__ bool claims_report(const grid_arguments& grid) {
  const unsigned own = problem_index(grid) + 1;
  const unsigned earlier = atomicCAS(&grid.control->failed_problem, 0, own);
  return earlier == 0 || earlier == own;
}

// In a batch whose problems have one block each, all problems share one status. Only the problem
// that is reported may write it.
__device__ __forceinline__ bool may_write_status(const grid_arguments& grid) {
  return grid.blocks != 1 || claims_report(grid);
}

// Returns false if no wait() is there to raise the error.
__device__ __forceinline__ bool report_to_host(const grid_arguments& grid, unsigned line) {
  volatile host_control& host = *grid.host;
  if (host.is_stopping != 0 && host.watchers == 0) return true;  // The host has raised an error.
  host.line = line, host.blocks = grid.blocks, host.kernel = grid.kernel;
  host.batch_index = grid.batch != 0 ? int(problem_index(grid)) : -1;
  host.problem_offset = problem_offset(grid);
  // A wait() that returns decrements `watchers` and then reads `failures`, and this thread does the
  // reverse. With a sequentially consistent fence between each side's store and load, at least one
  // of the two sees the other's store.
  __threadfence_system();
  host.failures = host.failures + 1;
  __threadfence_system();
  const bool is_watched = host.watchers != 0;
  __threadfence_system();  // A wait() that leaves early asks for a stop first.
  if (!is_watched && host.is_stopping == 0) return false;

  // Request a stop in every watched workspace of this stream. The kernels that are queued behind
  // this one start after it has ended, and so see the request.
  unsigned most = 1 << 16;  // Bounds the walk, since another wait() may be changing the list.
  for (volatile host_control* each = host.first; each && --most; each = each->next) {
    each->is_stopping = 1;
    *static_cast<volatile unsigned*>(&each->control->stop) = stop_requested;
  }
  __threadfence_system();
  return true;
}

// A line of the report. With one call of printf() for all, the kernel needs fewer registers.
struct remark {
  const char* format;  // Null if there is nothing to say. Its first number is the block.
  unsigned second;
  unsigned third;
};

__device__ __forceinline__ remark remark_on(volatile block_status* statuses, unsigned blocks,
                                            unsigned own, unsigned block) {
  volatile block_status& status = statuses[block];
  const unsigned own_signature = statuses[own].call.signature;
  const bool is_waiting = status.call.signature != 0;
  if (status.other_call.signature != 0) {
    return {"  block %u: its threads make different calls, at lines %u and %u\n", status.call.line,
            status.other_call.line};
  }
  if (status.fault == block_fault::missing_threads) {
    return {"  block %u: %u threads have returned\n", status.missing_threads};
  }
  if (status.fault == block_fault::array_not_shared) {
    return {"  block %u: its array is not in shared memory\n"};
  }
  if (status.fault == block_fault::no_such_rank) {
    return {"  block %u: the grid has no thread of the rank that broadcast() names\n"};
  }
  if (are_in_conflict(own_signature, status.call.signature)) {
    return {"  block %u makes a different call, at line %u\n", status.call.line};
  }
  if (is_waiting && status.partner >= 0 &&
      (block == own || unsigned(status.partner) >= blocks ||
       statuses[status.partner].call.signature == 0)) {
    return {"  block %u waits for block %d at line %u\n", unsigned(status.partner),
            status.call.line};
  }
  // In sync_with(), a block that nobody waits for may well have finished.
  return {!is_waiting && is_of_whole_grid(own_signature) ? "  block %u never came\n" : nullptr};
}

// A thread calls this after finish_thread(), report_other_call() or wait_with_fault(). Those are
// not [[noreturn]] themselves: ptxas takes such a call to fall through, and spills registers for
// the code that follows it.
[[noreturn]] __device__ __forceinline__ void exit_thread() {
  asm volatile("exit;");
  __builtin_unreachable();
}

// The fields of a Grid that the three functions below need. They are volatile, and so in local
// memory. If they were passed in registers, they would be loaded before each barrier, even when
// nothing fails.
class failure_site {
 public:
  __device__ __forceinline__ failure_site(const grid_arguments& grid)
      : control_(grid.control),
        host_(grid.host),
        kernel_(grid.kernel),
        blocks_(grid.blocks),
        batch_(grid.batch),
        first_problem_(grid.first_problem),
        problem_bytes_(grid.problem_bytes),
        has_other_barriers_(grid.has_other_barriers) {}

  __device__ __forceinline__ grid_arguments grid() const {
    grid_arguments grid{};
    grid.control = control_;
    grid.host = host_;
    grid.kernel = kernel_;
    grid.blocks = blocks_;
    grid.batch = batch_;
    grid.first_problem = first_problem_;
    grid.problem_bytes = problem_bytes_;
    grid.has_other_barriers = has_other_barriers_;
    return grid;
  }

 private:
  grid_control* volatile control_;
  host_control* volatile host_;
  volatile unsigned kernel_;
  volatile unsigned blocks_;
  volatile unsigned batch_;
  volatile unsigned first_problem_;
  volatile unsigned problem_bytes_;
  volatile bool has_other_barriers_;
};

// `own` is the outcome of this thread's own wait. It is `passed` for a thread that did not wait.
inline __device__ __noinline__ void finish_thread(const failure_site& site, unsigned line,
                                                  outcome own) {
  const grid_arguments grid = site.grid();
  if (own != outcome::passed) note_early_end(grid);
  if (own != outcome::timed_out || !claims_report(grid) || report_to_host(grid, line)) return;

  // Only these live across the calls of printf(), where each takes one of the kernel's registers.
  volatile block_status* const statuses = &status_of(grid, 0);
  const unsigned blocks = grid.blocks;
  const unsigned own_rank = not_hoisted(block_rank(grid));
  printf(grid.batch != 0 ? "pycuda_coop: the barrier at line %u has timed out in problem %u.\n"
                         : "pycuda_coop: the barrier at line %u has timed out.\n",
         line, problem_index(grid));
  unsigned shown = 0;
#pragma unroll 1
  for (unsigned block = 0; block < blocks && shown < 16; ++block) {
    const remark said = remark_on(statuses, blocks, own_rank, block);
    if (said.format == nullptr) continue;
    printf(said.format, block, said.second, said.third);
    ++shown;
  }
  assert(!"a barrier has timed out. With pycuda_coop.wait(), the context would live on");
  __trap();
}

// For a thread whose call differs from its block's, and which exits next. The block's other threads
// then find it missing, and report its call with their own.
inline __device__ __noinline__ void report_other_call(const failure_site& site, barrier_call call) {
  const grid_arguments grid = site.grid();
  if (!may_write_status(grid)) return;
  block_status& status = in_global<block_status>(control_of(grid) + 1)[block_rank(grid)];
  if (atomicCAS(&status.other_call.signature, 0, call.signature) == 0) {
    status.other_call.line = call.line;
  }
}

// A block with a fault never arrives. One of its threads waits for the deadline before it reports,
// so that all other blocks have written their status by then.
inline __device__ __noinline__ void wait_with_fault(const failure_site& site, unsigned timeout_ns,
                                                    barrier_call call, block_fault fault,
                                                    unsigned missing_threads) {
  grid_arguments grid = site.grid();
  if (!may_write_status(grid)) return;
  block_status& status = in_global<block_status>(control_of(grid) + 1)[block_rank(grid)];
  if (atomicCAS(reinterpret_cast<unsigned*>(&status.fault), 0, unsigned(fault)) != 0) return;
  status.missing_threads = missing_threads;
  grid.timeout_ns = timeout_ns;
  wait_clock clock;
  barrier_timer timer(clock);
  outcome result = outcome::passed;
  // The timer's deadline ends this wait, after a second at most.
  for (poll_cap cap; result == outcome::passed; cap.count()) {
    const barrier_word barrier = load_relaxed(&control_of(grid)->barrier);
    if (timer.is_due()) result = timer.check_deadline(grid, barrier, call, -1);
  }
  finish_thread(site, call.line, result);
}

__device__ __forceinline__ void report_faulty_block(const grid_arguments& grid, barrier_call call,
                                                    block_fault fault, unsigned missing_threads) {
  wait_with_fault(grid, min(grid.timeout_ns, mismatch_timeout_ns), call, fault, missing_threads);
}

}  // namespace detail
}  // namespace pycuda_coop
