// Private: reductions and scans, over any barrier of a grid.
//
// A block writes its total to a slot before it arrives, and reads the other blocks' totals after
// the barrier, which orders the writes before the reads. Successive barriers use the two halves of
// the slots in turn. So a half is written again only after the next barrier, at which every reader
// arrives after it has read. On most grids, reductions of numbers take the faster way of
// tagged_totals.cuh.
//
// A Barrier is one call's grid_barrier or groups_barrier. It has the workspace, and these steps:
// 1. begin(), before any shuffle. All threads take this step, and all others except step 3.
// 2. check_stop(), where the grid may have one block, and enter(), a barrier of the block.
// 3. meet_by_thread(), in the block's first thread, and then
// 4. meet_by_block(). One of these two is the barrier of the grid, and the other does nothing.
// 5. leave(), a barrier of the block.
// meet_during() is steps 3 to 5, with work for all warps but the first. With a grid_barrier, a
// grid of one block skips steps 3 and 4.
#pragma once

#include <type_traits>

#include "tagged_totals.cuh"

namespace pycuda_coop {
namespace detail {

// Shared memory for one value of each warp, and the block's total. All calls with the same T use
// the same array.
template <class T>
__device__ __forceinline__ auto& block_values() {
  __shared__ storage<T, warp_size + 1> values;
  return values;
}

template <class T, class Use>
__device__ __forceinline__ T with_block_for(Use use) {
  if constexpr (is_large<T>) {
    return use(any_block{rank_in_block()});
  } else {
    return with_own_block(use);
  }
}

// Lane 0 gets the `count` values, `stride` apart, combined in order. `count` is at least 1.
template <bool is_dense = true, class Warp, class T, class Op>
__device__ __forceinline__ T gather(Warp warp, const T* values, unsigned count, Op& op,
                                    unsigned stride = 1) {
  constexpr unsigned batch = sizeof(T) <= 16 ? 4 : 1;  // Loads in flight, besides the first.
  const unsigned share = (count + warp.lanes - 1) / warp.lanes;
  const unsigned first = warp.lane * share;
  const unsigned end = min(first + share, count);
  T result = values[min(first, count - 1) * stride];
#pragma unroll 1
  for (unsigned next = first + 1; next < (is_dense ? end : first + share); next += batch) {
    storage<T, batch> loaded;
#pragma unroll
    for (unsigned i = 0; i < batch; ++i) loaded[i] = values[min(next + i, count - 1) * stride];
    // Without this warp barrier, the compiler would move each load down to its use, where it would
    // wait for the load before. Dense values come from L1, where that wait costs less than the
    // registers for a whole batch.
    if (!is_dense) sync_lanes(warp);
#pragma unroll
    for (unsigned i = 0; i < batch; ++i) {
      if (next + i < end) result = op(result, loaded[i]);
    }
  }
  return reduce(warp, result, op, [&](unsigned step) { return first + step * share < count; });
}

// The first warp's view of the blocks' totals at one barrier. Lane 0 holds the values.
template <class T, class Barrier>
class totals {
 public:
  __device__ explicit totals(const Barrier& barrier) : barrier_(barrier) {}

  // Publishes the block's total, and takes the barrier's third step. Lane 0 gets its outcome.
  template <class Warp, class Op>
  __device__ __forceinline__ outcome exchange(Warp warp, T total, Op& op) {
    of_block_ = barrier_.template slots<T>(Barrier::phase_in(barrier_.tag()));
    // Every lane has read the phase before lane 0 changes it.
    sync_lanes(warp);
    if (warp.lane == 0) of_block_[not_hoisted(barrier_.block())] = total;
    unsigned arrival = barrier_.own_arrival();
    if (is_grouped()) {
      const unsigned group = not_hoisted(barrier_.block()) / group_blocks;
      const unsigned members = min(group_blocks, barrier_.blocks() - group * group_blocks);
      arrival = 0;
      if (__any_sync(warp.mask, warp.lane == 0 && is_last_of(group, members))) {
        sync_lanes(warp);  // This extends lane 0's acquire to the other lanes.
        total = gather(warp, of_block_ + group * group_blocks, members, op);
        if (warp.lane == 0) of_group()[group] = total;
        arrival = barrier_.arrival_for(group * group_blocks, members);
      }
    }
    outcome result = outcome::passed;
    if (warp.lane == 0) result = barrier_.meet_by_thread(arrival);
    sync_lanes(warp);
    return result;
  }

