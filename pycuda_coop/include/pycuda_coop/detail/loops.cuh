// Private to grid.cuh: grid-stride loops. `rank` and `threads` are those of the grid.
#pragma once

#include <type_traits>

#include "tuples.cuh"

namespace pycuda_coop {
namespace detail {

// Wide enough that a step past the end cannot wrap.
template <class Index>
using counter_for = std::conditional_t<(sizeof(Index) < 4 || std::is_same<Index, int>::value),
                                       unsigned, unsigned long long>;

// With a signed and an unsigned bound, C++ would make a negative one huge.
template <class... Bounds>
using index_for = std::conditional_t<(std::is_signed<Bounds>::value || ...) &&
                                         !std::is_signed<std::common_type_t<Bounds...>>::value,
                                     long long, std::common_type_t<Bounds...>>;

template <class Index, class Counter = counter_for<Index>>
struct stride_range {
  struct iterator {
    Counter done;
    Index first;
    unsigned threads;

    __device__ Index operator*() const { return Index(Counter(first) + done); }
    __device__ void operator++() { done += threads; }
    __device__ bool operator!=(iterator end) const { return done < end.done; }
  };

  __device__ iterator begin() const { return {rank, first, threads}; }
  __device__ iterator end() const { return {count, first, threads}; }

  Index first;
  Counter count;
  unsigned rank;
  unsigned threads;
};

// It divides only at the start. Each step adds the grid's size, axis by axis, with a carry.
template <class Index, std::size_t axes>
class stride_indices {
  using Counter = counter_for<Index>;

 public:
  __device__ stride_indices(point<Index, axes> extents, unsigned rank, unsigned threads) {
    bool is_empty = false;
#pragma unroll
    for (std::size_t axis = 0; axis < axes; ++axis) {
      is_empty |= !(extents.at[axis] > 0);
      extents_[axis] = extents.at[axis] > 0 ? extents.at[axis] : 1;
    }
    spread(rank, at_);
    spread(threads, step_);
    if (is_empty) extents_[0] = 0;
  }

  __device__ stride_indices begin() const { return *this; }
  __device__ no_value end() const { return {}; }
  __device__ bool operator!=(no_value) const { return at_[0] < extents_[0]; }

  __device__ point<Index, axes> operator*() const {
    point<Index, axes> place;
#pragma unroll
    for (std::size_t axis = 0; axis < axes; ++axis) place.at[axis] = Index(at_[axis]);
    return place;
  }

  __device__ void operator++() {
    bool carries = false;
#pragma unroll
    for (int axis = axes - 1; axis >= 0; --axis) {
      at_[axis] += step_[axis] + carries;
      carries = axis != 0 && at_[axis] >= extents_[axis];
      if (carries) at_[axis] -= extents_[axis];
    }
  }

 private:
  __device__ void spread(unsigned number, Counter (&digits)[axes]) const {
#pragma unroll
    for (int axis = axes - 1; axis > 0; --axis) {
      const unsigned above = number < extents_[axis] ? 0 : number / unsigned(extents_[axis]);
      digits[axis] = number - above * unsigned(extents_[axis]);
      number = above;
    }
    digits[0] = number;
  }

  Counter extents_[axes];
  Counter at_[axes];
  Counter step_[axes];
};

template <class View, class = void>
constexpr bool has_extents = false;
template <class View>
constexpr bool has_extents<View, std::void_t<typename View::extents_type>> = true;

template <class View, std::size_t... axis>
__device__ auto extents_of(const View& view, std::index_sequence<axis...>) {
  return point<typename View::index_type, sizeof...(axis)>{{view.extent(axis)...}};
}

}  // namespace detail
}  // namespace pycuda_coop
