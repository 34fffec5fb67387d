// Private to grid.cuh: a reduction whose totals travel while its barrier is under way.
//
// The barrier does not order them. So each part of a total goes with the barrier's number, in one
// 128-bit store, and readers wait for that number. In the PTX memory model, relaxed accesses of
// one scope and size are morally strong, so a load sees all of such a store or none of it.
//
// The number has 45 bits, and is reset only together with the totals, so an old total cannot pass
// for a new one. The two phases have slots of their own. A block writes one again only behind the
// next barrier, to which every reader comes after it has read.
#pragma once

#include "barrier.cuh"

namespace pycuda_coop {
namespace detail {

template <class T>
constexpr unsigned tagged_words_in = (sizeof(T) + 7) / 8;

// An older nvcc has no atomic 128-bit loads.
template <class T>
constexpr bool can_tag = nvcc_version >= 12040 && tagged_words_in<T> <= most_tagged_words;

// The blocks' totals at the coming barrier.
template <class T>
class tagged_totals {
 public:
  __device__ __forceinline__ explicit tagged_totals(const grid_arguments& grid)
      : grid_(grid), tag_(tag_of(known_word())) {}

  __device__ __forceinline__ void write(const T& total) const {
    unsigned long long parts[words] = {};
    memcpy(parts, &total, sizeof(T));
#pragma unroll
    for (unsigned i = 0; i < words; ++i) {
      asm volatile(
          "{ .reg .b128 both; mov.b128 both, {%1, %2}; st.relaxed.gpu.global.b128 [%0], both; }"
          :
          : "l"(slot(not_hoisted(block_rank()), i)), "l"(parts[i]), "l"(tag_)
          : "memory");
    }
  }

  __device__ __forceinline__ outcome await(unsigned block, T& total, unsigned line) const {
    wait_clock clock;
    patience waiting(clock);
#pragma unroll 1
    while (!read(block, total)) {
      if (__builtin_expect(!waiting.is_due(), true)) continue;
      const barrier_word now = load_relaxed(&grid_.control->barrier);
      if (now & aborted) return outcome::ended;
      // The first thread keeps the deadline until all blocks have arrived. After that, one can
      // still be stuck in the operator, and must not count as waiting.
      if (tag_of(now) == tag_ || block == not_hoisted(block_rank())) {
        waiting.restart();
      } else if (const outcome result = waiting.look(grid_, now, line, -1);
                 result != outcome::passed) {
        return result;
      }
    }
    waiting.succeed(grid_);
    return outcome::passed;
  }

 private:
  static constexpr unsigned words = tagged_words_in<T>;

  // It is never 0, which a new slot holds.
  static __device__ barrier_word tag_of(barrier_word word) { return word | (phase_bit - 1); }

  __device__ __forceinline__ tagged_word* slot(unsigned block, unsigned word) const {
    return &grid_.control->totals[phase_of(tag_)][word][block];
  }

  // Returns whether all parts are of this barrier.
  __device__ __forceinline__ bool read(unsigned block, T& total) const {
    unsigned long long parts[words];
    bool is_new = true;
#pragma unroll
    for (unsigned i = 0; i < words; ++i) {
      barrier_word tag;
      asm volatile(
          "{ .reg .b128 both; ld.relaxed.gpu.global.b128 both, [%2]; mov.b128 {%0, %1}, both; }"
          : "=l"(parts[i]), "=l"(tag)
          : "l"(slot(block, i))
          : "memory");
      is_new &= tag == tag_;
    }
    memcpy(&total, parts, sizeof(T));
    return is_new;
  }

  const grid_arguments& grid_;
  barrier_word tag_;
};

// Calls share them by type.
template <class T>
__device__ __forceinline__ auto& group_values() {
  __shared__ storage<T, groups_in(most_ungrouped_blocks)> values;
  return values;
}

// The first warp is left to the barrier. The last writes `block_total()`, which its lane 0 gets,
// and all but the first combine the totals of 32 blocks each.
template <class T, class BlockTotal, class Op>
__device__ __forceinline__ T reduce_during_barrier(const grid_arguments& grid,
                                                   block_of_whole_warps block,
                                                   BlockTotal block_total, Op& op, unsigned line) {
  static_assert(group_blocks == warp_size);
  auto& of_group = group_values<T>();
  const tagged_totals<T> totals(grid);
  const whole_warp warp = block.warp();
  const unsigned groups = groups_in(not_hoisted(block_count()));
  enter_barrier(grid, line);
  outcome result = outcome::passed;
  if (block.rank < warp_size) {
    if (warp.lane == 0) result = await(grid, arrive(grid, grid.arrival), line);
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
      storage<T> total;
      result = totals.await(min(other, block_count() - 1), total[0], line);
      if (__any_sync(warp.mask, result != outcome::passed)) break;
      const T sum =
          reduce(warp, total[0], op, [&](unsigned step) { return other + step < block_count(); });
      if (warp.lane == 0) of_group[group] = sum;
    }
  }
  leave_barrier(grid, line, result);
  T sum = of_group[0];
#pragma unroll 1
  for (unsigned group = 1; group < groups; ++group) sum = op(sum, of_group[group]);
  return sum;
}

}  // namespace detail
}  // namespace pycuda_coop
