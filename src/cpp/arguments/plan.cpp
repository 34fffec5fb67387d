#include "arguments/plan.hpp"

#include <boost/python/object.hpp>
#include <boost/smart_ptr/make_local_shared.hpp>

#include "base/hooks.hpp"

namespace coop {
namespace {

constexpr size_t most_plans = 8;

template <class Number>
Number number_in(const boost::python::object& value) {
  return static_cast<Number>(index_value(value.ptr()));
}

}  // namespace

Plan::Plan(const ValueKind& for_kind, PyObject* given_verdict)
    : kind(for_kind),
      action(member_named<Action>(Py_TYPE(given_verdict)->tp_name)),
      verdict(borrow(given_verdict)),
      type(borrow(reinterpret_cast<PyObject*>(kind.type))),
      dtype(kind.dtype != nullptr ? borrow(kind.dtype) : Ref()) {
  namespace py = boost::python;
  const py::object fields(verdict);
  switch (action) {
    case Action::Copy:
      for (py::ssize_t i = 0; i < py::len(fields.attr("clear_bits")); ++i) {
        const py::object pair = fields.attr("clear_bits")[i];
        clear_bits.emplace_back(number_in<size_t>(pair[0]), number_in<unsigned char>(pair[1]));
      }
      break;
    case Action::StoreInteger:
      range = {number_in<WideInt>(fields.attr("low")), number_in<WideInt>(fields.attr("high"))};
      break;
    case Action::StoreFloats:
      parts = number_in<unsigned>(fields.attr("parts"));
      is_bfloat16 = number_in<int>(fields.attr("is_bfloat16")) != 0;
      limit = PyFloat_AsDouble(attribute(given_verdict, COOP_NAME("limit")).get());
      break;
    case Action::StoreAddress:
      alignment_mask = number_in<uint64_t>(fields.attr("alignment")) - 1;
      may_write = number_in<int>(fields.attr("may_write")) != 0;
      shape = attribute(given_verdict, COOP_NAME("shape"));
      if (shape.get() == Py_None) shape.reset();
      break;
    case Action::StoreView:
      alignment_mask = number_in<uint64_t>(fields.attr("alignment")) - 1;
      may_write = view.emplace(given_verdict).may_write;
      break;
    case Action::StoreParts: repeats = number_in<size_t>(fields.attr("repeats")); break;
    case Action::Simplify: function = attribute(given_verdict, COOP_NAME("function")); break;
  }
}

boost::local_shared_ptr<const Plan> Place::keep(const ValueKind& kind, PyObject* verdict) {
  const boost::local_shared_ptr<const Plan> plan = boost::make_local_shared<Plan>(kind, verdict);
  if (plan->action == Action::StoreParts && parts.empty()) {
    parts = read_places(attribute(verdict, COOP_NAME("parts")).get());
  }
  if (plan->view) role = Role::view;
  if (plan->action == Action::StoreInteger && plan->range.high > 0) integers = plan->range;
  if (plan->action == Action::StoreFloats && plan->parts == 1 && size > 2)
    float_limit = plan->limit;
  // Dropping a plan can run Python code, so that comes last.
  boost::local_shared_ptr<const Plan> oldest;
  if (plans.size() == most_plans) {
    oldest = std::move(plans.back());
    plans.pop_back();
  }
  plans.insert(plans.begin(), plan);
  return plan;
}

std::vector<Place> read_places(PyObject* described) {
  const Ref rows(PySequence_Tuple(described));
  std::vector<Place> places(PyTuple_GET_SIZE(rows.get()));
  for (size_t i = 0; i < places.size(); ++i) {
    const char* name = nullptr;
    const char* role = nullptr;
    Place& place = places[i];
    if (PyArg_ParseTuple(PyTuple_GET_ITEM(rows.get(), i), "skks", &name, &place.offset, &place.size,
                         &role) == 0) {
      throw_pending();
    }
    place.name = Ref(PyUnicode_InternFromString(name));
    place.role = member_named<Role>(role);
  }
  return places;
}

}  // namespace coop
