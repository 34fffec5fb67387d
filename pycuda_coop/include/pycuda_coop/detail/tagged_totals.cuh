// Private: a reduction of numbers whose totals travel while its barrier is under way.
//
// The barrier does not order the totals. So each total is written together with a tag, the
// barrier's number, in one 128-bit store, and readers poll until they see that tag. In the PTX
// memory model, relaxed accesses of one scope and size are morally strong, so a load sees all of
// such a store or none of it.
//
// Each of the two phases has its own slots. So a block writes a slot again only after the next
// barrier, at which every reader arrives after it has read.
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

// Totals at the coming barrier.
template <class T, class Barrier>
class tagged_totals {
 public:
  // The tag is never 0, which a new slot holds.
  __device__ __forceinline__ tagged_totals(tagged_total* slots, unsigned long long tag)
      : slots_(slots), tag_(tag) {}

  __device__ __forceinline__ void write(unsigned index, T total) const {
    unsigned long long value = 0;
    memcpy(&value, &total, sizeof(T));
    asm volatile(
        "{ .reg .b128 both; mov.b128 both, {%1, %2}; st.relaxed.gpu.global.b128 [%0], both; }"
        :
        : "l"(slot(index)), "l"(value), "l"(tag_)
        : "memory");
  }

  // Returns false once `gives_up(polls)`, which must be the same in the whole warp.
  template <class GivesUp>
  __device__ __forceinline__ bool await(unsigned index, T& total, GivesUp gives_up) const {
    poll_cap cap;
    const tagged_total* const place = slot(index);
    // The whole warp leaves together. Lanes that left one by one would make its shuffles slow.
#pragma unroll 1
    for (unsigned polls = 1; !__all_sync(whole_warp::mask, read(place, total)); ++polls) {
      cap.count();
      if (polls % 64 == 0 && gives_up(polls)) return false;
    }
    return true;
  }

 private:
  __device__ __forceinline__ tagged_total* slot(unsigned index) const {
    return slots_ + total_index(index, Barrier::phase_in(tag_));
  }

  // Returns whether the slot holds a total of this barrier.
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

  tagged_total* slots_;
  unsigned long long tag_;
};

// Shared memory for the total of each 32 slots. All calls with the same T use the same array.
template <class T>
__device__ __forceinline__ auto& group_values() {
  __shared__ T values[groups_in(most_ungrouped_blocks)];
  return values;
}

// The first warp only runs the barrier. The last warp calls `block_total()`, whose result is in
// lane 0, and publishes it. All warps but the first then combine 32 published totals at a time. On
// a large grid, those are the totals of groups, which the last warp of each group's first block
// combines from the totals of the group's blocks.
template <class T, class Barrier, class BlockTotal, class Op>
__device__ __forceinline__ T reduce_during_barrier(const Barrier& barrier, unsigned long long tag,
                                                   block_of_whole_warps block,
                                                   BlockTotal block_total, Op& op) {
  static_assert(group_blocks == warp_size);
  auto& of_group = group_values<T>();
  using Totals = tagged_totals<T, Barrier>;
  const whole_warp warp = block.warp();
  const unsigned blocks = not_hoisted(barrier.blocks());
  const bool is_grouped = Barrier::tags_any_grid && blocks > most_ungrouped_blocks;
  const unsigned count = is_grouped ? groups_in(blocks) : blocks;
  const unsigned groups = groups_in(count);
  const bool is_last_warp = block.rank / warp_size == block.warps() - 1;
  const auto of_grid = [&] { return Totals(barrier.tagged_slots(), tag); };
  const auto of_members = [&](unsigned member) {
    char* const counter = barrier.group_counters() + member / group_blocks * Barrier::group_bytes;
    return Totals(reinterpret_cast<tagged_total*>(counter + group_spacing), tag);
  };
  // Lane 0 gets min(left, 32) totals from `first` on, combined. Returns false if it gives up.
  const auto combine = [&](Totals totals, unsigned first, unsigned left, T& total, auto gives_up) {
    if (!totals.await(first + min(warp.lane, left - 1), total, gives_up)) return false;
    total = reduce(warp, total, op, [&](unsigned step) { return warp.lane + step < left; });
    return true;
  };
  const auto publish = [&] {
    if (is_last_warp) {
      const T total = block_total();
      const unsigned own = not_hoisted(barrier.block());
      const Totals totals = of_grid();  // tagged_slots() checks the workspace, even if grouped.
      if (warp.lane == 0 && is_grouped) of_members(own).write(own % group_blocks, total);
      if (warp.lane == 0 && !is_grouped) totals.write(own, total);
    }
    // Polls that come before the stores would delay them.
    if (block.rank / warp_size <= groups) __nanosleep(is_grouped ? 600 : 300);
  };
  const auto collect = [&](auto gives_up) {
    T total;
    if (is_grouped && is_last_warp && not_hoisted(barrier.block()) % group_blocks == 0) {
      const unsigned own = not_hoisted(barrier.block());
      if (!combine(of_members(own), 0, blocks - own, total, gives_up)) return false;
      if (warp.lane == 0) of_grid().write(own / group_blocks, total);
    }
#pragma unroll 1
    for (unsigned group = block.rank / warp_size - 1; group < groups; group += block.warps() - 1) {
      const unsigned first = group * group_blocks;
      if (!combine(of_grid(), first, count - first, total, gives_up)) return false;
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
