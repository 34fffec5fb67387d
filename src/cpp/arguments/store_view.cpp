#include "arguments/store_view.hpp"

#include <algorithm>
#include <cstring>

namespace coop {
namespace {

int64_t number_or_none(PyObject* value) {
  return value == Py_None ? ViewPlan::none : static_cast<int64_t>(index_value(value));
}

int64_t number_of(PyObject* verdict, const char* field) {
  return number_or_none(Ref(PyObject_GetAttrString(verdict, field)).get());
}

[[gnu::cold]] Ref as_python(const Axes::Numbers& numbers) {
  const Ref tuple(PyTuple_New(static_cast<Py_ssize_t>(numbers.size())));
  for (size_t i = 0; i < numbers.size(); ++i) {
    PyTuple_SET_ITEM(tuple.get(), i, Ref(PyLong_FromLongLong(numbers[i])).release());
  }
  return tuple;
}

[[noreturn, gnu::cold]] void refuse_axes(const Axes& axes, const Ref& problem) {
  throw BadValue{hooks.ArgumentError,
                 text("got an array of shape %R with the strides %R in bytes, %U",
                      as_python(axes.lengths).get(), as_python(axes.strides).get(), problem.get())};
}

[[noreturn, gnu::cold]] void refuse_size(const ViewPlan& plan, const Axes& axes) {
  refuse_axes(axes, text("whose size or offsets pass %lld, the most that its Index holds. Use a "
                         "wider one, as in View<T, %zu, long>",
                         static_cast<long long>(plan.largest_index), plan.axes.size()));
}

bool is_empty(const Axes& axes) {
  return std::find(axes.lengths.begin(), axes.lengths.end(), 0) != axes.lengths.end();
}

void store_span(const ViewPlan& plan, const ArrayView& array, char* bytes) {
  const Axes& axes = *array.axes;
  if (!array.is_contiguous) {
    refuse_axes(axes, text("which is not C-contiguous. Pass a contiguous copy, or declare a View"));
  }
  if (array.bytes % plan.element_size != 0) {
    refuse_axes(axes, text("which holds no whole number of elements"));
  }
  const int64_t count = array.bytes / plan.element_size;
  const ViewPlan::Axis& axis = plan.axes[0];
  if (axis.static_extent == ViewPlan::none) {
    store_integer(bytes + axis.extent_offset, plan.index_size, count);
  } else if (count != axis.static_extent) {
    refuse_axes(axes, text("and takes %lld elements", static_cast<long long>(axis.static_extent)));
  }
}

// If the view's element is a vector or a struct, the array may have one more axis, the last, for
// that element's components.
void check_rank(const ViewPlan& plan, const Axes& axes) {
  const size_t rank = plan.axes.size();
  if (axes.itemsize == plan.element_size) {
    if (axes.lengths.size() != rank) refuse_axes(axes, text("and takes one with %zu axes", rank));
    return;
  }
  if (axes.itemsize <= 0 || plan.element_size % axes.itemsize != 0) {
    refuse_axes(axes, text("whose items have %lld bytes where its elements have %lld",
                           static_cast<long long>(axes.itemsize),
                           static_cast<long long>(plan.element_size)));
  }
  const int64_t numbers = plan.element_size / axes.itemsize;
  if (axes.lengths.size() != rank + 1 || axes.lengths.back() != numbers ||
      (axes.strides.back() != axes.itemsize && !is_empty(axes))) {
    refuse_axes(axes, text("and takes %zu axes, and then a contiguous one for the %lld numbers of "
                           "an element",
                           rank, static_cast<long long>(numbers)));
  }
}

int64_t stride_in_elements(const ViewPlan& plan, const Axes& axes, size_t axis) {
  const int64_t stride = axes.strides[axis];
  if (stride < 0) {
    refuse_axes(axes, text("and takes no negative stride. Pass a copy, or reverse the index"));
  }
  if (stride == 0 && plan.may_write) {
    refuse_axes(axes, text("whose zero stride makes elements share memory. Declare it const, or "
                           "pass a copy"));
  }
  // A division takes as long as all the rest, and most sizes are powers of two.
  const bool is_power_of_two = (plan.element_size & (plan.element_size - 1)) == 0;
  const int64_t elements =
      is_power_of_two ? stride >> __builtin_ctzll(plan.element_size) : stride / plan.element_size;
  if (elements * plan.element_size != stride) {
    refuse_axes(axes, text("and takes only multiples of its element's %lld bytes. Pass a copy",
                           static_cast<long long>(plan.element_size)));
  }
  return elements;
}

void store_mdspan(const ViewPlan& plan, const Axes& axes, char* bytes) {
  check_rank(plan, axes);
  const size_t rank = plan.axes.size();
  const bool has_elements = !is_empty(axes);
  WideInt count = 1;
  WideInt last_offset = 0;
  // From the axis that is the fastest in a dense layout.
  for (size_t step = 0; step < rank; ++step) {
    const size_t axis = plan.layout == ViewLayout::left ? step : rank - 1 - step;
    const ViewPlan::Axis& wanted = plan.axes[axis];
    const int64_t extent = axes.lengths[axis];
    if (wanted.static_extent == ViewPlan::none) {
      store_integer(bytes + wanted.extent_offset, plan.index_size, extent);
    } else if (extent != wanted.static_extent) {
      refuse_axes(axes, text("and takes %lld elements on axis %zu",
                             static_cast<long long>(wanted.static_extent), axis));
    }

    // The stride of an axis that is never stepped along does not count.
    const bool is_stepped = has_elements && extent != 1;
    const int64_t stride = is_stepped ? stride_in_elements(plan, axes, axis) : 1;
    if (plan.layout == ViewLayout::stride) {
      store_integer(bytes + wanted.stride_offset, plan.index_size, stride);
    } else if (is_stepped && stride != count) {
      refuse_axes(axes, text("and its layout takes a contiguous one in %s order. Declare a View",
                             plan.layout == ViewLayout::left ? "Fortran" : "C"));
    }
    count *= has_elements ? extent : 0;
    last_offset += is_stepped ? WideInt{stride} * (extent - 1) : 0;
    if (extent < 0 || std::max({WideInt{extent}, count, last_offset + 1}) > plan.largest_index) {
      refuse_size(plan, axes);
    }
  }
}

}  // namespace

ViewPlan::ViewPlan(PyObject* verdict)
    : layout(member_named<ViewLayout>(
          PyUnicode_AsUTF8(attribute(verdict, COOP_NAME("layout")).get()))),
      may_write(number_of(verdict, "may_write") != 0),
      element_size(number_of(verdict, "element_size")),
      index_size(number_of(verdict, "index_size")),
      largest_index(number_of(verdict, "largest_index")),
      pointer_offset(number_of(verdict, "pointer_offset")) {
  const Ref rows = attribute(verdict, COOP_NAME("axes"));
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(rows.get()); ++i) {
    const auto item = [&](Py_ssize_t column) {
      return number_or_none(PyTuple_GET_ITEM(PyTuple_GET_ITEM(rows.get(), i), column));
    };
    axes.push_back({item(0), item(1), item(2)});
  }
}

void store_view(const ViewPlan& plan, const ArrayView& array, char* bytes) {
  std::memcpy(bytes + plan.pointer_offset, &array.address, sizeof array.address);
  if (plan.layout == ViewLayout::span) {
    store_span(plan, array, bytes);
  } else {
    store_mdspan(plan, *array.axes, bytes);
  }
}

}  // namespace coop
