// Private to grid.cuh: the built-in operators, and the types that values are combined in.
#pragma once

#include <type_traits>
#include <utility>

namespace pycuda_coop {
namespace detail {

struct built_in_operator {};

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

// As in C++, the sum of bools, chars or shorts is an int. Keep these aliases out of the signatures
// of Grid's methods: __builtin_LINE() would then give the alias's line, and not the caller's.
template <class T>
using promoted = std::conditional_t<std::is_integral<T>::value && sizeof(T) < sizeof(int), int, T>;

// Numbers scan in the wider of the two types.
template <class T, class Initial>
using wider =
    typename std::conditional_t<std::is_arithmetic<T>::value && std::is_arithmetic<Initial>::value,
                                std::common_type<T, Initial>, std::common_type<T>>::type;

// Braces forbid a narrowing conversion. Empty braces suit any parameter that is a number, and none
// whose type is deduced, so they tell a narrowing parameter from an `auto` one.
template <class Op, class T>
using empty_first = decltype(std::declval<Op&>()({}, std::declval<T>()));
template <class Op, class T>
using braced_first = decltype(std::declval<Op&>()({std::declval<T>()}, std::declval<T>()));
template <class Op, class T>
using empty_second = decltype(std::declval<Op&>()(std::declval<T>(), {}));
template <class Op, class T>
using braced_second = decltype(std::declval<Op&>()(std::declval<T>(), {std::declval<T>()}));
template <class To, class From>
using braced = decltype(To{std::declval<From>()});

template <template <class, class> class Expression, class A, class B, class = void>
constexpr bool compiles = false;
template <template <class, class> class Expression, class A, class B>
constexpr bool compiles<Expression, A, B, std::void_t<Expression<A, B>>> = true;

template <class Op, class T>
using result_of =
    std::decay_t<decltype(std::declval<Op&>()(std::declval<T&>(), std::declval<T&>()))>;

// Whether a value of type T loses something on its way into `Op`, or on its way out.
template <class Op, class T>
__host__ __device__ constexpr bool narrows() {
  if constexpr (std::is_arithmetic<T>::value) {
    using Result = result_of<Op, T>;
    return (compiles<empty_first, Op, T> && !compiles<braced_first, Op, T>) ||
           (compiles<empty_second, Op, T> && !compiles<braced_second, Op, T>) ||
           (std::is_arithmetic<Result>::value && !std::is_same<Result, bool>::value &&
            !compiles<braced, Result, T>);
  } else {
    return false;
  }
}

// A bool, char or short is reduced as an int, unless the operator is written for the small type.
template <class T, class Op>
__host__ __device__ constexpr bool reduces_as_int() {
  if constexpr (std::is_same<T, promoted<T>>::value) {
    return false;
  } else if constexpr (!compiles<result_of, Op, int>) {
    return false;
  } else {
    return !narrows<Op, int>() && std::is_same<result_of<Op, T>, int>::value;
  }
}

// This is a class, since nvcc instantiates a function template too late for the error to name the
// line in the user's kernel.
template <class Op, class T>
struct operator_check {
  static_assert(!narrows<Op, T>(),
                "this operator narrows the values, as from double to int. Give its parameters and "
                "its result the values' type, or cast the value to the operator's type");
};

}  // namespace detail
}  // namespace pycuda_coop
