// Reduction and scan across a whole grid, for kernels launched with cooperative=True.
//
// Every thread of the grid must make the same calls in the same order. Values are combined in the
// order of the threads' ranks, so `op` must be associative but need not be commutative, and a given
// launch size always gives the same bits. Each call is also a grid barrier.
//
// `workspace` comes from pycuda_coop.grid_workspace(). Calls of any kind and type may share one;
// launches that may run at the same time may not.
#pragma once

#include <cooperative_groups.h>

#include <cassert>
#include <cstring>
#include <type_traits>

namespace pycuda_coop {
namespace detail {

// CUB needs the block size at compile time, and cooperative groups' reduce needs whole warps and
// a commutative operator, so the block level is our own.
constexpr unsigned warp_size = 32;
constexpr unsigned line_bytes = 256;

// Two halves follow this header. Calls use them in turn, so that a block which runs ahead does not
// overwrite what a slower one is still reading.
struct alignas(8) workspace_header {
  unsigned half_in_use;
  unsigned half_bytes;
};

// Room for values of a type that may have no default constructor.
template <class T, unsigned count = 1>
struct storage {
  alignas(T) unsigned char bytes[count * sizeof(T)];
  __device__ T& operator[](unsigned index) { return reinterpret_cast<T*>(bytes)[index]; }
};

struct thread_place {
  unsigned threads = blockDim.x * blockDim.y * blockDim.z;
  unsigned rank = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  unsigned warp = rank / warp_size;
  unsigned lane = rank % warp_size;
  unsigned lanes = min(warp_size, threads - warp * warp_size);
  unsigned mask = 0xffffffffu >> (warp_size - lanes);
};

// Applies `move`, a shuffle of one word, to all of `value`.
template <class T, class Move>
__device__ __forceinline__ T shuffled(T value, Move move) {
  unsigned words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (unsigned i = 0; i < sizeof words / 4; ++i) words[i] = move(words[i]);
  memcpy(&value, words, sizeof(T));
  return value;
}

// Lane 0 gets the result for the first `count` lanes.
template <class T, class Op>
__device__ __forceinline__ T warp_reduce(const thread_place& me, T value, unsigned count, Op& op) {
#pragma unroll
  for (unsigned step = 1; step < warp_size; step *= 2) {
    const T next = shuffled(value, [&](unsigned w) { return __shfl_down_sync(me.mask, w, step); });
    if (me.lane + step < count) value = op(value, next);
  }
  return value;
}

template <class T, class Op>
__device__ __forceinline__ T warp_inclusive_scan(const thread_place& me, T value, Op& op) {
#pragma unroll
  for (unsigned step = 1; step < warp_size; step *= 2) {
    const T before = shuffled(value, [&](unsigned w) { return __shfl_up_sync(me.mask, w, step); });
    if (me.lane >= step) value = op(before, value);
  }
  return value;
}

// Thread 0 gets the result for the first `count` threads. Sync the block before the next call.
template <class T, class Op>
__device__ __forceinline__ T block_reduce(const thread_place& me, T value, unsigned count, Op& op) {
  __shared__ storage<T, warp_size> of_warp;
  const unsigned warps = (count + warp_size - 1) / warp_size;
  if (me.warp < warps) value = warp_reduce(me, value, count - me.warp * warp_size, op);
  if (warps == 1) return value;

  if (me.lane == 0 && me.warp < warps) of_warp[me.warp] = value;
  __syncthreads();
  if (me.warp != 0) return value;
  return warp_reduce(me, of_warp[min(me.lane, warps - 1)], warps, op);
}

// Thread 0 gets the result for `count` values in global memory. `filler` is any value.
template <class T, class Op>
__device__ __forceinline__ T reduce_range(const thread_place& me, const T* values, unsigned count,
                                          T filler, Op& op) {
  // Few threads with several loads in flight each beat many that must then be combined.
  constexpr unsigned batch = sizeof(T) <= 8 ? 8 : sizeof(T) <= 16 ? 4 : 1;
  const unsigned share = count <= batch * me.threads ? batch : (count - 1) / me.threads + 1;
  const unsigned readers = share == batch ? (count - 1) / batch + 1 : (count - 1) / share + 1;
  T result = filler;
  if (me.rank < readers) {
    const unsigned begin = me.rank * share;
    const unsigned end = min(count, begin + share);
    for (unsigned first = begin; first < end; first += batch) {
      storage<T, batch> loaded;
#pragma unroll
      for (unsigned i = 0; i < batch; ++i) loaded[i] = values[min(first + i, end - 1)];
      result = first == begin ? loaded[0] : T(op(result, loaded[0]));
#pragma unroll
      for (unsigned i = 1; i < batch; ++i) {
        if (first + i < end) result = op(result, loaded[i]);
      }
    }
  }
  return block_reduce(me, result, readers, op);
}

// The blocks' totals that one barrier has brought together.
template <class T>
struct totals {
  T* values;
  unsigned count;
};

// Publishes thread 0's `block_total`, and calls `use(totals, first, block)` for the totals of the
// blocks from `first` on. That is once, for all blocks, unless the workspace is too small: then it
// takes a barrier for each part. The block is synced after each call.
template <class T, class Use>
__device__ __forceinline__ void exchange(const thread_place& me, workspace_header header,
                                         void* workspace, const T& block_total, Use use) {
  static_assert(std::is_trivially_copyable<T>::value, "values travel between threads as bytes");
  __shared__ totals<T> published;
  const unsigned blocks = gridDim.x * gridDim.y * gridDim.z;
  const unsigned block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  for (unsigned first = 0; first < blocks;) {
    if (me.rank == 0) {
      const unsigned capacity = header.half_bytes / sizeof(T);
      assert(sizeof(T) <= line_bytes || (capacity > 0 && "grid_workspace got too small a dtype"));
      char* half = static_cast<char*>(workspace) + line_bytes + header.half_in_use * header.half_bytes;
      if (block - first < capacity) reinterpret_cast<T*>(half)[block - first] = block_total;
      published = {reinterpret_cast<T*>(half), min(capacity, blocks - first)};
    }
    cooperative_groups::this_grid().sync();
    // Every block writes the same value, so each finds it at its next call, however far ahead.
    header.half_in_use ^= 1;
    if (me.rank == 0) static_cast<workspace_header*>(workspace)->half_in_use = header.half_in_use;
    const totals<T> part = published;
    use(part, first, block);
    first += part.count;
    __syncthreads();
  }
}

// Read first, so that the block's own work hides the wait. Only thread 0 needs it.
__device__ __forceinline__ workspace_header read_header(const thread_place& me, void* workspace) {
  return me.rank == 0 ? *static_cast<workspace_header*>(workspace) : workspace_header{};
}

}  // namespace detail

// Returns to every thread the values of all threads, combined by `op`.
template <class T, class Op>
__device__ __forceinline__ T grid_reduce(T value, Op op, void* workspace) {
  using namespace detail;
  __shared__ storage<T> result;
  const thread_place me;
  const workspace_header header = read_header(me, workspace);
  value = block_reduce(me, value, me.threads, op);
  exchange(me, header, workspace, value, [&](totals<T> part, unsigned first, unsigned) {
    const T sum = reduce_range(me, part.values, part.count, value, op);
    if (me.rank == 0) result[0] = first == 0 ? sum : T(op(result[0], sum));
  });
  return result[0];
}

// Returns `initial`, combined by `op` with the values of all threads of lower rank. If `total` is
// given, by all threads or by none, it gets `initial` combined with the values of all threads.
template <class T, class Op>
__device__ __forceinline__ T grid_exclusive_scan(T value, T initial, Op op, void* workspace,
                                                 T* total = nullptr) {
  using namespace detail;
  __shared__ storage<T, warp_size> through_warp;
  __shared__ storage<T> before_block;
  __shared__ storage<T> grand_total;
  const thread_place me;
  const workspace_header header = read_header(me, workspace);
  const unsigned last_warp = (me.threads - 1) / warp_size;

  const T through_lane = warp_inclusive_scan(me, value, op);
  const T before_lane = shuffled(through_lane, [&](unsigned w) { return __shfl_up_sync(me.mask, w, 1); });
  if (me.lane == me.lanes - 1) through_warp[me.warp] = through_lane;
  __syncthreads();
  if (me.warp == 0) {
    const T scanned = warp_inclusive_scan(me, me.lane <= last_warp ? through_warp[me.lane] : value, op);
    if (me.lane <= last_warp) through_warp[me.lane] = scanned;
  }
  __syncthreads();
  const T before_warp = through_warp[me.warp == 0 ? last_warp : me.warp - 1];

  // In warp 0, before_warp holds the block's total.
  exchange(me, header, workspace, before_warp, [&](totals<T> part, unsigned first, unsigned block) {
    if (me.rank == 0 && first == 0) before_block[0] = grand_total[0] = initial;
    if (block > first) {
      const T sum = reduce_range(me, part.values, min(part.count, block - first), value, op);
      if (me.rank == 0) before_block[0] = op(before_block[0], sum);
    }
    if (total != nullptr) {
      __syncthreads();
      const T sum = reduce_range(me, part.values, part.count, value, op);
      if (me.rank == 0) grand_total[0] = op(grand_total[0], sum);
    }
  });

  if (total != nullptr) *total = grand_total[0];
  T result = before_block[0];
  if (me.warp != 0) result = op(result, before_warp);
  if (me.lane != 0) result = op(result, before_lane);
  return result;
}

}  // namespace pycuda_coop
