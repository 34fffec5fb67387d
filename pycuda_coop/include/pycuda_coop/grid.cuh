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

#include "detail/arrays.cuh"
#include "detail/call.cuh"
#include "detail/loops.cuh"
#include "detail/neighbours.cuh"
#include "detail/select.cuh"

#define PYCUDA_COOP_LINE ::pycuda_coop::detail::caller_line::at(__builtin_LINE())

namespace pycuda_coop {
namespace detail {

template <class T>
__device__ __forceinline__ void check_value_type() {
  // is_trivially_copyable would refuse __half2 and pycuda::complex, which can be copied as bytes.
  static_assert(std::is_trivially_destructible<T>::value && !std::is_polymorphic<T>::value,
                "values travel between threads as bytes");
  static_assert(sizeof(T) <= largest_value && alignof(T) <= 256,
                "a Grid reduces values of up to 1024 bytes. For more, use reduce_arrays()");
}

// Brings the caller's line along, since no default argument can follow a parameter pack.
struct block_at_line {
  __device__ block_at_line(long long block, caller_line line = PYCUDA_COOP_LINE)
      : block(int(block)), line(line) {}
  int block;
  caller_line line;
};

}  // namespace detail

// Do not pass the methods' `line` parameter. It defaults to the caller's line, for the report of a
// missed deadline.
class Grid {
  using Line = detail::caller_line;
  using Kind = detail::collective;
  using None = detail::no_value;

 public:
  Grid() = delete;  // Only the launcher makes one.

  // This thread's rank, and the number of threads, which is below 2^32 in a cooperative grid. In a
  // batch, both count only the threads of this problem.
  __device__ long long rank() const { return detail::rank_in_grid(arguments_); }
  __device__ long long size() const { return detail::threads_in_grid(arguments_); }

  // Which problem of the launch's batch= this is. With no batch, it is 0.
  __device__ long long batch_index() const {
    PYCUDA_COOP_NEEDS("batch", 1);
    return detail::problem_index(arguments_);
  }

  // for (auto i : grid.range(n)) gives each index from 0 to n - 1 to one thread.
  template <class Index>
  __device__ detail::stride_range<Index> range(Index count) const {
    static_assert(std::is_integral<Index>::value, "range() takes an integer");
    return {0, detail::counter_for<Index>(count > 0 ? count : 0), unsigned(rank()),
            unsigned(size())};
  }
  // The same, from begin to end - 1.
  template <class Begin, class End>
  __device__ auto range(Begin begin, End end) const {
    using Index = detail::index_for<Begin, End>;
    using Counter = unsigned long long;
    static_assert(std::is_integral<Begin>::value && std::is_integral<End>::value,
                  "range() takes integers");
    const Counter count = Index(end) > Index(begin) ? Counter(end) - Counter(begin) : 0;
    return detail::stride_range<Index, Counter>{Index(begin), count, unsigned(rank()),
                                                unsigned(size())};
  }

