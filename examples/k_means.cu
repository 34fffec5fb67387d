// Lloyd's algorithm, until no centre moves by more than `tolerance`.
#include <pycuda_coop/grid.cuh>

using pycuda_coop::Grid;

constexpr int clusters = 16;
constexpr int dimensions = 8;
// For each cluster, the sum of its points and then their number.
constexpr int sum_count = clusters * (dimensions + 1);

struct alignas(16) Point {
  float x[dimensions];
};

__device__ int nearest(const Point& point, const Point* centres) {
  int best = 0;
  float least = INFINITY;
  for (int k = 0; k < clusters; ++k) {
    float square = 0;
    for (int d = 0; d < dimensions; ++d) {
      square += (point.x[d] - centres[k].x[d]) * (point.x[d] - centres[k].x[d]);
    }
    if (square < least) best = k, least = square;
  }
  return best;
}

// The block may have any size.
#define FOR_EACH_IN_BLOCK(i, count) for (int i = threadIdx.x; i < (count); i += blockDim.x)

// `add_up(sums, iteration)` turns the block's sums into those of the whole grid.
template <class AddUp>
__device__ void lloyd(Grid& grid, const Point* points, int count, Point* result, float tolerance,
                      int* iterations, AddUp add_up) {
  __shared__ Point centres[clusters];
  __shared__ float sums[sum_count];
  FOR_EACH_IN_BLOCK(k, clusters) centres[k] = points[k];

  int iteration = 0;
  for (bool has_moved = true; has_moved && iteration < 1000; ++iteration) {
    FOR_EACH_IN_BLOCK(i, sum_count) sums[i] = 0;
    __syncthreads();
    for (int i : grid.range(count)) {
      const Point point = points[i];
      float* sum = sums + nearest(point, centres) * (dimensions + 1);
      for (int d = 0; d <= dimensions; ++d) atomicAdd(sum + d, d < dimensions ? point.x[d] : 1);
    }
    add_up(sums, iteration);

    // Every block has the same sums, so all move their centres alike and leave the loop together.
    float move = 0;
    FOR_EACH_IN_BLOCK(i, clusters * dimensions) {
      const int k = i / dimensions, d = i % dimensions;
      const float* sum = sums + k * (dimensions + 1);
      const float mean = sum[dimensions] > 0 ? sum[d] / sum[dimensions] : centres[k].x[d];
      move = fmaxf(move, fabsf(mean - centres[k].x[d]));
      centres[k].x[d] = mean;
    }
    has_moved = __syncthreads_or(move > tolerance);
  }
  for (int k : grid.range(clusters)) result[k] = centres[k];
  if (grid.rank() == 0) *iterations = iteration;
}

// The threads of a block contend for its sums, so blocks are small. work= keeps to this bound.
__global__ void __launch_bounds__(256, 8)
    k_means(Grid grid, const Point* points, int count, Point* centres, float tolerance,
            int* iterations) {
  lloyd(grid, points, count, centres, tolerance, iterations,
        [&](float* sums, int) { grid.sum_arrays(sums, sum_count); });
}

// For comparison. `totals` starts as three sets of zeros: one to add to, one that may still be
// read, and one to clear.
__global__ void __launch_bounds__(256, 8)
    with_atomics(Grid grid, const Point* points, int count, Point* centres, float tolerance,
                 int* iterations, float* totals) {
  lloyd(grid, points, count, centres, tolerance, iterations, [&](float* sums, int iteration) {
    const auto total = [&](int set) { return totals + set % 3 * sum_count; };
    __syncthreads();
    FOR_EACH_IN_BLOCK(i, sum_count) atomicAdd(total(iteration) + i, sums[i]);
    for (int i : grid.range(sum_count)) total(iteration + 1)[i] = 0;
    grid.sync();
    FOR_EACH_IN_BLOCK(i, sum_count) sums[i] = total(iteration)[i];
    __syncthreads();
  });
}
