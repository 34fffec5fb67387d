// Device memory is host memory here, so copies work. Kernels never touch it.
#include <algorithm>
#include <cstdlib>

#include "state.hpp"

namespace {

std::map<char*, size_t> allocations;

CUresult allocate(char** address, size_t size) {
  REQUIRE(size != 0, INVALID_VALUE);
  TRY(check_capture_mode());
  *address = static_cast<char*>(std::aligned_alloc(256, (size + 255) / 256 * 256));
  REQUIRE(*address != nullptr, OUT_OF_MEMORY);
  std::memset(*address, poison, size);
  allocations[*address] = size;
  return CUDA_SUCCESS;
}

CUresult release(char* address) {
  REQUIRE(allocations.count(address) == 1, INVALID_VALUE);
  TRY(check_capture_mode());
  if (is_in_use(address, allocations[address])) complain("memory is freed while in use");
  allocations.erase(address);
  std::free(address);
  return CUDA_SUCCESS;
}

CUresult transfer(CUgraphNodeType type, std::vector<char*> operands, CUstream stream,
                  const std::function<void()>& action) {
  Node node{type};
  node.transfer = action;
  node.operands = std::move(operands);
  Node* captured = nullptr;
  TRY(add_work(stream, std::move(node), &captured));
  if (captured == nullptr) action();
  return CUDA_SUCCESS;
}

CUresult copy(const char* entry, char* to, char* from, size_t size, CUstream stream = nullptr) {
  TRY(transfer(CU_GRAPH_NODE_TYPE_MEMCPY, {to, from}, stream, [=] {
    if (size != 0) std::memmove(to, from, size);
  }));
  record_call(entry, stream, to, enqueue(stream));
  return CUDA_SUCCESS;
}

char* start_of(CUmemorytype type, const void* host, CUdeviceptr device) {
  return type == CU_MEMORYTYPE_HOST ? static_cast<char*>(const_cast<void*>(host))
                                    : reinterpret_cast<char*>(device);
}

template <class Copy>
CUresult copy_rows(const Copy& copy, CUstream stream, size_t depth = 1, size_t to_height = 0,
                   size_t from_height = 0) {
  char* to = start_of(copy.dstMemoryType, copy.dstHost, copy.dstDevice);
  char* from = start_of(copy.srcMemoryType, copy.srcHost, copy.srcDevice);
  return transfer(CU_GRAPH_NODE_TYPE_MEMCPY, {to, from}, stream, [=] {
    for (size_t z = 0; z < depth; ++z) {
      for (size_t y = 0; y < copy.Height; ++y) {
        std::memmove(to + (z * to_height + y) * copy.dstPitch,
                     from + (z * from_height + y) * copy.srcPitch, copy.WidthInBytes);
      }
    }
  });
}

template <class Element>
CUresult fill(char* to, Element value, size_t width, CUstream stream = nullptr, size_t height = 1,
              size_t pitch = 0) {
  return transfer(CU_GRAPH_NODE_TYPE_MEMSET, {to}, stream, [=] {
    for (size_t y = 0; y < height; ++y)
      std::fill_n(reinterpret_cast<Element*>(to + y * pitch), width, value);
  });
}

}  // namespace

extern "C" size_t recording_live_allocations() { return allocations.size(); }

API(cuMemAlloc_v2, char** address, size_t size) {
  ENTER_IN_CONTEXT;
  return allocate(address, size);
}

API(cuMemAllocManaged, char** address, size_t size, unsigned) {
  ENTER_IN_CONTEXT;
  return allocate(address, size);
}

API(cuMemFree_v2, char* address) {
  ENTER;
  return release(address);
}

API(cuMemGetInfo_v2, size_t* free_bytes, size_t* total_bytes) {
  ENTER_IN_CONTEXT;
  // Far less than an H100 has, so that a test can use up a good part of it.
  *free_bytes = *total_bytes = 1 << 30;
  return CUDA_SUCCESS;
}

API(cuMemHostAlloc, char** address, size_t size, unsigned) {
  ENTER_IN_CONTEXT;
  return allocate(address, size);
}

API(cuMemFreeHost, char* address) {
  ENTER;
  return release(address);
}

API(cuMemHostRegister_v2, char*, size_t, unsigned) {
  ENTER_IN_CONTEXT;
  return CUDA_SUCCESS;
}

