// Devices and contexts. Device 0 is like an H100, and device 1 like a T4.
#include <cstdio>
#include <cstdlib>

#include "state.hpp"

namespace {

std::map<int, std::array<int, 2>> device_attributes{
    {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, {1024, 1024}},
    {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, {1024, 1024}},
    {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, {1024, 1024}},
    {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, {64, 64}},
    {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, {INT32_MAX, INT32_MAX}},
    {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, {65535, 65535}},
    {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, {65535, 65535}},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, {49152, 49152}},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, {232448, 65536}},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, {233472, 65536}},
    {CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, {1024, 0}},
    {CU_DEVICE_ATTRIBUTE_WARP_SIZE, {32, 32}},
    {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, {65536, 65536}},
    {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, {65536, 65536}},
    {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, {132, 40}},
    {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, {2048, 1024}},
    {CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, {32, 16}},
    {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, {9, 7}},
    {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, {0, 5}},
    {CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED, {1, 1}},
    {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, {1, 1}},
    {CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, {1, 1}},
    {CU_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE, {134217728, 0}},
    {CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, {1, 0}},
    {CU_DEVICE_ATTRIBUTE_MEM_SYNC_DOMAIN_COUNT, {4, 1}},
    {oversized_shared_attribute, {240640, 0}},
};

thread_local std::vector<Context*> context_stack;
std::array<Context*, 2> primary_contexts{};

CUresult create_context(Context** context, int device) {
  *context = create(Context{device});
  context_stack.push_back(*context);
  return CUDA_SUCCESS;
}

}  // namespace

Context* current_context() {
  return context_stack.empty() || !is_live(context_stack.back()) ? nullptr : context_stack.back();
}

int device_attribute(int attribute) {
  return device_attributes[attribute][current_context()->device];
}

unsigned Context::multiprocessors() const {
  return share != 0 ? share : device_attributes[CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT][device];
}

extern "C" void recording_set_device_attribute(int device, int attribute, int value) {
  device_attributes[attribute].at(device) = value;
}

static bool is_initialized = false;

API(cuInit, unsigned) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  REQUIRE(visible == nullptr || *visible != '\0', NO_DEVICE);
  is_initialized = true;
  return CUDA_SUCCESS;
}

API(cuDriverGetVersion, int* version) {
  *version = posed_version;
  return CUDA_SUCCESS;
}

API(cuDeviceGetCount, int* count) {
  *count = 2;
  return CUDA_SUCCESS;
}

API(cuDeviceGet, int* device, int ordinal) {
  REQUIRE(ordinal == 0 || ordinal == 1, INVALID_DEVICE);
  *device = ordinal;
  return CUDA_SUCCESS;
}

API(cuDeviceGetName, char* name, int length, int device) {
  std::snprintf(name, length, "Recording device %d", device);
  return CUDA_SUCCESS;
}

API(cuDeviceGetAttribute, int* value, int attribute, int device) {
  ENTER;
  REQUIRE(attribute != CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH || posed_version >= 11080, INVALID_VALUE);
  REQUIRE(attribute != CU_DEVICE_ATTRIBUTE_MEM_SYNC_DOMAIN_COUNT || posed_version >= 12000,
          INVALID_VALUE);
  *value = device_attributes[attribute].at(device);
  return CUDA_SUCCESS;
}

API(cuDeviceComputeCapability, int* major, int* minor, int device) {
  ENTER;
  *major = device_attributes[CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR].at(device);
  *minor = device_attributes[CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR].at(device);
  return CUDA_SUCCESS;
}

API(cuCtxCreate_v2, Context** context, unsigned, int device) {
  ENTER;
  return create_context(context, device);
}

API(cuCtxCreate_v4, Context** context, void*, unsigned, int device) {
  ENTER;
  return create_context(context, device);
}

API(cuDevicePrimaryCtxRetain, Context** context, int device) {
  ENTER;
  if (primary_contexts.at(device) == nullptr) primary_contexts[device] = create(Context{device});
  *context = primary_contexts[device];
  return CUDA_SUCCESS;
}

API(cuDevicePrimaryCtxGetState, int device, unsigned*, int* active) {
  *active = primary_contexts.at(device) != nullptr;
  return CUDA_SUCCESS;
}

API(cuDevicePrimaryCtxRelease_v2, int) { return CUDA_SUCCESS; }

API(cuCtxDetach, Context* context) {
  ENTER;
  REQUIRE(context == current_context(), INVALID_CONTEXT);
  context_stack.pop_back();
  return destroy(context);
}

API(cuCtxPushCurrent_v2, Context* context) {
  ENTER;
  REQUIRE(is_live(context), INVALID_CONTEXT);
  context_stack.push_back(context);
  return CUDA_SUCCESS;
}

API(cuCtxPopCurrent_v2, Context** context) {
  ENTER_IN_CONTEXT;
  *context = context_stack.back();
  context_stack.pop_back();
  return CUDA_SUCCESS;
}

API(cuCtxGetCurrent, Context** context) {
  ENTER;
  REQUIRE(is_initialized, NOT_INITIALIZED);
  *context = current_context();
  return CUDA_SUCCESS;
}

API(cuCtxGetId, Context* context, uint64_t* id) {
  ENTER_IN_CONTEXT;
  *id = (context != nullptr ? context : current_context())->id;
  return CUDA_SUCCESS;
}

API(cuCtxGetDevice, int* device) {
  ENTER_IN_CONTEXT;
  *device = current_context()->device;
  return CUDA_SUCCESS;
}

API(cuCtxSetCacheConfig, CUfunc_cache cache) {
  ENTER_IN_CONTEXT;
  current_context()->cache = cache;
  return CUDA_SUCCESS;
}
