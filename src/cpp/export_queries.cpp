// The driver's function attributes and occupancy calculator.
#include "exports.hpp"
#include "request.hpp"

namespace coop {
namespace {

int function_attribute(const py::object& function, int attribute) {
  int value = 0;
  COOP_CHECKED(cuFuncGetAttribute, &value, static_cast<CUfunction_attribute>(attribute),
               kernel_of(function)->handle);
  return value;
}

void set_function_attribute(const py::object& function, int attribute, int value) {
  COOP_CHECKED(cuFuncSetAttribute, kernel_of(function)->handle,
               static_cast<CUfunction_attribute>(attribute), value);
}

int max_active_blocks(const py::object& function, int threads, size_t shared) {
  int blocks = 0;
  COOP_CHECKED(cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, kernel_of(function)->handle,
               threads, shared);
  return blocks;
}

py::tuple max_potential_block_size(const py::object& function, size_t shared, int limit) {
  int grid = 0;
  int block = 0;
  COOP_CHECKED(cuOccupancyMaxPotentialBlockSize, &grid, &block, kernel_of(function)->handle,
               nullptr, shared, limit);
  return py::make_tuple(grid, block);
}

int max_active_clusters(const py::object& function, const py::object& capsule) {
  Request request;
  request.assign(request_in(capsule.ptr()));
  const CUlaunchConfig config = request.for_driver(nullptr);
  int clusters = 0;
  COOP_CHECKED(cuOccupancyMaxActiveClusters, &clusters, kernel_of(function)->handle, &config);
  return clusters;
}

int max_potential_cluster_size(const py::object& function, const py::object& capsule) {
  Request request;
  request.assign(request_in(capsule.ptr()));
  const CUlaunchConfig config = request.for_driver(nullptr);
  int size = 0;
  COOP_CHECKED(cuOccupancyMaxPotentialClusterSize, &size, kernel_of(function)->handle, &config);
  return size;
}

}  // namespace

void export_queries() {
  py::def("function_attribute", function_attribute);
  py::def("set_function_attribute", set_function_attribute);
  py::def("max_active_blocks", max_active_blocks);
  py::def("max_potential_block_size", max_potential_block_size);
  py::def("max_active_clusters", max_active_clusters);
  py::def("max_potential_cluster_size", max_potential_cluster_size);
}

}  // namespace coop
