// Private to pycuda_coop.cuh: how blocks tell each other their totals. Each writes its own, the
// grid syncs, and each reads them all.
#pragma once

#include <cooperative_groups.h>

#include <cassert>
#include <type_traits>

#include "pycuda_coop_warp.cuh"

namespace pycuda_coop {
namespace detail {

// Two halves follow this header. Calls use them in turn, so that a block which runs ahead does not
// overwrite what a slower one is still reading.
struct alignas(8) workspace_header {
  unsigned half_in_use;
  unsigned half_bytes;
};
constexpr unsigned header_bytes = 256;

__device__ __forceinline__ unsigned blocks_in_grid() { return gridDim.x * gridDim.y * gridDim.z; }

__device__ __forceinline__ unsigned block_rank() {
  return blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
}

// The part of a combined range that each reading warp found. It lives in shared memory.
template <class T>
struct readings {
  storage<T, warp_size> of_warp;
  unsigned count;

  // Needs a block sync after the reading.
  template <class Op>
  __device__ __forceinline__ T append_to(T result, unsigned first, Op& op) {
#pragma unroll 1
    for (unsigned i = first; i < count; ++i) result = op(result, of_warp[i]);
    return result;
  }
};

template <class T>
class exchange {
  static_assert(std::is_trivially_copyable<T>::value, "values travel between threads as bytes");

 public:
  // Make it first, so that the block's own work hides the wait for the header.
  __device__ __forceinline__ explicit exchange(void* workspace)
      : workspace_(static_cast<workspace_header*>(workspace)) {
    if (thread_rank() == 0) header_ = *workspace_;
  }

  // Publishes thread 0's `total`, and syncs the grid.
  __device__ __forceinline__ void publish(const T& total) {
    if (thread_rank() == 0) {
      if (slot_of(block_rank()) >= header_.half_bytes / sizeof(T)) {
        assert(!"this is no grid_workspace, or it was made for a smaller dtype");
        __trap();  // Also tells the compiler that it need keep no register across the assert.
      }
      offset() = header_bytes + header_.half_in_use * header_.half_bytes;
      slots()[slot_of(block_rank())] = total;
    }
    cooperative_groups::this_grid().sync();
    // Every block writes the same value, so each finds it at its next call, however far ahead.
    if (thread_rank() == 0) workspace_->half_in_use = offset() == header_bytes ? 1 : 0;
  }

  // Combines the totals of the first `count` blocks, a stretch of them to each of a few warps.
  template <class Op>
  __device__ __forceinline__ void read(unsigned count, readings<T>& found, Op& op) const {
    const unsigned whole_warps = threads_in_block() / warp_size;
    unsigned stretch = chunk;
    while (stretch * max(whole_warps, 1) < count) stretch += chunk;
    const unsigned begin = thread_rank() / warp_size * stretch;
    if (count == 0 && thread_rank() == 0) found.count = 0;
    if (begin >= count) return;

    const unsigned end = min(begin + stretch, count);
    if (whole_warps != 0) {
      read_stretch(whole_warp(), begin, end, found.of_warp[thread_rank() / warp_size], op);
    } else {
      read_stretch(short_warp(), begin, end, found.of_warp[0], op);
    }
    if (end == count && thread_rank() % warp_size == 0) found.count = thread_rank() / warp_size + 1;
  }

 private:
  // Each lane combines this many neighbouring totals, whose loads are in flight together.
  static constexpr unsigned share = sizeof(T) <= 8 ? 5 : sizeof(T) <= 16 ? 3 : 1;
  static constexpr unsigned chunk = share * warp_size;

  // A lane's totals lie 32 slots apart, so that each load of a warp is contiguous.
  static __device__ unsigned slot_of(unsigned block) {
    const unsigned lane = block / share;
    return lane / warp_size * chunk + block % share * warp_size + lane % warp_size;
  }

  static __device__ unsigned& offset() {
    __shared__ unsigned of_half_in_use;
    return of_half_in_use;
  }
  __device__ T* slots() const {
    return reinterpret_cast<T*>(reinterpret_cast<char*>(workspace_) + offset());
  }

  template <class Warp, class Op>
  __device__ __forceinline__ void read_stretch(Warp warp, unsigned begin, unsigned end, T& result,
                                               Op& op) const {
#pragma unroll 1
    for (unsigned first = begin; first < end; first += share * warp.lanes) {
      const unsigned block = first + share * warp.lane;
      const T* mine = slots() + slot_of(block < end ? block : first);
      storage<T, share> totals;
#pragma unroll
      for (unsigned i = 0; i < share; ++i) {
        if (i == 0 || block + i < end) totals[i] = mine[i * warp_size];
      }
      T sum = totals[0];
#pragma unroll
      for (unsigned i = 1; i < share; ++i) {
        if (block + i < end) sum = op(sum, totals[i]);
      }
      sum = reduce(warp, sum, min(+warp.lanes, (end - first + share - 1) / share), op);
      if (warp.lane == 0) result = first == begin ? sum : T(op(result, sum));
    }
  }

  workspace_header* workspace_;
  workspace_header header_{};
};

}  // namespace detail
}  // namespace pycuda_coop
