// Private: `python -m pycuda_coop check` puts this before a source, to give cooperative groups'
// grid barrier a deadline. It replaces the barrier's wait, and leaves its arrival as it is.
#include <cooperative_groups/details/sync.h>

// The host sets these when it loads the module. Times count ticks of 2^20 ns.
struct pycuda_coop_deadline_settings {
  volatile unsigned* report;  // In host memory: the grid's blocks, then when each one arrived.
  unsigned capacity;          // In blocks.
  unsigned ticks;
};
__device__ volatile pycuda_coop_deadline_settings pycuda_coop_deadline;

_CG_BEGIN_NAMESPACE
namespace details {

static __device__ __forceinline__ unsigned pycuda_coop_tick() {
  unsigned long long nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return static_cast<unsigned>(nanoseconds >> 20);
}

static __device__ __forceinline__ unsigned pycuda_coop_poll(volatile unsigned* barrier) {
#if __CUDA_ARCH__ >= 700
  unsigned word;
  asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(word) : "l"(barrier) : "memory");
#else
  const unsigned word = *barrier;
  __threadfence();
#endif
  return word;
}

// Returns false if the block has given up.
static __device__ __forceinline__ bool pycuda_coop_await(unsigned before,
                                                         volatile unsigned* barrier) {
  const unsigned start = pycuda_coop_tick();
  // The deadline of `check --timeout` ends this wait.
  while (true) {
    const unsigned word = pycuda_coop_poll(barrier);
    if (bar_has_flipped(before, word)) return true;
    const unsigned waited = pycuda_coop_tick() - start;
    if (waited == 0 || waited <= pycuda_coop_deadline.ticks) continue;

    // The block subtracts its arrival, unless the barrier has completed since. So the barrier
    // completes for all blocks or for none, and the word ends as the launch found it.
    const unsigned blocks = gridDim.x * gridDim.y * gridDim.z;
    const unsigned rank = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    const unsigned arrival = rank == 0 ? 0x80000000 - (blocks - 1) : 1;
    if (atomicCAS(const_cast<unsigned*>(barrier), word, word - arrival) != word) continue;
    volatile unsigned* const report = pycuda_coop_deadline.report;
    if (rank < pycuda_coop_deadline.capacity && report[1 + rank] == 0) {
      report[1 + rank] = start | 1;
      __threadfence_system();
      report[0] = blocks;
    }
    return false;
  }
}

static __device__ __forceinline__ void pycuda_coop_wait(unsigned before,
                                                        volatile unsigned* barrier) {
  const unsigned gives_up = is_cta_master() && !pycuda_coop_await(before, barrier);
  // Not __syncthreads_or(), since a warp may come here in parts.
  asm volatile(
      "{ .reg .pred own, any;\n"
      "setp.ne.u32 own, %0, 0;\n"
      "barrier.red.or.pred any, 0, own;\n"
      "@any exit; }" ::"r"(gives_up)
      : "memory");
}

// Since CUDA 13.3, sync() calls this in place of the two halves.
static __device__ __forceinline__ void pycuda_coop_sync(volatile unsigned* barrier) {
  pycuda_coop_wait(sync_grids_arrive(barrier), barrier);
}

}  // namespace details
_CG_END_NAMESPACE

#define sync_grids_wait pycuda_coop_wait
#define sync_grids pycuda_coop_sync
