#include "launch/sizing.hpp"

#include <algorithm>
#include <climits>

#include "launch/limits.hpp"

namespace coop {
namespace {

constexpr int64_t warp_threads = 32;
constexpr int64_t usual_threads = 256;
constexpr int64_t most_rows = 65535;  // Of any grid.

// A barrier of one block is so much faster that its threads had better take two items each.
constexpr int64_t items_per_thread_of_one_block = 2;
// With more, the problems that run together would no longer fit in the caches.
constexpr int64_t most_items_per_thread_of_batch = 4;

int64_t divided_up(int64_t count, int64_t divisor) {
  return count / divisor + int64_t{count % divisor != 0};
}

int64_t rounded_up(int64_t count, int64_t unit) { return divided_up(count, unit) * unit; }

// A block of no threads, or of too many, is refused by the launch.
int64_t threads_of(const Dim3& block) {
  return static_cast<int64_t>(std::clamp<WideInt>(volume(block), 1, INT_MAX));
}

void set_block(Request& request, int64_t threads, const Capacity& card) {
  const int64_t in_warps = rounded_up(std::max<int64_t>(threads, 1), warp_threads);
  request.block = {static_cast<unsigned>(std::min<int64_t>(in_warps, card.largest_block)), 1, 1};
  request.chooses_block = false;
}

void set_grid(const Call& call, Request& request, int64_t blocks, const Capacity& card) {
  blocks = rounded_up(std::max<int64_t>(blocks, 1), card.cluster_blocks);
  if (blocks > INT_MAX) {
    fail(hooks.SizeError, "work=%lld for \"%U\" needs more blocks than a grid can have",
         static_cast<long long>(request.work), call.kernel->name.get());
  }
  request.grid = {static_cast<unsigned>(blocks), 1, 1};
}

void size_plain_kernel(Call& call) {
  Request& request = call.request;
  if (request.work == Request::not_given) {
    if (request.chooses_block) fail(PyExc_ValueError, "must specify block size, or work=");
    return;
  }
  const Capacity card = capacity_for(call);
  if (request.chooses_block) set_block(request, usual_threads, card);
  set_grid(call, request, divided_up(request.work, threads_of(request.block)), card);
}

void size_for_work(Call& call, const Capacity& card) {
  Request& request = call.request;
  const int64_t items = request.work;
  const int64_t largest = request.chooses_block ? card.largest_block : threads_of(request.block);
  // One problem alone is spread over the card. Problems that are many already fill it.
  const WideInt per_card_thread =
      WideInt{items} * request.batch / (WideInt{card.multiprocessors} * card.largest_block);
  const auto per_thread = request.batch > 1
                              ? static_cast<int64_t>(std::clamp<WideInt>(
                                    per_card_thread, 1, most_items_per_thread_of_batch))
                              : 1;
  const int64_t threads = divided_up(items, per_thread);

  if (threads <= largest || items <= items_per_thread_of_one_block * largest) {
    const int64_t fewer = std::max(usual_threads, divided_up(items, items_per_thread_of_one_block));
    if (request.chooses_block) set_block(request, std::min(threads, fewer), card);
    set_grid(call, request, 1, card);
    return;
  }
  if (request.chooses_block) {
    const int64_t multiprocessors =
        divided_up(card.multiprocessors, std::max<int64_t>(request.batch, 1));
    set_block(request, std::max(divided_up(threads, multiprocessors), usual_threads), card);
  }
  const int64_t wanted = divided_up(threads, threads_of(request.block));
  set_grid(call, request, std::min<int64_t>(wanted, largest_grid(call).x), card);
}

void size_grid_kernel(Call& call) {
  Request& request = call.request;
  const Capacity card = capacity_for(call);
  if (request.work != Request::not_given) return size_for_work(call, card);
  if (request.chooses_block) set_block(request, card.largest_block, card);
  if (!request.chooses_grid) return;
  if (request.batch > 1) {
    set_grid(call, request, largest_grid(call).x / request.batch, card);
  } else {
    request.max_grid = true;
  }
}

void check_batch(const Call& call) {
  const Kernel& kernel = *call.kernel;
  const Request& request = call.request;
  const char* problem = nullptr;
  if (!kernel.grid) {
    problem = "it has no Grid parameter";
  } else if (!kernel.grid->has_batch_index) {
    problem = "it never calls grid.batch_index(), so all problems would be the same";
  } else if (kernel.grid->has_other_axes) {
    problem =
        "it uses this_grid() or the grid's y or z axis, which would span the problems. Use its "
        "Grid, blockIdx.x and gridDim.x";
  } else if (request.grid.y != 1 || request.grid.z != 1) {
    problem = "grid= counts the blocks of one problem, on one axis";
  } else if (capacity_for(call).has_clusters) {
    problem = "a batch cannot have clusters";
  } else if (request.attributes.has(CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE)) {
    problem = "a batch may take several nodes, so it cannot be updated from the device";
  }
  if (problem == nullptr) return;
  fail(hooks.ArgumentError, "\"%U\" cannot take batch=%lld: %s.", kernel.name.get(),
       static_cast<long long>(request.batch), problem);
}

}  // namespace

[[gnu::noinline]] bool choose_sizes(Call& call) {
  Request& request = call.request;
  if (request.batch > 1) check_batch(call);
  if (call.kernel->grid) {
    size_grid_kernel(call);
  } else {
    size_plain_kernel(call);
  }
  // A Grid kernel with no items may still have a result to write, such as a count.
  const bool has_work = request.batch != 0 && (request.work != 0 || call.kernel->grid);
  request.work = Request::not_given;
  request.chooses_grid = false;
  if (request.batch <= 1) request.batch = Request::not_given;
  return has_work;
}

unsigned problems_at_once(const Call& call) {
  const Request& request = call.request;
  // The GPU schedules problems of one block by itself. Too large a grid is refused by the launch.
  const int64_t fitting = request.grid.x <= 1 ? most_rows : largest_grid(call).x / request.grid.x;
  // Launches of equal size end sooner than full ones and a small rest.
  const int64_t launches = divided_up(request.batch, std::max<int64_t>(fitting, 1));
  return static_cast<unsigned>(divided_up(request.batch, launches));
}

}  // namespace coop