  template <class Warp, class Op>
  __device__ __forceinline__ T total(Warp warp, Op& op) const {
    return gather(warp, is_grouped() ? of_group() : of_block_,
                  is_grouped() ? groups_in(barrier_.blocks()) : barrier_.blocks(), op);
  }

  // Combines `result` with the totals of the blocks before this one.
  template <class Warp, class Op>
  __device__ __forceinline__ T prefix(Warp warp, T result, Op& op) const {
    const unsigned groups = is_grouped() ? not_hoisted(barrier_.block()) / group_blocks : 0;
#pragma unroll 1
    for (unsigned part = 0; part < 2; ++part) {
      const unsigned count = part == 0 ? groups : barrier_.block() - groups * group_blocks;
      if (count == 0) continue;
      const T sum =
          gather(warp, part == 0 ? of_group() : of_block_ + groups * group_blocks, count, op);
      if (warp.lane == 0) result = op(result, sum);
    }
    return result;
  }

 private:
  __device__ bool is_grouped() const { return barrier_.blocks() > most_ungrouped_blocks; }
  __device__ T* of_group() const { return of_block_ + barrier_.blocks(); }

  // Returns true in the last block of the group to get here. That block acquires the totals that
  // the others have released, and releases them again when it arrives for the whole group. The
  // group's first block subtracts what the others add, so the counter is back at zero once all have
  // come with the same call. If their calls differ, no block counts as the last.
  __device__ __forceinline__ bool is_last_of(unsigned group, unsigned members) const {
    const int weight = not_hoisted(barrier_.block()) % group_blocks == 0 ? 1 - int(members) : 1;
    const long long amount = static_cast<long long>(weight) * (barrier_.signature() | 1);
    char* const counter = barrier_.group_counters() + group * Barrier::group_bytes;
    return add_in_order(counter, amount) + amount == 0;
  }

