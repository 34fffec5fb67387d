// A scan gives each thread its place in the next frontier.
#include <pycuda_coop/grid.cuh>

// `parent` and `distance` start as -1. No edge may be listed twice.
__global__ void search(pycuda_coop::Grid grid, const int* first_edge, const int* neighbour,
                       int source, int* parent, int* distance, int* frontier, int* next) {
  if (grid.rank() == 0) frontier[0] = source, parent[source] = -2, distance[source] = 0;

  for (int level = 1, size = 1; size > 0; ++level) {
    grid.sync();
    int claimed = 0, next_size;
    for (int i : grid.range(size))
      for (int u = frontier[i], edge = first_edge[u]; edge < first_edge[u + 1]; ++edge)
        claimed += atomicCAS(&parent[neighbour[edge]], -1, u) == -1;

    int place = grid.exclusive_scan(claimed, 0, [](int a, int b) { return a + b; }, &next_size);
    for (int i : grid.range(size))
      for (int u = frontier[i], edge = first_edge[u]; edge < first_edge[u + 1]; ++edge)
        if (const int v = neighbour[edge]; parent[v] == u) next[place++] = v, distance[v] = level;

    int* const done = frontier;
    frontier = next, next = done, size = next_size;
  }
}
