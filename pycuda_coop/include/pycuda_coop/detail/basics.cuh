// Private: ranks, the block's barrier, loads and the clock.
#pragma once

#include "layout.h"
#include "warp.cuh"

namespace pycuda_coop {
namespace detail {

constexpr int nvcc_version = 1000 * __CUDACC_VER_MAJOR__ + 10 * __CUDACC_VER_MINOR__;

enum class outcome { passed, ended, timed_out };

__device__ __forceinline__ unsigned rank_in_block() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

// Unlike __syncthreads(), this lets the lanes of a warp arrive at different instructions.
__device__ __forceinline__ void sync_block() { asm volatile("barrier.sync 0;" ::: "memory"); }

// Keeps the compiler from moving what is derived from `value` out of the caller's loop. There it
// would take registers for the whole loop, and each spilled one costs a trip to L2 after a barrier.
__device__ __forceinline__ unsigned not_hoisted(unsigned value) {
  asm volatile("" : "+r"(value));
  return value;
}

template <class T>
__device__ __forceinline__ T* in_global(void* memory) {
  __builtin_assume(__isGlobal(memory));
  return static_cast<T*>(memory);
}

__device__ __forceinline__ unsigned load_relaxed(const unsigned* address) {
  unsigned value;
#if __CUDA_ARCH__ >= 700
  asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
#else
  // The condition of a while_ checks for a stop on older devices too.
  value = *static_cast<const volatile unsigned*>(address);
#endif
  return value;
}

__device__ __forceinline__ unsigned load_acquire(const unsigned* address) {
  unsigned value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}

__device__ __forceinline__ unsigned long long load_relaxed(const unsigned long long* address) {
  unsigned long long value;
  asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
  return value;
}

__device__ __forceinline__ unsigned long long load_acquire(const unsigned long long* address) {
  unsigned long long value;
  asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
  return value;
}

// An atomic add that both releases and acquires. Returns the counter's old value.
__device__ __forceinline__ long long add_in_order(void* counter, long long amount) {
  long long before;
#if __CUDA_ARCH__ >= 700
  asm volatile("atom.acq_rel.gpu.global.add.u64 %0, [%1], %2;"
               : "=l"(before)
               : "l"(counter), "l"(amount)
               : "memory");
#else
  __threadfence();
  before = atomicAdd(static_cast<unsigned long long*>(counter), amount);
  __threadfence();
#endif
  return before;
}

// The low 32 bits of the global timer, which wrap every 4 seconds.
__device__ __forceinline__ unsigned nanoseconds() {
  unsigned now;
  asm volatile("mov.u32 %0, %%globaltimer_lo;" : "=r"(now));
  return now;
}

// Every loop that waits has one of these. A test build defines PYCUDA_COOP_MOST_POLLS, so that a
// broken deadline ends the thread instead of hanging the GPU. Any other build gets no code for it.
class poll_cap {
 public:
#ifdef PYCUDA_COOP_MOST_POLLS
  __device__ __forceinline__ void count() {
    if (++polls_ > PYCUDA_COOP_MOST_POLLS) asm volatile("exit;");
  }

 private:
  unsigned polls_ = 0;
#else
  __device__ __forceinline__ void count() {}
#endif
};

}  // namespace detail
}  // namespace pycuda_coop
