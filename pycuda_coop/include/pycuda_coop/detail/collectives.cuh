// Private to grid.cuh: reductions and scans.
//
// A block writes its total before it arrives, and reads the others' after the barrier, which orders
// the two. Barriers use the two halves of the slots in turn. A block can write a half again only
// behind the next barrier, to which every reader comes after it has read. Built-in reductions of
// numbers on small grids take the faster way of tagged_totals.cuh.
#pragma once

#include <type_traits>

#include "tagged_totals.cuh"

namespace pycuda_coop {
namespace detail {

template <class T>
__device__ __forceinline__ void check_value_type() {
  // Not is_trivially_copyable, which __half2 and pycuda::complex are not, though their bytes do.
  static_assert(std::is_trivially_destructible<T>::value && !std::is_polymorphic<T>::value,
                "values travel between threads as bytes");
  static_assert(sizeof(T) <= largest_value && alignof(T) <= 256,
                "a Grid reduces values of up to 1024 bytes. For more, use reduce_arrays()");
}

// One value for each warp, and the total. Calls share them by type.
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

// Lane 0 gets the `count` values, `stride` apart, combined in order. There is at least one.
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
    // Or each load would move to its use, and wait for the one before. Dense values come from L1,
    // where that costs less than the registers would.
    if (!is_dense) __syncwarp(warp.mask);
#pragma unroll
    for (unsigned i = 0; i < batch; ++i) {
      if (next + i < end) result = op(result, loaded[i]);
    }
  }
  return reduce(warp, result, op, [&](unsigned step) { return first + step * share < count; });
}

// The first warp's view of the blocks' totals at one barrier. Lane 0 holds the values.
template <class T>
class totals {
 public:
  __device__ __forceinline__ explicit totals(const grid_arguments& grid)
      : phase_(phase_of(known_word())),
        of_block_(in_global<T>(grid.values + phase_ * grid.half_bytes)) {
    PYCUDA_COOP_NEEDS("slots", sizeof(T));
  }

  // The barrier. Lane 0 gets its outcome.
  template <class Warp, class Op>
  __device__ __forceinline__ outcome exchange(const grid_arguments& grid, Warp warp, T total,
                                              Op& op, barrier_call call) const {
    // Every lane has read the phase before lane 0 changes it.
    __syncwarp(warp.mask);
    if (warp.lane == 0) of_block_[not_hoisted(block_rank())] = total;
    unsigned amount = grid.arrival;
    if (is_grouped()) {
      const unsigned group = not_hoisted(block_rank()) / group_blocks;
      const unsigned members = min(group_blocks, block_count() - group * group_blocks);
      amount = 0;
      if (__any_sync(warp.mask, warp.lane == 0 && is_last_of(grid, group, members, call))) {
        __syncwarp(warp.mask);  // It passes lane 0's acquire on to the others.
        total = gather(warp, of_block_ + group * group_blocks, members, op);
        if (warp.lane == 0) of_group()[group] = total;
        amount = arrival_of(group * group_blocks, members);
      }
    }
    outcome result = outcome::passed;
    if (warp.lane == 0) result = await(grid, amount != 0 ? arrive(grid, amount, call) : 0, call);
    __syncwarp(warp.mask);
    return result;
  }

  template <class Warp, class Op>
  __device__ __forceinline__ T total(Warp warp, Op& op) const {
    return gather(warp, is_grouped() ? of_group() : of_block_,
                  is_grouped() ? groups_in(block_count()) : block_count(), op);
  }

  // Combines `result` with the totals of the blocks before this one.
  template <class Warp, class Op>
  __device__ __forceinline__ T prefix(Warp warp, T result, Op& op) const {
    const unsigned groups = is_grouped() ? not_hoisted(block_rank()) / group_blocks : 0;
#pragma unroll 1
    for (unsigned part = 0; part < 2; ++part) {
      const unsigned count = part == 0 ? groups : block_rank() - groups * group_blocks;
      if (count == 0) continue;
      const T sum =
          gather(warp, part == 0 ? of_group() : of_block_ + groups * group_blocks, count, op);
      if (warp.lane == 0) result = op(result, sum);
    }
    return result;
  }

 private:
  static __device__ bool is_grouped() { return block_count() > most_ungrouped_blocks; }
  __device__ T* of_group() const { return of_block_ + block_count(); }

  // The last to come acquires what the others have released, and releases it again as it arrives
  // for the group. The group's first block takes off what the others add, so the counter is back at
  // zero once all have come with the same call. If their calls differ, no block is the last.
  static __device__ __forceinline__ bool is_last_of(const grid_arguments& grid, unsigned group,
                                                    unsigned members, barrier_call call) {
    char* counter = reinterpret_cast<char*>(grid.control + 1) + groups_offset(block_count()) +
                    group * group_spacing;
    const int weight = not_hoisted(block_rank()) % group_blocks == 0 ? 1 - int(members) : 1;
    const long long amount = static_cast<long long>(weight) * (call.signature | 1);
    long long before;
    asm volatile("atom.acq_rel.gpu.global.add.u64 %0, [%1], %2;"
                 : "=l"(before)
                 : "l"(counter), "l"(amount)
                 : "memory");
    return before + amount == 0;
  }

  unsigned phase_;
  T* of_block_;
};

