// Grid: barriers, reductions and scans across a whole cooperative launch. See doc/grid.rst.
//
// Make it the first parameter of a kernel that pycuda_coop.SourceModule compiles. The launcher
// supplies its value. Every thread of the grid must make the same calls in the same order, but for
// sync_with(), which concerns only the blocks that it names.
#pragma once

#ifndef PYCUDA_COOP_SUPPLIES_GRID
#error "compile this with pycuda_coop.SourceModule: no other class supplies a kernel's Grid"
#endif

#include "detail/collectives.cuh"
#include "detail/neighbours.cuh"

namespace pycuda_coop {
namespace detail {

// The indices of a grid-stride loop.
template <class Index>
class stride_range {
  // Wide enough that a step past the end cannot wrap.
  using counter = std::conditional_t<(sizeof(Index) < 4 || std::is_same<Index, int>::value),
                                     unsigned, unsigned long long>;

 public:
  struct iterator {
    counter index;
    __device__ Index operator*() const { return Index(index); }
    __device__ void operator++() { index += block_count() * threads_in_block(); }
    __device__ bool operator!=(iterator end) const { return index < end.index; }
  };

  __device__ explicit stride_range(Index count) : count_(count > 0 ? count : 0) {}
  __device__ iterator begin() const {
    return {block_rank() * threads_in_block() + rank_in_block()};
  }
  __device__ iterator end() const { return {count_}; }

 private:
  counter count_;
};

// Brings the caller's line along, since no default argument can follow a parameter pack.
struct block_at_line {
  __device__ block_at_line(long long block, unsigned line = __builtin_LINE())
      : block(int(block)), line(line) {}
  int block;
  unsigned line;
};

struct plus : built_in_operator {
  template <class T>
  __device__ T operator()(const T& a, const T& b) const {
    return a + b;
  }
};

template <class T>
__device__ auto is_nan(const T& value, int) -> decltype(bool(value != value)) {
  return value != value;
}
template <class T>
__device__ bool is_nan(const T&, long) {
  return false;
}

// A NaN wins, so that a test for convergence cannot overlook one.
template <bool wants_larger>
struct extreme : built_in_operator {
  template <class T>
  __device__ T operator()(const T& a, const T& b) const {
    return is_nan(b, 0) || (wants_larger ? a < b : b < a) ? b : a;
  }
};

// As in C++, the sum of bools, chars or shorts is an int. Keep these aliases out of signatures:
// there nvcc would take the alias's line for the caller's.
template <class T>
using promoted = std::conditional_t<std::is_integral<T>::value && sizeof(T) < sizeof(int), int, T>;

// Numbers scan in the wider of the two types.
template <class T, class Initial>
using scanned = promoted<
    typename std::conditional_t<std::is_arithmetic<T>::value && std::is_arithmetic<Initial>::value,
                                std::common_type<T, Initial>, std::common_type<T>>::type>;

}  // namespace detail

// Leave out each `line`: it is the caller's, for the report of a missed deadline.
class Grid {
 public:
  Grid() = delete;  // Only the launcher makes one.

  // Of threads. A cooperative grid has fewer than 2^32.
  __device__ long long rank() const {
    return detail::block_rank() * detail::threads_in_block() + detail::rank_in_block();
  }
  __device__ long long size() const { return detail::block_count() * detail::threads_in_block(); }

  // for (auto i : grid.range(n)) gives each index from 0 to n - 1 to one thread.
  template <class Index>
  __device__ detail::stride_range<Index> range(Index count) const {
    static_assert(std::is_integral<Index>::value, "range() takes an integer");
    return detail::stride_range<Index>(count);
  }

  __device__ __forceinline__ void sync(unsigned line = __builtin_LINE()) const {
    detail::sync_grid(arguments_, line);
  }

  // A barrier with these blocks, by linear rank, each of which names this one too. Repeats, the
  // block's own rank and negative ranks are skipped.
  template <class... Blocks>
  __device__ __forceinline__ void sync_with(detail::block_at_line first, Blocks... others) const {
    static_assert(sizeof...(others) < detail::most_neighbours, "sync_with() takes up to 26 blocks");
    PYCUDA_COOP_NEEDS("meetings", 1);
    const int blocks[] = {first.block, int(others)...};
    detail::sync_neighbours(arguments_, blocks, first.line);
  }

  // Every thread gets the values of all threads, combined in the order of their ranks. `op` must be
  // associative. Each of these is also a barrier.
  template <class T, class Op>
  __device__ __forceinline__ T reduce(T value, Op op, unsigned line = __builtin_LINE()) const {
    detail::check_value_type<T>();
    return detail::reduce_grid(arguments_, value, op, line);
  }
  template <class T>
  __device__ __forceinline__ auto sum(T value, unsigned line = __builtin_LINE()) const {
    return reduce<detail::promoted<T>>(value, detail::plus(), line);
  }
  template <class T>
  __device__ __forceinline__ T min(T value, unsigned line = __builtin_LINE()) const {
    return reduce(value, detail::extreme<false>(), line);
  }
  template <class T>
  __device__ __forceinline__ T max(T value, unsigned line = __builtin_LINE()) const {
    return reduce(value, detail::extreme<true>(), line);
  }

  // Returns `initial`, combined with the values of all threads of lower rank. Unless `total` is
  // null, it gets `initial` combined with the values of all threads.
  template <class T, class Op, class Initial = T, class Total = decltype(nullptr)>
  __device__ __forceinline__ auto exclusive_scan(T value, Initial initial, Op op,
                                                 Total total = nullptr,
                                                 unsigned line = __builtin_LINE()) const {
    detail::check_value_type<T>();
    return detail::scan_grid<detail::scanned<T, Initial>>(arguments_, value, initial, op, total,
                                                          line);
  }

  // Each block's `values`, in shared memory, are replaced by the element-wise result over all
  // blocks, combined in the order of their ranks.
  template <class T, class Op>
  __device__ __forceinline__ void reduce_arrays(T* values, long long count, Op op,
                                                unsigned line = __builtin_LINE()) const {
    detail::check_value_type<T>();
    detail::reduce_block_arrays(arguments_, values, count, op, line);
  }
  template <class T>
  __device__ __forceinline__ void sum_arrays(T* values, long long count,
                                             unsigned line = __builtin_LINE()) const {
    static_assert(!std::is_same<T, bool>::value, "a bool cannot hold a sum: use ints");
    reduce_arrays(values, count, detail::plus(), line);
  }

  // Progress, for pycuda_coop.wait(). Only the call of the thread of rank 0 counts.
  __device__ __forceinline__ void report(long long done, long long total) const {
    if (rank() != 0) return;
    asm volatile(
        "st.relaxed.gpu.global.v2.s64 [%0], {%1, %2};" ::"l"(&arguments_.control->progress),
        "l"(done), "l"(total));
    asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(&arguments_.control->progress.launch),
                 "r"(arguments_.launch));
  }

 private:
  detail::grid_arguments arguments_;
};

}  // namespace pycuda_coop

#undef PYCUDA_COOP_NEEDS
