// Fills a span or an mdspan from an array's shape and strides, and refuses those that do not suit.
#pragma once

#include <vector>

#include "arguments/array_view.hpp"
#include "base/named_enum.hpp"

namespace coop {

COOP_NAMED_ENUM(ViewLayout, span, stride, left, right)

// The fields of StoreView in pycuda_coop/_arguments/verdicts.py.
struct ViewPlan {
  static constexpr int64_t none = -1;

  struct Axis {
    int64_t static_extent;
    int64_t extent_offset;
    int64_t stride_offset;
  };

  explicit ViewPlan(PyObject* verdict);

  ViewLayout layout;
  bool may_write;
  int64_t element_size;
  size_t index_size;
  int64_t largest_index;
  size_t pointer_offset;
  std::vector<Axis> axes;
};

// `array` has been read with its axes. Throws BadValue.
void store_view(const ViewPlan& plan, const ArrayView& array, char* bytes);

}  // namespace coop
