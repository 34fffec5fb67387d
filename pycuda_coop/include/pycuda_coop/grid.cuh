// Grid: barriers, reductions and scans across a whole cooperative launch. See doc/grid.rst.
//
// Make it the first parameter of a kernel that pycuda_coop.SourceModule compiles. The launcher
// supplies its value. Every thread of the grid must make the same calls in the same order, but for
// sync_with(), which concerns only the blocks that it names.
#pragma once

#ifndef PYCUDA_COOP_SUPPLIES_GRID
#error "compile this with pycuda_coop.SourceModule: no other class supplies a kernel's Grid"
#endif

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#error "<pycuda_coop/grid.cuh> needs compute capability 7.0. Use <pycuda_coop.cuh> instead."
#endif

#include "detail/call.cuh"
#include "detail/collectives.cuh"
#include "detail/neighbours.cuh"

#define PYCUDA_COOP_LINE ::pycuda_coop::detail::caller_line::at(__builtin_LINE())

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
  __device__ block_at_line(long long block, caller_line line = PYCUDA_COOP_LINE)
      : block(int(block)), line(line) {}
  int block;
  caller_line line;
};

}  // namespace detail

// Leave out each `line`: it is the caller's, for the report of a missed deadline.
class Grid {
  using Line = detail::caller_line;
  using Kind = detail::collective;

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

  __device__ __forceinline__ void sync(Line line = PYCUDA_COOP_LINE) const {
    detail::sync_grid(arguments_, detail::call_of<Kind::sync>(line));
  }

  // A barrier with these blocks, by linear rank, each of which names this one too. Repeats, the
  // block's own rank and negative ranks are skipped.
  template <class... Blocks>
  __device__ __forceinline__ void sync_with(detail::block_at_line first, Blocks... others) const {
    static_assert(sizeof...(others) < detail::most_neighbours, "sync_with() takes up to 26 blocks");
    PYCUDA_COOP_NEEDS("neighbours", 1);
    const int blocks[] = {first.block, int(others)...};
    detail::sync_neighbours(arguments_, blocks, detail::call_of<Kind::sync_with>(first.line));
  }

  // Every thread gets the values of all threads, combined in the order of their ranks. `op` must be
  // associative. Each of these is also a barrier.
  template <class T, class Op>
  __device__ __forceinline__ auto reduce(T value, Op op, Line line = PYCUDA_COOP_LINE) const {
    using Value = std::conditional_t<detail::reduces_as_int<T, Op>(), int, T>;
    detail::operator_check<Op, Value>();
    return reduce_as<Kind::reduce, Value>(value, op, line);
  }
  template <class T>
  __device__ __forceinline__ auto sum(T value, Line line = PYCUDA_COOP_LINE) const {
    return reduce_as<Kind::sum, detail::promoted<T>>(value, detail::plus(), line);
  }
  template <class T>
  __device__ __forceinline__ T min(T value, Line line = PYCUDA_COOP_LINE) const {
    return reduce_as<Kind::min, T>(value, detail::extreme<false>(), line);
  }
  template <class T>
  __device__ __forceinline__ T max(T value, Line line = PYCUDA_COOP_LINE) const {
    return reduce_as<Kind::max, T>(value, detail::extreme<true>(), line);
  }

  // Returns `initial`, combined with the values of all threads of lower rank. Unless `total` is
  // null, it gets `initial` combined with the values of all threads.
  template <class T, class Op, class Initial = T, class Total = decltype(nullptr)>
  __device__ __forceinline__ auto exclusive_scan(T value, Initial initial, Op op,
                                                 Total total = nullptr,
                                                 Line line = PYCUDA_COOP_LINE) const {
    using Given = detail::wider<T, Initial>;
    using Value = detail::promoted<Given>;
    detail::check_value_type<T>();
    // The operator gets the given values, and its own results.
    detail::operator_check<Op, Given>();
    if constexpr (!std::is_same<Given, Value>::value) {
      detail::operator_check<Op, detail::result_of<Op, Given>>();
    }
    return detail::scan_grid<Value>(arguments_, value, initial, op, total,
                                    detail::call_of<Kind::exclusive_scan, Value>(line));
  }

  // Each block's `values`, in shared memory, are replaced by the element-wise result over all
  // blocks, combined in the order of their ranks.
  template <class T, class Op>
  __device__ __forceinline__ void reduce_arrays(T* values, long long count, Op op,
                                                Line line = PYCUDA_COOP_LINE) const {
    detail::operator_check<Op, T>();
    reduce_arrays_as<Kind::reduce_arrays>(values, count, op, line);
  }
  template <class T>
  __device__ __forceinline__ void sum_arrays(T* values, long long count,
                                             Line line = PYCUDA_COOP_LINE) const {
    static_assert(!std::is_same<T, bool>::value, "a bool cannot hold a sum: use ints");
    reduce_arrays_as<Kind::sum_arrays>(values, count, detail::plus(), line);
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
  template <Kind kind, class T, class Op>
  __device__ __forceinline__ T reduce_as(T value, Op op, Line line) const {
    detail::check_value_type<T>();
    return detail::reduce_grid(arguments_, value, op, detail::call_of<kind, T>(line));
  }

  template <Kind kind, class T, class Op>
  __device__ __forceinline__ void reduce_arrays_as(T* values, long long count, Op op,
                                                   Line line) const {
    detail::check_value_type<T>();
    count = count > 0 ? count : 0;
    detail::reduce_block_arrays(arguments_, values, count, op,
                                detail::call_of<kind, T>(line, unsigned(count)));
  }

  detail::grid_arguments arguments_;
};

}  // namespace pycuda_coop

#undef PYCUDA_COOP_LINE
#undef PYCUDA_COOP_NEEDS
