// Private to grid.cuh: what tells one call of a collective from another.
#pragma once

#include "layout.h"

namespace pycuda_coop {
namespace detail {

// The type of the last parameter of Grid's methods, which defaults to the caller's line. It is a
// class so that a surplus argument fails to compile, and is not taken for a line number.
class caller_line {
 public:
  static __host__ __device__ constexpr caller_line at(unsigned number) { return {number, 0}; }

  template <class Surplus>
  __host__ __device__ caller_line(const Surplus&) {
    static_assert(sizeof(Surplus) == 0,
                  "this call has one argument too many. sum() takes up to 8 values, min() and "
                  "max() take one, and sync() takes none");
  }

  unsigned number;

 private:
  __host__ __device__ constexpr caller_line(unsigned line, int) : number(line) {}
};

// This is FNV-1a over the name of the instantiation, which spells out both template arguments.
template <collective kind, class T>
__host__ __device__ constexpr unsigned hash_of() {
  unsigned hash = 2166136261u + sizeof(T);
  for (const char* next = __PRETTY_FUNCTION__; *next != 0; ++next) {
    hash = (hash ^ static_cast<unsigned char>(*next)) * 16777619u;
  }
  return hash;
}

// The operator is no part of the signature, since equal lambdas on two lines differ in type.
template <collective kind, class T = char>
__device__ __forceinline__ barrier_call call_of(caller_line line, unsigned count = 0) {
  constexpr unsigned hash = hash_of<kind, T>();
  constexpr unsigned hash_bits = (1u << collective_shift) - 2;
  // The barrier adds up the blocks' signatures. Without this scrambling, one block's count that is
  // too high by one would cancel another's that is too low by one.
  count *= 0x9e3779b1;
  count ^= count >> 15;
  return {unsigned(kind) << collective_shift | ((hash + 2 * count) & hash_bits), line.number};
}

}  // namespace detail
}  // namespace pycuda_coop
