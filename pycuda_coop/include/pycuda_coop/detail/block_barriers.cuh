// Private to grid.cuh: the barriers of a block that frame each collective.
//
// They need no deadline, because no mix of calls can leave threads waiting at different ones:
// 1. Every collective starts with the same counting barrier, before any shuffle. So all threads
//    that have not exited meet there, whatever each has called.
// 2. Only the threads in sync() are counted there. The others announce their call in shared memory.
// 3. A thread whose call differs from the one that has won exits: sync() wins, or else the call
//    that was announced last. A barrier or a shuffle does not wait for a thread that has exited.
// 4. The winners find those threads missing from a count, and report both calls.
//
// __syncthreads() would not do, since it needs all lanes of a warp at the same instruction.
#pragma once

#include "failure.cuh"

// Declares an unused register, whose name the launcher finds in the PTX and sizes the workspace by.
// A PTX comment would not do, since a fatbin's PTX has no comments.
#define PYCUDA_COOP_NEEDS(what, bytes) \
  asm volatile("{ .reg .pred pycuda_coop_needs_" what "_%0; }" ::"n"(bytes))

namespace pycuda_coop {
namespace detail {

enum class vote { count, any };

template <vote kind>
__device__ __forceinline__ unsigned vote_at_barrier(bool own) {
  unsigned result;
  if constexpr (kind == vote::count) {
    asm volatile(
        "{ .reg .pred flag;\n"
        "setp.ne.u32 flag, %1, 0;\n"
        "barrier.red.popc.u32 %0, 0, flag; }"
        : "=r"(result)
        : "r"(unsigned{own})
        : "memory");
  } else {
    asm volatile(
        "{ .reg .pred flag;\n"
        "setp.ne.u32 flag, %1, 0;\n"
        "barrier.red.or.pred flag, 0, flag;\n"
        "selp.u32 %0, 1, 0, flag; }"
        : "=r"(result)
        : "r"(unsigned{own})
        : "memory");
  }
  return result;
}

template <vote kind>
__device__ __noinline__ unsigned vote_in_split_warp(bool own) {
  return vote_at_barrier<kind>(own);
}

// The parts of a diverged warp must meet at the same barrier instruction, so they call one function
// that is not inlined. With two instructions, ptxas may give the result two registers, and the GPU
// writes only one of them.
template <vote kind>
__device__ __forceinline__ unsigned sync_block_and_vote(bool own) {
  if (__builtin_expect(__activemask() == whole_warp::mask, true)) return vote_at_barrier<kind>(own);
  const unsigned result = vote_in_split_warp<kind>(own);
  // An H100 faults if one part enters that function again before the other has left it.
  sync_lanes(whole_warp{});
  return result;
}

__device__ __forceinline__ unsigned sync_block_count(bool own) {
  return sync_block_and_vote<vote::count>(own);
}

__device__ __forceinline__ bool sync_block_any(bool own) {
  return sync_block_and_vote<vote::any>(own) != 0;
}

// The first barrier of each collective but sync(). Returns whether this thread's call has won.
// `extra` is what must be the same in this block, beyond the call's signature.
__device__ __forceinline__ bool announce_call(barrier_call call, unsigned extra = 0) {
  // All threads store their signature, and one store wins. The next call cannot overwrite it before
  // all threads have read it, since another block barrier lies in between.
  __shared__ volatile unsigned announced;
  announced = call.signature + extra;
  const unsigned threads_in_sync = sync_block_count(false);
  return (threads_in_sync | (announced ^ (call.signature + extra))) == 0;
}

__device__ __forceinline__ void exit_unless(bool has_won, const grid_arguments& grid,
                                            barrier_call call) {
  if (__builtin_expect(!has_won, false)) {
    report_other_call(grid, call);
    exit_thread();
  }
}

__device__ __forceinline__ void begin_call(const grid_arguments& grid, barrier_call call,
                                           unsigned extra = 0) {
  exit_unless(announce_call(call, extra), grid, call);
}

// Each grid barrier lies between two block barriers, such as enter_barrier() and leave_barrier().
// sync() announces no call, so enter_barrier() is its first barrier.
__device__ __forceinline__ void enter_barrier(const grid_arguments& grid, barrier_call call) {
  PYCUDA_COOP_NEEDS("barriers", 1);
  const unsigned missing = threads_in_block() - sync_block_count(true);
  if (__builtin_expect(missing != 0, false)) {
    report_faulty_block(grid, call, block_fault::missing_threads, missing);
    exit_thread();
  }
}

__device__ __forceinline__ void leave_barrier(const grid_arguments& grid, barrier_call call,
                                              outcome own) {
  if (__builtin_expect(sync_block_any(own != outcome::passed), false)) {
    finish_thread(grid, call.line, own);
    exit_thread();
  }
}

}  // namespace detail
}  // namespace pycuda_coop
