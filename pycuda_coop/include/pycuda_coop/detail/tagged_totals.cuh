// Private: a reduction of numbers whose totals travel while its barrier is under way.
//
// The barrier does not order them. So each goes with the barrier's number, in one 128-bit store,
// and readers wait for that number. In the PTX memory model, relaxed accesses of one scope and size
// are morally strong, so a load sees all of such a store or none of it.
//
// The two phases have slots of their own: a block writes one again only behind the next barrier, to
// which every reader comes after it has read.
#pragma once

#include <type_traits>

#include "basics.cuh"

namespace pycuda_coop {
namespace detail {

// An older nvcc or device has no atomic 128-bit loads.
#if __CUDA_ARCH__ >= 700
constexpr bool has_wide_atomics = nvcc_version >= 12040;
#else
constexpr bool has_wide_atomics = false;
#endif
template <class T>
constexpr bool can_tag =
    has_wide_atomics && std::is_arithmetic<T>::value && sizeof(T) <= sizeof(tagged_total::value);

// The blocks' totals at the coming barrier.
template <class T, class Barrier>
class tagged_totals {
 public:
  // The tag is never 0, which a new slot holds.
  __device__ __forceinline__ tagged_totals(const Barrier& barrier, unsigned long long tag)
      : barrier_(barrier), tag_(tag) {}

  __device__ __forceinline__ void write(T total) const {
    unsigned long long value = 0;
    memcpy(&value, &total, sizeof(T));
    asm volatile(
        "{ .reg .b128 both; mov.b128 both, {%1, %2}; st.relaxed.gpu.global.b128 [%0], both; }"
        :
        : "l"(slot(not_hoisted(barrier_.block()))), "l"(value), "l"(tag_)
        : "memory");
  }

  // Returns false once `gives_up(polls)`, which must be the same in the whole warp.
  template <class GivesUp>
  __device__ __forceinline__ bool await(unsigned block, T& total, GivesUp gives_up) const {
    poll_cap cap;
    const tagged_total* const place = slot(block);
    // The whole warp leaves together. Lanes that left one by one would make its shuffles slow.
#pragma unroll 1
    for (unsigned polls = 1; !__all_sync(whole_warp::mask, read(place, total)); ++polls) {
      cap.count();
      if (polls % 64 == 0 && gives_up(polls)) return false;
    }
    return true;
  }

 private:
  __device__ __forceinline__ tagged_total* slot(unsigned block) const {
    return barrier_.tagged_slots() + total_index(block, Barrier::phase_in(tag_));
  }

  // Returns whether it is of this barrier.
  __device__ __forceinline__ bool read(const tagged_total* place, T& total) const {
    tagged_total found;
    asm volatile(
        "{ .reg .b128 both; ld.relaxed.gpu.global.b128 both, [%2]; mov.b128 {%0, %1}, both; }"
        : "=l"(found.value), "=l"(found.tag)
        : "l"(place)
        : "memory");
    memcpy(&total, &found.value, sizeof(T));
    return found.tag == tag_;
  }

  const Barrier& barrier_;
  unsigned long long tag_;
};

// Calls share them by type.
template <class T>
__device__ __forceinline__ auto& group_values() {
  __shared__ T values[groups_in(most_ungrouped_blocks)];
  return values;
}

// The first warp is left to the barrier. The last writes `block_total()`, which its lane 0 gets,
// and all but the first combine the totals of 32 blocks each.
template <class T, class Barrier, class BlockTotal, class Op>
__device__ __forceinline__ T reduce_during_barrier(const Barrier& barrier, unsigned long long tag,
                                                   block_of_whole_warps block,
                                                   BlockTotal block_total, Op& op) {
  static_assert(group_blocks == warp_size);
  auto& of_group = group_values<T>();
  const tagged_totals<T, Barrier> totals(barrier, tag);
  const whole_warp warp = block.warp();
  const unsigned groups = groups_in(not_hoisted(barrier.blocks()));
  const auto publish = [&] {
    if (block.rank / warp_size == block.warps() - 1) {
      const T total = block_total();
      if (warp.lane == 0) totals.write(total);
    }
    // Polls that come before the stores would delay them.
    if (block.rank / warp_size <= groups) __nanosleep(300);
  };
  const auto collect = [&](auto gives_up) {
#pragma unroll 1
    for (unsigned group = block.rank / warp_size - 1; group < groups; group += block.warps() - 1) {
      const unsigned other = group * group_blocks + warp.lane;
      T total;
      if (!totals.await(min(other, barrier.blocks() - 1), total, gives_up)) return false;
      total =
          reduce(warp, total, op, [&](unsigned step) { return other + step < barrier.blocks(); });
      if (warp.lane == 0) of_group[group] = total;
    }
    return true;
  };
  barrier.meet_during(block.rank, publish, collect);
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
