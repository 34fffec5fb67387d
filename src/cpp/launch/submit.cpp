#include "launch/submit.hpp"

#include <algorithm>

namespace coop {
namespace {

bool is_only_cooperative(const Attributes& attributes) {
  return attributes.count == 1 && attributes.has(CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
}

Outcome dispatch(Call& call, void** pointers, void** extra) {
  Request& request = call.request;
  const Dim3 grid = request.grid;
  const Dim3 block = request.block;
  CUfunction function = call.kernel->handle;
  if (request.attributes.count == 0) {
    return {"cuLaunchKernel",
            driver.cuLaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                                  request.shared, call.stream, pointers, extra)};
  }
  if (is_only_cooperative(request.attributes)) {
    return {"cuLaunchCooperativeKernel",
            driver.cuLaunchCooperativeKernel(function, grid.x, grid.y, grid.z, block.x, block.y,
                                             block.z, request.shared, call.stream, pointers)};
  }
  const CUlaunchConfig config = request.for_driver(call.stream);
  return {"cuLaunchKernelEx",
          require("cuLaunchKernelEx", driver.cuLaunchKernelEx)(&config, function, pointers, extra)};
}

// The driver reads as many pointers, and as many bytes behind each, as the kernel takes. Here
// every such read is in bounds, and finds zeros past the values given. It is too large for the
// stack; sharing it is safe, since it is filled, used and cleared with no Python in between.
class SparePointers {
 public:
  SparePointers() : zeros_(max_argument_bytes), pointers_(max_argument_bytes, zeros_.data()) {}

  Outcome launch(Call& call, const PackedValues& packed) {
    if (packed.count > pointers_.size()) {
      fail(hooks.ArgumentError, "no kernel takes more than %zu arguments", max_argument_bytes);
    }
    const size_t needed = packed.bytes.size() + gap * packed.count + max_argument_bytes;
    if (bytes_.size() < needed) bytes_.resize(needed);

    char* next = bytes_.data();
    for (size_t i = 0; i < packed.count; ++i) {
      pointers_[i] = next;
      const Value& value = packed.values[i];
      next = std::copy_n(packed.bytes.data() + value.offset, value.size, next) + gap;
    }
    const Outcome outcome = dispatch(call, pointers_.data(), nullptr);
    std::fill(bytes_.data(), next, 0);
    std::fill_n(pointers_.begin(), packed.count, zeros_.data());
    return outcome;
  }

 private:
  static constexpr size_t gap = 16;  // Widens a narrow integer, and pads a record's tail.
  std::vector<char> zeros_;
  std::vector<char> bytes_;
  std::vector<void*> pointers_;
};

}  // namespace

Outcome submit(Call& call, void** pointers) { return dispatch(call, pointers, nullptr); }

[[gnu::noinline]] Outcome submit_unchecked(Call& call, PackedValues& packed) {
  if (is_only_cooperative(call.request.attributes)) {
    static SparePointers spare;
    return spare.launch(call, packed);
  }
  size_t size = packed.bytes.size();
  // NOLINTNEXTLINE(performance-no-int-to-ptr): cuda.h's markers are integers cast to pointers
  std::array<void*, 5> extra{CU_LAUNCH_PARAM_BUFFER_POINTER, packed.bytes.data(),
                             CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  return dispatch(call, nullptr, extra.data());
}

}  // namespace coop