  const Barrier& barrier_;
  T* of_block_ = nullptr;
};

constexpr unsigned few_warps = 8;

template <class Block, class T, class Op>
__device__ __forceinline__ void store_warp_total(Block block, T value, Op& op) {
  value = reduce(block.warp(), value, op, [](unsigned) { return true; });
  if (block.warp().lane == 0) block_values<T>()[block.rank / warp_size] = value;
}

// Combines the totals of up to `width` warps from `first` on. It pairs them as reduce() does, so
// both give the same bits.
template <class T, unsigned width, class Op>
__device__ __forceinline__ T combine_warps(unsigned first, unsigned warps, Op& op) {
  if constexpr (width == 1) {
    return block_values<T>()[first];
  } else {
    const T lower = combine_warps<T, width / 2>(first, warps, op);
    if (first + width / 2 >= warps) return lower;
    return op(lower, combine_warps<T, width / 2>(first + width / 2, warps, op));
  }
}

// The block's warps have left their totals in block_values(). Lane 0 gets the block's.
template <class T, class Block, class Op>
__device__ __forceinline__ T block_total(Block block, Op& op) {
  const auto warp = block.warp();
  const int above = block.warps() - warp.lane;
  const T of_warp = block_values<T>()[min(warp.lane, block.warps() - 1)];
  const auto has_value = [&](int step) { return step < above; };
  return !is_large<T> && block.warps() <= few_warps
             ? reduce<few_warps>(warp, of_warp, op, has_value)
             : reduce(warp, of_warp, op, has_value);
}

// The result may be read with no further barrier, since the next collective writes block_values()
// only after the block barrier in its begin().
template <class T, class Block, class Op>
__device__ __forceinline__ T reduce_one_block(Block block, Op& op) {
  // With few warps, it is faster for every thread to combine their totals than to wait at another
  // block barrier.
  if constexpr (std::is_same<Block, block_of_whole_warps>::value) {
    if (block.warps() <= few_warps) return combine_warps<T, few_warps>(0, block.warps(), op);
  }
  if (block.rank < warp_size) {
    const T total = block_total<T>(block, op);
    if (block.rank == 0) block_values<T>()[warp_size] = total;
  }
  sync_block();
  return block_values<T>()[warp_size];
}

template <class Barrier, class T, class Op>
__device__ __forceinline__ T reduce_grid(const Barrier& barrier, T value, Op& op) {
  // A grid of one block gets a separate copy of the code, so that it need not branch around the
  // code of the grid barrier.
  if constexpr (Barrier::has_one_block_path && !is_large<T>) {
    if (barrier.is_one_block() && has_whole_warps()) {
      const block_of_whole_warps block{barrier.enter_one_block(
          [&](unsigned rank) { store_warp_total(block_of_whole_warps{rank}, value, op); })};
      return reduce_one_block<T>(block, op);
    }
  }
  auto& shared = block_values<T>();
  barrier.begin();
  return with_block_for<T>([&](auto block) -> T {
    block.rank = not_hoisted(block.rank);
    const auto warp = block.warp();
    store_warp_total(block, value, op);
    constexpr bool is_usual = std::is_same<decltype(block), block_of_whole_warps>::value;
    constexpr bool may_tag = is_usual && can_tag<T> && Barrier::template may_run_during_barrier<Op>;
    const bool tags =
        may_tag && (Barrier::tags_any_grid || barrier.blocks() <= most_ungrouped_blocks);
    // The block's first thread changes the tag during the barrier, so read it before enter().
    const unsigned long long tag = may_tag ? barrier.tag() : 0;
    if (!is_usual) barrier.check_stop();
    barrier.enter(tags);
    if (!is_usual && barrier.is_one_block()) return reduce_one_block<T>(block, op);
    if constexpr (may_tag) {
      const auto of_block = [&] { return block_total<T>(block, op); };
      if (tags) return reduce_during_barrier<T>(barrier, tag, block, of_block, op);
    }
    totals<T, Barrier> blocks(barrier);
    outcome result = outcome::passed;
    if (block.rank < warp_size) result = blocks.exchange(warp, block_total<T>(block, op), op);
    barrier.meet_by_block();
    if (block.rank < warp_size && __all_sync(warp.mask, result == outcome::passed)) {
      value = blocks.total(warp, op);
      if (warp.lane == 0) shared[warp_size] = value;
    }
    barrier.leave(result);
    return shared[warp_size];
  });
}

template <class Barrier, class T, class Op>
__device__ __forceinline__ T scan_grid(const Barrier& barrier, T value, T initial, Op& op,
                                       T* total) {
  auto& shared = block_values<T>();
  barrier.begin();
  return with_block_for<T>([&](auto block) -> T {
    const auto warp = block.warp();
    value = inclusive_scan(warp, value, op);
    if (warp.lane == warp.lanes - 1) shared[block.rank / warp_size] = value;
    value = from_below(warp, value, 1);

    const bool is_one_block = barrier.is_one_block();
    barrier.check_stop();
    barrier.enter();
    totals<T, Barrier> blocks(barrier);
    outcome result = outcome::passed;
    if (block.rank < warp_size) {
      const unsigned last = block.warps() - 1;
      const T through_warp = inclusive_scan(warp, shared[min(warp.lane, last)], op);
      sync_lanes(warp);
      // Each warp's prefix is kept in shared memory, since registers that live across a barrier are
      // scarce.
      shared[warp.lane] = from_below(warp, through_warp, 1);
      const T of_block = from_lane(warp, through_warp, last);
      if (!is_one_block) {
        result = blocks.exchange(warp, of_block, op);
      } else if (warp.lane == 0) {
        shared[warp_size] = of_block;
      }
    }
    barrier.meet_by_block();
    if (block.rank < warp_size && __all_sync(warp.mask, result == outcome::passed)) {
      const T before_block =
          from_lane(warp, is_one_block ? initial : blocks.prefix(warp, initial, op), 0);
      shared[warp.lane] = warp.lane == 0 ? before_block : T(op(before_block, shared[warp.lane]));
      if (!is_one_block) {
        const T of_grid = blocks.total(warp, op);
        if (warp.lane == 0) shared[warp_size] = of_grid;
      }
      if (warp.lane == 0) shared[warp_size] = op(initial, shared[warp_size]);
    }
    barrier.leave(result);
    if (total != nullptr) *total = shared[warp_size];
    const T before = shared[block.rank / warp_size];
    sync_lanes(warp);  // The next collective may write to `shared` before its first barrier.
    return warp.lane == 0 ? before : T(op(before, value));
  });
}

}  // namespace detail
}  // namespace pycuda_coop
