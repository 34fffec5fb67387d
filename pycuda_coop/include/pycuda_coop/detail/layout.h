// Private: what the launcher gives a Grid, for both the device code and the host.
#pragma once

#ifdef __CUDACC__
#define PYCUDA_COOP_ANYWHERE __host__ __device__
#else
#define PYCUDA_COOP_ANYWHERE
#endif

namespace pycuda_coop {
namespace detail {

struct alignas(32) progress_report {
  long long done;
  long long total;
  unsigned launch;
};

// Up to this many, every block reads the totals of all others. Beyond it, blocks form groups.
constexpr unsigned most_ungrouped_blocks = 288;

// See tagged_totals.cuh.
struct alignas(16) tagged_total {
  unsigned long long value;
  unsigned long long tag;
};

// In device memory, followed by the counters: statuses, then groups. Those are zero before and
// after each launch that ends well. All zeros is a valid state.
struct grid_control {
  alignas(256) unsigned stop;  // See stop.cuh.
  alignas(256) unsigned long long barrier;
  alignas(256) progress_report progress;
  alignas(256) tagged_total totals[2][most_ungrouped_blocks];
};

// What a block leaves once it has waited for long.
struct block_status {
  unsigned is_waiting;
  unsigned line;
  int partner;  // In sync_with(), or else -1.
  unsigned returned_threads;
};

// In mapped host memory.
struct host_control {
  unsigned watchers;  // Calls of wait().
  unsigned is_stopping;
  unsigned failures;
  // Of the last failure.
  unsigned line;
  unsigned blocks;
  unsigned kernel;
  // The list of those of the same stream, while wait() watches it.
  host_control* first;
  host_control* next;
  grid_control* control;
};

struct alignas(16) grid_arguments {
  grid_control* control;
  unsigned* meetings;  // For sync_with().
  char* values;        // Two halves of slots, then the rows of sum_arrays().
  host_control* host;
  unsigned long long timeout_ns;
  unsigned half_bytes;
  unsigned kernel;              // A number for its name.
  unsigned launch;              // Counts those of this workspace.
  unsigned char meetings_bits;  // There is room for 2 to that power.
  bool has_other_barriers;      // Of a cluster, or of cooperative groups. Or that is not known.
  // Zero at the launch. They only save work, so that a copy of a Grid is as good: what the thread
  // adds to the barrier word, and its calls of sync_with().
  mutable unsigned arrival;
  mutable unsigned neighbour_syncs;
};

constexpr unsigned long long no_timeout = ~0ULL;

constexpr unsigned group_blocks = 32;
constexpr unsigned group_spacing = 128;
constexpr unsigned row_bytes = 4096;  // Of each block, in one round of sum_arrays().
constexpr unsigned largest_value = 1024;

PYCUDA_COOP_ANYWHERE constexpr unsigned groups_in(unsigned blocks) {
  return (blocks + group_blocks - 1) / group_blocks;
}
PYCUDA_COOP_ANYWHERE constexpr unsigned groups_offset(unsigned blocks) {
  return blocks * unsigned{sizeof(block_status)};
}
PYCUDA_COOP_ANYWHERE constexpr unsigned counter_bytes(unsigned blocks) {
  return groups_offset(blocks) + groups_in(blocks) * group_spacing;
}

}  // namespace detail
}  // namespace pycuda_coop

#undef PYCUDA_COOP_ANYWHERE
