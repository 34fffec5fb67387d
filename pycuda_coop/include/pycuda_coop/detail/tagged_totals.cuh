// Private to grid.cuh: a reduction of numbers whose totals travel while its barrier is under way.
//
// The barrier does not order them. So each goes with the barrier's number, in one 128-bit store,
// and readers wait for that number. In the PTX memory model, relaxed accesses of one scope and size
// are morally strong, so a load sees all of such a store or none of it.
//
// The number has 45 bits, and is reset only together with the totals. It recurs only after an
// abort, when no result is used. The two phases have slots of their own: a block writes one again
// only behind the next barrier, to which every reader comes after it has read.
#pragma once

#include <type_traits>

#include "barrier.cuh"
#include "operators.cuh"

namespace pycuda_coop {
namespace detail {

// Any other operator might never return, or read memory that only the barrier orders. An older nvcc
// has no atomic 128-bit loads.
template <class T, class Op>
constexpr bool can_tag = std::is_arithmetic<T>::value && sizeof(T) <= sizeof(tagged_total::value) &&
                         std::is_base_of<built_in_operator, Op>::value && nvcc_version >= 12040;

// The blocks' totals at the coming barrier.
template <class T>
class tagged_totals {
 public:
  // The tag is never 0, which a new slot holds.
  __device__ __forceinline__ explicit tagged_totals(const grid_arguments& grid)
      : control_(grid.control), slots_(grid.totals), tag_(known_word() | (phase_bit - 1)) {}

  __device__ __forceinline__ void write(T total) const {
    unsigned long long value = 0;
    memcpy(&value, &total, sizeof(T));
    asm volatile(
        "{ .reg .b128 both; mov.b128 both, {%1, %2}; st.relaxed.gpu.global.b128 [%0], both; }"
        :
        : "l"(slot(not_hoisted(block_rank()))), "l"(value), "l"(tag_)
        : "memory");
  }

  // Returns false after an abort. The deadline of the block's first thread ends this wait: that
  // thread aborts unless all blocks arrive with this very call, and each that does writes its
  // total.
  __device__ __forceinline__ bool await(unsigned block, T& total) const {
    poll_cap cap;
    // The whole warp leaves together. Lanes that left one by one would make its shuffles slow.
#pragma unroll 1
    for (unsigned polls = 1; !__all_sync(whole_warp::mask, read(block, total)); ++polls) {
      cap.count();
      if (polls % 64 != 0) continue;
      if (__any_sync(whole_warp::mask, load_relaxed(&control_->barrier) & aborted)) return false;
    }
    return true;
  }

 private:
  __device__ __forceinline__ tagged_total* slot(unsigned block) const {
    return slots_ + total_index(block, phase_of(tag_));
  }

  // Returns whether it is of this barrier.
  __device__ __forceinline__ bool read(unsigned block, T& total) const {
    tagged_total found;
    asm volatile(
        "{ .reg .b128 both; ld.relaxed.gpu.global.b128 both, [%2]; mov.b128 {%0, %1}, both; }"
        : "=l"(found.value), "=l"(found.tag)
        : "l"(slot(block))
        : "memory");
    memcpy(&total, &found.value, sizeof(T));
    return found.tag == tag_;
  }

  grid_control* control_;
  tagged_total* slots_;
  barrier_word tag_;
};

// Calls share them by type.
template <class T>
__device__ __forceinline__ auto& group_values() {
  __shared__ T values[groups_in(most_ungrouped_blocks)];
  return values;
}

// The first warp is left to the barrier. The last writes `block_total()`, which its lane 0 gets,
// and all but the first combine the totals of 32 blocks each.
template <class T, class BlockTotal, class Op>
__device__ __forceinline__ T reduce_during_barrier(const grid_arguments& grid,
                                                   block_of_whole_warps block,
                                                   BlockTotal block_total, Op& op,
                                                   barrier_call call) {
  static_assert(group_blocks == warp_size);
  auto& of_group = group_values<T>();
  const tagged_totals<T> totals(grid);
  const whole_warp warp = block.warp();
  const unsigned groups = groups_in(not_hoisted(block_count()));
  enter_barrier(grid, call);
  outcome result = outcome::passed;
  if (block.rank < warp_size) {
    if (warp.lane == 0) result = await(grid, arrive(grid, grid.arrival, call), call);
  } else {
    if (block.rank / warp_size == block.warps() - 1) {
      const T total = block_total();
      if (warp.lane == 0) totals.write(total);
    }
    // Polls that come before the stores would delay them.
    if (block.rank / warp_size <= groups) __nanosleep(300);
#pragma unroll 1
    for (unsigned group = block.rank / warp_size - 1; group < groups; group += block.warps() - 1) {
      const unsigned other = group * group_blocks + warp.lane;
      T total;
      if (!totals.await(min(other, block_count() - 1), total)) {
        result = outcome::ended;
        break;
      }
      total = reduce(warp, total, op, [&](unsigned step) { return other + step < block_count(); });
      if (warp.lane == 0) of_group[group] = total;
    }
  }
  leave_barrier(grid, call, result);
  T total = of_group[0];
  // Four groups at a time, so that their loads overlap.
  static_assert((groups_in(most_ungrouped_blocks) - 1) % 4 == 0);
#pragma unroll
  for (unsigned group = 1; group < groups_in(most_ungrouped_blocks); group += 4) {
    if (group >= groups) break;
#pragma unroll
    for (unsigned i = group; i < group + 4; ++i) {
      const T next = of_group[i];
      if (i < groups) total = op(total, next);
    }
  }
  return total;
}

}  // namespace detail
}  // namespace pycuda_coop
