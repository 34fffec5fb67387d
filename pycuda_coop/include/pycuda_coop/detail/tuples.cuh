// Private to grid.cuh: the results that a structured binding takes apart.
#pragma once

#include <cstddef>
#include <utility>

#include "operators.cuh"

namespace pycuda_coop {
namespace detail {

// Stands for a value that the caller has left out.
struct no_value {};

// The values of one call of sum().
template <class First, class... Rest>
struct several {
  First first;
  several<Rest...> rest;

  __device__ several operator+(const several& other) const {
    return {First(first + other.first), rest + other.rest};
  }
  template <std::size_t index>
  __device__ auto get() const {
    if constexpr (index == 0) {
      return first;
    } else {
      return rest.template get<index - 1>();
    }
  }
};

template <class Last>
struct several<Last> {
  Last first;

  __device__ several operator+(const several& other) const { return {Last(first + other.first)}; }
  template <std::size_t>
  __device__ Last get() const {
    return first;
  }
};

template <class First, class... Rest>
__device__ __forceinline__ several<First, Rest...> prepended(First first, several<Rest...> rest) {
  return {first, rest};
}

// The list ends with at least one no_value.
template <class First, class Second, class... Rest>
__device__ __forceinline__ auto several_of(First first, Second second, Rest... rest) {
  if constexpr (std::is_same<Second, no_value>::value) {
    return several<promoted<First>>{first};
  } else {
    return prepended(promoted<First>(first), several_of(second, rest...));
  }
}

template <class T, class Index>
struct indexed {
  T value;
  Index index;
};

// As for min() and max(), a NaN wins. Of equal values, the lower index does.
template <bool wants_larger>
struct indexed_extreme {
  template <class T, class Index>
  __device__ indexed<T, Index> operator()(const indexed<T, Index>& a,
                                          const indexed<T, Index>& b) const {
    const auto beats = [](const T& one, const T& other) {
      return is_nan(one, 0) ? !is_nan(other, 0) : bool(wants_larger ? other < one : one < other);
    };
    return beats(b.value, a.value) || (!beats(a.value, b.value) && b.index < a.index) ? b : a;
  }
};

template <class T>
struct offered {
  T value;
  bool is_chosen;
};

struct chosen_one {
  template <class T>
  __device__ offered<T> operator()(const offered<T>& a, const offered<T>& b) const {
    return b.is_chosen ? b : a;
  }
};

// A place in a loop of indices().
template <class Index, std::size_t rank>
struct point {
  Index at[rank];

  template <std::size_t axis>
  __device__ Index get() const {
    return at[axis];
  }
};

}  // namespace detail
}  // namespace pycuda_coop

template <class... Values>
struct std::tuple_size<pycuda_coop::detail::several<Values...>>
    : std::integral_constant<std::size_t, sizeof...(Values)> {};

template <class First, class... Rest>
struct std::tuple_element<0, pycuda_coop::detail::several<First, Rest...>> {
  using type = First;
};

template <std::size_t index, class First, class... Rest>
struct std::tuple_element<index, pycuda_coop::detail::several<First, Rest...>>
    : std::tuple_element<index - 1, pycuda_coop::detail::several<Rest...>> {};

template <class Index, std::size_t rank>
struct std::tuple_size<pycuda_coop::detail::point<Index, rank>>
    : std::integral_constant<std::size_t, rank> {};

template <std::size_t axis, class Index, std::size_t rank>
struct std::tuple_element<axis, pycuda_coop::detail::point<Index, rank>> {
  using type = Index;
};
