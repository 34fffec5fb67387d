## The 2-D heat equation on a periodic square of side `n`. Each block owns a tile of `width` by
## `height` cells, and each thread a column of `strip` cells in it. Sides are powers of 2.
## Each kernel gets a module of its own: beside a Grid's barriers, __restrict__ would be ignored.
#include <pycuda_coop/grid.cuh>

__device__ float diffuse(float centre, float north, float south, float west, float east) {
  return centre + ${rate}f * (north + south + west + east - 4 * centre);
}

__device__ int at(int y, int x) { return (y + ${n}) % ${n}u * ${n} + (x + ${n}) % ${n}u; }

% if kernel == "one_step":
__global__ void one_step(const float* __restrict__ from, float* __restrict__ to) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  to[at(y, x)] = diffuse(from[at(y, x)], from[at(y - 1, x)], from[at(y + 1, x)],
                         from[at(y, x - 1)], from[at(y, x + 1)]);
}
% else:
## A block also computes a halo around its tile, of which each step makes one more ring invalid. So
## blocks meet only once in `halo` steps, and only cells near an edge pass through global memory.
<% columns, rows = width + 2 * halo, height + 2 * halo %>
<% threads = columns * rows // strip %>
__global__ void __launch_bounds__(${threads})
all_steps(pycuda_coop::Grid grid, float* field, float* edges, int steps) {
  extern __shared__ float shared[];
  const auto tile = [&](int y, int x) -> float& { return shared[(y + 1) * ${columns} + x]; };
  const auto place = [](int y, int x) {
    return at(blockIdx.y * ${height} + y - ${halo}, blockIdx.x * ${width} + x - ${halo});
  };
  const auto block = [](int down, int right) {
    return (blockIdx.y + down) % ${n // height} * ${n // width} + (blockIdx.x + right) % ${n // width};
  };
  const int x = threadIdx.x, top = threadIdx.y * ${strip};
  // Visits a frame, `halo` cells wide and `inset` from the rim, in pairs of opposite cells.
  const auto for_frame = [&](int inset, auto visit) {
    const int across = ${columns} - 2 * inset, down = ${rows} - 2 * inset;
    for (int i = threadIdx.y * ${columns} + x; i < ${halo} * (across + down - ${2 * halo}); i += ${threads}) {
      const int side = i - ${halo} * across;
      const int y = inset + (side < 0 ? i / across : ${halo} + side / ${halo});
      const int x = inset + (side < 0 ? i % across : side % ${halo});
      visit(y, x, ${rows - 1} - y, ${columns - 1} - x);
    }
  };

  float cell[${strip}];
  % for i in range(strip):
  cell[${i}] = field[place(top + ${i}, x)];
  % endfor
  for (int step = 0; step < steps; ++step) {
    % for i in range(strip):
    tile(top + ${i}, x) = cell[${i}];
    % endfor
    __syncthreads();
    if (step % ${halo} == 0) {
      // Two copies take turns, since a neighbour may still be reading the last one.
      float* const copy = edges + step / ${halo} % 2 * ${n * n};
      for_frame(${halo}, [&](int y, int x, int far_y, int far_x) {
        copy[place(y, x)] = tile(y, x), copy[place(far_y, far_x)] = tile(far_y, far_x);
      });
      grid.sync_with(${", ".join(f"block({down}, {right})" for down in (-1, 0, 1) for right in (-1, 0, 1))});
      for_frame(0, [&](int y, int x, int far_y, int far_x) {
        const float near = copy[place(y, x)], far = copy[place(far_y, far_x)];
        tile(y, x) = near, tile(far_y, far_x) = far;
      });
      __syncthreads();
      % for i in range(strip):
      cell[${i}] = tile(top + ${i}, x);
      % endfor
    }
    float north = tile(top - 1, x), centre;
    % for i in range(strip):
    centre = cell[${i}];
    cell[${i}] = diffuse(centre, north, ${f"cell[{i + 1}]" if i + 1 < strip else f"tile(top + {strip}, x)"},
                         tile(top + ${i}, x - 1), tile(top + ${i}, x + 1));
    north = centre;
    % endfor
    __syncthreads();
  }
  if (x < ${halo} || x >= ${halo + width}) return;
  % for i in range(strip):
  if (unsigned(top + ${i - halo}) < ${height}) field[place(top + ${i}, x)] = cell[${i}];
  % endfor
}
% endif
