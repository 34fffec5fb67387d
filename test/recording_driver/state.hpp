// A libcuda.so.1 that runs no kernel. It records what it is asked, and enforces an H100's limits.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

// Exports the symbol as spelled, whatever cuda.h's macros and declarations make of that name.
#define API(name, ...)                         \
  CUresult api_##name(__VA_ARGS__) asm(#name); \
  CUresult api_##name(__VA_ARGS__)

#define ENTER                                                   \
  const std::lock_guard<std::recursive_mutex> lock(state_lock); \
  if (const CUresult injected = enter(__func__ + 4)) return injected

#define REQUIRE(condition, error) \
  if (!(condition)) return CUDA_ERROR_##error

#define ENTER_IN_CONTEXT \
  ENTER;                 \
  REQUIRE(current_context() != nullptr, INVALID_CONTEXT)

#define ENTER_WITH(object) \
  ENTER_IN_CONTEXT;        \
  REQUIRE(is_live(object), INVALID_HANDLE)

#define TRY(call) \
  if (const CUresult failure = (call)) return failure

// Attributes that the toolkit's cuda.h may be too old to name.
constexpr int preferred_cluster_attribute = 11;
constexpr int completion_event_attribute = 12;
constexpr int device_updatable_attribute = 13;
constexpr int carveout_attribute = 14;
constexpr int nvlink_attribute = 16;
constexpr int cluster_mode_attribute = 17;
constexpr int shared_mode_attribute = 18;
constexpr int oversized_shared_attribute = 150;  // Of a device.

using Size = std::array<unsigned, 3>;
inline size_t volume(const Size& size) { return size_t{size[0]} * size[1] * size[2]; }

// What a real driver leaves undefined is filled with this.
constexpr char poison = '\xcd';

// The holds that some work waits for. See holds.cpp.
using Holds = std::set<int>;

inline uint64_t last_id = 0;

struct Context {
  int device = 0;
  Context* primary = nullptr;  // These two are set in a green context.
  unsigned share = 0;
  CUfunc_cache cache = CU_FUNC_CACHE_PREFER_NONE;
  uint64_t id = ++last_id;
  Holds default_stream{};

  Context* root() { return primary != nullptr ? primary : this; }
  unsigned multiprocessors() const;
};

struct Function {
  std::string name;
  Context* context = nullptr;
  std::map<unsigned, std::pair<size_t, size_t>> parameters;  // Offset and size, by ordinal.
  std::map<int, int> attributes;
  CUfunc_cache cache = CU_FUNC_CACHE_PREFER_NONE;
  bool blocks_are_clusters = false;  // __block_size__, under which a grid counts clusters.
  Size required_block{};

  size_t parameter_bytes() const {
    if (parameters.empty()) return 0;
    return parameters.rbegin()->second.first + parameters.rbegin()->second.second;
  }
};

struct Module {
  std::map<std::string, Function> functions;
  std::map<std::string, std::vector<char>> globals;
};

struct Launch {
  const char* entry;
  Function* function;
  Size grid;
  Size block;
  unsigned shared;
  CUstream stream;
  CUlaunchAttribute* attributes = nullptr;
  unsigned attribute_count = 0;

  CUlaunchAttributeValue* find(int id) const {
    for (unsigned i = 0; i < attribute_count; ++i) {
      if (attributes[i].id == id) return &attributes[i].value;
    }
    return nullptr;
  }
  int word(int id, int otherwise = 0) const {
    return find(id) != nullptr ? find(id)->cooperative : otherwise;
  }
};

inline Launch launch_from(const char* entry, Function* function, const CUlaunchConfig& config) {
  return {entry,
          function,
          {config.gridDimX, config.gridDimY, config.gridDimZ},
          {config.blockDimX, config.blockDimY, config.blockDimZ},
          config.sharedMemBytes,
          config.hStream,
          config.attrs,
          config.numAttrs};
}

struct Graph;

