// Conjugate gradient on a matrix that the host has scaled to a unit diagonal, which is the same as
// a diagonal preconditioner. The two steps below serve both the one-launch solver and its rival.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <pycuda_coop/grid.cuh>

namespace cg = cooperative_groups;

constexpr int slice_rows = 32;

// The off-diagonal entries, in slices of 32 rows that are stored column by column, so that a warp
// reads neighbouring addresses.
struct System {
  const long long* slice_start;
  const int* column;
  const double* entry;
  const double* diagonal;  // Of the unscaled matrix, up to a factor: for the unscaled residual.
  double* x;
  double* r;
  double* q;
  int rows;
};

struct Sums {
  double scaled;
  double unscaled;
  __device__ Sums operator+(const Sums& other) const {
    return {scaled + other.scaled, unscaled + other.unscaled};
  }
};

struct Outcome {
  long long iterations;
  long long converged;
};

__device__ int first_row() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ int row_stride() { return gridDim.x * blockDim.x; }

// p = r + beta * old_p and q = A p; x takes the step left over from the last iteration.
// Neighbours' p are worked out again rather than waited for, which saves a barrier.
__device__ __forceinline__ double new_direction(const System& s, const double* old_p, double* p,
                                                double last_alpha, double beta) {
  constexpr int batch = 4;
  double p_dot_q = 0;
  for (int row = first_row(); row < s.rows; row += row_stride()) {
    const long long end = __ldg(s.slice_start + row / slice_rows + 1);
    long long at = __ldg(s.slice_start + row / slice_rows) + row % slice_rows;
    const double old_own = old_p[row];
    const double own = s.r[row] + beta * old_own;
    const double x = __ldcs(s.x + row);
    double q = own;
    for (; at < end; at += batch * slice_rows) {
      int column[batch];
      double entry[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        const bool exists = at + i * slice_rows < end;
        column[i] = exists ? __ldcs(s.column + at + i * slice_rows) : row;
        entry[i] = exists ? __ldcs(s.entry + at + i * slice_rows) : 0;
      }
#pragma unroll
      for (int i = 0; i < batch; ++i) q += entry[i] * (s.r[column[i]] + beta * old_p[column[i]]);
    }
    __stcs(s.x + row, x + last_alpha * old_own);
    p[row] = own;
    s.q[row] = q;
    p_dot_q += own * q;
  }
  return p_dot_q;
}

// r -= alpha * q. It runs backwards, to start on the rows that are still in the cache.
__device__ __forceinline__ Sums new_residual(const System& s, double alpha) {
  constexpr int batch = 4;
  Sums sums{0, 0};
  if (first_row() >= s.rows) return sums;
  const int stride = row_stride();
  const int last = first_row() + (s.rows - 1 - first_row()) / stride * stride;
  for (int top = last; top >= 0; top -= batch * stride) {
    double r[batch];
    double diagonal[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const int row = top - i * stride;
      r[i] = row >= 0 ? s.r[row] - alpha * s.q[row] : 0;
      diagonal[i] = row >= 0 ? __ldcs(s.diagonal + row) : 0;
    }
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      if (top - i * stride >= 0) s.r[top - i * stride] = r[i];
      sums = sums + Sums{r[i] * r[i], diagonal[i] * r[i] * r[i]};
    }
  }
  return sums;
}

__device__ void last_step(const System& s, const double* p, double alpha) {
  for (int row = first_row(); row < s.rows; row += row_stride()) s.x[row] += alpha * p[row];
}

// Each problem of the batch is one right-hand side, whose vectors follow those of the one before.
// With more threads, each would have too few registers.
__global__ void __launch_bounds__(768, 1)
    solve(pycuda_coop::Grid grid, System s, double* p, double* spare_p, double tolerance,
          long long max_iterations, Outcome* outcomes) {
  const long long start = grid.batch_index() * s.rows;
  s.x += start, s.r += start, s.q += start, p += start, spare_p += start;
  Sums residual = grid.sum(new_residual(s, 0));
  const double goal = tolerance * tolerance * residual.unscaled;
  double alpha = 0;
  double beta = 0;
  long long iterations = 0;

  // Every thread gets the same sums, so all leave the loop together.
  for (; residual.unscaled > goal && iterations < max_iterations; ++iterations) {
    double* old_p = p;
    p = spare_p;
    spare_p = old_p;
    alpha = residual.scaled / grid.sum(new_direction(s, old_p, p, alpha, beta));
    const Sums next = grid.sum(new_residual(s, alpha));
    beta = next.scaled / residual.scaled;
    residual = next;
  }
  last_step(s, p, alpha);
  if (first_row() == 0) outcomes[grid.batch_index()] = {iterations, residual.unscaled <= goal};
}

// The same solver as a launch per step. Each block leaves its sums for the host to add up.
__device__ void leave_sums(Sums mine, Sums* of_block) {
  __shared__ Sums of_warp[32];
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  mine = cg::reduce(warp, mine, [](Sums a, Sums b) { return a + b; });
  if (warp.thread_rank() == 0) of_warp[threadIdx.x / 32] = mine;
  __syncthreads();
  if (threadIdx.x != 0) return;
  Sums sums{0, 0};
  for (int i = 0; i < blockDim.x / 32; ++i) sums = sums + of_warp[i];
  of_block[blockIdx.x] = sums;
}

__global__ void __launch_bounds__(1024, 1)
    direction_step(System s, double* old_p, double* p, double last_alpha, double beta, Sums* sums) {
  leave_sums({new_direction(s, old_p, p, last_alpha, beta), 0}, sums);
}

__global__ void __launch_bounds__(1024, 1) residual_step(System s, double alpha, Sums* sums) {
  leave_sums(new_residual(s, alpha), sums);
}

__global__ void final_step(System s, double* p, double alpha) { last_step(s, p, alpha); }
