// Private: block shapes, and reduction and scan in a warp.
//
// CUB needs the block size at compile time, and cooperative groups' reduce needs whole warps and a
// commutative operator, so these are our own.
#pragma once

#include <cstring>

namespace pycuda_coop {
namespace detail {

constexpr unsigned warp_size = 32;

template <class T>
constexpr unsigned words_in = (sizeof(T) + 3) / 4;

// A large value lives in local memory anyway, and unrolled code for it takes minutes to compile.
template <class T>
constexpr bool is_large = sizeof(T) > 128;

// Room for values of a type that may have no default constructor.
template <class T, unsigned count = 1>
struct storage {
  alignas(T) unsigned char bytes[count * sizeof(T)];
  __device__ T& operator[](unsigned index) { return reinterpret_cast<T*>(bytes)[index]; }
};

__device__ __forceinline__ unsigned threads_in_block() {
  return blockDim.x * blockDim.y * blockDim.z;
}

// With constants for its size and mask, the usual case needs far fewer instructions.
struct whole_warp {
  static constexpr unsigned lanes = warp_size;
  static constexpr unsigned mask = 0xffffffffu;
  unsigned lane;
};

struct any_warp {
  unsigned lane;
  unsigned lanes;
  unsigned mask;
};

// A thread's view of a block that has two or more warps, all of them whole.
struct block_of_whole_warps {
  unsigned rank;

  __device__ whole_warp warp() const { return {rank % warp_size}; }
  __device__ unsigned warps() const { return threads_in_block() / warp_size; }
};

struct any_block {
  unsigned rank;

  __device__ any_warp warp() const {
    const unsigned lanes = min(warp_size, threads_in_block() - (rank - rank % warp_size));
    return {rank % warp_size, lanes, whole_warp::mask >> (warp_size - lanes)};
  }
  __device__ unsigned warps() const { return (threads_in_block() + warp_size - 1) / warp_size; }
};

__device__ __forceinline__ bool has_whole_warps() {
  const unsigned threads = threads_in_block();
  return threads % warp_size == 0 && threads > warp_size;
}

// Every thread of the grid takes the same branch, so `use` may hold barriers.
template <class Use>
__device__ __forceinline__ auto with_own_block(Use use) {
  unsigned rank = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  if (__builtin_expect(has_whole_warps(), true)) {
    return use(block_of_whole_warps{rank});
  }
  // As in not_hoisted(): if what this rare branch derives from `rank` moved out of the caller's
  // loop, it would take registers from the usual branch.
  asm volatile("" : "+r"(rank));
  return use(any_block{rank});
}

// Not __syncwarp(). Under -G, that is a call, which would hide the grid's sync from ptx.py.
template <class Warp>
__device__ __forceinline__ void sync_lanes(const Warp& warp) {
  asm volatile("bar.warp.sync %0;" ::"r"(warp.mask) : "memory");
}

// Applies `move`, a shuffle of one word, to all of `value`.
template <class T, class Move>
__device__ __forceinline__ T shuffled(T value, Move move) {
  unsigned words[words_in<T>] = {};
  memcpy(words, &value, sizeof(T));
#pragma unroll(is_large<T> ? 1 : words_in<T>)
  for (unsigned i = 0; i < words_in<T>; ++i) words[i] = move(words[i]);
  memcpy(&value, words, sizeof(T));
  return value;
}

template <class Warp, class T>
__device__ __forceinline__ T from_lane(const Warp& warp, T value, unsigned lane) {
  return shuffled(value, [&](unsigned word) { return __shfl_sync(warp.mask, word, lane); });
}

template <class Warp, class T>
__device__ __forceinline__ T from_below(const Warp& warp, T value, unsigned step) {
  return shuffled(value, [&](unsigned word) { return __shfl_up_sync(warp.mask, word, step); });
}

// Lane 0 gets the result. `has_value(step)` says whether the lane that far above takes part.
template <unsigned width = warp_size, class Warp, class T, class Op, class HasValue>
__device__ __forceinline__ T reduce(const Warp& warp, T value, Op& op, HasValue has_value) {
#pragma unroll(is_large<T> ? 1 : 5)
  for (unsigned step = 1; step < width; step *= 2) {
    const T next =
        shuffled(value, [&](unsigned word) { return __shfl_down_sync(warp.mask, word, step); });
    // In a whole warp, lanes past the end get their own value back, and their results go unused.
    if ((warp.lanes == warp_size || warp.lane + step < warp.lanes) && has_value(step))
      value = op(value, next);
  }
  return value;
}

template <class Warp, class T, class Op>
__device__ __forceinline__ T inclusive_scan(const Warp& warp, T value, Op& op) {
#pragma unroll(is_large<T> ? 1 : 5)
  for (unsigned step = 1; step < warp_size; step *= 2) {
    const T before = from_below(warp, value, step);
    if (warp.lane >= step) value = op(before, value);
  }
  return value;
}

}  // namespace detail
}  // namespace pycuda_coop