  // for (auto [y, x] : grid.indices(view)), or indices(ny, nx). The last axis is the fastest.
  template <class First, class... Others>
  __device__ auto indices(const First& first, Others... others) const {
    if constexpr (std::is_class<First>::value) {
      static_assert(sizeof...(others) == 0, "indices() takes one view, or integers");
      if constexpr (detail::has_extents<First>) {
        return loop_over(detail::extents_of(first, std::make_index_sequence<First::rank()>()));
      } else {
        return indices(first.size());
      }
    } else {
      using Index = detail::index_for<First, Others...>;
      static_assert(std::is_integral<Index>::value, "indices() takes one view, or integers");
      return loop_over(
          detail::point<Index, 1 + sizeof...(others)>{{Index(first), Index(others)...}});
    }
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
  // auto [a, b] = grid.sum(x, y) takes one barrier for up to 8 sums, of any types.
  template <class A, class B, class C = None, class D = None, class E = None, class F = None,
            class G = None, class H = None>
  __device__ __forceinline__ auto sum(A a, B b, C c = {}, D d = {}, E e = {}, F f = {}, G g = {},
                                      H h = {}, Line line = PYCUDA_COOP_LINE) const {
    return reduce_as<Kind::sum>(detail::several_of(a, b, c, d, e, f, g, h, None()), detail::plus(),
                                line);
  }
  template <class T>
  __device__ __forceinline__ T min(T value, Line line = PYCUDA_COOP_LINE) const {
    return reduce_as<Kind::min, T>(value, detail::extreme<false>(), line);
  }
  template <class T>
  __device__ __forceinline__ T max(T value, Line line = PYCUDA_COOP_LINE) const {
    return reduce_as<Kind::max, T>(value, detail::extreme<true>(), line);
  }

  template <class T>
  __device__ __forceinline__ bool any(T flag, Line line = PYCUDA_COOP_LINE) const {
    return reduce_as<Kind::any, int>(bool(flag), detail::extreme<true>(), line) != 0;
  }
  template <class T>
  __device__ __forceinline__ bool all(T flag, Line line = PYCUDA_COOP_LINE) const {
    return reduce_as<Kind::all, int>(bool(flag), detail::extreme<false>(), line) != 0;
  }

  // auto [value, index] = grid.argmin(v, i). Of equal values, the lowest index wins.
  template <class T, class Index>
  __device__ __forceinline__ auto argmin(T value, Index index, Line line = PYCUDA_COOP_LINE) const {
    using Pair = detail::indexed<T, Index>;
    return reduce_as<Kind::argmin>(Pair{value, index}, detail::indexed_extreme<false>(), line);
  }
  template <class T, class Index>
  __device__ __forceinline__ auto argmax(T value, Index index, Line line = PYCUDA_COOP_LINE) const {
    using Pair = detail::indexed<T, Index>;
    return reduce_as<Kind::argmax>(Pair{value, index}, detail::indexed_extreme<true>(), line);
  }

  // Every thread gets the value of the thread of rank `from`, which all must name.
  template <class T, class Rank>
  __device__ __forceinline__ T broadcast(T value, Rank from, Line line = PYCUDA_COOP_LINE) const {
    static_assert(std::is_integral<Rank>::value, "broadcast() takes a value, and then a rank");
    if (__builtin_expect(static_cast<unsigned long long>(from) >= size(), false)) {
      const detail::barrier_call call = detail::call_of<Kind::broadcast>(line);
      detail::report_faulty_block(arguments_, call, detail::block_fault::no_such_rank, 0);
      detail::exit_thread();
    }
    const detail::offered<T> own{value, rank() == from};
    return reduce_as<Kind::broadcast>(own, detail::chosen_one(), line, unsigned(from)).value;
  }

  // Calls keep(i) once for each i < count, and write(i, place) for those that it keeps. The places
  // count from 0 in the order of i. Returns their number, once all are written.
  template <class Index, class Keep, class Write>
  __device__ __forceinline__ auto select(Index count, Keep keep, Write write,
                                         Line line = PYCUDA_COOP_LINE) const {
    static_assert(std::is_integral<Index>::value, "select() takes an integer, and two functions");
    const detail::barrier_call call = detail::call_of<Kind::select>(line, unsigned(count));
    return detail::select_items(arguments_, +count, keep, write, call);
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
    return detail::scan_grid<detail::grid_barrier, Value>(
        {arguments_, detail::call_of<Kind::exclusive_scan, Value>(line)}, value, initial, op,
        total);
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

  // Progress, for pycuda_coop.wait(). Only the call of the thread of rank 0 counts, and in a
  // batch only that of the last problem.
  __device__ __forceinline__ void report(long long done, long long total) const {
    if (rank() != 0 || detail::problem_index(arguments_) + 1 < arguments_.batch) return;
    asm volatile(
        "st.relaxed.gpu.global.v2.s64 [%0], {%1, %2};" ::"l"(&arguments_.control->progress),
        "l"(done), "l"(total));
    asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(&arguments_.control->progress.launch),
                 "r"(arguments_.launch));
  }

 private:
  template <class Index, std::size_t axes>
  __device__ auto loop_over(detail::point<Index, axes> extents) const {
    return detail::stride_indices<Index, axes>(extents, unsigned(rank()), unsigned(size()));
  }

  template <Kind kind, class T, class Op>
  __device__ __forceinline__ T reduce_as(T value, Op op, Line line, unsigned count = 0) const {
    detail::check_value_type<T>();
    const detail::grid_barrier barrier(arguments_, detail::call_of<kind, T>(line, count));
    return detail::reduce_grid(barrier, value, op);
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