template <class T, class Op>
__device__ __forceinline__ T reduce_grid(const grid_arguments& grid, T value, Op& op,
                                         barrier_call call) {
  auto& shared = block_values<T>();
  prepare_barrier(grid);
  begin_call(grid, call);
  return with_block_for<T>([&](auto block) -> T {
    block.rank = not_hoisted(block.rank);
    const auto warp = block.warp();
    value = reduce(warp, value, op, [](unsigned) { return true; });
    if (warp.lane == 0) shared[block.rank / warp_size] = value;
    const auto block_total = [&]() -> T {
      const int above = block.warps() - warp.lane;
      const T of_warp = shared[min(warp.lane, block.warps() - 1)];
      const auto has_value = [&](int step) { return step < above; };
      return !is_large<T> && block.warps() <= 8 ? reduce<8>(warp, of_warp, op, has_value)
                                                : reduce(warp, of_warp, op, has_value);
    };
    if constexpr (can_tag<T, Op> && std::is_same<decltype(block), block_of_whole_warps>::value) {
      if (block_count() <= most_ungrouped_blocks) {
        return reduce_during_barrier<T>(grid, block, block_total, op, call);
      }
    }
    enter_barrier(grid, call);
    outcome result = outcome::passed;
    if (block.rank < warp_size) {
      const totals<T> blocks(grid);
      result = blocks.exchange(grid, warp, block_total(), op, call);
      if (__all_sync(warp.mask, result == outcome::passed)) {
        value = blocks.total(warp, op);
        if (warp.lane == 0) shared[warp_size] = value;
      }
    }
    leave_barrier(grid, call, result);
    return shared[warp_size];
  });
}

template <class T, class Op>
__device__ __forceinline__ T scan_grid(const grid_arguments& grid, T value, T initial, Op& op,
                                       T* total, barrier_call call) {
  auto& shared = block_values<T>();
  prepare_barrier(grid);
  begin_call(grid, call);
  return with_block_for<T>([&](auto block) -> T {
    const auto warp = block.warp();
    value = inclusive_scan(warp, value, op);
    if (warp.lane == warp.lanes - 1) shared[block.rank / warp_size] = value;
    value = from_below(warp, value, 1);
    enter_barrier(grid, call);
    outcome result = outcome::passed;
    if (block.rank < warp_size) {
      const totals<T> blocks(grid);
      const unsigned last = block.warps() - 1;
      const T through_warp = inclusive_scan(warp, shared[min(warp.lane, last)], op);
      result = blocks.exchange(grid, warp, from_lane(warp, through_warp, last), op, call);
      if (__all_sync(warp.mask, result == outcome::passed)) {
        const T before_block = from_lane(warp, blocks.prefix(warp, initial, op), 0);
        const T before_warp = from_below(warp, through_warp, 1);
        shared[warp.lane] = warp.lane == 0 ? before_block : T(op(before_block, before_warp));
        const T sum = blocks.total(warp, op);
        if (warp.lane == 0) shared[warp_size] = op(initial, sum);
      }
    }
    leave_barrier(grid, call, result);
    if (total != nullptr) *total = shared[warp_size];
    const T before = shared[block.rank / warp_size];
    __syncwarp(warp.mask);  // The next call writes there before any barrier.
    return warp.lane == 0 ? before : T(op(before, value));
  });
}

// Each block writes a row. Behind a barrier a warp combines each column, and behind a second every
// block reads the results. Each of the two areas is thus written again only behind a barrier that
// follows its reads.
template <class T, class Op>
__device__ __forceinline__ void reduce_block_arrays(const grid_arguments& grid, T* values,
                                                    long long count, Op& op, barrier_call call) {
  PYCUDA_COOP_NEEDS("rows", row_bytes);
  constexpr unsigned capacity = row_bytes / sizeof(T);
  T* const results = in_global<T>(grid.values + 2 * grid.half_bytes);
  T* const rows = in_global<T>(grid.values + 2 * grid.half_bytes + row_bytes);
  const any_block block{not_hoisted(rank_in_block())};
  // The threads of a block must also agree on the array. Blocks need not.
  begin_call(grid, call, 2 * static_cast<unsigned>(reinterpret_cast<size_t>(values)));
  if (__builtin_expect(count > 0 && !__isShared(values), false)) {
    report_faulty_block(grid, call, block_fault::array_not_shared, 0);
    exit_thread();
  }
#pragma unroll 1
  do {
    const unsigned columns = min(count, static_cast<long long>(capacity));
#pragma unroll 1
    for (unsigned i = block.rank; i < columns; i += threads_in_block()) {
      rows[block_rank() * columns + i] = values[i];
    }
    sync_grid(grid, call);
#pragma unroll 1
    for (unsigned i = block_rank() + block.rank / warp_size * block_count(); i < columns;
         i += block.warps() * block_count()) {
      const T result = gather<false>(block.warp(), rows + i, block_count(), op, columns);
      if (block.warp().lane == 0) results[i] = result;
    }
    sync_grid(grid, call);
#pragma unroll 1
    for (unsigned i = block.rank; i < columns; i += threads_in_block()) values[i] = results[i];
    values += columns;
  } while ((count -= capacity) > 0);
  sync_block();
}

}  // namespace detail
}  // namespace pycuda_coop
