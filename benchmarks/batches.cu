// Conjugate gradients on 2.01 x[i] - x[i - 1] - x[i + 1] = b[i], with no matrix in memory.
#include <pycuda_coop/grid.cuh>

constexpr int iterations = 50;

// The threads of one problem are a Grid, or a Block.
template <class Threads>
__device__ void solve(Threads& threads, long long problem, int n, const double* b, double* x,
                      double* r, double* p, double* q) {
  b += problem * n, x += problem * n, r += problem * n, p += problem * n, q += problem * n;
  double own = 0;
  for (int i : threads.range(n)) x[i] = 0, p[i] = r[i] = b[i], own += b[i] * b[i];
  double squares = threads.sum(own);
  for (int iteration = 0; iteration < iterations; ++iteration) {
    own = 0;
    for (int i : threads.range(n)) {
      const double product = 2.01 * p[i] - (i > 0 ? p[i - 1] : 0) - (i + 1 < n ? p[i + 1] : 0);
      own += p[i] * product;
      q[i] = product;
    }
    const double alpha = squares / threads.sum(own);
    own = 0;
    for (int i : threads.range(n)) {
      const double next_x = x[i] + alpha * p[i], next_r = r[i] - alpha * q[i];
      x[i] = next_x, r[i] = next_r, own += next_r * next_r;
    }
    const double next = threads.sum(own);
    const double beta = next / squares;
    for (int i : threads.range(n)) p[i] = r[i] + beta * p[i];
    squares = next;
    threads.sync();
  }
}

#define OPERANDS int n, const double *b, double *x, double *r, double *p, double *q

__global__ void with_grid(pycuda_coop::Grid grid, OPERANDS) {
  solve(grid, grid.batch_index(), n, b, x, r, p, q);
}

// What one would write by hand for a block of whole warps. It has no checks, and cannot be stopped.
struct Block {
  struct Range {
    int index, count;
    __device__ Range begin() const { return *this; }
    __device__ int end() const { return count; }
    __device__ bool operator!=(int last) const { return index < last; }
    __device__ void operator++() { index += blockDim.x; }
    __device__ int operator*() const { return index; }
  };
  __device__ Range range(int count) const { return {int(threadIdx.x), count}; }
  __device__ void sync() const { __syncthreads(); }

  __device__ double sum(double value) const {
    __shared__ double of_warp[32];
    for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
    __syncthreads();
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    value = threadIdx.x % 32 < blockDim.x / 32 ? of_warp[threadIdx.x % 32] : 0;
    for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
    return value;
  }
};

__global__ void by_hand(OPERANDS) {
  Block block;
  solve(block, blockIdx.x, n, b, x, r, p, q);
}
