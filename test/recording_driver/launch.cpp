// The three launch entry points.
#include "state.hpp"

namespace {

// The first driver that knows each attribute, by its id.
constexpr std::array<int, 19> first_version{0,     11080, 11080, 99990, 11080, 11080, 11080,
                                            11080, 11080, 12000, 12000, 12080, 12030, 12040,
                                            12050, 99990, 13000, 13020, 13020};

std::string hex(const void* data, size_t size) {
  std::string text = "\"";
  for (size_t i = 0; i < size; ++i) {
    const uint8_t byte = static_cast<const uint8_t*>(data)[i];
    text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  }
  return text + "\"";
}

std::string json(const Size& size) {
  return "[" + std::to_string(size[0]) + ", " + std::to_string(size[1]) + ", " +
         std::to_string(size[2]) + "]";
}

// The fields of a record.
std::string json(const Launch& launch, const char* bytes, size_t extra_bytes) {
  std::string parameters;
  for (const auto& entry : launch.function->parameters) {
    parameters +=
        (parameters.empty() ? "" : ", ") + hex(bytes + entry.second.first, entry.second.second);
  }
  std::string attributes;
  for (unsigned i = 0; i < launch.attribute_count; ++i) {
    attributes += (i == 0 ? "\"" : ", \"") + std::to_string(launch.attributes[i].id) +
                  "\": " + hex(&launch.attributes[i].value, sizeof(CUlaunchAttributeValue));
  }
  return std::string("\"entry\": \"") + launch.entry + "\", \"kernel\": \"" +
         launch.function->name + "\", \"grid\": " + json(launch.grid) +
         ", \"block\": " + json(launch.block) + ", \"shared\": " + std::to_string(launch.shared) +
         ", \"stream\": " + std::to_string(reinterpret_cast<uintptr_t>(launch.stream)) +
         ", \"extra_bytes\": " + std::to_string(extra_bytes) + ", \"parameters\": [" + parameters +
         "], \"attributes\": {" + attributes + "}";
}

CUresult check_sizes(const Launch& launch, bool cooperative) {
  for (int axis = 0; axis < 3; ++axis) {
    REQUIRE(
        launch.grid[axis] - 1 < 1U * device_attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X + axis),
        INVALID_VALUE);
    REQUIRE(
        launch.block[axis] - 1 < 1U * device_attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X + axis),
        INVALID_VALUE);
  }
  REQUIRE(volume(launch.block) <= 1024, INVALID_VALUE);
  TRY(check_cluster(launch));
  if (cooperative) {
    REQUIRE(device_attribute(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH) != 0, NOT_SUPPORTED);
    REQUIRE(blocks_in_grid(launch) <= resident_blocks(launch), COOPERATIVE_LAUNCH_TOO_LARGE);
  }

  std::map<int, int>& limits = launch.function->attributes;
  const int oversized = posed_version >= 13040 ? device_attribute(oversized_shared_attribute) : 0;
  const std::array<int, 5> shared_by_mode{
      limits[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES], 49152,
      device_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN), oversized,
      oversized};
  const unsigned mode = launch.word(shared_mode_attribute);
  REQUIRE(mode < shared_by_mode.size() && launch.shared <= 1U * shared_by_mode[mode],
          INVALID_VALUE);
  REQUIRE(volume(launch.block) <= size_t{1} * limits[CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK],
          LAUNCH_OUT_OF_RESOURCES);
  return CUDA_SUCCESS;
}

Event* event_of(const Launch& launch, int id) {
  const CUlaunchAttributeValue* value = launch.find(id);
  return value != nullptr ? reinterpret_cast<Event*>(value->programmaticEvent.event) : nullptr;
}

CUresult check_attributes(const Launch& launch) {
  for (unsigned i = 0; i < launch.attribute_count; ++i) {
    const size_t id = launch.attributes[i].id;
    REQUIRE(id < first_version.size() && first_version[id] <= posed_version, INVALID_VALUE);
  }
  for (const int id : {int{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT}, completion_event_attribute}) {
    if (const Event* event = event_of(launch, id)) {
      REQUIRE(is_live(event), INVALID_HANDLE);
      REQUIRE((event->flags & CU_EVENT_DISABLE_TIMING) != 0, NOT_SUPPORTED);
    }
  }
  const CUlaunchAttributeValue* window = launch.find(CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW);
  REQUIRE(window == nullptr ||
              window->accessPolicyWindow.num_bytes <=
                  size_t{1} * device_attribute(CU_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE),
          INVALID_VALUE);
  return CUDA_SUCCESS;
}

