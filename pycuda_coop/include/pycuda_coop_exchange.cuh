// Private to pycuda_coop.cuh: how blocks tell each other their totals.
//
// The totals travel while the barrier is under way, which does not order them. So each 32-bit word
// goes with the number of its call, in one 64-bit store, and readers wait for that number.
//
// Every instruction here is paid for by each block of a multiprocessor in turn, and a spilled
// register costs more than a trip to L2. Measure a change with benchmarks/grid_reduce.py.
#pragma once

#include <cooperative_groups.h>

#include <cassert>
#include <type_traits>
#include <utility>

#include "pycuda_coop_warp.cuh"
#include "pycuda_coop_workspace.h"

#if __CUDA_ARCH__ >= 700
#define PYCUDA_COOP_COHERENT ".relaxed.gpu"
#else
#define PYCUDA_COOP_COHERENT ".volatile"
#endif

// The trap also tells the compiler that it need keep no register across the assert.
#define PYCUDA_COOP_REQUIRE(condition, message) \
  if (!(condition)) {                           \
    assert(!message);                           \
    __trap();                                   \
  }

namespace pycuda_coop {
namespace detail {

struct alignas(8) workspace_header {
  unsigned call;
  unsigned marked_size;

  static constexpr unsigned most_cells = 1u << 22;
  __device__ unsigned half_cells() const { return marked_size ^ size_mark; }
};

__device__ __forceinline__ workspace_header& header_copy(void* workspace, unsigned copy) {
  return *reinterpret_cast<workspace_header*>(static_cast<char*>(workspace) +
                                              copy * header_spacing);
}

using cell = ulonglong2;
static_assert(sizeof(cell) == cell_bytes && most_groups == warp_size, "a warp reads all groups");

// One warp's view of a call's slots. Lane 0 holds the values.
//
// Each block has a slot. Blocks form up to 32 groups, whose first combines their totals into a slot
// of the group, so that no block need read them all.
template <class T>
class exchange {
  static_assert(std::is_trivially_copyable<T>::value, "values travel between threads as bytes");

 public:
  __device__ __forceinline__ exchange(void* workspace, workspace_header header)
      : workspace_(static_cast<cell*>(workspace)),
        half_(header_copies * header_spacing / sizeof(cell) +
              header.call % 2 * header.half_cells()),
        call_(header.call) {}

  // Call it during the barrier. Returns false if this block leads a group that is slow to arrive.
  template <class Warp, class Op>
  __device__ __forceinline__ bool publish(Warp warp, const T& total, unsigned half_cells,
                                          Op& op) const {
    const unsigned needed = (blocks() + most_groups) * cells;
    PYCUDA_COOP_REQUIRE(needed <= half_cells && half_cells < workspace_header::most_cells,
                        "this is no grid_workspace, or it was made for a smaller dtype");
    if (warp.lane == 0) write(block(), total);
    return is_one_group() || place_in_group() != 0 || lead_group(warp, brief_patience, op);
  }

  // The methods below are for use behind the barrier. Every block has arrived by then, but its
  // total, or its group's, may still be on its way: they poll for those.
  template <class Warp, class Op>
  __device__ __forceinline__ void lead_slow_group(Warp warp, Op& op) const {
    require_arrival(lead_group(warp, patience, op));
  }

  template <class Warp, class Op>
  __device__ __forceinline__ T total(Warp warp, Op& op) const {
    storage<T> result{};
    const unsigned begin = is_one_group() ? 0 : blocks();
    const unsigned count = is_one_group() ? blocks() : group_of(blocks() - 1) + 1;
    require_arrival(gather(warp, begin, count, result[0], false, patience, op));
    return result[0];
  }

  // Combines `result` with the totals of the blocks before this one.
  template <class Warp, class Op>
  __device__ __forceinline__ T prefix(Warp warp, T result, Op& op) const {
    const unsigned in_group = place_in_group();
    require_arrival(gather(warp, blocks(), group_of(block()), result, true, patience, op) &&
                    gather(warp, block() - in_group, in_group, result, true, patience, op));
    return result;
  }

  // Call numbers repeat, so a slot that a wider grid wrote long ago could pass for a new one. This
  // zeroes the rest of the half. Its last readers have passed the barrier, and its next writers
  // are behind one to which this block has yet to come.
  template <class Warp>
  __device__ __forceinline__ void clear_unused(Warp warp, unsigned half_cells) const {
    const unsigned slots = blocks() + (is_one_group() ? 0 : group_of(blocks() - 1) + 1);
#pragma unroll 1
    for (unsigned i = slots * cells + block() * warp.lanes + warp.lane; i < half_cells;
         i += blocks() * warp.lanes) {
      workspace_[half_ + i] = {0, 0};
    }
  }

 private:
  static constexpr unsigned cells = (sizeof(T) + cell_payload - 1) / cell_payload;
  // In polls. The second is some seconds, and keeps a misused workspace from hanging the GPU.
  static constexpr unsigned brief_patience = 64;
  static constexpr unsigned patience = 1u << 24;

  static __device__ unsigned blocks() { return gridDim.x * gridDim.y * gridDim.z; }
  static __device__ unsigned block() {
    return blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  }
  static __device__ bool is_one_group() { return blocks() <= warp_size; }
  // A group has 32 blocks in a grid of up to 1,024, and doubles as the grid does.
  static __device__ unsigned group_bits() { return 32 - __clz((blocks() - 1) / warp_size | 31); }
  static __device__ unsigned group_of(unsigned block) { return block >> group_bits(); }
  static __device__ unsigned place_in_group() { return block() & ((1u << group_bits()) - 1); }

