// The numbers that Python needs, from the headers that define them.
#include <boost/preprocessor/seq/for_each.hpp>
#include <boost/preprocessor/variadic/to_seq.hpp>
#include <boost/python/dict.hpp>
#include <boost/python/scope.hpp>

#include "bindings/exports.hpp"
#include "pycuda_coop_workspace.h"

// clang-format off
#define COOP_CUDA_CONSTANTS(X) \
  X(CUDA_ERROR_, INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE, INVALID_CONTEXT, NO_BINARY_FOR_GPU, \
    ECC_UNCORRECTABLE, FILE_NOT_FOUND, INVALID_HANDLE, NOT_READY, LAUNCH_OUT_OF_RESOURCES, \
    LAUNCH_TIMEOUT, LAUNCH_INCOMPATIBLE_TEXTURING, CONTEXT_IS_DESTROYED, LAUNCH_FAILED, \
    COOPERATIVE_LAUNCH_TOO_LARGE, NOT_SUPPORTED, INVALID_CLUSTER_SIZE, STREAM_CAPTURE_UNJOINED, \
    ILLEGAL_ADDRESS, ASSERT, HARDWARE_STACK_ERROR, ILLEGAL_INSTRUCTION, MISALIGNED_ADDRESS, \
    INVALID_ADDRESS_SPACE, INVALID_PC, UNKNOWN) \
  X(CU_DEVICE_ATTRIBUTE_, COOPERATIVE_LAUNCH, MAX_ACCESS_POLICY_WINDOW_SIZE, CLUSTER_LAUNCH, \
    MEM_SYNC_DOMAIN_COUNT, MAX_OVERSIZED_SHARED_MEMORY_PER_BLOCK) \
  X(CU_FUNC_ATTRIBUTE_, MAX_DYNAMIC_SHARED_SIZE_BYTES, CLUSTER_SIZE_MUST_BE_SET, \
    REQUIRED_CLUSTER_WIDTH, REQUIRED_CLUSTER_HEIGHT, REQUIRED_CLUSTER_DEPTH, \
    NON_PORTABLE_CLUSTER_SIZE_ALLOWED) \
  X(CU_LAUNCH_ATTRIBUTE_, ACCESS_POLICY_WINDOW, COOPERATIVE, CLUSTER_DIMENSION, \
    CLUSTER_SCHEDULING_POLICY_PREFERENCE, PROGRAMMATIC_STREAM_SERIALIZATION, PROGRAMMATIC_EVENT, \
    PRIORITY, MEM_SYNC_DOMAIN_MAP, MEM_SYNC_DOMAIN, PREFERRED_CLUSTER_DIMENSION, \
    LAUNCH_COMPLETION_EVENT, DEVICE_UPDATABLE_KERNEL_NODE, PREFERRED_SHARED_MEMORY_CARVEOUT, \
    NVLINK_UTIL_CENTRIC_SCHEDULING, PORTABLE_CLUSTER_SIZE_MODE, SHARED_MEMORY_MODE) \
  X(CU_CLUSTER_SCHEDULING_POLICY_, DEFAULT, SPREAD, LOAD_BALANCING) \
  X(CU_LAUNCH_MEM_SYNC_DOMAIN_, DEFAULT, REMOTE) \
  X(CU_LAUNCH_PORTABLE_CLUSTER_MODE_, DEFAULT, REQUIRE_PORTABLE, ALLOW_NON_PORTABLE) \
  X(CU_SHARED_MEMORY_MODE_, DEFAULT, REQUIRE_PORTABLE, ALLOW_NON_PORTABLE, \
    ALLOW_OVERSIZED_SHARED_MEMORY, PREFER_OVERSIZED_SHARED_MEMORY) \
  X(CU_ACCESS_PROPERTY_, NORMAL, STREAMING, PERSISTING) \
  X(CU_GRAPH_NODE_TYPE_, KERNEL, MEMCPY, MEMSET, HOST, GRAPH, EMPTY, WAIT_EVENT, EVENT_RECORD, \
    CONDITIONAL) \
  X(kDL, Int, UInt, Float, Bfloat, Complex, Bool, Float8_e4m3fn, Float8_e5m2)
// clang-format on

namespace coop {

void export_constants() {
  py::dict groups;
#define COOP_ADD_ONE(unused, prefix, name) \
  group[BOOST_PP_STRINGIZE(name)] = static_cast<int>(BOOST_PP_CAT(prefix, name));
#define COOP_ADD_GROUP(prefix, ...)                                                    \
  {                                                                                    \
    py::dict group;                                                                    \
    BOOST_PP_SEQ_FOR_EACH(COOP_ADD_ONE, prefix, BOOST_PP_VARIADIC_TO_SEQ(__VA_ARGS__)) \
    groups[#prefix] = group;                                                           \
  }
  COOP_CUDA_CONSTANTS(COOP_ADD_GROUP)

  namespace layout = pycuda_coop::detail;
  py::dict workspace;
  workspace["header_copies"] = layout::header_copies;
  workspace["header_spacing"] = layout::header_spacing;
  workspace["size_mark"] = layout::size_mark;
  workspace["cell_bytes"] = layout::cell_bytes;
  workspace["cell_payload"] = layout::cell_payload;
  workspace["most_groups"] = layout::most_groups;

  py::scope module;
  module.attr("cuda_constants") = groups;
  module.attr("workspace_layout") = workspace;
  module.attr("MAX_ARGUMENT_BYTES") = max_argument_bytes;
  module.attr("LEGACY_STREAM") = to_handle(CU_STREAM_LEGACY);
}

}  // namespace coop