CUresult gather(const Function& function, void** pointers, void** extra, char* bytes) {
  std::memset(bytes, poison, function.parameter_bytes());
  if (extra != nullptr) {
    REQUIRE(pointers == nullptr, INVALID_VALUE);
    const size_t size = *static_cast<size_t*>(extra[3]);
    REQUIRE(size <= function.parameter_bytes(), LAUNCH_OUT_OF_RESOURCES);
    REQUIRE(size != 0 || function.parameters.empty(), INVALID_VALUE);
    if (size != 0) std::memcpy(bytes, extra[1], size);
    return CUDA_SUCCESS;
  }
  REQUIRE(pointers != nullptr || function.parameters.empty(), INVALID_VALUE);
  for (const auto& entry : function.parameters) {
    std::memcpy(bytes + entry.second.first, pointers[entry.first], entry.second.second);
  }
  return CUDA_SUCCESS;
}

void finish_capture(const Launch& launch, Node* node) {
  if (CUlaunchAttributeValue* updatable = launch.find(device_updatable_attribute)) {
    std::memcpy(updatable->pad + sizeof(void*), &node, sizeof(void*));
  }
  for (const int id : {int{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT}, completion_event_attribute}) {
    if (Event* event = event_of(launch, id)) {
      event->position = as_stream(launch.stream)->position;
      event->position.programmatic = id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT;
    }
  }
}

CUresult take(const Launch& launch, bool cooperative, void** pointers, void** extra) {
  REQUIRE(is_live(launch.function) && launch.function->context == current_context()->root(),
          INVALID_HANDLE);
  TRY(check_stream(launch.stream));
  TRY(check_attributes(launch));
  TRY(spoil_any_capture(launch.stream, check_sizes(launch, cooperative)));
  static std::array<char, 32764> bytes;
  TRY(gather(*launch.function, pointers, extra, bytes.data()));

  const size_t extra_bytes = extra != nullptr ? *static_cast<size_t*>(extra[3]) : 0;
  const bool capturing =
      !is_default(launch.stream) && as_stream(launch.stream)->position.capture != 0;
  REQUIRE(capturing || launch.find(device_updatable_attribute) == nullptr, INVALID_VALUE);
  if (!capturing) {
    run(launch, bytes.data(), extra_bytes, enqueue(launch.stream));
    return CUDA_SUCCESS;
  }
  Node node{CU_GRAPH_NODE_TYPE_KERNEL,
            launch,
            {launch.attributes, launch.attributes + launch.attribute_count},
            {bytes.data(), bytes.data() + launch.function->parameter_bytes()},
            extra_bytes};
  if (cooperative && launch.attribute_count == 0) {
    node.attributes.emplace_back().id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
    node.attributes.back().value.cooperative = 1;
  }
  node.launch.attribute_count = 0;
  Node* captured = nullptr;
  TRY(add_work(launch.stream, std::move(node), &captured));
  finish_capture(launch, captured);
  return CUDA_SUCCESS;
}

}  // namespace

void run(const Launch& launch, const char* parameters, size_t extra_bytes, const Holds& behind,
         int barrier) {
  note_use(behind, launch.function, parameters);
  // Nothing is allocated here unless a test is recording, so that tests can count allocations.
  if (!is_recording()) return;
  write_record("{" + json(launch, parameters, extra_bytes) + ", \"behind\": " + json(behind) +
               ", \"barrier\": " + std::to_string(barrier) + "}");
}

API(cuLaunchKernel, Function* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
    unsigned by, unsigned bz, unsigned shared, CUstream stream, void** pointers, void** extra) {
  ENTER_IN_CONTEXT;
  return take({"cuLaunchKernel", function, {gx, gy, gz}, {bx, by, bz}, shared, stream}, false,
              pointers, extra);
}

API(cuLaunchCooperativeKernel, Function* function, unsigned gx, unsigned gy, unsigned gz,
    unsigned bx, unsigned by, unsigned bz, unsigned shared, CUstream stream, void** pointers) {
  ENTER_IN_CONTEXT;
  return take({"cuLaunchCooperativeKernel", function, {gx, gy, gz}, {bx, by, bz}, shared, stream},
              true, pointers, nullptr);
}

API(cuLaunchKernelEx, const CUlaunchConfig* config, Function* function, void** pointers,
    void** extra) {
  ENTER_IN_CONTEXT;
  const Launch launch = launch_from("cuLaunchKernelEx", function, *config);
  return take(launch, launch.word(CU_LAUNCH_ATTRIBUTE_COOPERATIVE) != 0, pointers, extra);
}
