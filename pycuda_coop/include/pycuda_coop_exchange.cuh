// Private to pycuda_coop.cuh: how blocks tell each other their totals.
//
// To write, sync and then read would put three trips to L2 behind one another. Here the totals
// travel while the barrier is under way: each 32-bit word goes with the number of its call, in one
// 64-bit store, and one warp of each block polls for that number.
#pragma once

#include <cooperative_groups.h>

#include <cassert>
#include <type_traits>
#include <utility>

#include "pycuda_coop_warp.cuh"

namespace pycuda_coop {
namespace detail {

using tagged_word = unsigned long long;

// Two halves follow this header. Calls use them in turn, so that a block which runs ahead does not
// overwrite what a slower one is still reading.
struct alignas(8) workspace_header {
  unsigned call;
  unsigned half_words;
};
constexpr unsigned header_bytes = 256;

// One warp's view of a call's slots. Lane 0 holds the values. Methods return false if they ran out
// of patience.
//
// The top level is what every block reads, `batch` neighbouring slots to a lane, in one go. If there
// are more blocks than that, they form groups of 32, and only the groups' totals go there.
template <class T, class Warp>
struct exchange {
  static_assert(std::is_trivially_copyable<T>::value, "values travel between threads as bytes");
  static constexpr unsigned batch = words_in<T> <= 2 ? 5 : words_in<T> <= 4 ? 2 : 1;
  static constexpr unsigned chunk = batch * warp_size;

  Warp warp;
  volatile tagged_word* words;
  unsigned call;
  unsigned patience;
  unsigned blocks = gridDim.x * gridDim.y * gridDim.z;
  unsigned block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);

  __device__ bool has_groups() const { return blocks > chunk; }
  __device__ unsigned top_count() const { return has_groups() ? (blocks - 1) / warp_size + 1 : blocks; }
  __device__ unsigned top_slots() const { return (top_count() + chunk - 1) / chunk * chunk; }
  __device__ unsigned slots_needed() const { return top_slots() + (has_groups() ? top_count() * warp_size : 0); }

  template <class Op>
  __device__ __forceinline__ bool publish(T value, Op& op) const {
    if (has_groups()) {
      write(top_slots() + block, value);
      if (block % warp_size != 0) return true;
      if (!gather<1>(top_slots() + block, min(warp_size, blocks - block), value, false, op)) return false;
    }
    write(slot_of<batch>(has_groups() ? block / warp_size : block), value);
    return true;
  }

  template <class Op>
  __device__ __forceinline__ bool total(T& result, Op& op) const {
    return gather<batch>(0, top_count(), result, false, op);
  }

  // Combines `result` with the totals of the blocks before this one.
  template <class Op>
  __device__ __forceinline__ bool prefix(T& result, Op& op) const {
    const unsigned in_group = has_groups() ? block % warp_size : 0;
    return gather<batch>(0, has_groups() ? block / warp_size : block, result, true, op) &&
           gather<1>(top_slots() + block - in_group, in_group, result, true, op);
  }

 private:
  // Slots are stored in rows of 32, word by word, so that each load of a warp is contiguous.
  template <unsigned share>
  static __device__ unsigned slot_of(unsigned item) {
    const unsigned lane = item / share;
    return (lane / warp_size * share + item % share) * warp_size + lane % warp_size;
  }
  __device__ volatile tagged_word* first_word(unsigned slot) const {
    return words + slot / warp_size * warp_size * words_in<T> + slot % warp_size;
  }

  __device__ __forceinline__ void write(unsigned slot, const T& value) const {
    if (warp.lane != 0) return;
    unsigned bits[words_in<T>] = {};
    memcpy(bits, &value, sizeof(T));
#pragma unroll
    for (unsigned i = 0; i < words_in<T>; ++i) {
      first_word(slot)[i * warp_size] = tagged_word(call) << 32 | bits[i];
    }
  }

  // Returns whether the slot holds this call's value.
  __device__ __forceinline__ bool read(const volatile tagged_word* slot, T& value) const {
    unsigned bits[words_in<T>];
    bool current = true;
#pragma unroll
    for (unsigned i = 0; i < words_in<T>; ++i) {
      const tagged_word tagged = slot[i * warp_size];
      bits[i] = unsigned(tagged);
      current &= unsigned(tagged >> 32) == call;
    }
    memcpy(&value, bits, sizeof(T));
    return current;
  }

