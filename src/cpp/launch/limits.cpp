#include "launch/limits.hpp"

#include <algorithm>

#include "base/context.hpp"

namespace coop {
namespace {

constexpr size_t remembered_grids = 48;  // work= may choose any of 32 blocks.
uint64_t current_limits_epoch = 1;

unsigned value_word(const CUlaunchAttribute& attribute, size_t index) {
  unsigned word = 0;
  std::memcpy(&word, attribute.value.pad + index * sizeof word, sizeof word);
  return word;
}

void check_support(const Call& call) {
  const Attributes& attributes = call.request.attributes;
  for (unsigned i = 0; i < attributes.count; ++i) {
    const AttributeRow& row = *attributes.rows[i];
    const bool value_matters =
        row.encoding == Encoding::choice || row.encoding == Encoding::domain_map;
    const unsigned value = value_matters ? value_word(attributes.native[i], 0) : 0;
    std::optional<unsigned>& supported = call.kernel->supported[row_number(row)];
    if (supported == value) continue;
    call_hook(hooks.check_support, "(OOO)", call.function, row.name, attributes.given[i]);
    supported = value;
  }
}

// Green contexts have limits of their own. Unlike a handle, an id is never reused.
unsigned long long context_id(CUstream stream) {
  unsigned long long id = 0;
  // If this fails, so does the launch, which says why.
  if (driver.cuCtxGetId != nullptr) driver.cuCtxGetId(context_of(stream), &id);
  return id;
}

void forget_outdated_limits(Kernel& kernel) {
  if (kernel.limits_epoch == current_limits_epoch) return;
  kernel.limits_epoch = current_limits_epoch;
  kernel.shared_limit = 0;
  kernel.grid_limits.clear();
}

// What `hook` answers for this launch: three numbers. It is asked once for each `block`.
[[gnu::noinline]] Dim3 remembered(PyObject* hook, const Call& call, const Dim3& block) {
  const Request& request = call.request;
  forget_outdated_limits(*call.kernel);
  const unsigned long long context = context_id(call.stream);
  GridLimit::Key key{block.x,
                     block.y,
                     block.z,
                     request.shared,
                     static_cast<unsigned>(context),
                     static_cast<unsigned>(context >> 32)};
  for (unsigned i = 0; i < request.attributes.count; ++i) {
    if (!request.attributes.rows[i]->shapes_occupancy) continue;
    key.push_back(request.attributes.native[i].id);
    for (size_t word = 0; word < 3; ++word) {
      key.push_back(value_word(request.attributes.native[i], word));
    }
  }

  std::vector<GridLimit>& known = call.kernel->grid_limits;
  for (const GridLimit& limit : known) {
    if (limit.hook == hook && limit.key == key) return limit.answer;
  }
  const uint64_t epoch = current_limits_epoch;
  const Ref numbers =
      call_hook(hook, "(OOk)", call.function, request.describe().get(), to_handle(call.stream));
  const Dim3 answer = read_dim3(numbers.get(), "grid");
  if (epoch != current_limits_epoch) return answer;  // Another thread has changed a setting.
  if (known.size() >= remembered_grids) known.erase(known.begin());
  known.push_back({hook, answer, key});
  return answer;
}

}  // namespace

Dim3 largest_grid(const Call& call) { return remembered(hooks.max_grid, call, call.request.block); }

Capacity capacity_for(const Call& call) {
  const Dim3 answer = remembered(hooks.capacity, call, {});
  return {answer.x, answer.y, std::max(answer.z, 1U), answer.z != 0};
}

void apply_limits(Call& call) {
  Kernel& kernel = *call.kernel;
  Request& request = call.request;
  check_support(call);
  // The driver's own check overlooks a launch's carveout, and too large a grid kills the context.
  // In a capture, its refusal would end the capture, and then no limit could be asked for.
  const bool needs_guard =
      request.attributes.has(CU_LAUNCH_ATTRIBUTE_COOPERATIVE) &&
      (request.attributes.has(CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) ||
       call.recording || call.is_in_foreign_capture);
  if (request.shared == 0 && !request.max_grid && !needs_guard) return;

  forget_outdated_limits(kernel);
  // This comes before the launch, since a refused launch may spoil a capture.
  if (request.shared > kernel.shared_limit &&
      !request.attributes.has(CU_LAUNCH_ATTRIBUTE_SHARED_MEMORY_MODE)) {
    const Ref limit = call_hook(hooks.allow_shared, "(OI)", call.function, request.shared);
    kernel.shared_limit = read_size(limit.get(), "shared");
  }
  if (request.max_grid) {
    request.grid = largest_grid(call);
    request.max_grid = false;
  } else if (needs_guard && volume(request.grid) > volume(largest_grid(call))) {
    call_hook(hooks.check_residency, "(OOk)", call.function, request.describe().get(),
              to_handle(call.stream));
  }
}

void forget_limits() { ++current_limits_epoch; }

}  // namespace coop
