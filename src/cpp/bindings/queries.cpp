// The driver's function attributes and occupancy calculator.
#include "base/context.hpp"
#include "bindings/exports.hpp"
#include "graphs/captures.hpp"
#include "launch/limits.hpp"
#include "launch/streams.hpp"

namespace coop {
namespace {

int read_attribute(CUfunction function, CUfunction_attribute attribute) {
  int value = 0;
  COOP_CHECKED(cuFuncGetAttribute, &value, attribute, function);
  return value;
}

int function_attribute(const py::object& function, int attribute) {
  return read_attribute(kernel_of(function)->handle, static_cast<CUfunction_attribute>(attribute));
}

void raise_shared_limit(const py::object& function, int shared) {
  constexpr auto limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  CUfunction handle = kernel_of(function)->handle;
  if (read_attribute(handle, limit) >= shared) return;
  COOP_CHECKED(cuFuncSetAttribute, handle, limit, shared);
  forget_limits();
}

// The calculator reads shared memory settings from the function, not from a launch. This changes
// them for one question. No Python code runs meanwhile, so no thread or interrupt can see that.
class Question {
 public:
  Question(const py::object& function, const py::object& request, const py::object& carveout)
      : function_(kernel_of(function)->handle) {
    request_.assign(request_in(request.ptr()));
    want(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, static_cast<int>(request_.shared), true);
    if (!carveout.is_none()) {
      want(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
           static_cast<int>(index_value(carveout.ptr())), false);
    }
  }

  template <class Calculate>
  void ask(const char* name, Calculate calculate) {
    CUresult changed = CUDA_SUCCESS;
    for (const Setting& setting : settings_) keep_first(changed, set(setting, setting.wanted));
    const CUresult answered = changed == CUDA_SUCCESS ? calculate(function_, request_) : changed;
    for (const Setting& setting : settings_) keep_first(changed, set(setting, setting.before));
    check("cuFuncSetAttribute", changed);
    check(name, answered);
  }

 private:
  struct Setting {
    CUfunction_attribute attribute;
    int before;
    int wanted;
  };

  void want(CUfunction_attribute attribute, int value, bool or_more) {
    const int before = read_attribute(function_, attribute);
    if (or_more ? before < value : before != value) settings_.push_back({attribute, before, value});
  }
  CUresult set(const Setting& setting, int value) const {
    return driver.cuFuncSetAttribute(function_, setting.attribute, value);
  }
  static void keep_first(CUresult& first, CUresult next) {
    if (first == CUDA_SUCCESS) first = next;
  }

  CUfunction function_;
  Request request_;
  std::vector<Setting> settings_;
};

int max_active_blocks(const py::object& function, const py::object& request,
                      const py::object& carveout) {
  int blocks = 0;
  Question(function, request, carveout)
      .ask("cuOccupancyMaxActiveBlocksPerMultiprocessor", [&](CUfunction handle, Request& sizes) {
        const auto threads = static_cast<int>(sizes.block.x * sizes.block.y * sizes.block.z);
        return driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, handle, threads,
                                                                  sizes.shared);
      });
  return blocks;
}

py::tuple max_potential_block_size(const py::object& function, const py::object& request,
                                   int limit) {
  int grid = 0;
  int block = 0;
  Question(function, request, {})
      .ask("cuOccupancyMaxPotentialBlockSize", [&](CUfunction handle, Request& sizes) {
        return driver.cuOccupancyMaxPotentialBlockSize(&grid, &block, handle, nullptr, sizes.shared,
                                                       limit);
      });
  return py::make_tuple(grid, block);
}

int ask_of_clusters(Question question, const char* name, Handle stream,
                    CUresult (*calculate)(int*, CUfunction, const CUlaunchConfig*)) {
  require(name, calculate);
  int answer = 0;
  question.ask(name, [&](CUfunction handle, Request& request) {
    const CUlaunchConfig config = request.for_driver(from_handle<CUstream>(stream));
    return calculate(&answer, handle, &config);
  });
  return answer;
}

int max_active_clusters(const py::object& function, const py::object& request,
                        const py::object& carveout, Handle stream) {
  return ask_of_clusters({function, request, carveout}, "cuOccupancyMaxActiveClusters", stream,
                         driver.cuOccupancyMaxActiveClusters);
}

int max_potential_cluster_size(const py::object& function, const py::object& request,
                               Handle stream) {
  return ask_of_clusters({function, request, {}}, "cuOccupancyMaxPotentialClusterSize", stream,
                         driver.cuOccupancyMaxPotentialClusterSize);
}

// 0 where the driver does not say. It then has no green contexts either.
unsigned multiprocessors_of(Handle stream) {
  if (driver.cuCtxGetDevResource == nullptr) return 0;
  CUcontext context = context_of(from_handle<CUstream>(stream));
  if (context == nullptr) COOP_CHECKED(cuCtxGetCurrent, &context);
  CUdevResource resource{};
  const CUresult result = driver.cuCtxGetDevResource(context, &resource, CU_DEV_RESOURCE_TYPE_SM);
  return result == CUDA_SUCCESS ? resource.sm.smCount : 0;
}

Handle launch_stream(const py::object& stream) {
  CUstream handle = resolve_stream(stream.ptr());
  const Capture* capture = own_capture();
  return to_handle(capture != nullptr && is_legacy(handle) ? capture->stream : handle);
}

}  // namespace

void export_queries() {
  py::def("function_attribute", function_attribute);
  py::def("raise_shared_limit", raise_shared_limit);
  py::def("max_active_blocks", max_active_blocks);
  py::def("max_potential_block_size", max_potential_block_size);
  py::def("max_active_clusters", max_active_clusters);
  py::def("max_potential_cluster_size", max_potential_cluster_size);
  py::def("multiprocessors_of", multiprocessors_of);
  py::def("launch_stream", launch_stream);
}

}  // namespace coop