  // Combines `count` values, behind `result` if `extend` is set. `base` is a multiple of 32.
  template <unsigned share, class Op>
  __device__ __forceinline__ bool gather(unsigned base, unsigned count, T& result, bool extend, Op& op) const {
#pragma unroll 1
    for (unsigned done = 0; done < count; done += share * warp.lanes, extend = true) {
      const unsigned item = done + share * warp.lane;
      const volatile tagged_word* slots = first_word(base + slot_of<share>(item < count ? item : 0));
      storage<T, share> values;
#pragma unroll 1
      for (unsigned polls = 0;; ++polls) {
        bool arrived = true;
#pragma unroll
        for (unsigned i = 0; i < share; ++i) {
          arrived &= read(slots + i * warp_size * words_in<T>, values[i]) | (item + i >= count);
        }
        if (__all_sync(warp.mask, arrived)) break;
        if (polls == patience) return false;
      }
      T sum = values[0];
#pragma unroll
      for (unsigned i = 1; i < share; ++i) {
        if (item + i < count) sum = op(sum, values[i]);
      }
      sum = reduce(warp, sum, min(+warp.lanes, (count - done + share - 1) / share), op);
      if (warp.lane == 0) result = extend ? T(op(result, sum)) : sum;
    }
    return true;
  }
};

// Warp 0 is left to poll the barrier, if there is another whole warp.
__device__ __forceinline__ unsigned first_worker() {
  return threads_in_block() >= 2 * warp_size ? warp_size : 0;
}

// Read it first, so that the block's own work hides the wait. Only one thread needs it.
__device__ __forceinline__ workspace_header read_header(void* workspace) {
  return thread_rank() == first_worker() ? *static_cast<workspace_header*>(workspace) : workspace_header{};
}

struct progress {
  workspace_header header;
  bool finished;
};

// Not inlined: its index arithmetic would be hoisted out of the caller's loops, and hold registers.
template <class State, class T, class Warp, class Op>
__device__ __noinline__ void work(void* workspace, bool last_try, Op op) {
  progress& shared = in_shared_memory<progress>();
  const workspace_header header = shared.header;
  __builtin_assume(__isGlobal(workspace));
  auto* halves = static_cast<tagged_word*>(workspace) + header_bytes / sizeof(tagged_word);
  const exchange<T, Warp> blocks{{}, halves + header.call % 2 * header.half_words, header.call,
                                 last_try ? 1u << 24 : 1u << 10};
  assert(blocks.slots_needed() * words_in<T> <= header.half_words &&
         "this is no grid_workspace, or it was made for a smaller dtype");
  const bool finished = in_shared_memory<State>().across_blocks(blocks, op);
  assert((finished || !last_try) && "two launches are using one grid_workspace at once");
  if (blocks.warp.lane == 0) shared.finished = finished;
}

// One warp runs State::across_blocks between the halves of a grid barrier. If a block is very
// late, it gives up, and tries again behind the barrier, when nothing can be late any more.
template <class State, class T, class Op>
__device__ __forceinline__ void exchange_during_barrier(workspace_header header, void* workspace, Op op) {
  progress& shared = in_shared_memory<progress>();
  const auto try_once = [&](bool last_try) {
    if (thread_rank() - first_worker() >= warp_size) return;
    with_own_warp([&](auto warp) { work<State, T, decltype(warp)>(workspace, last_try, op); });
  };
  const cooperative_groups::grid_group grid = cooperative_groups::this_grid();
  if (thread_rank() == first_worker()) shared.header = header;
#if CUDART_VERSION >= 12040
  auto token = grid.barrier_arrive();
  try_once(false);
  grid.barrier_wait(std::move(token));
#else
  __syncthreads();
  if (grid.is_valid()) try_once(false);
  grid.sync();
#endif
  if (!shared.finished) {
    __syncthreads();
    try_once(true);
    __syncthreads();
  }
  // Every block writes the same number, so each finds it at its next call, however far ahead.
  if (thread_rank() == first_worker()) static_cast<workspace_header*>(workspace)->call = shared.header.call + 1;
}

}  // namespace detail
}  // namespace pycuda_coop
