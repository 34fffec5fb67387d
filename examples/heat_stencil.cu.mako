## The 2-D heat equation on a periodic square of side `n`. Each block owns a tile of `width` by
## `height` cells, and each thread a column of `strip` cells in it.
#include <cooperative_groups.h>

__device__ float diffuse(float centre, float north, float south, float west, float east) {
  return centre + ${rate}f * (north + south + west + east - 4 * centre);
}

__device__ int at(int y, int x) { return (y + ${n}) % ${n}u * ${n} + (x + ${n}) % ${n}u; }

__global__ void one_step(const float* __restrict__ from, float* __restrict__ to) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  to[at(y, x)] = diffuse(from[at(y, x)], from[at(y - 1, x)], from[at(y + 1, x)],
                         from[at(y, x - 1)], from[at(y, x + 1)]);
}

## Only the tile's edges pass through global memory. A block's edges are its top and bottom rows,
## then its left and right columns; even and odd steps have a set each.
<% edge_cells = 2 * (width + height) %>
__global__ void __launch_bounds__(${width * height // strip}, ${blocks_per_multiprocessor})
all_steps(float* field, float* edges, int steps) {
  extern __shared__ float shared[];
  const auto tile = [&](int y, int x) -> float& { return shared[(y + 1) * ${width + 3} + x + 1]; };
  const int x = threadIdx.x, top = threadIdx.y * ${strip};
  const int rank = threadIdx.y * ${width} + x;
  float* const own = field + at(blockIdx.y * ${height} + top, blockIdx.x * ${width} + x);

  % for i in range(strip):
  float cell${i} = own[${i * n}];
  % endfor
  for (int step = 0; step < steps; ++step) {
    const auto edges_of = [&](int down, int right) {
      const int row = (blockIdx.y + ${n // height} + down) % ${n // height};
      const int column = (blockIdx.x + ${n // width} + right) % ${n // width};
      return edges + ((step % 2 * ${n // height} + row) * ${n // width} + column) * ${edge_cells};
    };
    % for i in range(strip):
    tile(top + ${i}, x) = cell${i};
    % endfor
    __syncthreads();
    if (rank < ${width}) {
      edges_of(0, 0)[rank] = tile(0, rank);
      edges_of(0, 0)[${width} + rank] = tile(${height - 1}, rank);
    }
    if (rank < ${height}) {
      edges_of(0, 0)[${2 * width} + rank] = tile(rank, 0);
      edges_of(0, 0)[${2 * width + height} + rank] = tile(rank, ${width - 1});
    }
    cooperative_groups::this_grid().sync();
    if (rank < ${width}) {
      const float above = edges_of(-1, 0)[${width} + rank], below = edges_of(1, 0)[rank];
      tile(-1, rank) = above;
      tile(${height}, rank) = below;
    } else if (const int y = rank - ${width}; y < ${height}) {
      const float left = edges_of(0, -1)[${2 * width + height} + y];
      const float right = edges_of(0, 1)[${2 * width} + y];
      tile(y, -1) = left;
      tile(y, ${width}) = right;
    }
    __syncthreads();

    float north = tile(top - 1, x), centre;
    % for i in range(strip):
    centre = cell${i};
    cell${i} = diffuse(centre, north, ${f"cell{i + 1}" if i + 1 < strip else f"tile(top + {strip}, x)"},
                       tile(top + ${i}, x - 1), tile(top + ${i}, x + 1));
    north = centre;
    % endfor
    __syncthreads();
  }
  % for i in range(strip):
  own[${i * n}] = cell${i};
  % endfor
}