struct Node {
  CUgraphNodeType type;
  Launch launch{};  // Without its attributes, so that a Node can be copied.
  std::vector<CUlaunchAttribute> attributes{};
  std::vector<char> parameters{};
  size_t extra_bytes = 0;
  std::vector<void*> pointers{};     // To its parameters, for the last query.
  Graph* body = nullptr;             // Of a conditional or a child. The graph of this node owns it.
  const Node* original = nullptr;    // In an executable or a child.
  std::function<void()> transfer{};  // What a copy or memset does.
  std::vector<char*> operands{};

  Launch whole_launch() {
    Launch whole = launch;
    whole.attributes = attributes.data();
    whole.attribute_count = attributes.size();
    return whole;
  }
};

struct Edge {
  Node* from;
  Node* to;
  bool programmatic;
};

struct Graph {
  std::vector<std::unique_ptr<Node>> nodes;
  std::vector<Edge> edges;
  bool spoiled = false;
  std::vector<std::shared_ptr<void>> user_objects;
  unsigned unused_handles = 0;
};

// A place in a capture: the nodes that later work depends on.
struct Position {
  uint64_t capture = 0;
  std::vector<Node*> last;
  bool programmatic = false;
};

struct Stream {
  Context* context;
  bool blocking;
  bool began_capture = false;
  Position position{};
  Holds holds{};
  uint64_t id = ++last_id;
};

struct Event {
  unsigned flags;
  Position position{};
  Holds holds{};
};

// The live objects of one type. A stale or invented handle is refused, not followed.
template <class Object>
inline std::set<const void*> live;

template <class Object>
Object* create(Object value) {
  auto* object = new Object(std::move(value));
  live<Object>.insert(object);
  return object;
}

template <class Object>
CUresult destroy(Object* object) {
  REQUIRE(live<Object>.erase(object) == 1, INVALID_HANDLE);
  delete object;
  return CUDA_SUCCESS;
}

template <class Object>
bool is_live(const Object* object) {
  return live<Object>.count(object) == 1;
}

inline bool is_default(CUstream stream) { return reinterpret_cast<uintptr_t>(stream) <= 2; }
inline Stream* as_stream(CUstream stream) { return reinterpret_cast<Stream*>(stream); }

extern const int posed_version;
extern std::recursive_mutex state_lock;

// control.cpp
CUresult enter(const char* function);
bool is_recording();
void write_record(const std::string& json);
void record_call(const char* entry, const void* stream, const void* other = nullptr,
                 const Holds& behind = {});
std::string json(const Holds& holds);
void complain(const std::string& complaint);

// holds.cpp
Holds still_open(const Holds& holds);
// What the next work in `stream` waits for.
Holds enqueue(CUstream stream, const Holds& also_behind = {});
void note_use(const Holds& holds, const Function* function, const char* parameters);
void note_use(const Holds& holds, const std::vector<char*>& memory);
bool is_in_use(const Function* function);
bool is_in_use(const char* memory, size_t size);
void call_after(const Holds& holds, CUhostFn function, void* data);
void wait_on_host(const char* entry, const Holds& holds);
void wait_for_device(const char* entry);

// launch.cpp. Only a cooperative launch in a graph has a `barrier` that is not 0.
void run(const Launch& launch, const char* parameters, size_t extra_bytes, const Holds& behind,
         int barrier = 0);

// graphs.cpp
CUresult destroy_graph(Graph* graph);

// devices.cpp
Context* current_context();
int device_attribute(int attribute);

// cubin.cpp
CUresult read_module(const char* image, Module& module);

// occupancy.cpp
Size cluster_of(const Launch& launch);
size_t blocks_in_grid(const Launch& launch);
CUresult check_cluster(const Launch& launch);
size_t resident_blocks(const Launch& launch);

// streams.cpp: work in the default stream spoils the capture of a blocking stream.
CUresult check_stream(CUstream stream);
// A launch that is refused for its sizes ends the capture of its stream.
CUresult spoil_any_capture(CUstream stream, CUresult result);
// For calls that are prohibited during captures that are not relaxed.
CUresult check_capture_mode();
CUresult add_work(CUstream stream, Node node, Node** captured);