API(cuMemHostGetDevicePointer_v2, char** mapped, char* address, unsigned) {
  ENTER_IN_CONTEXT;
  *mapped = address;
  return CUDA_SUCCESS;
}

// Only what this driver has allocated can be reached.
API(cuPointerGetAttribute, char** here, int, char* address) {
  ENTER_IN_CONTEXT;
  const auto after = allocations.upper_bound(address);
  REQUIRE(
      after != allocations.begin() && address < std::prev(after)->first + std::prev(after)->second,
      INVALID_VALUE);
  *here = address;
  return CUDA_SUCCESS;
}

API(cuMemGetAddressRange_v2, char** base, size_t* size, char* address) {
  ENTER_IN_CONTEXT;
  const auto found = allocations.find(address);
  REQUIRE(found != allocations.end(), NOT_FOUND);
  *base = found->first;
  *size = found->second;
  return CUDA_SUCCESS;
}

API(cuMemcpyHtoD_v2, char* to, char* from, size_t size) {
  ENTER_IN_CONTEXT;
  return copy("cuMemcpyHtoD", to, from, size);
}

API(cuMemcpyDtoH_v2, char* to, char* from, size_t size) {
  ENTER_IN_CONTEXT;
  return copy("cuMemcpyDtoH", to, from, size);
}

API(cuMemcpyDtoD_v2, char* to, char* from, size_t size) {
  ENTER_IN_CONTEXT;
  return copy("cuMemcpyDtoD", to, from, size);
}

API(cuMemcpyPeerAsync, char* to, Context*, char* from, Context*, size_t size, CUstream stream) {
  ENTER_IN_CONTEXT;
  return copy("cuMemcpyPeerAsync", to, from, size, stream);
}

API(cuMemcpyDtoDAsync_v2, char* to, char* from, size_t size, CUstream stream) {
  ENTER_IN_CONTEXT;
  return copy("cuMemcpyDtoDAsync", to, from, size, stream);
}

API(cuMemcpyHtoDAsync_v2, char* to, char* from, size_t size, CUstream stream) {
  ENTER_IN_CONTEXT;
  return copy("cuMemcpyHtoDAsync", to, from, size, stream);
}

API(cuMemcpyDtoHAsync_v2, char* to, char* from, size_t size, CUstream stream) {
  ENTER_IN_CONTEXT;
  return copy("cuMemcpyDtoHAsync", to, from, size, stream);
}

API(cuMemcpy2D_v2, const CUDA_MEMCPY2D* copy) {
  ENTER_IN_CONTEXT;
  return copy_rows(*copy, nullptr);
}

API(cuMemcpy2DUnaligned_v2, const CUDA_MEMCPY2D* copy) { return api_cuMemcpy2D_v2(copy); }

API(cuMemcpy2DAsync_v2, const CUDA_MEMCPY2D* copy, CUstream stream) {
  ENTER_IN_CONTEXT;
  return copy_rows(*copy, stream);
}

API(cuMemcpy3DAsync_v2, const CUDA_MEMCPY3D* copy, CUstream stream) {
  ENTER_IN_CONTEXT;
  return copy_rows(*copy, stream, copy->Depth, copy->dstHeight, copy->srcHeight);
}

API(cuMemcpy3D_v2, const CUDA_MEMCPY3D* copy) { return api_cuMemcpy3DAsync_v2(copy, nullptr); }

#define MEMSETS(bits)                                                                          \
  API(cuMemsetD##bits##_v2, char* to, uint##bits##_t value, size_t count) {                    \
    ENTER_IN_CONTEXT;                                                                          \
    return fill(to, value, count);                                                             \
  }                                                                                            \
  API(cuMemsetD##bits##Async, char* to, uint##bits##_t value, size_t count, CUstream stream) { \
    ENTER_IN_CONTEXT;                                                                          \
    record_call(__func__ + 4, stream, to, enqueue(stream));                                    \
    return fill(to, value, count, stream);                                                     \
  }                                                                                            \
  API(cuMemsetD2D##bits##Async, char* to, size_t pitch, uint##bits##_t value, size_t width,    \
      size_t height, CUstream stream) {                                                        \
    ENTER_IN_CONTEXT;                                                                          \
    return fill(to, value, width, stream, height, pitch);                                      \
  }

MEMSETS(8)
MEMSETS(16)
MEMSETS(32)
