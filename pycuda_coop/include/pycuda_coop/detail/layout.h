// Private: what the launcher gives a Grid, and what a grid_workspace() holds, for both the device
// code and the host.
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

// Up to this many blocks, each reads the totals of all others. In a larger grid, blocks form
// groups.
constexpr unsigned most_ungrouped_blocks = 288;

// See tagged_totals.cuh.
struct alignas(16) tagged_total {
  unsigned long long value;
  unsigned long long tag;
};

// Each resident problem of a batch has its own grid_control, but `stop`, `progress` and
// `failed_problem` are used only in the first. Problems that have only one block share the first.
//
// It is in device memory, followed by the counters: each block's status, then each group's counter.
// The counters are zero before and after each launch that ends well. All zeros is a valid state.
struct grid_control {
  alignas(256) unsigned long long barrier;
  alignas(256) unsigned stop;                      // See stop.cuh.
  alignas(256) unsigned long long recent_barrier;  // See barrier.cuh.
  progress_report progress;
  unsigned failed_problem;  // One more than the index of the problem whose failure is reported.
};

// The methods of Grid that are barriers. _grid/failures.py has their names, in this order.
enum class collective : unsigned {
  none,
  sync,
  sync_with,
  sum,
  min,
  max,
  reduce,
  exclusive_scan,
  sum_arrays,
  reduce_arrays,
  any,
  all,
  argmin,
  argmax,
  broadcast,
  select
};

// One call of such a method. Threads may meet at a barrier only if their signatures are equal.
struct alignas(8) barrier_call {
  // The collective is in the top four bits, above a hash. The lowest bit is zero.
  unsigned signature;
  unsigned line;
};
constexpr unsigned collective_shift = 28;

// Why a block can never arrive at its barrier.
enum class block_fault : unsigned { none, missing_threads, array_not_shared, no_such_rank };

// What a block writes for the error report, once it has waited for long.
struct block_status {
  barrier_call call;        // The lowest bit of its signature is the barrier's phase.
  barrier_call other_call;  // What some of its threads have called instead.
  int partner;              // The block that it awaits in sync_with(), or else -1.
  block_fault fault;
  unsigned missing_threads;
  unsigned unused;
};

// In mapped host memory. Its pointers are addresses on the device.
struct host_control {
  unsigned watchers;  // How many calls of wait() are watching this workspace.
  // One memset clears these two.
  unsigned is_stopping;
  unsigned has_ended_early;  // A stop or a failure has cut a kernel or a loop short.
  unsigned failures;
  // Of the last failure.
  unsigned line;
  unsigned blocks;
  unsigned kernel;
  int batch_index;                    // -1 with no batch.
  unsigned long long problem_offset;  // Of that problem's grid_control.
  // While wait() watches a stream, the host_controls of that stream's workspaces form this list.
  host_control* first;
  host_control* next;
  grid_control* control;
};

struct alignas(16) grid_arguments {
  grid_control* control;
  unsigned* neighbour_counters;  // For sync_with().
  char* values;                  // Two halves of slots, then the rows of sum_arrays().
  host_control* host;
  tagged_total* totals;
  unsigned long long timeout_ns;
  unsigned half_bytes;
  unsigned kernel;  // Identifies the kernel's name in a report.
  unsigned launch;  // Counts the launches with this workspace.
  unsigned blocks;  // Of one problem.
  // A batch has a row of the grid for each problem, and may take several launches.
  unsigned batch;  // 0 with no batch.
  unsigned first_problem;
  unsigned problem_bytes;                // From one row's part of the workspace to the next, or 0.
  unsigned char neighbour_counter_bits;  // There is room for 2 to that power.
  // The kernel uses, or may use, a cluster's barrier or that of cooperative groups.
  bool has_other_barriers;
  // These two are zero at the launch. They are only caches, so a copy of a Grid works as well as
  // the original. `arrival` is what the thread adds to the barrier word. In a grid of one block, it
  // instead holds the time of the last check for a stop, and the thread's rank. `neighbour_syncs`
  // counts the thread's calls of sync_with().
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

// One of the two halves has a slot for each block and each group.
PYCUDA_COOP_ANYWHERE constexpr unsigned half_bytes_for(unsigned blocks, unsigned value_bytes) {
  constexpr unsigned alignment = 256;
  return ((blocks + groups_in(blocks)) * value_bytes + alignment - 1) / alignment * alignment;
}

// Each group has a row of totals for each phase. The rows of the two phases alternate, so that a
// block's index does not depend on the grid's size, and a small grid needs little room.
PYCUDA_COOP_ANYWHERE constexpr unsigned total_index(unsigned block, unsigned phase) {
  return block + (block / group_blocks + phase) * group_blocks;
}
PYCUDA_COOP_ANYWHERE constexpr unsigned total_bytes(unsigned blocks) {
  const unsigned tagged = blocks < most_ungrouped_blocks ? blocks : most_ungrouped_blocks;
  return 2 * groups_in(tagged) * group_blocks * unsigned{sizeof(tagged_total)};
}

// A grid_workspace() has copies of this header, since a thousand blocks would queue for a single
// one. Then come the tagged totals, the two halves, and for each group its counter and its
// members' tagged totals.
struct alignas(16) workspace_header {
  unsigned long long call;  // It counts from 1, since a new tag is 0.
  unsigned half_bytes;
  unsigned mark;
};
constexpr unsigned workspace_mark = 0x7fa5c003;  // Other data is unlikely to have it.
constexpr unsigned workspace_header_copies = 32;
constexpr unsigned header_spacing = 256;
constexpr unsigned workspace_group_bytes = group_spacing + total_bytes(group_blocks);
constexpr unsigned workspace_totals_offset = workspace_header_copies * header_spacing;
constexpr unsigned workspace_slots_offset =
    workspace_totals_offset + total_bytes(most_ungrouped_blocks);

}  // namespace detail
}  // namespace pycuda_coop

#undef PYCUDA_COOP_ANYWHERE
