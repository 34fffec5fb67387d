// What we know of one Function. It is kept in that Function's __dict__, and dies with it.
#pragma once

#include <boost/container/static_vector.hpp>
#include <boost/smart_ptr/local_shared_ptr.hpp>
#include <optional>
#include <vector>

#include "arguments/attributes.hpp"
#include "arguments/plan.hpp"
#include "base/sizes.hpp"
#include "base/values.hpp"

namespace coop {

struct Format {
  Ref text;
  std::vector<Value> values;
  std::vector<Span> padding;
  size_t size = 0;
  bool has_p = false;
};

boost::local_shared_ptr<const Format> parse_format(PyObject* text);

// A cached answer of a Python hook, such as the size of grid="max". It holds for one context, block
// size, shared size and set of attributes.
struct GridLimit {
  using Key = boost::container::static_vector<unsigned, 6 + 4 * max_attributes>;
  PyObject* hook;
  Dim3 answer;
  Key key;
};

// What the compiled code of a kernel with a Grid parameter does.
struct GridUse {
  unsigned name = 0;                // A number that Python gives it, or no_grid_kernel.
  unsigned blocks_per_element = 1;  // Above 1 if the grid counts clusters (__block_size__).
  unsigned slot_bytes = 0;
  bool has_rows = false;
  bool has_sync_with = false;
  bool has_other_barriers = false;
  bool has_batch_index = false;
  bool has_other_axes = false;  // Its own code reads the grid's y or z axis, or uses this_grid().
  size_t checked_bytes = 0;     // Of the largest workspace for a grid that was found to fit.
};

struct Kernel {
  Ref owner;  // A weak reference, which tells a copied __dict__ from the original.
  CUfunction handle = nullptr;
  bool layout_known = false;
  bool warned_of_missing_values = false;
  bool takes_large_arguments = false;
  bool takes_host_seed = false;  // It is the kernel of pycuda.curandom.rand().
  std::optional<bool> requires_cooperative;
  size_t parameter_bytes = 0;
  std::vector<Span> parameters;

  // These are set for the kernels of our SourceModule.
  Ref signature;
  std::vector<Place> places;
  std::vector<Value> typed_values;               // Their offsets and sizes.
  std::vector<std::pair<Ref, size_t>> keywords;  // Each with its parameter's index.
  size_t positional_count = 0;  // As far as the last parameter that has no keyword.
  bool checks_arrays = true;
  std::optional<GridUse> grid;  // If set, all other fields here leave out the Grid parameter.
  double barrier_timeout = 30;  // In seconds, or infinite.

  // Shared with running calls, since an argument's __index__ may prepare again.
  boost::local_shared_ptr<const Format> format;

  uint64_t limits_epoch = 0;
  unsigned shared_limit = 0;
  std::vector<GridLimit> grid_limits;

  // For each row of the attribute table, the last value that the device was found to support.
  std::array<std::optional<unsigned>, max_attributes> supported;
  Ref name;

  const char* advice_on_surplus() const {
    return grid ? ". Its Grid is not counted: the launcher supplies that" : "";
  }
};

// Keeps a Function's Kernel alive, and makes it on first use.
class KernelRef {
 public:
  explicit KernelRef(PyObject* function, size_t parameter_count = SIZE_MAX);

  Kernel* operator->() const { return kernel_; }
  Kernel& operator*() const { return *kernel_; }

  // A borrowed reference from the Function's __dict__, or null.
  PyObject* instance_attribute(DictKey& key) const { return key.find_in(dict_.get()); }

 private:
  Ref dict_;
  Ref capsule_;
  Kernel* kernel_ = nullptr;
};

}  // namespace coop
