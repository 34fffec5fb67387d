// Private to grid.cuh: the barriers of a Grid, as collectives.cuh needs them.
#pragma once

#include <type_traits>

#include "barrier.cuh"
#include "operators.cuh"

namespace pycuda_coop {
namespace detail {

// A Grid of one block calls this before each collective. On a stop, the first thread exits. The
// other threads find it missing at the next block barrier, then see the stop request, and exit too.
// Returns the thread's rank, which grid.arrival caches below the time of the last check.
__device__ __forceinline__ unsigned check_stop_of_one_block(const grid_arguments& grid) {
  constexpr unsigned rank_bits = 0x3ff;
  unsigned tick;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(tick));
  tick |= 0xfffff;  // About half a millisecond.
  if (__builtin_expect(tick != (grid.arrival | rank_bits), false)) {
    const unsigned rank = not_hoisted(rank_in_block());
    grid.arrival = tick - rank_bits + rank;
    if (rank == 0 && is_stop_requested(grid)) {
      note_early_end(grid);
      exit_thread();
    }
  }
  return grid.arrival & rank_bits;
}

class grid_barrier {
 public:
  // Whether `Op` may run while the barrier is under way, as in tagged_totals.cuh. A user's operator
  // might never return, or read memory that only the barrier orders.
  template <class Op>
  static constexpr bool may_run_during_barrier = std::is_base_of<built_in_operator, Op>::value;
  // Beyond most_ungrouped_blocks, a Grid uses no tagged totals. It uses the groups' counters, which
  // also let one block arrive for a whole group.
  static constexpr bool tags_any_grid = false;
  static constexpr bool has_one_block_path = true;
  static constexpr unsigned group_bytes = group_spacing;

  __device__ grid_barrier(const grid_arguments& grid, barrier_call call)
      : grid_(grid), call_(call) {}

  __device__ unsigned blocks() const { return not_hoisted(grid_.blocks); }
  __device__ bool is_one_block() const { return grid_.blocks == 1; }
  __device__ unsigned block() const { return block_rank(grid_); }

  // The tag is the barrier's number, which has 45 bits. A stale total cannot match it, since the
  // number is reset only when the totals are zeroed too. A number recurs only after an abort, when
  // no result is used.
  __device__ barrier_word tag() const { return word_before_barrier() | (phase_bit - 1); }
  static __device__ unsigned phase_in(barrier_word tag) { return phase_of(tag); }
  __device__ unsigned signature() const { return call_.signature; }
  __device__ tagged_total* tagged_slots() const { return of_own_problem(grid_, grid_.totals); }
  template <class T>
  __device__ T* slots(unsigned of_phase) const {
    PYCUDA_COOP_NEEDS("slots", sizeof(T));
    return in_global<T>(of_own_problem(grid_, grid_.values) + of_phase * grid_.half_bytes);
  }
  __device__ char* group_counters() const {
    return reinterpret_cast<char*>(control_of(grid_) + 1) + groups_offset(blocks());
  }

  __device__ __forceinline__ void begin() const {
    prepare_barrier(grid_);
    begin_call(grid_, call_);
  }
  // In place of begin() and enter(), for one block. `work` gets the thread's rank.
  template <class Work>
  __device__ __forceinline__ unsigned enter_one_block(Work work) const {
    const unsigned rank = check_stop_of_one_block(grid_);
    begin_call(grid_, call_);
    work(rank);
    enter_barrier(grid_, call_);
    return rank;
  }
  // With more than one block, the grid barrier itself checks for a stop.
  __device__ __forceinline__ void check_stop() const {
    if (is_one_block()) check_stop_of_one_block(grid_);
  }
  __device__ __forceinline__ void enter(bool /*is_before_meet_during*/ = false) const {
    enter_barrier(grid_, call_);
  }
  __device__ unsigned own_arrival() const { return grid_.arrival; }
  __device__ unsigned arrival_for(unsigned first, unsigned count) const {
    return arrival_of(grid_, first, count);
  }
  __device__ __forceinline__ outcome meet_by_thread(unsigned arrival) const {
    return await(grid_, arrival != 0 ? arrive(grid_, arrival, call_) : 0, call_);
  }
  __device__ void meet_by_block() const {}
  __device__ __forceinline__ void leave(outcome own) const { leave_barrier(grid_, call_, own); }

  // `collect` needs no deadline of its own. If all blocks arrive with this same call, each of them
  // writes its total. Otherwise a block's first thread aborts the barrier at its deadline, and
  // `collect` sees the abort.
  template <class Publish, class Collect>
  __device__ __forceinline__ void meet_during(unsigned rank, Publish publish,
                                              Collect collect) const {
    const auto is_aborted = [&](unsigned) {
      return __any_sync(whole_warp::mask, load_relaxed(&control_of(grid_)->barrier) & aborted);
    };
    outcome result = outcome::passed;
    if (rank < warp_size) {
      if (rank == 0) result = await(grid_, arrive(grid_, grid_.arrival, call_), call_);
    } else {
      publish();
      if (!collect(is_aborted)) result = outcome::ended;
    }
    leave(result);
  }

 private:
  const grid_arguments& grid_;
  barrier_call call_;
};

__device__ __forceinline__ void sync_grid(const grid_arguments& grid, barrier_call call) {
  if (grid.blocks == 1) {
    check_stop_of_one_block(grid);
    return enter_barrier(grid, call);
  }
  prepare_barrier(grid);
  enter_barrier(grid, call);
  // Only one thread waits here, so it passes its outcome on in shared memory, which is faster than
  // the vote in leave_barrier(). The next call writes it only behind its own enter_barrier().
  __shared__ outcome of_block;
  const bool waits = grid.arrival != no_arrival;
  if (waits) of_block = await(grid, arrive(grid, grid.arrival, call), call);
  sync_block();
  if (__builtin_expect(of_block != outcome::passed, false)) {
    finish_thread(grid, call.line, waits ? of_block : outcome::passed);
    exit_thread();
  }
}

}  // namespace detail
}  // namespace pycuda_coop