  static __device__ __forceinline__ void require_arrival(bool arrived) {
    PYCUDA_COOP_REQUIRE(arrived, "two launches are using one grid_workspace at once");
  }

  __device__ __forceinline__ size_t address(unsigned slot, unsigned index) const {
    return __cvta_generic_to_global(workspace_ + (half_ + slot * cells) + index);
  }

  __device__ __forceinline__ void write(unsigned slot, const T& value) const {
    const unsigned long long tag = static_cast<unsigned long long>(call_) << 32;
    unsigned words[2 * cells] = {};
    memcpy(words, &value, sizeof(T));
#pragma unroll
    for (unsigned i = 0; i < cells; ++i) {
      asm volatile("st" PYCUDA_COOP_COHERENT ".global.v2.u64 [%0], {%1, %2};"
                   :
                   : "l"(address(slot, i)), "l"(tag | words[2 * i]), "l"(tag | words[2 * i + 1])
                   : "memory");
    }
  }

  // Returns whether the slot holds this call's value.
  __device__ __forceinline__ bool read(unsigned slot, T& value) const {
    cell loaded[cells];
#pragma unroll
    for (unsigned i = 0; i < cells; ++i) {
      asm volatile("ld" PYCUDA_COOP_COHERENT ".global.v2.u64 {%0, %1}, [%2];"
                   : "=l"(loaded[i].x), "=l"(loaded[i].y)
                   : "l"(address(slot, i))
                   : "memory");
    }
    unsigned words[2 * cells];
    unsigned stale = 0;
#pragma unroll
    for (unsigned i = 0; i < cells; ++i) {
      words[2 * i] = unsigned(loaded[i].x);
      words[2 * i + 1] = unsigned(loaded[i].y);
      stale |= (unsigned(loaded[i].x >> 32) ^ call_) | (unsigned(loaded[i].y >> 32) ^ call_);
    }
    memcpy(&value, words, sizeof(T));
    return stale == 0;
  }

  template <class Warp, class Op>
  __device__ __forceinline__ bool lead_group(Warp warp, unsigned polls, Op& op) const {
    storage<T> total{};
    const unsigned members = min(1u << group_bits(), blocks() - block());
    if (!gather(warp, block(), members, total[0], false, polls, op)) return false;
    if (warp.lane == 0) write(blocks() + group_of(block()), total[0]);
    return true;
  }

  // Combines the values of `count` slots from `begin` on, behind `result` if `extend` is set.
  template <class Warp, class Op>
  __device__ __forceinline__ bool gather(Warp warp, unsigned begin, int count, T& result,
                                         bool extend, unsigned polls, Op& op) const {
#pragma unroll 1
    for (; count > 0; begin += warp.lanes, count -= warp.lanes, extend = true) {
      storage<T> value;
      const unsigned slot = begin + min(int(warp.lane), count - 1);
      // This wait has no deadline in time. It ends after `polls`, and the caller then asserts.
#pragma unroll 1
      while (!__all_sync(warp.mask, read(slot, value[0]))) {
        if (--polls == 0) return false;
      }
      const int above = count - int(warp.lane);
      const T sum = reduce(warp, value[0], op, [&](int step) { return step < above; });
      result = extend && warp.lane == 0 ? T(op(result, sum)) : sum;
    }
    return true;
  }

  cell* workspace_;
  unsigned half_;
  unsigned call_;
};

// Read it first, so that the block's own work hides the wait.
template <class Block>
__device__ __forceinline__ workspace_header read_header(Block block, void* workspace) {
  if (!block.is_worker()) return {};
  return header_copy(workspace, blockIdx.x % header_copies);
}

// Every block writes the same number, so each finds it at its next call, however far ahead. A
// narrow grid also keeps the copies that it does not read, for a later launch.
__device__ __forceinline__ void count_call(void* workspace, unsigned next) {
  unsigned copy = blockIdx.x % header_copies;
#pragma unroll 1
  do {
    header_copy(workspace, copy).call = next;
  } while ((copy += gridDim.x) < header_copies);
}

// A grid barrier. During it, the worker publishes `block_total(warp)`; behind it, the worker calls
// `finish(warp, exchange)`, and then the block syncs. The barrier is cooperative groups', which has
// a deadline only under `python -m pycuda_coop check`.
template <class T, class Block, class Op, class BlockTotal, class Finish>
__device__ __forceinline__ void across_blocks(Block block, workspace_header header, void* workspace,
                                              Op& op, BlockTotal block_total, Finish finish) {
  const cooperative_groups::grid_group grid = cooperative_groups::this_grid();
#if CUDART_VERSION >= 12040
  auto token = grid.barrier_arrive();
#else
  __syncthreads();
#endif
  const exchange<T> blocks(workspace, header);
  bool published = true;
  if (block.is_worker()) {
    published = blocks.publish(block.warp(), block_total(block.warp()), header.half_cells(), op);
  }
#if CUDART_VERSION >= 12040
  grid.barrier_wait(std::move(token));
#else
  grid.sync();
#endif
  if (block.is_worker()) {
    if (!published) blocks.lead_slow_group(block.warp(), op);
    finish(block.warp(), blocks);
    unsigned next = header.call + 1;
    // Twice in 2^32 calls, for each half. No call is number 0, which cleared slots have.
    if (__builtin_expect((next + 1) << 1 < 4, false)) {
      blocks.clear_unused(block.warp(), header_copy(workspace, 0).half_cells());
      if (next == 0) next = 2;
    }
    count_call(workspace, next);
  }
  __syncthreads();
}

}  // namespace detail
}  // namespace pycuda_coop

#undef PYCUDA_COOP_COHERENT
#undef PYCUDA_COOP_REQUIRE
