// What the judge has said of one kind of value for one place: pycuda_coop/_arguments/verdicts.py.
#pragma once

#include <dlpack/dlpack.h>

#include <boost/smart_ptr/local_shared_ptr.hpp>
#include <vector>

#include "arguments/store_view.hpp"
#include "base/named_enum.hpp"
#include "base/values.hpp"

namespace coop {

// The key under which a plan is cached. It holds all that the judge looks at, except for what the
// plan's own bounds check, such as an integer's range or an address's alignment.
struct ValueKind {
  PyTypeObject* type = nullptr;
  PyObject* dtype = nullptr;
  uint64_t facts = 0;  // Of a device array, or the shape of host memory. Zero for anything else.

  bool operator==(const ValueKind& other) const {
    return type == other.type && dtype == other.dtype && facts == other.facts;
  }
};

// The names of the classes in verdicts.py.
COOP_NAMED_ENUM(Action, Copy, StoreInteger, StoreFloats, StoreAddress, StoreView, StoreParts,
                Simplify)
COOP_NAMED_ENUM(Role, number, pointer, view, compound)

struct Plan {
  Plan(const ValueKind& for_kind, PyObject* verdict);

  ValueKind kind;
  Action action;
  Ref verdict;
  Ref type;  // These two keep the addresses in `kind` from being reused.
  Ref dtype;

  std::vector<std::pair<size_t, unsigned char>> clear_bits;
  Range range{};
  unsigned parts = 1;
  bool is_bfloat16 = false;
  double limit = 0;
  uint64_t alignment_mask = 0;  // The bits that an address must not have.
  Ref shape;
  bool may_write = false;
  std::optional<ViewPlan> view;
  size_t repeats = 1;
  Ref function;
};

// A parameter, a field, or each element of an array.
struct Place {
  Ref name;
  size_t offset = 0;  // In the call's bytes, or in the struct.
  size_t size = 0;
  Role role = Role::compound;

  // Shared with running calls, since a value's own methods may launch again.
  std::vector<boost::local_shared_ptr<const Plan>> plans;
  // These two copy the bounds of the plans for floats and integers, so that store_usual_number()
  // need not search `plans`.
  double float_limit = 0;
  Range integers{1, 0};
  std::vector<Place> parts;  // Set once, by the first plan that has them.

  boost::local_shared_ptr<const Plan> keep(const ValueKind& kind, PyObject* verdict);
};

// From a sequence of (name, offset, size, role).
std::vector<Place> read_places(PyObject* described);

}  // namespace coop
